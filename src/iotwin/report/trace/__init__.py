"""Reports on traces of HDF5 programs."""
