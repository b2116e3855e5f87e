"""Large programs are counted in bulk, and those beyond a limit are refused before they are."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import workload

from iotwin.plan import footprint, ledger, walk
from iotwin.plan.file_steps import FileSteps
from iotwin.plan.plan import lower
from iotwin.plan.terms import ints
from iotwin.support import yaml_text
from iotwin.support.errors import InputError

FILES = 'ranks: 5\nfiles: {f: {path: "f{i}"}, h: {path: "h{i}", api: hdf5}}\n'
UNEVEN = """
names: {fields: "a\\nb\\nc\\n"}
steps:
- for: {t: 2 + rank%3}
  do: [{open: "f[t + rank//2]", do: [write: {bytes: 1 + t*rank}, write: {bytes: 7}]}]
- open: h[0]
  do:
  - for: {v: 3}
    do:
    - define: {name: "{fields[v]}", type: f64, shape: [ranks*(v + 1)]}
    - write: {name: "{fields[v]}", type: f64, start: [rank*(v + 1)], count: [v + 1]}
"""


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ('[{for: {t: 20000001}, open: "f[t]", do: [write: 1]}]', "more files than the limit"),
        (
            "[{for: {t: 1000000}, do: [{for: {k: 510}, compute: (t + k)*1ms}]}]",
            "distinct iterations",
        ),
    ],
)
def test_a_limit_is_found_before_any_file_is_counted(steps, cause, monkeypatch):
    monkeypatch.setattr(FileSteps, "visit", lambda *_: pytest.fail("the full walk began"))
    with pytest.raises(InputError, match=cause):
        lower(workload(f"{FILES}steps: {steps}\n"))


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(0, 30), min_size=1), max_size=5), st.integers(1, 20))
def test_the_hasty_count_refuses_just_what_has_too_many_files(batches, limit):
    family = lower(workload(f"{FILES}steps: [barrier: all]\n")).program.families[0]
    count, is_refused = footprint.FileCount(), False
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(footprint, "MAX_FILES", limit)
        try:
            for batch in batches:
                count.add(family, ints(*batch))
        except InputError:
            is_refused = True
    assert is_refused == (len({index for batch in batches for index in batch}) > limit)


def test_the_ways_of_large_jobs_give_the_same_figures(monkeypatch):
    usual = lower(given_workload := workload(FILES + UNEVEN), sharing=True)
    monkeypatch.setattr(ledger, "_LANES_WORTH_A_PASS", 2)
    monkeypatch.setattr(walk, "FEW_ITERATIONS", 0)
    large = lower(given_workload, sharing=True)
    assert (large.totals, large.disk_bytes) == (usual.totals, usual.disk_bytes)
    assert large.ranks_per_file["posix"].tolist() == usual.ranks_per_file["posix"].tolist()


def test_too_many_values_are_refused_unparsed_but_text_is_no_value(monkeypatch):
    monkeypatch.setattr(yaml_text, "MAX_NODES", 10)
    commas = "1, " * 20
    with pytest.raises(InputError, match="more than 10 values") as refusal:
        yaml_text.parse_yaml(f"a: [{commas}]", "f")
    assert refusal.value.place == "f"
    assert len(yaml_text.parse_yaml(f"a: |\n  {commas}\nb: '{commas}' # {commas}", "f")[0]) == 2
