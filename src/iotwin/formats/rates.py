"""Bandwidths as people type them."""

import re

from iotwin.model.errors import InputError
from iotwin.model.units import parse_size


def parse_rate(text: str) -> int:
    """Bytes per second. Links are sold in bits, so `Gb/s` is not taken for `GB/s`."""
    size = re.sub(r"/ ?s(ec)?$", "", text.strip())
    if re.search(r"[KMGTP]i?b$", size):
        raise InputError(
            f"'{text}' looks like bits per second",
            remedy="Give bytes, with a capital B: 100Gb/s is 12.5GB/s.",
        )
    return parse_size(size)
