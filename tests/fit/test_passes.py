"""The passes, on tables of calls that are made by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recorded_jobs import Visit, in_a_row, record

from iotwin.fit import fit_twin
from iotwin.fit.grids import Grid
from iotwin.fit.layers import driven
from iotwin.plan.plan import lower
from iotwin.recording.calls import ArrayObject, Calls, Collector, Flag, Selection
from iotwin.running.engine import list_operations
from iotwin.support.errors import InputError
from iotwin.workload.backends import APIS
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import variable
from iotwin.workload.formulas import Axis
from iotwin.workload.tables import parse_table_text


class Observed:
    """A job of two ranks and two files, all of whose calls are seen."""

    def __init__(self, layer="posix"):
        self.layer, self.collector, self.end = layer, Collector(), 0

    def call(self, rank, at, verb, manner="", *, size=0, took=0, flags=0, file=0, **columns):
        self.end = max(self.end, at + took)
        columns |= {"begin": at, "turn": at, "end": at + took, "busy": took, "file": file}
        flags |= Flag.IN_ORDER
        self.collector.add(self.layer, verb, rank, [(size, 1)], manner, flags=flags, **columns)

    def visit(self, rank, at, verb, *, file=0, **columns):
        self.call(rank, at, "open", verb, file=file)
        self.call(rank, at, verb, size=64, took=1, file=file, **columns)
        self.call(rank, at + 1, "close", file=file)

    def plan(self, **tables):
        calls = Calls(self.collector.rows(), 2, self.collector.teams, **tables)
        base = record([Visit(n, 1 + n, 0, in_a_row("write", 0, 1, 1)) for n in range(2)], 2)
        job = replace(base.job, end=self.end, run_time=self.end)
        return lower(fit_twin([replace(base, job=job, read_calls=lambda: calls)]).workload)


def outline(plan, rank):
    calls = list_operations(plan, rank)
    return [call.get("nanoseconds", 0) / 1e9 or call["operation"] for call in calls]


def test_each_file_is_driven_at_its_topmost_byte_layer():
    collector = Collector()
    seen = [("hdf5", "mpiio", "posix"), ("hdf5", "posix", "stdio"), ("hdf5",)]
    for file, layers in enumerate(seen):
        for layer in layers:
            collector.add(
                layer, "write", 0, file=file, flags=Flag.BENEATH * (layer == "posix" and not file)
            )
    kept = driven(Calls(collector.rows(), 1)).rows[["file", "layer"]].tolist()
    named = [(file, APIS[layer]) for file, layer in kept]
    assert named == [(0, "mpiio"), (1, "posix"), (1, "stdio"), (2, "hdf5")]


def test_ranks_that_need_nothing_of_each_other_keep_their_own_gaps_and_never_meet():
    job = Observed()
    job.visit(0, 2, "write")
    job.visit(1, 7, "write", file=1)
    plan = job.plan()
    assert [outline(plan, rank) for rank in (0, 1)] == [
        [gap, "open", "write", "close"] for gap in (2, 7)
    ]


def test_a_reader_waits_for_its_writer_and_the_wait_is_not_compute():
    job = Observed()
    job.visit(0, 2, "write")
    job.call(1, 1, "wait", took=2.5)
    job.visit(1, 4, "read")
    plan = job.plan()
    assert outline(plan, 0) == [2, "open", "write", "close", "barrier"]
    assert outline(plan, 1) == ["barrier", 1.5, "open", "read", "close"]
    assert [files.family.origin for files in plan.files] == ["created"]


def test_what_is_read_before_it_is_written_is_prepared():
    job = Observed()
    job.visit(1, 0, "read")
    job.visit(0, 2, "write")
    assert [files.family.origin for files in job.plan().files] == ["prepared"]


def test_arrays_that_were_found_are_made_beforehand():
    job = Observed("hdf5")
    job.visit(1, 0, "read", object=0, selection=0, start=13)
    found = ArrayObject("d", (0,), "f64", (4, 10), (), found_in=0)
    workload = job.plan(objects=[found], selections=[Selection((2, 4))]).workload
    [define, fill], [read] = workload.prepare[0].do, workload.steps[0].do
    assert (define.define.shape, fill.write.count) == ([4, 10], [4, 10])
    assert (read.read.start, read.read.count) == ([1, 3], [2, 4])


def test_a_collective_call_that_a_rank_never_makes_is_refused():
    job = Observed("mpiio")
    team = job.collector.team(np.arange(2))
    job.call(0, 0, "open", "write", flags=Flag.COLLECTIVE, team=team)
    with pytest.raises(InputError, match="no single order"):
        job.plan()


@given(st.data())
def test_a_grid_gives_back_its_values_on_any_ranks(data):
    ranks = np.array(sorted(data.draw(st.sets(st.integers(0, 6), min_size=1))))

    def part(places):
        numbers = st.integers(-5, 5)
        table = st.lists(numbers, min_size=len(places), max_size=len(places)).map(np.array)
        return data.draw(numbers.map(lambda slope: slope * np.array(places)) | table)

    values = part(range(3))[:, None, None] + part(range(2))[:, None] + part(ranks) + part([1])
    builder = Builder()
    grid = Grid(builder, 7, [Axis(variable("j")), Axis(variable("k"))], ranks)
    value, among = str(grid.number("start", values)), str(grid.among())
    names = {"ranks": 7}
    for name, text in builder.tables.items():
        runs = parse_table_text(text)[""]
        names[name] = np.repeat(runs.values, runs.repeats)
    assert [rank for rank in range(7) if eval(among, names | {"rank": rank})] == ranks.tolist()
    for (j, k, member), expected in np.ndenumerate(values):
        assert eval(value, names | {"j": j, "k": k, "rank": ranks[member]}) == expected
