"""Each rule, on made-up observations."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import workload

from iotwin.plan.declarations import Binding
from iotwin.running.platform import Mount, Node, Platform
from iotwin.running.results.observation import Observation, Traffic
from iotwin.running.rules import Rules, broken_rules
from iotwin.support.errors import InputError
from iotwin.workload.validation import validate

MIB = 2**20
SHIFTED = """ranks: 4
files: {f: {path: "f{i}"}}
steps:
- {open: "f[rank]", do: [write: 4MiB]}
- {for: {k: 3}, do: [{open: "f[(rank + 2) % 4]", do: [read: 4MiB]}]}"""


def observed(seconds=1, node_of=(0, 0, 1, 1), held=0, kind="lustre", durable=True, **traffic):
    node = Node(host="n", memory=5 * MIB, held_memory=held, cores=1, kernel="6")
    mount = Mount(point="/m", source="s", type=kind, options=("rw",))
    return Observation(
        seconds=seconds,
        durable=durable,
        platform=Platform(nodes=[node] * len(set(node_of)), mounts=[mount], libraries={}),
        node_of=list(node_of),
        phases={"p": Traffic(**traffic)},
    )


def broken(rules, *repeats, text=SHIFTED):
    found = broken_rules(validate(Rules, rules, "rules"), repeats, workload(text), Binding())
    return [sentence.partition(":")[0] for sentence in found]


@pytest.mark.parametrize(
    ("rules", "meets", "fails"),
    [
        ({"durable": True}, [{}], [{}, {"durable": False}]),
        ({"durable": True}, [{"kind": "gpfs"}], [{"kind": "gpfs", "read": 1}]),
        ({"memory_full": "80%"}, [{"held": 4 * MIB}], [{"held": 3 * MIB}]),
        # Reading the data three times makes it no larger.
        ({"volume_over_memory": 1.5}, [{}], [{"node_of": (0, 1, 2, 2)}]),
        ({"reads_from_other_node": True}, [{}], [{"node_of": (0, 1, 0, 1)}]),
        ({"repeats_within": "5%"}, [{}, {"seconds": 1.1}], [{}, {"seconds": 1.11}]),
        ({"repeats_within": "5%"}, [{}, {}], [{}]),
    ],
)
def test_a_rule_is_met_or_named(rules, meets, fails):
    assert broken(rules, *(observed(**one) for one in meets)) == []
    assert broken(rules, *(observed(**one) for one in fails)) == list(rules)


def test_a_rule_that_cannot_be_checked_is_broken():
    rules = {"volume_over_memory": 0.1, "memory_full": "1%", "reads_from_other_node": True}
    assert broken(rules, Observation(seconds=1)) == list(rules)


@pytest.mark.parametrize(
    ("repeat", "is_valid"),
    [
        ({"read": 8 * MIB, "sampled_pages": 16}, True),
        # As on storage that ignores eviction.
        ({"read": 8 * MIB, "sampled_pages": 16, "cached_pages": 16}, False),
        ({"read": 8 * MIB, "sampled_pages": 16, "reread": 4 * MIB}, False),
        ({"read": 8 * MIB, "sampled_pages": 16, "kind": "ext4", "fetched": MIB}, False),
        ({"written": 8 * MIB, "unsynced": 8 * MIB}, False),
        ({"written": 8 * MIB, "kind": "ext4", "stored": MIB}, False),
        ({"written": 80 * MIB, "read": 2 * MIB, "reread": 2 * MIB}, True),
        ({"written": 120, "writes": 1, "unsynced": 120}, True),
        ({"written": 12000, "writes": 1000, "unsynced": 12000}, False),
        ({"kind": "tmpfs"}, False),
    ],
)
def test_no_run_that_the_cache_served_is_valid(repeat, is_valid):
    assert broken({}, observed(), observed(**repeat)) == ([] if is_valid else ["uncached"])


@pytest.mark.parametrize("given", ["5", 0.05, "0%", "101%", "nan%", "%"])
def test_a_share_needs_its_sign(given):
    with pytest.raises(InputError, match="such as 5%"):
        validate(Rules, {"repeats_within": given}, "rules")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 2), min_size=4, max_size=4),
    st.integers(0, 3),
    st.sampled_from(
        [
            "{bytes: 300, transfer: 50, block: 100, stride: 400, start: WHO*100}",
            "{bytes: 300, start: WHO*300}",
            "{name: d, start: [0, WHO*5], count: [9, 5]}",
            "{name: d, start: [0, WHO], count: [9, 5], stride: [1, 4]}",
        ]
    ),
)
def test_the_parts_of_a_shared_file_are_told_apart(nodes, shift, access):
    is_array = "name" in access
    node_of = [sorted(set(nodes), key=nodes.index).index(node) for node in nodes]
    text = f"""ranks: 4
files: {{f: {{path: f, api: {"hdf5" if is_array else "posix"}}}}}
steps:
- open: f
  do:
  {"- define: {name: d, shape: [9, 20]}" * is_array}
  - write: {access.replace("WHO", "rank")}
  - read: {access.replace("WHO", f"((rank + {shift}) % 4)")}"""
    is_own = any(node_of[rank] == node_of[(rank + shift) % 4] for rank in range(4))
    found = broken({"reads_from_other_node": True}, observed(node_of=node_of), text=text)
    assert bool(found) == is_own


def test_the_cache_may_be_allowed_but_not_files_in_memory():
    cached = {"written": 8 * MIB, "unsynced": 8 * MIB}
    assert broken({"uncached": False}, observed(**cached)) == []
    assert broken({"uncached": False, "durable": True}, observed(**cached)) == ["uncached"]
    assert broken({"uncached": False}, observed(kind="tmpfs")) == ["uncached"]


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        (SHIFTED.replace("k: 3", "k: 1"), True),
        (SHIFTED, False),
        (
            "ranks: 4\nfiles: {f: {path: 'f{i}', origin: prepared, size: 4MiB}}\n"
            "steps: [{open: 'f[rank]', do: [read: 4MiB]}]",
            False,
        ),
    ],
    ids=["once", "again", "prepared"],
)
def test_another_node_escapes_a_hidden_cache_only_with_what_it_never_held(text, is_valid):
    rules = {"durable": True, "reads_from_other_node": True}
    found = broken(rules, observed(kind="gpfs", read=1), text=text)
    assert found == ([] if is_valid else ["durable"])


@pytest.mark.parametrize("work", ["written", "requests"])
def test_under_a_deadline_it_is_the_work_that_must_agree(work):
    timed = "ranks: 4\nsteps: [{for: {n: 9}, deadline: 1s, do: [compute: 1ms]}]"
    for amount, expected in ((105, []), (200, ["repeats_within"])):
        repeats = observed(**{work: 100}), observed(**{work: amount})
        assert broken({"repeats_within": "5%"}, *repeats, text=timed) == expected
