"""For other features: why a job's I/O time changed."""

from iotwin.features.diagnose.change import explain_change
from iotwin.features.diagnose.pages.change import change_json, change_section

__all__ = ["change_json", "change_section", "explain_change"]
