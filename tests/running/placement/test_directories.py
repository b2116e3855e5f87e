"""Directories as targets, checked from outside, and what cannot be honoured."""

import os
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import iotwin_json, refusal_of, workload

from iotwin.plan.plan import lower
from iotwin.running.execution import RunSettings, check_runnable, execute
from iotwin.running.launcher import Launcher
from iotwin.running.placement.assignment import assign
from iotwin.running.placement.layout import Placement, expand_targets
from iotwin.running.results.doubts import IN_MEMORY
from iotwin.support.errors import InputError


def plan_of(family="", steps="", ranks=4):
    return lower(
        workload(f"""
ranks: {ranks}
files: {{f: {{path: "d/f{{i}}", {family}}}}}
steps:
- {{open: "f[rank]", do: [{{write: 1000 + rank}}]}}
{steps}""")
    )


@pytest.fixture
def targets(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    return [str(tmp_path / name) for name in "abc"]


def sizes_in(directory):
    walk = os.walk(directory)
    return sorted(
        os.lstat(f"{d}/{n}").st_size for d, _, names in walk for n in names if n[0] != "."
    )


def test_the_bytes_lie_in_the_targets_that_the_results_name(tmp_path, targets):
    flags = [f"--target={target}" for target in targets]
    done = iotwin_json(
        *("run", "burst", "--set", "burst=5000", "--dir", tmp_path / "s", *flags),
        *("--start-target", 2, "--keep", "--verify", "-o", tmp_path / "r"),
    )
    assert list(map(sizes_in, targets)) == [[5000], [5000], [5000, 5000]]
    assert done["placement"][0]["targets"] == [targets[2], *targets[:2]]
    assert (tmp_path / "r" / "placement.parquet").exists()


def test_nothing_is_left_but_a_users_file(tmp_path, targets):
    (tmp_path / "a" / "mine").write_text("x")
    placement = Placement(targets=targets)
    settings = RunSettings({"": tmp_path / "a"}, placement=placement)
    execution = execute(plan_of("place: {target: i // 2}"), settings, tmp_path)
    assert execution.failure is None
    assert execution.placement["targets"].to_list() == [[targets[n]] for n in (0, 0, 1, 1)]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b", "c", "mine"]


def test_files_take_a_run_of_targets_in_turn(tmp_path, targets):
    placement = Placement(targets=targets, start_target=2, target_count=2)
    files = assign(plan_of(), placement, {"": tmp_path}).files
    assert [file.wanted.targets[0][-1] for file in files] == list("caca")


@pytest.mark.parametrize(
    ("family", "steps", "placement", "cause"),
    [
        ("", "", {"stripes": 4}, "stripe count 4 cannot be honoured on"),
        ("place: {stripe_size: 1m}", "", {}, "test.yaml:3: stripe size 1 MiB cannot be"),
        ("", "", {"start_target": 0}, "first target 0 cannot be honoured"),
        ("", "", {"targets": ["a"], "stripes": 2}, "cannot be striped over directories"),
        ("", "", {"targets": ["a", "nowhere"]}, "'nowhere' is not a directory"),
        ("", "", {"targets": ["a", "b/../a"]}, "are one directory"),
        ("", "", {"targets": ["a"], "start_target": 1}, "0 to 0"),
        ("", "", {"targets": ["a"], "target_count": 2}, "but 1 are listed"),
        ("place: {target: i - 1}", "", {"targets": ["a"]}, "negative"),
        ("", '- meta: {unlink: "f[rank]"}', {"targets": ["a"]}, "cannot be placed beforehand"),
    ],
)
def test_refusals_come_before_any_io(tmp_path, targets, family, steps, placement, cause):
    settings = RunSettings({"": tmp_path / "s"}, placement=Placement(**placement, base=tmp_path))
    with pytest.raises(InputError, match=cause):
        execute(plan_of(family, steps), settings, tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b", "c"]


def test_space_is_asked_of_each_target(tmp_path, targets):
    huge = lower(
        workload("ranks: 1\nfiles: {f: {path: f}}\nsteps: [{open: f, do: [{write: 1PB}]}]")
    )
    settings = RunSettings({"": tmp_path}, placement=Placement(targets=targets[1:]))
    with pytest.raises(InputError, match="/b: not enough space"):
        check_runnable(huge, settings)


def test_target_numbers_come_as_ranges():
    assert expand_targets(["0-2, 7", 9, "ost/", "/a/b/", "//"]) == [*"01279", "ost/", "/a/b", "//"]
    for wrong in ("3-1", "1,1", "0-999999", " "):
        with pytest.raises(InputError):
            expand_targets([wrong])


@given(st.lists(st.text("0123456789-, /a\0", max_size=8), max_size=4))
def test_any_list_of_targets_is_refused_or_stable(texts):
    try:
        targets = expand_targets(texts)
    except InputError:
        return
    assert all(targets)
    assert expand_targets(targets) == targets


def test_more_nodes_than_there_are_is_refused(monkeypatch):
    with pytest.raises(InputError, match="need 2 nodes, but this is one machine"):
        Launcher(ranks_per_node=2).check_nodes(4)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "2")
    Launcher(ranks_per_node=2).check_nodes(4)
    with pytest.raises(InputError, match="need 3 nodes, but the allocation has 2"):
        Launcher(ranks_per_node=2).check_nodes(5)


def test_ior_can_be_placed_unless_a_repetition_removes_its_files(tmp_path, targets):
    command = ["run", "ior", "-n", "2", "--set", "file_per_process=true", "--dir", tmp_path / "s"]
    command += ["--target", targets[0], "--target", targets[1]]
    iotwin_json(*command, "--keep")
    assert list(map(sizes_in, targets)) == [[2**20], [2**20], []]
    assert "beforehand" in refusal_of(*command, "--set", "repetitions=2")


def test_a_target_in_memory_gets_its_caution(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        words = ("run", "burst", "-n", 1, "--set", "burst=4k", "--dir", tmp_path)
        assert IN_MEMORY in iotwin_json(*words, "--target", memory)["cautions"]
