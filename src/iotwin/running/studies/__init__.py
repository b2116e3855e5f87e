"""Studies on disk: their runs planned, carried out here or as jobs, and read back."""
