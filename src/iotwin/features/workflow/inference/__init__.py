"""A workflow from the twins of its jobs, joined by the files that one wrote and another read."""
