"""From a Workload to a checked Plan with its expected totals."""
