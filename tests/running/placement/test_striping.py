"""Lustre and BeeGFS against stand-ins written from their sources, and CephFS on the test bed."""

import errno
import os
import struct
from pathlib import Path
from statistics import median

import pytest
from bed.fixtures import cephfs
from hypothesis import given
from hypothesis import strategies as st

from iotwin.plan.plan import lower
from iotwin.running.execution import RunSettings, execute
from iotwin.running.placement import assignment, beegfs, lustre
from iotwin.running.placement.layout import Layout, Placement
from iotwin.running.results.bandwidth import bandwidths
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError

MIB = 2**20


def burst(directory, workspace, ranks=2, size=1000, **placement):
    plan = lower(*load_workload("burst", ranks=ranks, params={"burst": size}))
    settings = RunSettings({"": directory}, placement=Placement(**placement))
    execution = execute(plan, settings, workspace)
    assert execution.failure is None
    return execution


def layouts(execution):
    return execution.placement.select("stripe_count", "stripe_size", "targets").rows()


def plain(size, osts, pool=None):
    magic = 0x0BD10BD0 if pool is None else 0x0BD30BD0
    head = struct.pack("=IIQQIHH", magic, 1, 7, 7, size, len(osts), 0)
    head += b"" if pool is None else pool.ljust(16, b"\0")
    return head + b"".join(struct.pack("=QQII", 5, 5, 0, ost) for ost in osts)


def composite(*components):
    entries, offset = b"", 32 + 48 * len(components)
    for number, (flags, blob) in enumerate(components):
        entries += struct.pack("=IIQQII16x", number, flags, 0, 0, offset, len(blob))
        offset += len(blob)
    head = struct.pack("=IIIHH16x", 0x0BD60BD0, offset, 1, 0, len(components))
    return head + entries + b"".join(blob for _, blob in components)


def test_lustre_requests_leave_the_first_target_open_unless_one_is_named():
    assert struct.unpack("=IHH", lustre.encode(Layout(4, MIB))[24:]) == (MIB, 4, 0xFFFF)
    assert struct.unpack("=IHH", lustre.encode(Layout(-1, None, ("0",)))[24:]) == (0, 0xFFFF, 0)


def test_lustre_layouts_with_pools_and_components():
    assert lustre.decode(plain(MIB, [9, 3], b"flash")) == Layout(2, MIB, ("9", "3"))
    unused = plain(MIB, [0] * 8)[:32]
    data = composite((0x10, plain(MIB, [4])), (0x10, plain(2 * MIB, [5, 4])), (0, unused))
    assert lustre.decode(data) == Layout(2, 2 * MIB, ("4", "5"))


@given(st.integers(0, 207), st.binary(max_size=4))
def test_a_damaged_lustre_layout_is_an_os_error_at_worst(at, junk):
    data = composite((0x10, plain(MIB, [4, 5, 6, 7])))
    for damaged in (data[:at], data[:at] + junk + data[at + len(junk) :]):
        try:
            assert len(lustre.decode(damaged).targets) <= 6
        except OSError as error:
            assert error.errno == errno.EINVAL


@pytest.fixture
def four_osts(monkeypatch):
    """Like Lustre, it grants fewer stripes than asked for without a word."""
    asked = {}

    def set_attribute(where, name, value):
        assert name == "lustre.lov"
        asked[Path(f"/proc/self/fd/{where}").resolve() if isinstance(where, int) else where] = value

    def get_attribute(path, name):
        request = asked.get(path) or asked.get(path.parent) or bytes(30) + b"\xff\xff"
        size, count, first = struct.unpack("=IHH", request[24:])
        return plain(size or MIB, [(first + n) % 4 for n in range(min(count or 1, 4))])

    monkeypatch.setattr(assignment, "file_system_type", lambda directory: "lustre")
    monkeypatch.setattr(os, "setxattr", set_attribute)
    monkeypatch.setattr(os, "getxattr", get_attribute)


def test_lustre_layouts_are_read_back_whether_asked_for_or_not(tmp_path, four_osts):
    assert layouts(burst(tmp_path, tmp_path)) == [(1, MIB, ["3"])] * 2
    assert layouts(burst(tmp_path, tmp_path, stripes=2)) == [(2, MIB, ["3", "0"])] * 2
    placed = burst(tmp_path, tmp_path, stripe_size=2 * MIB, targets=["2", "0"])
    assert layouts(placed) == [(1, 2 * MIB, ["2"]), (1, 2 * MIB, ["0"])]


@pytest.mark.parametrize(
    ("placement", "cause"),
    [
        ({"stripes": 8}, "asked for stripe count 8, but gave stripe count 4"),
        ({"start_target": 6}, "asked for first target 6, but gave .* first target 2"),
        ({"stripe_size": 1000}, "multiple of 64 KiB"),
        ({"targets": ["1", "/tmp"]}, "partly directories"),
    ],
)
def test_what_lustre_does_not_grant_is_refused(tmp_path, four_osts, placement, cause):
    with pytest.raises(InputError, match=cause):
        burst(tmp_path, tmp_path, **placement)
    assert not list(tmp_path.iterdir())


ENTRY = """Entry type: file
Stripe pattern details:
+ Type: RAID0
+ Chunksize: 512K
+ Number of storage targets: desired: 4; actual: 2
+ Storage targets:
  + 101 @ one [ID: 1]
  + 201 @ two [ID: 2]
"""


@pytest.mark.parametrize(
    ("tool", "created"),
    [
        ("beegfs", "entry create file --num-targets=2 --chunk-size=524288 --targets=101,201 /f"),
        ("beegfs-ctl", "--createfile --numtargets=2 --chunksize=524288 --targets=101,201 /f"),
    ],
)
def test_both_beegfs_tools_are_spoken_to(tmp_path, monkeypatch, tool, created):
    (tmp_path / tool).write_text(f"#!/bin/sh\necho \"$*\" >> {tmp_path}/calls\necho '{ENTRY}'\n")
    (tmp_path / tool).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    wanted, striper = Layout(2, MIB // 2, ("101", "201")), beegfs.BeeGFS()
    striper.create(Path("/f"), wanted)
    assert (tmp_path / "calls").read_text().strip() == created
    assert striper.read(Path("/f")) == wanted
    with pytest.raises(InputError, match="all 4 targets"):
        striper.check(Layout(4, None, ("101",)))


@pytest.mark.cluster
def test_cephfs_stripe_counts_are_read_back_and_change_the_bandwidth(tmp_path):
    rates = {1: [], 8: []}
    for stripes in [*rates] * 5:
        execution = burst(cephfs(), tmp_path, ranks=1, size=8 * MIB, stripes=stripes)
        assert layouts(execution) == [(stripes, MIB, ["data"])]
        phases = bandwidths(execution.measurement.rows.filter(phase="write"), ["phase"])
        rates[stripes].append(phases["bytes_per_second"].item())
    print({stripes: sorted(round(r / 1e6, 1) for r in found) for stripes, found in rates.items()})
    assert median(rates[8]) > 1.5 * median(rates[1])


@pytest.mark.cluster
def test_cephfs_pools_are_targets(tmp_path):
    placed = burst(cephfs(), tmp_path, targets=["ost2", "ost0"], stripe_size=3 * MIB)
    assert layouts(placed) == [(1, 3 * MIB, ["ost2"]), (1, 3 * MIB, ["ost0"])]
    with pytest.raises(InputError, match="CephFS refused first target absent"):
        burst(cephfs(), tmp_path, targets=["absent"])
    with pytest.raises(InputError, match="no numbered targets"):
        burst(cephfs(), tmp_path, start_target=1)
    assert not list(cephfs().iterdir())
