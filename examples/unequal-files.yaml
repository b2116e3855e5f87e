iotwin: 1
description: 100,000 files, unequally owned. 100 ranks have 550 each and 900 have 50.
ranks: 1000
teams: {solo: {size: 1}}
tables: {owned: {runs: [[550, 100], [50, 900]]}}
files: {out: {path: "d{i//1000}/f{i}"}}
steps:
- by: solo
  for: {j: "owned[rank]"}
  do:
  - open: out[before(owned,rank)+j]
    do:
    - write: {sizes: [[4096, 30], [70001, 2], [70002, 1]], order: shuffled}
