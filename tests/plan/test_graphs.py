import re
import shutil
import subprocess
from collections import defaultdict

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES, workload
from workflow_support import moved, run, sizes_below

from iotwin.plan.declarations import Binding
from iotwin.plan.graph.schedule import schedule
from iotwin.plan.graph.structure import Need, structure_of
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError
from iotwin.workload.file import format_workload, parse_workload, read_workload
from iotwin.workload.graph import Datum, Edge, Task
from iotwin.workload.graph_tables import format_data, format_tasks, parse_data, parse_tasks
from iotwin.workload.validation import make_workload


def graph(tasks, data="id size", **keys):
    return make_workload({"iotwin": 1, "ranks": 2, "graph": {"tasks": tasks, "data": data, **keys}})


@st.composite
def graphs(draw):
    """Strict edges follow a hidden order; non-strict ones go anywhere and may close cycles."""
    levels = draw(st.lists(st.integers(0, 5), min_size=1, max_size=10))
    data = draw(st.lists(st.integers(0, 5), min_size=1, max_size=8))
    some = st.lists(st.integers(0, len(data) - 1), max_size=4, unique=True)
    tasks = []
    for number, level in enumerate(levels):
        earlier = [f"t{other}" for other, before in enumerate(levels) if before < level]
        tasks.append(
            Task(
                f"t{number}",
                nanoseconds=draw(st.integers(0, 3)) * 10**6,
                reads=[Edge(f"d{d}", data[d] < level) for d in draw(some)],
                writes=[Edge(f"d{d}", data[d] >= level) for d in draw(some)],
                after=draw(st.lists(st.sampled_from(earlier), max_size=1)) if earlier else [],
                rank=draw(st.none() | st.integers(0, 5)),
            )
        )
    sizes = [Datum(f"d{d}", draw(st.sampled_from([1000, 70_001]))) for d in range(len(data))]
    return graph(
        format_tasks(tasks),
        format_data(sizes),
        writers=draw(st.sampled_from(["split", "whole"])),
        iterations=draw(st.integers(1, 3)),
        await_feedback=draw(st.integers(0, 1)),
        wait="20s",
    )


@settings(max_examples=60)
@given(graphs(), st.integers(1, 7))
def test_no_generated_graph_can_deadlock(generated, ranks):
    # Lowering plays every rank's waits and publications, and refuses a wait that is never met.
    plan = lower(generated, Binding(ranks=ranks))
    structure = structure_of(generated)
    copies = (len(w) if generated.graph.writers == "whole" else bool(w) for w in structure.writers)
    once = sum(datum.size * count for datum, count in zip(structure.data, copies, strict=True))
    assert sum(t.bytes_written for t in plan.totals.values()) == once * generated.graph.iterations


def check_order(generated, ranks, folder):
    """By the engine's own clock, on one node."""
    results = run(generated, folder, ranks=ranks, time_scale=1)
    structure = structure_of(generated)
    count = len(structure.tasks)
    closed, first, last = {}, defaultdict(lambda: float("inf")), defaultdict(float)
    for row in results.rows.filter(pl.col("phase").is_in(["read", "compute", "write"])).to_dicts():
        key = divmod(row["instance"], count)
        first[key], last[key] = min(first[key], row["start"]), max(last[key], row["end"])
        if row["phase"] == "write":
            closed[*key, row["file_index"] % structure.index_stride] = row["end"]
    assert len(first) == count * generated.graph.iterations
    for (iteration, task), start in first.items():
        for datum, need in structure.reads[task]:
            for writer, offered in structure.writers[datum]:
                joint = max(need, offered)
                if joint is Need.STRICT:
                    assert closed[iteration, writer, datum] <= start
                elif joint is Need.PREVIOUS and iteration and generated.graph.await_feedback:
                    assert closed[iteration - 1, writer, datum] <= start
        assert all(last[iteration, other] <= start for other in structure.after[task])


@settings(max_examples=8)
@given(graphs(), st.integers(2, 3))
def test_no_task_reads_a_strict_input_before_its_last_writer_closed_it(
    tmp_path_factory, generated, ranks
):
    check_order(generated, ranks, tmp_path_factory.mktemp("run"))


@pytest.mark.slow
@settings(max_examples=60)
@given(graphs(), st.integers(1, 5))
def test_the_order_holds_on_many_more_graphs(tmp_path_factory, generated, ranks):
    check_order(generated, ranks, tmp_path_factory.mktemp("run"))


def test_strace_sees_every_cmp2_file_closed_before_it_is_read(tmp_path):
    strace = shutil.which("strace") or pytest.skip("strace is not installed")
    if subprocess.run([strace, "-o", "/dev/null", "true"], capture_output=True).returncode:
        pytest.skip("strace may not trace here")
    wrap = [strace, "-ff", "-ttt", "-y", "-e", "trace=openat,close", "-o", str(tmp_path / "trace")]
    run("cmp2", tmp_path, params={"size": "64k", "compute": "5ms"}, time_scale=1, wrap=wrap)
    closes, opens = defaultdict(list), defaultdict(list)
    for trace in tmp_path.glob("trace.*"):
        writing = {}
        for line in trace.read_text().splitlines():
            if not (name := re.search(r"(iteration\d/[\w.]+)>", line)):
                continue
            time = float(line.split()[0])
            if "openat" in line:
                writing[name[1]] = "O_RDONLY" not in line
                opens[name[1]] += [time] * ("O_RDONLY" in line)
            elif writing[name[1]]:
                closes[name[1]].append(time)
    assert len(closes) == 16
    assert len(closes["iteration0/macro.0"]) == 2
    read = {name: times for name, times in opens.items() if times}
    assert len(read) == 12 and "iteration0/feedback.0.a" in read
    assert all(max(closes[name]) < min(times) for name, times in read.items())


def test_a_task_waits_only_for_its_own_inputs(tmp_path):
    tasks = "id rank compute reads writes\nslow 0 400ms - a\nquick 1 - - b\nnext 1 - b\nlast 0 - a"
    rows = run(graph(tasks, "id size\na 1k\nb 1k"), tmp_path, time_scale=1).rows
    ends = dict(rows.filter(phase="compute").select("instance", "end").iter_rows())
    assert ends[2] < ends[0] <= ends[3]


def test_the_schedule_starts_the_longest_chain_first_and_fills_the_ranks():
    tasks = "id compute after\na 1s\nb 1s\nc 1s\nd 1s\nhead 2s\ntail 2s head"
    structure = structure_of(graph(tasks))
    lengths = [schedule(structure, ranks, [0] * 6).nanoseconds // 10**9 for ranks in (1, 2, 99)]
    assert lengths == [8, 4, 4]


def test_only_non_strict_edges_on_a_cycle_are_cut():
    tasks = "id reads writes\nsim ?back,?hint snap\nana snap back\nside - hint"
    structure = structure_of(graph(tasks, "id size\nsnap 1\nback 1\nhint 1"))
    assert [need for _, need in structure.reads[0]] == [Need.PREVIOUS, Need.OPTIONAL]


def test_a_strict_cycle_is_refused_with_its_path():
    tasks = "id reads writes\nbehind y\none y x\ntwo x y"
    with pytest.raises(InputError, match="one -> x -> two -> y -> one"):
        lower(graph(tasks, "id size\nx 1\ny 1"))


@pytest.mark.parametrize(
    ("data", "task", "line", "cause"),
    [
        ("a 1k", "t - b", 8, "unknown data item 'b'"),
        ("a", "t - a", 5, "the size is missing"),
        ("a 1q", "t - a", 5, "unknown unit"),
        ("a 1k", "t 5 a", 8, "no unit of time"),
        ("a 1k", "t - a b", 8, "4 values for 3 columns"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(data, task, line, cause):
    text = f"ranks: 1\ngraph:\n  data: |\n    id size\n    {data}\n"
    with pytest.raises(InputError, match=f"test.yaml:{line}: .*{cause}"):
        lower(workload(text + f"  tasks: |\n    id compute reads\n    {task}"))


@given(st.lists(st.text(min_size=1, max_size=8), min_size=1, max_size=5, unique=True))
def test_any_id_survives_the_file_and_stays_inside_the_run(ids):
    ids += [
        name for name in ("..", "../x", "/etc/x", ".iotwin-failed", "-", "?") if name not in ids
    ]
    tasks = [Task(name, name, writes=[Edge(name)], after=ids[:n]) for n, name in enumerate(ids)]
    written = graph(format_tasks(tasks), format_data([Datum(name, 1) for name in ids]))
    again = parse_workload(format_workload(written))
    assert [datum.id for datum in parse_data(again.graph.data, str)] == ids
    assert [task.writes for task in parse_tasks(again.graph.tasks, str)] == [
        t.writes for t in tasks
    ]
    plan = lower(again)
    assert plan.totals["posix"].files == len(ids)
    assert not any("/" in path for files in plan.files for path in files.paths)


def test_the_stored_example_runs_with_items_on_their_own_tiers(tmp_path):
    roots = {"fast": tmp_path / "fast", "mesh": tmp_path / "inputs"}
    stored = read_workload(FIXTURES / "workflows" / "graph-v1.yaml")
    results = run(stored, tmp_path, params={"scale": "0.5"}, roots=roots, keep=True, verify=True)
    assert sizes_below(tmp_path / "inputs") == {"mesh": 512}
    assert sizes_below(tmp_path / "fast") == {f"iteration{n}/snapshot": 2048 for n in (0, 1)}
    assert sizes_below(tmp_path / "scratch") == {f"iteration{n}/steering": 50 for n in (0, 1)}
    # Both ranks of the simulation read the mesh twice, and the steering once.
    assert moved(results) == (4 * 512 + 2 * 50 + 2 * 2048, 2 * (2048 + 50))
