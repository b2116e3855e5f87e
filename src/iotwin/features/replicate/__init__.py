"""The twin of a recorded job."""
