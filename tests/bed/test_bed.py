"""The bed itself, measured with dd."""

import sys
import time
from pathlib import Path
from statistics import median

import pytest

from bed.fixtures import RATE, current_bed, target_paths, throttled
from bed.host import BedError, Host, call

pytestmark = pytest.mark.cluster
BED = (sys.executable, Path(__file__).parent)


def rate(directory):
    rates = []
    for _ in range(3):
        began = time.monotonic()
        call("dd", "if=/dev/zero", f"of={directory}/dd", "bs=4000000", "count=1", "conv=fsync")
        rates.append(4e6 / (time.monotonic() - began))
        (directory / "dd").unlink()
    return median(rates)


def test_one_targets_rate_changes_while_it_is_mounted():
    first, second = target_paths()[:2]
    with throttled("t1", RATE // 8):
        assert rate(second) < 1.25 * RATE / 8 < rate(first) / 2


def test_a_second_bed_comes_and_goes(tmp_path):
    current_bed()
    call(*BED, "up", other := tmp_path / "b", "--targets", "1MB", "--size", "16m")
    cgroup = Host(other).cgroup
    try:
        call(*BED, "exec", other, "--", "sh", "-c", "sleep 100 >/dev/null 2>&1 &")
        addresses = call(*BED, "exec", other, "--", "ip", "-o", "address").splitlines()
        assert {line.split()[1] for line in addresses} == {"lo"}
    finally:
        call(*BED, "down", other)
    assert not other.exists()
    assert not cgroup.exists()
    assert str(other) not in call("losetup", "--list", "-O", "BACK-FILE")
    assert all(path.is_mount() for path in target_paths())


@pytest.mark.parametrize("verb", ["up", "down"])
def test_a_users_directory_is_left_alone(tmp_path, verb):
    (tmp_path / "mine").touch()
    with pytest.raises(BedError, match="is not"):
        call(*BED, verb, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
