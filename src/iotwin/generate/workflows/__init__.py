"""Workloads of whole workflows: from graphs, from Wemul's flags, and from the twins of jobs."""
