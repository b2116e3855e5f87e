iotwin: 1
description: Every rank writes one synchronised burst to its own file, created beforehand.
ranks: 4
params: {burst: 64MiB}
teams: {solo: {size: 1}}
files: {f: {path: "b{i}"}}
steps:
- by: solo
  open: f[rank]
  do:
  - barrier: all
  - phase: burst
    do: [write: burst, sync: storage]
