"""What a trace of an HDF5 program shows."""
