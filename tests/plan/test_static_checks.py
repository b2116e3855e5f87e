import pytest
from support import EXAMPLES, workload

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.plan.program import Open
from iotwin.support.errors import InputError
from iotwin.workload.file import read_workload

HEAD = """ranks: 4
teams: {solo: {size: 1}, pairs: {size: 2}, low: {count: 2}, high: {from: 2}}
tables: {same: [2, 2, 5, 5]}
files:
  m: {path: "m{i}", api: mpiio}
  h: {path: "h{i}", api: hdf5}
  p: {path: "p{i}"}
  d: {path: "d{i}", direct: true}
  given: {path: given, origin: prepared}
steps:
"""
PUBLISH = "open: p, publish: true, do: [write: 1]"


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("- {if: rank > 0, barrier: all}", "would deadlock"),
        ("- {for: {k: rank}, barrier: all}", "would deadlock"),
        ("- {for: {k: 4}, do: [{if: k == rank, barrier: all}]}", "same iterations"),
        ("- {by: low, barrier: all}", "would deadlock"),
        ("- {open: 'm[rank]', do: []}", "different values"),
        ("- {open: m, do: [{if: rank, sync: storage}]}", "would deadlock"),
        ("- {open: m, do: [{by: pairs, write: {bytes: 1, collective: true}}]}", "which opened"),
        ("- {open: m}\n- {by: low, close: m}", "which opened"),
        ("- {open: m, do: [write: {bytes: 1, syncs: rank}]}", "different values"),
        ("- {open: h, do: [define: {name: 'x{rank}', shape: [1]}]}", "different values"),
        ("- {open: h, do: [define: {name: x, shape: [rank]}]}", "different values"),
        ("- {turns: true, open: m, do: []}", "inside 'turns'"),
        ("- {by: solo, for: {k: 9}, deadline: 1s, barrier: all}", "decides at"),
        (
            "- {by: solo, for: {k: 9}, deadline: 1s, reached: n, compute: 1s}\n"
            "- {for: {k: n}, barrier: all}",
            "decides at",
        ),
        (
            "- {by: solo, publish: 'p[rank]'}\n"
            "- {await: 'p[rank]', wait: optional, do: [barrier: all]}",
            "decides this for itself",
        ),
        ("- {open: p, wait: 1s, do: []}", "wait forever for p\\[0\\]"),
        (f"- {{await: p, wait: 1s}}\n- {{{PUBLISH}}}", "wait forever"),
        (
            f"- {{by: low, await: p, wait: 1s}}\n- barrier: all\n- {{by: high, {PUBLISH}}}",
            "forever",
        ),
        (f"- {{by: solo, {PUBLISH}}}", "each publish"),
        ("- {open: p, do: [read: 10]}", "holds only 0"),
        ("- {open: 'p[same[rank + 1]]', do: []}", "index 4 is outside table 'same'"),
        ("- {open: p, do: [write: 10 // rank]}", "division by zero"),
        ("- {open: p, do: [write: {bytes: 1, start: 4e18 * (rank + 1)}]}", "64 bits"),
        ("- {open: d, do: [write: 1000]}", "multiples of 512"),
        ("- {open: p, mode: read, do: [write: 1]}", "opened with 'mode: read'"),
        ("- {open: given, do: [read: all]}", "would read nothing"),
    ],
)
def test_refused(steps, words):
    with pytest.raises(InputError, match=words):
        lower(workload(HEAD + steps))


@pytest.mark.parametrize(
    ("steps", "opens"),
    [
        ("- {by: pairs, for: {k: 'same[rank]'}, open: 'm[rank // 2]', do: []}", 14),
        ("- {by: solo, open: 'm[rank]', do: [{if: rank, sync: storage}]}", 4),
        ("- {turns: true, do: [{by: solo, open: m, do: []}]}", 4),
        ("- {for: {k: 3}, deadline: 1s, open: m, do: []}", 12),
        (f"- {{by: low, await: p, wait: 1s}}\n- {{by: high, {PUBLISH}}}", 2),
    ],
)
def test_accepted(steps, opens):
    assert sum(layer.opens for layer in lower(workload(HEAD + steps)).totals.values()) == opens


@pytest.mark.parametrize(
    "path",
    [
        "../x",
        "/etc/x",
        "a/../../x",
        "a//b",
        ".iotwin-failed",
        "",
        "x" * 300,
        "{name[i]}",
        "f{i//2}",
    ],
)
def test_paths_stay_inside_and_apart(path):
    text = f"ranks: 2\nnames: {{name: [ok, ../up]}}\nfiles: {{f: {{path: '{path}'}}}}\n"
    index = "rank" if "{" in path else "0"
    with pytest.raises(InputError, match="path"):
        lower(workload(text + f"steps: [{{open: 'f[{index}]', do: [write: 1]}}]"))


def test_unequal_collective_ranks_are_padded_apart():
    steps = "- {open: m, do: [write: {sizes: [[8, rank]], start: rank*64, collective: true}]}"
    totals = lower(workload(HEAD + steps)).totals["mpiio"]
    assert (totals.writes, totals.collective_writes, totals.padding) == (6, 6, 6)


def test_transfers_beyond_one_call_are_counted_in_pieces():
    totals = lower(workload(HEAD + "- {if: rank == 0, open: p, do: [write: 5GiB]}")).totals["posix"]
    assert (totals.writes, totals.bytes_written) == (3, 5 * 2**30)


def test_disk_space_leaves_out_holes_and_overwrites():
    sparse = "- {open: p, do: [write: {bytes: 10, start: rank*1GB}]}\n"
    again = "- {for: {k: 9}, open: 'p[1]', do: [write: 100]}"
    assert lower(workload(HEAD + sparse + again)).disk_bytes == 40 + 100


WRITE_K = "{open: 'p[4*k + rank]', do: [write: 10]}"
UNLINK_K = "meta: {unlink: 'p[4*k + rank]'}"


@pytest.mark.parametrize(
    ("steps", "files"),
    [
        (f"- {{let: {{k: 0}}, do: [{WRITE_K}, {UNLINK_K}]}}", 4),
        (f"- {{for: {{k: 9}}, do: [{WRITE_K}, {UNLINK_K}]}}", 4),
        (f"- {{for: {{k: 9}}, do: [{UNLINK_K}, {WRITE_K}]}}", 36),
        (f"- {{for: {{k: 9}}, do: [{WRITE_K}]}}\n- {{for: {{k: 9}}, {UNLINK_K}}}", 36),
        (f"- {{for: {{k: 9}}, do: [{WRITE_K}, {{if: 0, {UNLINK_K}}}]}}", 36),
        (
            f"- {{for: {{a: 3, b: 3}}, do: [let: {{k: 3*a + b}}, {WRITE_K},"
            f" let: {{k: k - 2}}, {{if: k >= 0, {UNLINK_K}}}]}}",
            12,
        ),
    ],
)
def test_disk_space_is_that_of_the_files_that_exist_together(steps, files):
    assert lower(workload(HEAD + steps)).disk_bytes == 10 * files


def test_position_outlasts_the_block_that_opened_the_file():
    steps = "- do: [{phase: a, do: [open: p, write: {sizes: [[0, 0]], start: rank*90}]}]\n"
    assert lower(workload(HEAD + steps + "- {for: {k: 9}, write: 10}")).disk_bytes == 360


def test_an_inner_write_leaves_the_outer_file_read_only(tmp_path):
    (tmp_path / "input").write_text("abc")
    files = f"files: {{data: {{path: '{tmp_path}', origin: scanned}}, out: {{path: out}}}}\n"
    steps = "steps: [{open: data, do: [read: all, {open: out, do: [write: 1]}]}]"
    body = lower(workload("ranks: 1\n" + files + steps)).program.body
    assert [node.mode for node in body if isinstance(node, Open)] == ["read", "write"]


def test_layout_names_follow_the_real_nodes():
    text = "ranks: 4\nfiles: {f: {path: f}}\nsteps: [{open: f, do: [write: 10*node + seat]}]"
    plan = lower(workload(text), Binding(node_of=[0, 1, 0, 1]))
    assert plan.bytes_by_rank["posix"].tolist() == [0, 12, 1, 13]


def test_a_hundred_thousand_unequally_owned_files():
    plan = lower(read_workload(EXAMPLES / "unequal-files.yaml"), sharing=True)
    each = 4096 * 30 + 70001 * 2 + 70002
    assert (plan.totals["posix"].files, plan.disk_bytes) == (100_000, 100_000 * each)
    assert plan.bytes_by_rank["posix"][[0, 999]].tolist() == [550 * each, 50 * each]
    assert set(plan.ranks_per_file["posix"].tolist()) == {1}
    assert len(plan.directories) == 100


@pytest.mark.parametrize("names", [("d{0}", "d{k}"), ("d{k:03}", "d{0:03}")])
def test_a_field_that_is_a_number_still_tells_a_datasets_type(names):
    text = """
ranks: 1
files: {f: {path: f.h5, api: hdf5}}
steps:
- open: f
  for: {k: 1}
  do:
  - define: {name: "DEFINED", type: i16, shape: [10]}
  - define: {name: other, shape: [10]}
  - write: {name: "WRITTEN", count: [10]}
"""
    plan = lower(workload(text.replace("DEFINED", names[0]).replace("WRITTEN", names[1])))
    assert plan.totals["hdf5"].bytes_written == 20
