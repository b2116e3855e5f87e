"""What a run measured: as it is stored, and as figures."""
