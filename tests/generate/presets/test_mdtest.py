import re
import subprocess

import pytest
from kept_runs import run_and_keep, sizes_in
from peers import as_json, done_by
from support import peer

from iotwin.features.importing import ImportOptions, import_workload
from iotwin.features.presets.command import new_workload
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.support.errors import InputError
from iotwin.workload.file import format_workload, parse_workload

RANKS = 3
TREE = {"depth": 2, "branching": 2}


def phases_of(workload):
    return list(lower(workload).program.phases)[1:]


def test_the_default_has_four_phases_and_leaves_no_file(tmp_path):
    workload = new_workload("mdtest", {"files": 5, "size": 3901, "shift": 1}, ranks=2)
    assert phases_of(workload) == ["create", "stat", "read", "remove"]
    assert sizes_in(run_and_keep(workload, tmp_path) / "test-dir.0-0" / "mdtest_tree.0") == {}


@pytest.mark.parametrize("unique", [False, True])
def test_a_tree_is_made_filled_evenly_and_removed(tmp_path, unique):
    params = TREE | {"files": 16, "items": "both", "unique_directory": unique, "repetitions": 2}
    workload = new_workload("mdtest", params | {"shift": 1}, ranks=2)
    assert phases_of(workload) == [
        *("tree-create", "dir-create", "dir-stat", "dir-remove"),
        *("create", "stat", "read", "remove", "tree-remove"),
    ]
    plan = lower(workload)
    assert plan.totals["posix"].opens == 2 * 2 * 2 * 14
    assert plan.directories == [("", "test-dir.0-0"), ("", "test-dir.1-0")]
    assert sizes_in(run_and_keep(workload, tmp_path) / "test-dir.0-0") == {}


@pytest.mark.parametrize("node_of", [[0, 0, 1, 1], [0, 1, 0, 1]])
def test_a_shift_examines_the_files_of_another_node(node_of):
    params = {"files": 1, "shift": 1, "unique_directory": True}
    plan = lower(new_workload("mdtest", params, ranks=4), Binding(node_of=node_of))

    def paths(node, operation):
        calls = (list_operations(plan, rank) for rank in range(4) if node_of[rank] == node)
        return {next(c["path"] for c in own if c["operation"] == operation) for own in calls}

    assert paths(0, "stat") == paths(1, "open") != paths(0, "open")


def test_the_deepest_tree_can_be_written_and_read():
    workload = new_workload("mdtest", {"files": 25, "depth": 24}, ranks=2)
    assert lower(parse_workload(format_workload(workload))).totals["posix"].opens == 2 * 2 * 25


@pytest.mark.parametrize(
    ("params", "complaint"),
    [(TREE | {"files": 6}, "7 directories"), ({"items": "directories", "size": 1}, "need files")],
)
def test_what_cannot_be_honoured_is_refused(params, complaint):
    with pytest.raises(InputError, match=complaint):
        new_workload("mdtest", params)


def tracer(folder, calls="%file"):
    folder.mkdir()
    return ["sh", "-c", f'exec strace -y -s 0 -e trace={calls} -o "$0/$PMI_RANK" "$@"', str(folder)]


def mdtests_calls(line, tmp_path, read, traced="%file"):
    def observe(mdtest):
        words = [mdtest, "-d", tmp_path / "real", *line.split()]
        command = [peer("mpiexec"), "-n", str(RANKS), *tracer(tmp_path / "a", traced), *words]
        subprocess.run(command, check=True, capture_output=True, timeout=200)
        return read(tmp_path / "a")

    peer("strace")
    return done_by("mdtest", line, observe)


def calls_by_rank(folder):
    call = re.compile(r'(mkdir|rmdir|unlink|open|stat)\w*\(.*"[^"]*test-dir.0-0/([^"]+)".* = \d')
    return {
        trace.name: [
            (found[1], re.sub("/+", "/", found[2]).rstrip("/"))
            for found in map(call.search, trace.read_text().splitlines())
            if found
        ]
        for trace in folder.iterdir()
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "params"),
    [
        ("-F -n 4 -u -N 1", {"files": 4, "unique_directory": True, "shift": 1}),
        ("-D -n 4 -N 1", {"files": 4, "items": "directories", "shift": 1}),
        ("-n 16 -z 2 -b 2", TREE | {"files": 16, "items": "both"}),
        ("-F -n 9 -z 2 -b 2 -L", TREE | {"files": 9, "leaf_only": True}),
        ("-F -n 8 -z 3", {"files": 8, "depth": 3}),
        (
            "-n 80 -z 3 -b 3 -u",
            {"files": 80, "depth": 3, "branching": 3, "items": "both", "unique_directory": True},
        ),
    ],
)
def test_every_rank_makes_mdtests_calls_in_mdtests_order(tmp_path, line, params):
    # Naming the phases leaves out the renaming of directories.
    real = mdtests_calls(f"-C -T -E -r {line}", tmp_path, calls_by_rank)
    workload = new_workload("mdtest", params, ranks=RANKS)
    run_and_keep(workload, tmp_path / "ours", wrap=tracer(tmp_path / "b"))
    if "depth" not in params:
        real = {rank: [c for c in calls if "/" in c[1]] for rank, calls in real.items()}
    assert real["1"]
    assert as_json(calls_by_rank(tmp_path / "b")) == real


def all_calls_by_rank(folder):
    """With renames, data and syncs, and without the calls on the tops of the trees."""
    names = re.compile(r"test-dir[.\d-]+/+mdtest_tree[.\d]+/+[^\"/>][^\">]*")
    kinds = re.compile(r"mkdir|rmdir|unlink|open|stat|rename|read|write|fsync")
    ranks = {}
    for trace in folder.iterdir():
        ranks[trace.name] = calls = []
        for line in trace.read_text().splitlines():
            call, result = line.partition("(")[0], line.rpartition("= ")[2]
            paths = [re.sub("/+", "/", name).rstrip("/") for name in names.findall(line)]
            # mdtest waits for the command `sync`.
            if call in ("syncfs", "wait4"):
                calls.append("sync")
            elif paths and (kind := kinds.search(call)) and "AT_EMPTY_PATH" not in line:
                detail = "O_DIRECT" in line if kind[0] == "open" else result
                calls.append((kind[0], *dict.fromkeys(paths), detail))
    return ranks


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "-n 4 -i 2",
        # mdtest itself fails if a shift meets trees of the ranks' own that have branches.
        "-D -n 6 -z 1 -b 2 -N 1",
        "-F -n 4 -C -T -E -r -w 3901 -e 100 -y -Y -W 30 -N 1 -u -L",
        "-n 3 -S -w 4096 -e 4096 -X --posix.odirect",
        "-F -n 6 -I 2 -C -T",
        "-F -I 2 -z 1 -b 2 -R",
    ],
)
def test_imported_lines_make_mdtests_calls(tmp_path, line):
    def read(folder):
        order = sorted if "-R" in line else list
        return {rank: order(calls) for rank, calls in all_calls_by_rank(folder).items()}

    traced = "%file,read,write,pread64,pwrite64,fsync,syncfs,wait4"
    real = mdtests_calls(line, tmp_path, read, traced)
    workload = import_workload(["mdtest", *line.split()], ImportOptions(RANKS, {}, None))
    run_and_keep(workload, tmp_path / "ours", wrap=tracer(tmp_path / "b", traced))
    assert real["1"]
    assert as_json(read(tmp_path / "b")) == real
