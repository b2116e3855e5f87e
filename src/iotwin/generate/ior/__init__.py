"""IOR's patterns as Workloads, from settings, a command line or a script."""
