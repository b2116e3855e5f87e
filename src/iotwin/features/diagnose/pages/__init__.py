"""The pages of a job, of a folder of jobs, and of a change between two."""
