"""A model's history in netCDF-4, split by longitude: ocean.py collective|independent STEPS"""

import sys

import numpy as np
from mpi4py import MPI
from netCDF4 import Dataset

collective, steps = sys.argv[1] == "collective", int(sys.argv[2])
world = MPI.COMM_WORLD
# Independent access makes a request of every row, so its grid is smaller.
grid = {"depth": 8, "latitude": 96, "longitude": 192}
if not collective:
    grid = {"depth": 2, "latitude": 24, "longitude": 512}
depths, latitudes, longitudes = grid.values()
width = longitudes // world.size
own = slice(world.rank * width, (world.rank + 1) * width)
field = np.random.default_rng(world.rank).random((depths, latitudes, width), dtype="f4")

with Dataset("history.nc", "w", parallel=True, comm=world) as history:
    history.title = "An ocean at rest"
    history.createDimension("time", None if collective else steps)
    for name, size in grid.items():
        history.createDimension(name, size)
    variables = [history.createVariable(n, "f4", ("time", *grid)) for n in ("heat", "salt")]
    for variable in variables:
        variable.units = "1"
        variable.set_collective(collective)
    for step in range(steps):
        for _ in range(8_000_000 // field.size):
            field = np.sqrt(0.5 * (field**2 + np.roll(field, 1, axis=1) ** 2))
        for variable in variables:
            variable[step, :, :, own] = field
        if step % 3 == 2:
            history.sync()

with Dataset("history.nc", parallel=True, comm=world) as history:
    history["heat"].set_collective(collective)
    print(history["heat"][steps - 1, :, :, own].mean())
