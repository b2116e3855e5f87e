"""Lustre and BeeGFS against stand-ins written from their sources, and CephFS on the test bed."""

import errno
import os
import struct
from pathlib import Path
from statistics import median

import lustre_stand_in as stand_in
import pytest
from bed.fixtures import cephfs
from hypothesis import given
from hypothesis import strategies as st
from lustre_stand_in import plain

from iotwin.features.doctor import site
from iotwin.plan.plan import lower
from iotwin.running import file_systems
from iotwin.running.execution import RunSettings, execute
from iotwin.running.launcher import Launcher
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


def composite(*components):
    entries, offset = b"", 32 + 48 * len(components)
    for number, (flags, blob) in enumerate(components):
        entries += struct.pack("=IIQQII16x", number, flags, 0, 0, offset, len(blob))
        offset += len(blob)
    head = struct.pack("=IIIHH16x", 0x0BD60BD0, offset, 1, 0, len(components))
    return head + entries + b"".join(blob for _, blob in components)


def test_lustre_layouts_with_pools_and_components():
    assert lustre.decode(plain(MIB, [9, 3], "flash")) == Layout(2, MIB, ("9", "3"), "flash")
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
def four_osts(monkeypatch, tmp_path_factory):
    stand_in.install(tmp_path_factory.mktemp("lustre"), monkeypatch)
    for module in (assignment, file_systems):
        monkeypatch.setattr(module, "file_system_type", lambda directory: "lustre")
    monkeypatch.setattr(os, "setxattr", stand_in.setxattr)
    monkeypatch.setattr(os, "getxattr", stand_in.getxattr)
    monkeypatch.setattr(lustre, "fcntl", stand_in)


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (Layout(stripe_size=MIB), Layout(2, MIB, ("3", "2"), "flash")),
        (Layout(1, None, ("2",)), Layout(1, 4 * MIB, ("2",), "flash")),
        (Layout(-1, None, ("0",)), Layout(4, 4 * MIB, ("0", "1", "2", "3"))),
    ],
)
def test_lustre_takes_what_is_not_asked_for_from_the_directory(
    tmp_path, four_osts, wanted, expected
):
    stand_in.set_layout(tmp_path, 4 * MIB, 2, pool="flash")
    striper = lustre.Lustre()
    striper.create(tmp_path / "made", wanted)
    assert striper.read(tmp_path / "made") == expected
    if not wanted.targets:
        striper.set_default(tmp_path, wanted)
        assert striper.read(tmp_path / "later") == expected
    assert [path.name for path in tmp_path.iterdir()] == ["made"]


@pytest.mark.parametrize("targets", [(), ("2",)])
def test_a_refusal_takes_no_file_out_of_its_pool(tmp_path, four_osts, monkeypatch, targets):
    def refuse_pools(descriptor, request, data):
        if stand_in.parsed(data)[-1]:
            raise OSError(errno.EINVAL, "Invalid argument")

    stand_in.set_layout(tmp_path, pool="flash")
    monkeypatch.setattr(lustre.fcntl, "ioctl", refuse_pools)
    with pytest.raises(OSError, match="Invalid argument"):
        lustre.Lustre().create(tmp_path / "made", Layout(1, None, targets))


def test_lustre_pools_are_targets_and_bound_a_directorys_targets(tmp_path, four_osts):
    placed = burst(tmp_path, tmp_path, ranks=1, stripes=-1, targets=["flash"])
    assert layouts(placed) == [(2, MIB, ["3", "2"])]
    assert lustre.active_targets(tmp_path) == ["0", "1", "2", "3"]
    stand_in.set_layout(tmp_path, pool="flash")
    assert lustre.active_targets(tmp_path) == ["2", "3"]


@pytest.mark.parametrize(
    ("row", "left"), [("100 200 1124 -", MIB), ("300* 200 1324 6d", MIB), ("300* 200 900 none", 0)]
)
def test_a_run_must_fit_lustres_quota(tmp_path, four_osts, monkeypatch, row, left):
    monkeypatch.setenv("QUOTA", row)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    file_systems.check_space({tmp_path: left})
    with pytest.raises(InputError, match="is left of the group's quota"):
        file_systems.check_space({tmp_path: left + 1})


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
        ({"targets": ["flush"]}, "'flush' is neither a directory nor a pool"),
    ],
)
def test_what_lustre_does_not_grant_is_refused(tmp_path, four_osts, placement, cause):
    with pytest.raises(InputError, match=cause):
        burst(tmp_path, tmp_path, **placement)
    assert not list(tmp_path.iterdir())


def test_doctor_sets_a_layout_and_pins_a_target(tmp_path, four_osts, monkeypatch):
    monkeypatch.setattr(site, "file_system_type", lambda directory: "lustre")
    monkeypatch.setattr(site, "_darshan_runtime", lambda: None)
    monkeypatch.setattr(os, "setxattr", lambda *arguments: None)
    checks = {check.name: check for check in site.check_site(Launcher(), tmp_path)}
    assert not checks["layout"].ok and "but gave stripe count 1" in checks["layout"].detail
    assert checks["target"].ok and "OST 0, one of 4" in checks["target"].detail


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
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    wanted, striper = Layout(2, MIB // 2, ("101", "201")), beegfs.BeeGFS()
    striper.create(Path("/f"), wanted)
    assert (tmp_path / "calls").read_text().strip() == created
    assert striper.read(Path("/f")) == wanted
    with pytest.raises(InputError, match="all 4 targets"):
        striper.check(Layout(4, None, ("101",)))
    striper.create(Path("/g"), Layout(2))
    assert ("--storagepoolid=inherit" in (tmp_path / "calls").read_text()) == (tool == "beegfs-ctl")

    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    striper.check(Layout(2))
    with pytest.raises(InputError, match="only root"):
        striper.check(wanted)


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
