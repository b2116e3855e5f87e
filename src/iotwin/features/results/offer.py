"""For other features: the page of a run, and its words on cautions, platform and training."""

from iotwin.features.results.page import page_cautions, run_page, setting
from iotwin.features.results.training import UNOFFICIAL, training_cells

__all__ = ["UNOFFICIAL", "page_cautions", "run_page", "setting", "training_cells"]
