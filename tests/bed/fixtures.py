"""How tests marked `cluster` reach the bed that they run in."""

import os
from contextlib import contextmanager

import pytest

from bed import ceph, targets
from bed.host import Host

# Of every target, unless a test has changed it.
RATE = 40_000_000


def current_bed():
    if "IOTWIN_BED" not in os.environ:
        pytest.skip("needs the test bed: make test-cluster")
    return Host(os.environ["IOTWIN_BED"])


def target_paths():
    return targets.paths(current_bed())


def require_grid_engine():
    if not (current_bed().directory / "grid-engine").is_dir():
        pytest.skip("needs a test bed started with --grid-engine")


def cephfs():
    point = ceph.mount_point(current_bed())
    return point if point.is_dir() else pytest.skip("needs a test bed started with --ceph")


@contextmanager
def throttled(name, bytes_per_second):
    targets.throttle(current_bed(), name, bytes_per_second)
    try:
        yield
    finally:
        targets.throttle(current_bed(), name, RATE)
