"""A mesh simulation's HDF5 output, after Dickson and others (CUG 2017)."""
