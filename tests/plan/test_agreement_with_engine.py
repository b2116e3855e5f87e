"""Python counts what the engine does: the null back end's listing is the other witness."""

import subprocess
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EXAMPLES, FIXTURES

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.plan.plan_file import encode_program
from iotwin.plan.terms import ints, permute
from iotwin.running.engine import engine_path, list_operations
from iotwin.support.errors import InputError
from iotwin.workload.file import read_workload
from iotwin.workload.totals import size_bin
from iotwin.workload.validation import make_workload

TABLE = [3, 3, 3, -2, 0, 9, 9]


def plan_of(steps, ranks=1, **more):
    files = {"f": {"path": "f{i}"}, "in": {"path": "in{i}", "origin": "prepared"}}
    data = {"iotwin": 1, "ranks": ranks, "files": files, "tables": {"t": TABLE}, "steps": steps}
    return lower(make_workload(data | more))


def calls(plan, rank=0):
    return [op for op in list_operations(plan, rank) if op["operation"] in ("read", "write")]


EXPRESSIONS = st.recursive(
    st.sampled_from(["k", "rank", "(k - 3)", "0", "1", "7", "-5", "3037000500"]),
    lambda inner: st.one_of(
        st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(["+", "-", "*", "//", "%", "<", "==", ">="]),
            inner,
        ),
        st.builds("({} if {} else {})".format, inner, inner, inner),
        st.builds("(({} {} {}) != 0)".format, inner, st.sampled_from(["and", "or"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds("(not {})".format, inner),
        st.builds("t[{} % 7]".format, inner),
        st.builds("before(t, {} % 8)".format, inner),
    ),
    max_leaves=8,
)


@settings(max_examples=80)
@given(EXPRESSIONS)
def test_expressions_mean_what_they_mean_in_python(text):
    steps = [{"open": "f", "do": [{"for": {"k": 6}, "write": {"bytes": f"{text} % 1000003"}}]}]
    names = {"t": TABLE, "before": lambda table, i: sum(table[:i]), "rank": 0}
    try:
        expected = [eval(text, names | {"k": k}) % 1000003 for k in range(6)]
    except ZeroDivisionError:
        with pytest.raises(InputError, match=r"division by zero|64 bits"):
            plan_of(steps)
        return
    try:
        plan = plan_of(steps)
    except InputError as error:
        assert "64 bits" in error.cause and "3037000500" in text
        return
    assert [call["bytes"] for call in calls(plan)] == expected
    assert plan.totals["posix"].bytes_written == sum(expected)


@settings(max_examples=20)
@given(st.integers(1, 300), st.integers(-9, 9), st.integers(0, 2**63 - 1))
def test_permutations_agree_and_cover_everything(length, key, seed):
    write = {"for": {"k": length}, "write": {"bytes": f"perm(k, {length}, {key})"}}
    listed = [call["bytes"] for call in calls(plan_of([{"open": "f", "do": [write]}], seed=seed))]
    assert listed == permute(np.arange(length), ints(length), ints(key), seed).tolist()
    assert sorted(listed) == list(range(length))


SMALL = st.sampled_from([1, 7, 100, 101, 1024, 5000, "rank + 1", "k * 50 + 3"])
ACCESSES = st.builds(
    lambda sizes, layout, rest: {"sizes": sizes, **layout, **rest},
    st.lists(
        st.tuples(st.one_of(st.just(0), SMALL), st.sampled_from([0, 1, 3, "rank"])), max_size=3
    ),
    st.one_of(
        st.just({}),
        st.fixed_dictionaries({"skip": SMALL}),
        st.fixed_dictionaries({"stride": st.just(6000)}, optional={"block": SMALL}),
    ),
    st.fixed_dictionaries(
        {"order": st.sampled_from(["sequential", "backward", "shuffled", "mixed"])},
        optional={
            "start": SMALL,
            "wrap": SMALL,
            "seeks": st.integers(0, 4),
            "syncs": st.integers(0, 4),
        },
    ),
)


@settings(max_examples=60)
@given(
    st.lists(ACCESSES, min_size=1, max_size=3), st.booleans(), st.sampled_from(["0", "rank", "k"])
)
def test_totals_and_extents_match_the_listing(accesses, writing, index):
    way, family = ("write", "f") if writing else ("read", "in")
    body = [{"for": {"j": 2}, way: access} for access in accesses]
    plan = plan_of([{"for": {"k": "rank + 1"}, "open": f"{family}[{index}]", "do": body}], ranks=2)

    operations = [op for rank in range(2) for op in list_operations(plan, rank)]
    moved = [op for op in operations if op["operation"] == way]
    totals = plan.totals["posix"]
    histogram = np.bincount([size_bin(op["bytes"]) for op in moved], minlength=10).tolist()
    assert (totals.write_histogram if writing else totals.read_histogram) == histogram
    assert totals.bytes_read + totals.bytes_written == sum(op["bytes"] for op in moved)
    for name, count in (("open", totals.opens), ("seek", totals.seeks), ("sync", totals.syncs)):
        assert sum(op["operation"] == name for op in operations) == count

    ends = defaultdict(int)
    for op in moved:
        if op["bytes"]:
            ends[op["path"]] = max(ends[op["path"]], op["offset"] + op["bytes"])
    assert totals.files == len(ends)
    files = plan.files[0 if writing else 1]
    planned = dict(zip(files.paths, files.final_size.tolist(), strict=True))
    assert all(planned[path] >= end for path, end in ends.items())
    if all(
        "start" in a and "wrap" not in a and "block" not in a and a["order"] != "mixed"
        for a in accesses
    ):
        assert {path: size for path, size in planned.items() if size} == ends


@settings(max_examples=25)
@given(ACCESSES, st.sampled_from([1, 2, 3, 50, "rank + 2"]), st.booleans())
def test_gathered_calls_carry_the_transfers_of_the_plain_access(access, gather, collective):
    access = {key: access[key] for key in access.keys() - {"order", "wrap", "seeks", "syncs"}}
    files = {"f": {"path": "f", "api": "mpiio"}}
    plain, plan = (
        plan_of([{"open": "f", "do": [{"for": {"k": 2}, "write": write}]}], 2, files=files)
        for write in (access, access | {"gather": gather, "collective": collective})
    )
    made, padding = [], 0
    for rank in range(2):
        listed = calls(plan, rank)
        own = [call for call in listed if "sizes" in call]
        padding += len(listed) - len(own)
        extents = [pair for c in own for pair in zip(c["offsets"], c["sizes"], strict=True)]
        assert extents == [(call["offset"], call["bytes"]) for call in calls(plain, rank)]
        whole, rest = divmod(len(extents) // 2, eval(str(gather), {"rank": rank}))
        lengths = [eval(str(gather), {"rank": rank})] * whole + [rest] * (rest > 0)
        assert [len(call["sizes"]) for call in own] == lengths * 2
        made += [call["bytes"] for call in own]
    totals = plan.totals["mpiio"]
    assert totals.write_histogram == np.bincount(list(map(size_bin, made)), minlength=10).tolist()
    assert totals.bytes_written == sum(made)
    assert totals.padding == padding


@settings(max_examples=25)
@given(ACCESSES, SMALL, st.sampled_from([0, 5, 101, 3000, 20000]))
def test_short_reads_get_what_the_listing_says(access, start, size):
    read = {"sizes": access["sizes"], "start": start, "short": True}
    files = {"f": {"path": "f", "origin": "prepared", "size": size}}
    plan = plan_of([{"open": "f", "do": [{"for": {"k": 2}, "read": read}]}], 2, files=files)
    got = [call["bytes"] for rank in range(2) for call in calls(plan, rank)]
    totals = plan.totals["posix"]
    assert not plan.uncertain and totals.bytes_read == sum(got)
    assert totals.read_histogram == np.bincount(list(map(size_bin, got)), minlength=10).tolist()


@settings(max_examples=15)
@given(st.lists(ACCESSES, min_size=1, max_size=3), st.sampled_from(["0", "rank", "k"]))
def test_an_appended_file_is_as_long_as_all_its_writes(accesses, index):
    body = [{"write": access} for access in accesses]
    plan = plan_of([{"for": {"k": 2}, "open": f"f[{index}]", "flags": ["append"], "do": body}], 2)
    sizes = dict.fromkeys(plan.files[0].paths, 0)
    for call in (call for rank in range(2) for call in calls(plan, rank)):
        sizes[call["path"]] += call["bytes"]
    assert list(sizes.values()) == plan.files[0].final_size.tolist()


@settings(max_examples=15)
@given(ACCESSES, st.sampled_from([0, 2, "rank + 1"]), st.booleans())
def test_one_call_carries_the_transfers_of_all_its_loops(access, count, nonblocking):
    access = {"sizes": access["sizes"], "stride": 6000, "start": "(j*4 + k) * 1m"}
    files, loops = {"f": {"path": "f", "api": "mpiio"}}, {"j": count, "k": "j + 1"}
    plain, plan = (
        plan_of([{"open": "f", "do": [{"for": loops, "write": write}]}], 2, files=files)
        for write in (access, access | {"gather": "all", "nonblocking": nonblocking})
    )
    made = []
    for rank in range(2):
        (call,) = calls(plan, rank)
        extents = list(zip(call["offsets"], call["sizes"], strict=True))
        assert extents == [(one["offset"], one["bytes"]) for one in calls(plain, rank)]
        assert call.get("nonblocking", False) == nonblocking
        made.append(call["bytes"])
    totals = plan.totals["mpiio"]
    assert totals.write_histogram == np.bincount(list(map(size_bin, made)), minlength=10).tolist()
    assert totals.bytes_written == sum(made)
    assert plan.files[0].final_size.tolist() == plain.files[0].final_size.tolist()


def test_orders_visit_the_same_transfers():
    def offsets(order):
        write = {"sizes": [[10, 20], [30, 5]], "order": order}
        return [
            (c["offset"], c["bytes"])
            for c in calls(plan_of([{"open": "f", "do": [{"write": write}]}]))
        ]

    forward, shuffled, mixed = map(offsets, ("sequential", "shuffled", "mixed"))
    assert offsets("backward") == forward[::-1]
    assert shuffled != forward == sorted(shuffled)
    assert [offset for offset, _ in mixed] == np.cumsum([0] + [size for _, size in mixed])[
        :-1
    ].tolist()


def test_every_sample_is_read_once_an_epoch():
    plan = lower(read_workload(EXAMPLES / "shuffled-epochs.yaml"), Binding(params={"epochs": 1}))
    paths = [call["path"] for rank in range(4) for call in calls(plan, rank)]
    assert len(paths) == len(set(paths)) == 1001


@settings(max_examples=60)
@given(st.data())
def test_a_damaged_plan_never_crashes_the_engine(tmp_path_factory, data):
    plan = bytearray(encode_program(lower(read_workload(FIXTURES / "workload-v1.yaml")).program))
    at = data.draw(st.integers(0, len(plan) - 1))
    plan[at] ^= 1 << data.draw(st.integers(0, 7))
    path = tmp_path_factory.mktemp("plan") / "plan"
    path.write_bytes(plan[: data.draw(st.sampled_from([None, None, None, at]))])
    command = f"'{engine_path()}' list '{path}' --rank 1 | head -n 9999; exit ${{PIPESTATUS[0]}}"
    done = subprocess.run(["bash", "-c", command], capture_output=True, timeout=60)
    assert done.returncode in (0, 2, 128 + 13), done.stderr
