"""Studies on disk: their runs planned, carried out here or under Slurm, and read back."""
