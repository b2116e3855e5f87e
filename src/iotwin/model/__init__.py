"""The Workload language, units and errors."""
