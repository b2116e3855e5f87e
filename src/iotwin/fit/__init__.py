"""From Recordings to a Workload, as passes that `twin` runs in turn. They see only numbers."""

from iotwin.fit.twin import Twin, fit_twin

__all__ = ["Twin", "fit_twin"]
