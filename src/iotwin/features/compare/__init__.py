"""Two accounts of a job's I/O, side by side."""
