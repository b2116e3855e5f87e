"""An h5py script with a few costly habits, to try `iotwin trace` on."""

import time

import h5py
import numpy as np

field = np.random.default_rng(1).random((128, 1024), np.float32).round(2)

for step in range(3):
    time.sleep(0.1)
    with h5py.File(f"snapshot{step}.h5", "w") as file:
        file.attrs["step"] = step
        density = file.create_dataset(
            "fields/density", field.shape, field.dtype, chunks=(128, 64), compression="gzip"
        )
        for number, row in enumerate(field):
            density[number] = row
        file.create_dataset("probes", (400,), "f8")
        for number in range(400):
            file["probes"][number] = number

with h5py.File("snapshot2.h5") as file:
    print("mean density:", np.mean([file["fields/density"][row] for row in range(len(field))]))
