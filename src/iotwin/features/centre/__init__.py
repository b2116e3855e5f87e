"""A suite of twins that stands for a folder of jobs."""
