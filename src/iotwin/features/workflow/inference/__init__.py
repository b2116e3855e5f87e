"""A workflow from the twins of its jobs, joined by the files that one wrote and another read."""

from iotwin.features.workflow.inference.dataflow import Job, Link
from iotwin.features.workflow.inference.joining import JoinedJobs, join_jobs

__all__ = ["Job", "JoinedJobs", "Link", "join_jobs"]
