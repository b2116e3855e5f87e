"""Appends images to a compressed Zarr store, then reduces and reads across it: survey.py STEPS"""

import sys

import numpy as np
import zarr

steps = int(sys.argv[1])
random = np.random.default_rng(1)
survey = zarr.open_group("survey.zarr", mode="w")
images = survey.create_array("images", shape=(0, 768, 768), chunks=(1, 256, 256), dtype="u2")
for step in range(steps):
    images.append(random.poisson(900, (1, 768, 768)).astype("u2"))
    images.attrs["exposures"] = step + 1

survey = zarr.open_group("survey.zarr", mode="a")
images = dict(survey.arrays())["images"]
means = survey.create_array("means", shape=(768, 768), chunks=(256, 256), dtype="f4")
means[:512] = images[:, :512].mean(axis=0)
# The last row of chunks was never written, so looking for it fails.
print(means[:].max(), images[:, 700, 700].std())
