"""A variant of a Workload, beside its original."""
