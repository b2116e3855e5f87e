"""Systems against Workloads, from the results of one suite on each."""
