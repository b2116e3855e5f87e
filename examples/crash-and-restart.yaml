iotwin: 1
description: Three lives of a job. Each restarts from the latest published checkpoint.
ranks: 128
params: {size: 1GiB}
teams: {writer: {from: 0, count: 1}}
tables: {done: [3, 1, 6]}
files: {ckpt: {path: "ckpt{i}"}}
steps:
- for: {life: 3}
  do:
  - {if: life>0, phase: restart, open: "ckpt[latest]", wait: optional, do: [read: all]}
  - barrier: all
  - by: writer
    for: {k: "done[life]"}
    do:
    - compute: 5s
    - phase: checkpoint
      open: ckpt[before(done,life)+k]
      publish: true
      do: [write: size]
  - barrier: all
