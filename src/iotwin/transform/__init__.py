"""What-if variants of a Workload."""
