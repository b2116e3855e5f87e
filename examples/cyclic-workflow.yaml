iotwin: 1
description: A simulation and its analysis, which steers the next generation if it is ready.
ranks: 8
teams: {sim: {from: 0, count: 4}, ana: {from: 4, count: 4}}
files: {snap: {path: "snap{i}"}, back: {path: "back{i}"}}
steps:
- for: {g: 3}
  do:
  - by: sim
    do:
    - {if: g>0, open: "back[g-1]", wait: optional, do: [read: all]}
    - open: snap[g]
      publish: true
      do: [write: {sizes: [[1MiB, 8]], start: member*8MiB}]
  - by: ana
    do:
    - {open: "snap[g]", wait: 60s, do: [read: all]}
    - open: back[g]
      publish: true
      do: [write: {sizes: [[4KiB, 1]], start: member*4KiB}]
