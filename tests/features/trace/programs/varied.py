"""Many kinds of HDF5 use in one script. It expects input.h5, with a dataset `secret_mesh`."""

import time

import h5py
import numpy as np

with h5py.File("input.h5") as source:
    mesh = source["secret_mesh"][2:6]

for step in range(3):
    time.sleep(0.03)
    with h5py.File(f"secret{step}.h5", "w") as file:
        file.attrs["secret_step"] = step
        fields = file.create_group("secret_fields")
        for name in ("secret_u", "secret_v"):
            rows = fields.create_dataset(name, (20, 30), "f4", chunks=(5, 30))
            for row in range(20):
                rows[row] = row

with h5py.File("secret_kinds.h5", "w") as file:
    grown = file.create_dataset("grown", (0, 4), "i2", maxshape=(None, 4), compression="gzip")
    for row in range(5):
        grown.resize(row + 1, axis=0)
        grown[row] = row
    file["scalar"] = 1.5
    file["records"] = np.zeros(7, "i4,f8")
    file["texts"] = np.array(["a", "bbb", "cccccc"], h5py.string_dtype())
    file["cube"] = np.zeros((6, 8, 10))
    file["cube"][1:6:2, 3, ::4] = 1
    file["picked"] = np.arange(50)
    file["picked"][[1, 2, 9, 30]]
    file["picked"][np.arange(50) % 7 == 0]
    file.create_group("links")["cube"] = h5py.SoftLink("/cube")
    file["links/cube"][0]
    file["replaced"] = np.zeros(3, "u1")
    del file["replaced"]
    file["replaced"] = np.zeros((2, 2))
    file.flush()

outliving = h5py.File("secret_kinds.h5", "r")["records"]
outliving[1:3]
