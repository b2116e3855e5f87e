"""Twins of traced HDF5 programs."""
