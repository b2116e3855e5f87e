"""For other features: joining jobs into a workflow, and a workflow's part of a page."""

from iotwin.features.workflow.inference.dataflow import Job
from iotwin.features.workflow.inference.joining import MAX_JOBS, JoinedJobs, join_jobs
from iotwin.features.workflow.links_page import links_section
from iotwin.features.workflow.page import workflow_report

__all__ = ["MAX_JOBS", "Job", "JoinedJobs", "join_jobs", "links_section", "workflow_report"]
