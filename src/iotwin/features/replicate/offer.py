"""For other features: the twin of a recorded job."""

from iotwin.features.replicate.command import replicate

__all__ = ["replicate"]
