"""Fits a twin to a job's Darshan logs.

Records become each file's transfers (`counted`, or `traced` with DXT), `sessions` puts opens, seeks
and syncs around them, `stages` finds the bursts and gaps, and `folding` and `writing` turn all
ranks' operations into one program. Only numbers pass from a log into these.
"""

from iotwin.fit.fit import Twin, fit_twin

__all__ = ["Twin", "fit_twin"]
