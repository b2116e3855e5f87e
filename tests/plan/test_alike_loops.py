"""A long `alike` loop is counted from its ends, with the figures that a whole walk gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kept_runs import run_and_keep
from support import workload

from iotwin.plan import walk
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError
from iotwin.transform.draft import Draft

FILES = """ranks: {ranks}
files: {{f: {{path: "d{{i//{count}}}/f{{i}}"}}, log: {{path: "log{{i}}"}}}}
steps:
- {{for: {{k: {count}}}, alike: true, open: "f[rank*{count} + k]", do: [write: {size}]}}
- open: "log[rank]"
  do: [{{for: {{k: {count}}}, alike: true, write: {{bytes: {size}, start: k*{size}}}}}]
- {{for: {{k: {count}}}, alike: true, open: "f[rank*{count} + k]", do: [read: {size}]}}
"""


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(1, 9), st.integers(0, 5000))
def test_the_ends_give_the_figures_of_the_whole(ranks, count, size):
    given_workload = workload(FILES.format(ranks=ranks, count=count, size=size))
    whole = lower(given_workload)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(walk, "FEW_ITERATIONS", 0)
        ends = lower(given_workload)
    for figure in ("totals", "phases", "disk_bytes", "directories"):
        assert getattr(ends, figure) == getattr(whole, figure)


def test_a_billion_files_are_planned_but_not_transformed():
    many = workload(FILES.format(ranks=1000, count=10**6, size=10))
    assert lower(many).totals["posix"].files == 10**9 + 1000
    with pytest.raises(InputError, match="cannot be transformed"):
        Draft(many)


def test_files_that_were_never_listed_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "FEW_ITERATIONS", 0)
    run_and_keep(workload(FILES.format(ranks=2, count=12, size=10)), tmp_path, keep=False)
    assert list(tmp_path.iterdir()) == []


def test_inputs_must_all_be_listed():
    text = """ranks: 1
files: {f: {path: "f{i}", origin: prepared}}
steps: [{for: {k: 1000000}, alike: true, open: "f[k]", do: [read: 1]}]"""
    with pytest.raises(InputError, match="'origin'"):
        lower(workload(text))
