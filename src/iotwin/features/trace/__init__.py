"""Tracing an HDF5 program, and what its trace shows."""
