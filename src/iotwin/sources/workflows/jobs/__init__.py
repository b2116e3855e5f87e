"""A workflow from the twins of its jobs, joined by the files that one wrote and another read."""

from iotwin.sources.workflows.jobs.dataflow import Job, Link
from iotwin.sources.workflows.jobs.joining import JoinedJobs, join_jobs

__all__ = ["Job", "JoinedJobs", "Link", "join_jobs"]
