"""From a graph of tasks and data to steps: its structure, a schedule, and tables."""
