"""Workflows: inferred from the logs of their jobs, and where a run of one spent its time."""
