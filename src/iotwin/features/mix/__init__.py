"""Several Workloads at once, and how much each is slowed by the others."""
