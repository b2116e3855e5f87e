iotwin: 1
description: HDF5 checkpoints that grow, and a visualisation file that stays open.
ranks: 64
tables: {cells: [1000, 1000, 1800, 7300]}
files:
  ckpt: {path: "ckpt{i}.h5", api: hdf5}
  vis: {path: vis.h5, api: hdf5}
steps:
- open: vis
  do:
  - for: {t: 20}
    do:
    - let: {n: "cells[t//5]"}
    - compute: 2s
    - if: t%5==0
      phase: checkpoint
      open: ckpt[t//5]
      do:
      - define: {name: mesh/rho, type: f64, shape: [ranks, n]}
      - write: {name: mesh/rho, start: [rank, 0], count: [1, n], collective: true}
    - phase: plot
      do:
      - define: {name: "state{t}/rho", type: f32, shape: [ranks*n]}
      - write: {name: "state{t}/rho", start: [rank*n], count: [n]}
      - sync: library
