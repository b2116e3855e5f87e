"""Lowering refuses what the engine would fail on, and nothing that it would run."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import workload

from iotwin.plan import plan as lowering
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.plan.plan_file import encode_program
from iotwin.running.engine import engine_path, list_operations
from iotwin.support.errors import InputError
from iotwin.workload.validation import make_workload

HEAD = """ranks: 4
teams: {solo: {size: 1}}
files:
  p: {path: "p{i}"}
  h: {path: "h{i}", api: hdf5}
  same: {path: "h{i}", api: hdf5}
  other: {path: "other{i}", api: hdf5}
  given: {path: given, api: hdf5, origin: external}
steps:
"""
SPREAD = "write: {name: x, count: [2], block: [2], stride: [%d]}"
DEFINE = "define: {name: x, shape: [8]}"
READ = "read: {name: x, type: f64, count: [8]}"
REACHED = "- {for: {k: 9}, deadline: 1s, reached: n, compute: 1s}\n"


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("- {open: p}\n- {close: p}\n- {write: 1}", r"p\[0\] is not open on rank 0"),
        ("- {if: rank < 3, open: p}\n- {sync: storage}", "not open on rank 3"),
        ("- {open: p, do: [write: {bytes: 1, file: 'p[1]'}]}", r"p\[1\] is not open"),
        ("- {open: p}\n- {for: {k: 2}, close: p}", "not open"),
        ("- {open: p}\n- {open: 'p[rank - rank]', do: []}", "open already"),
        ("- {for: {k: 2}, open: p}", "open already"),
        ("- {for: {k: 4}, open: 'p[k % 3]'}", r"opens p\[0\]"),
        ("- {for: {k: 2}, open: 'p[k]'}\n- {write: 1}", "has no value here"),
        (f"- {{open: h, do: [{READ}]}}", r"no step defines a dataset 'x' in h\[0\]"),
        (f"- {{open: h, do: [{DEFINE}]}}\n- {{open: 'h[1]', do: [{READ}]}}", r"in h\[1\]"),
        (f"- {{open: h, do: [define: {{name: x}}, {READ}]}}", "no step defines"),
        (f"- {{for: {{t: 2}}, open: h, do: [{DEFINE}]}}", "defined twice"),
        (f"- {{open: h, do: [{DEFINE}, {DEFINE}]}}", "defined twice"),
        (f"- {{open: h, do: [{DEFINE}, write: {{name: x, count: [1, 1]}}]}}", "has 1 dimensions"),
        (
            f"- {{open: h, do: [{DEFINE}, write: {{name: x, start: [2*rank], count: [3]}}]}}",
            "ends at 9 along axis 0 of 'x', whose extent is 8",
        ),
        (f"- {{open: h, do: [{DEFINE}, {SPREAD % 7}]}}", "ends at 9"),
        (f"- {{open: h, do: [{DEFINE}, {SPREAD % 1}]}}", "overlap"),
    ],
)
def test_refused_at_the_last_line(steps, words):
    with pytest.raises(InputError, match=words) as raised:
        lower(workload(HEAD + steps))
    assert raised.value.place == f"test.yaml:{len((HEAD + steps).splitlines())}"


@pytest.mark.parametrize(
    ("steps", "calls"),
    [
        ("- {for: {k: 1}, open: p}\n- {write: 1}", 4),
        ("- {open: p}\n- {for: {k: 5}, do: [write: 1, close: p, open: p]}", 20),
        ("- {for: {k: 3}, do: [{if: k == 0, open: p}, write: 1]}", 12),
        ("- {phase: a, open: 'p[rank + 1]'}\n- {write: 1}", 4),
        ("- {publish: p}\n- {open: p, wait: 1s}\n- {write: 1}", 4),
        (REACHED + "- {if: n < 9, open: p}\n- {write: 1}", 4),
        (REACHED + "- {let: {m: 9 - n}}\n- {for: {k: m}, open: p}\n- {write: 1}", 4),
        ("- {for: {k: 9}, deadline: 0, open: p}\n- {write: 1}", 4),
        (f"- {{open: given, do: [{READ}]}}", 4),
        (f"- {{open: same, do: [{READ}]}}\nprepare: [{{open: h, do: [{DEFINE}]}}]", 4),
        (f"- {{open: h, do: [define: {{name: '/./x', shape: [8]}}, {READ}]}}", 4),
        (f"- {{open: h, do: [{DEFINE}, write: {{name: x, start: [99], count: [0]}}]}}", 4),
        (
            f"- {{by: solo, if: rank == 2, open: h, do: [{DEFINE}]}}\n- barrier: all\n"
            f"- {{open: h, do: [{READ}]}}",
            4,
        ),
        (
            f"- {{open: other, do: [{DEFINE}]}}\n- {{meta: {{rename: other, to: h}}}}\n"
            f"- {{open: h, do: [{READ}]}}",
            4,
        ),
        (
            "- {open: h, do: [define: {name: x, shape: [1]}]}\n- {meta: {unlink: h}}\n"
            f"- {{open: h, do: [{DEFINE}, {READ}]}}",
            4,
        ),
        (REACHED + f"- {{open: h, do: [define: {{name: x, shape: [12 - n]}}, {READ}]}}", 4),
        (REACHED + f"- {{open: h, do: [{DEFINE}, write: {{name: x, count: [n]}}]}}", 4),
    ],
)
def test_accepted(steps, calls):
    totals = lower(workload(HEAD + steps)).totals.values()
    assert sum(layer.reads + layer.writes for layer in totals) == calls


def test_a_file_outlasts_the_block_that_computed_its_index():
    plan = lower(workload(HEAD + "- {phase: a, open: 'p[rank + 1]'}\n- {write: 1}"))
    assert [op["path"] for op in list_operations(plan, 2) if op["operation"] == "write"] == ["p3"]


def test_the_last_rank_of_a_large_job_is_checked():
    write = "write: {name: x, start: [rank], count: [1]}"
    steps = f"- {{open: h, do: [define: {{name: x, shape: [ranks - 1]}}, {write}]}}"
    with pytest.raises(InputError, match="ends at 400000"):
        lower(workload(HEAD + steps), Binding(ranks=400_000))


def test_definitions_too_many_to_keep_refuse_nothing():
    define = "{for: {k: 400000}, define: {name: 'x{k}', shape: [8]}}"
    steps = f"- {{open: h, do: [{define}, read: {{name: x399999, count: [8]}}]}}"
    plan = lower(workload(HEAD + steps), Binding(ranks=1))
    assert plan.totals["hdf5"].reads == 1


FILES = st.sampled_from(["f[0]", "f[0]", "f[0]", "f[rank]", "f[k % 2]"])
STEPS = st.recursive(
    st.one_of(
        st.builds(lambda file: {"open": file}, FILES),
        st.builds(lambda file: {"close": file}, FILES),
        st.builds(lambda file: {"write": {"bytes": 1, "file": file}}, FILES),
    ),
    lambda inner: st.builds(
        lambda head, body: head | {"do": body},
        st.one_of(
            st.sampled_from([{"if": "rank"}, {"if": "k"}, {"if": "k == 0"}]),
            st.builds(lambda n: {"for": {"k": n}}, st.sampled_from([0, 1, 3, "rank + 1"])),
            st.builds(lambda file: {"open": file}, FILES),
        ),
        st.lists(inner, max_size=3),
    ),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.lists(STEPS, min_size=1, max_size=3))
def test_the_engine_fails_exactly_where_lowering_refuses(tmp_path_factory, steps):
    steps = [{"let": {"k": 0}}, {"open": "f[7]"}, *steps]
    job = make_workload({"iotwin": 1, "ranks": 2, "files": {"f": {"path": "{i}"}}, "steps": steps})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lowering, "check_handles", lambda *_: None)
        unchecked = tmp_path_factory.mktemp("plan") / "plan"
        unchecked.write_bytes(encode_program(lower(job).program))
    commands = ([engine_path(), "list", unchecked, "--rank", rank] for rank in "01")
    if any(subprocess.run(words, capture_output=True, timeout=60).returncode for words in commands):
        with pytest.raises(InputError, match=r"not open|open already"):
            lower(job)
    else:
        lower(job)
