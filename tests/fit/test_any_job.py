"""Properties of the twin of any job, however odd."""

from collections import Counter, defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st
from recorded_jobs import Visit, in_a_row, record

from iotwin.fit import fit_twin
from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.workload.totals import BIN_LIMITS, size_bin

EDGES = [0, 1, *(limit + step for limit in BIN_LIMITS[:6] for step in (0, 1))]
sizes = st.sampled_from(EDGES) | st.integers(0, 300_000)
calls = st.lists(
    st.builds(
        in_a_row,
        st.sampled_from(["read", "write"]),
        st.sampled_from([0, 4096, 10**6, 10**11]),
        sizes,
        st.integers(1, 9),
        st.sampled_from([None, None, 512, 1 << 23]),
    ),
    max_size=3,
).map(lambda runs: sum(runs, ()))


@st.composite
def jobs(draw):
    """Rounds in which some ranks each visit a file; through MPI-IO, perhaps together."""
    ranks = draw(st.integers(1, 4))
    visits, clock = [], 0.01
    for _ in range(draw(st.integers(1, 6))):
        layer = draw(st.sampled_from(["posix", "posix", "stdio", "mpiio", "mpiio"]))
        file = draw(st.integers(1, 2))
        together = layer == "mpiio" and file == 1
        users = range(ranks) if together else draw(st.sets(st.integers(0, ranks - 1), min_size=1))
        alike = draw(calls) if draw(st.booleans()) else None
        style = {
            "syncs": draw(st.sampled_from([0, 1, 5])),
            "seeks": draw(st.sampled_from([0, 1, 30])) * (layer != "mpiio"),
            "pause": draw(st.sampled_from([0, 0.15])),
            "collective": together and alike is not None and draw(st.booleans()),
        }
        if layer == "posix" and draw(st.booleans()):
            other = 10 * (3 - file) + len(layer)
            renames = (("RENAME_SOURCES", 1),), (("RENAME_TARGETS", 1), ("RENAMED_FROM", other))
            style["counters"] = draw(st.sampled_from(renames))
        name = 10 * file + len(layer) + (layer == "stdio") + 2 * (layer == "mpiio")
        for rank in sorted(users):
            own = draw(calls) if alike is None else alike
            visits.append(Visit(rank, name, clock, own, layer, together=together, **style))
        # Rounds that overlap are the work of threads.
        lapses = [0.001, 0.5, *[-0.005] * (layer == "posix")]
        clock = max(max(visit.end for visit in visits) + draw(st.sampled_from(lapses)), 0.01)
    evidence = draw(st.sampled_from(["timestamps", "heat", "dxt"]))
    folders = st.sampled_from(["/job", "/job/a", "/job/a/b", "/job/c"])
    names = {file: f"{draw(folders)}/{file}" for file in sorted({visit.file for visit in visits})}
    return visits, record(visits, ranks, evidence=evidence, reduce=draw(st.booleans()), names=names)


@given(jobs())
def test_totals_are_exact(job):
    visits, log = job
    totals = lower(fit_twin([log]).workload).totals
    for layer in {visit.layer for visit in visits}:
        own = [visit for visit in visits if visit.layer == layer]
        twin = totals[layer]
        assert twin.opens == len(own)
        assert (twin.seeks, twin.syncs) == (sum(v.seeks for v in own), sum(v.syncs for v in own))
        assert twin.padding == 0
        assert twin.collective_reads + twin.collective_writes == sum(
            len(visit.calls) for visit in own if visit.collective
        )
        for direction, volume, histogram in (
            ("read", twin.bytes_read, twin.read_histogram),
            ("write", twin.bytes_written, twin.write_histogram),
        ):
            made = [size for visit in own for way, _, size in visit.calls if way == direction]
            bins = Counter(map(size_bin, made))
            assert (volume, sum(histogram)) == (sum(made), len(made))
            assert layer == "stdio" or histogram == [bins[at] for at in range(10)]


def between_barriers(plan, rank):
    epochs = [[]]
    for call in list_operations(plan, rank):
        if call["operation"] == "barrier":
            epochs.append([])
        else:
            epochs[-1].append(call)
    return epochs


@settings(max_examples=25)
@given(jobs())
def test_no_rank_relies_on_another_between_barriers(job):
    """Plays each rank as if it alone had run since the last barrier."""
    plan = lower(fit_twin([job[1]]).workload)
    settled = {
        path: size
        for files in plan.files
        if files.family.origin == "prepared"
        for path, size in zip(files.paths, files.initial_size.tolist(), strict=True)
    }
    seeks, is_open = Counter(), defaultdict(set)
    for epoch in zip(*(between_barriers(plan, rank) for rank in range(plan.ranks)), strict=True):
        views = [dict(settled) for _ in epoch]
        for rank, (own, view) in enumerate(zip(epoch, views, strict=True)):
            for call in own:
                kind, path = call["operation"], call.get("path")
                if kind == "open":
                    assert path not in is_open[rank]
                    is_open[rank].add(path)
                    assert call["mode"] != "read" or path in view
                    view.setdefault(path, 0)
                elif kind == "close":
                    is_open[rank].remove(path)
                elif kind == "stat":
                    assert path in view
                elif kind == "rename":
                    view[call["to"]] = view.pop(path)
                elif kind == "seek":
                    seeks["stdio" * ("stdio" in path)] += 1
                elif kind == "read" and call["bytes"]:
                    assert call["offset"] + call["bytes"] <= view[path]
                elif kind == "write" and call["bytes"]:
                    view[path] = max(view[path], call["offset"] + call["bytes"])
        gone = {path for view in views for path in settled if path not in view}
        for view in views:
            settled |= {path: max(size, settled.get(path, 0)) for path, size in view.items()}
        settled = {path: size for path, size in settled.items() if path not in gone}
    assert seeks["stdio"] == sum(visit.seeks for visit in job[0] if visit.layer == "stdio")
    moved = sum(size for visit in job[0] for _, _, size in visit.calls)
    assert plan.disk_bytes <= 8 * moved + (256 << 20)
