"""Where a job's I/O time went, in seconds that its slowest rank could save."""
