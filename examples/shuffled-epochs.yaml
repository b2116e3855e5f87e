iotwin: 1
description: Training epochs. Each reads every sample once, in a new seeded order.
ranks: 4
params: {samples: 1001, epochs: 3}
files: {sample: {path: "s{i//100}/{i:06}", origin: prepared, size: 100kB + i}}
steps:
- for: {epoch: epochs}
  do:
  - phase: epoch
    for: {j: (samples + ranks - 1 - rank) // ranks}
    open: sample[perm(j*ranks + rank, samples, epoch)]
    do: [read: all]
  - barrier: all
