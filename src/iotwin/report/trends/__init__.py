"""Reports on sweeps: trends, advice and tuning."""
