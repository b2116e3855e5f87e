"""For other features: the page of a run."""

from iotwin.features.results.page import run_page

__all__ = ["run_page"]
