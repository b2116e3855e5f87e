"""Uses the HDF5s of the h5py and netCDF4 wheels by turns, imported in the order given."""

import sys
from importlib import import_module

modules = {name: import_module(name) for name in sys.argv[1:]}
with modules["h5py"].File("a.h5", "w") as file, modules["netCDF4"].Dataset("b.nc", "w") as other:
    dataset = file.create_dataset("by_h5py", (50,), "i4")
    other.createDimension("x", 50)
    variable = other.createVariable("by_netcdf", "i4", ("x",))
    for n in range(50):
        dataset[n] = variable[n] = n
    assert list(dataset) == list(variable[:]) == list(range(50))
