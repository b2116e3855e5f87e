"""MACSio's command line, and its fork's, as a Workload."""
