"""Bandwidths as people type them."""

import re

from iotwin.support.units import parse_size


def parse_rate(text: str) -> int:
    """Bytes per second."""
    return parse_size(re.sub(r"/ ?s(ec)?$", "", text.strip()))
