"""What a twin makes of a log beyond its totals: layers, views, names, threads and time."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recorded_jobs import Visit, in_a_row, record
from twins import run, twin_text

from iotwin.features.compare.differences import compare_profiles
from iotwin.features.compare.planned import workload_profile
from iotwin.features.compare.recorded import recorded_profile
from iotwin.features.workflow.offer import Job, join_jobs
from iotwin.fit import fit_twin
from iotwin.plan.plan import lower
from iotwin.recording.usage import Usage
from iotwin.running.engine import list_operations
from iotwin.workload.file import format_workload

KIB, MIB = 1 << 10, 1 << 20
VIEWED = (("VIEWS", 1),)
both_kinds = pytest.mark.parametrize("evidence", ["timestamps", "dxt"])


def plan_of(log):
    return lower(fit_twin([log]).workload, sharing=True)


def calls_of(plan, *operations, rank=0):
    return [call for call in list_operations(plan, rank) if call["operation"] in operations]


def matches(log, plan):
    profiles = recorded_profile("log", [log]), workload_profile("twin", plan)
    return compare_profiles(*profiles).outcome == "match"


def through_mpiio(rank, above, below, **style):
    """The calls beneath are quick, and all lie within the first above."""
    return [
        Visit(rank, 1, 1, above, "mpiio", call_time=0.01, together=True, **style),
        Visit(rank, 1, 1.001, below, call_time=1e-7),
    ]


def hints_of(plan):
    (family,) = plan.workload.files.values()
    return family.hints


@both_kinds
@pytest.mark.parametrize("reduce", [True, False])
@pytest.mark.parametrize("counters", [(), VIEWED])
def test_posix_calls_on_a_file_of_mpiio_are_kept(evidence, reduce, counters):
    visits = []
    for rank in range(2):
        header = in_a_row("write", rank * KIB, KIB, 1)
        visits += through_mpiio(rank, header, header, counters=counters)
        visits.append(Visit(rank, 1, 2, in_a_row("write", (1 + 8 * rank) * MIB, MIB, 8)))
    plan = plan_of(log := record(visits, 2, evidence=evidence, reduce=reduce))
    posix, mpiio = plan.totals["posix"], plan.totals["mpiio"]
    assert (posix.writes, posix.bytes_written, mpiio.bytes_written) == (16, 16 * MIB, 2 * KIB)
    assert matches(log, plan)


def columns(way, rank, piece, size, count):
    """Each of two ranks owns every other piece. Above, a call has the offset of its first."""
    above = in_a_row(way, rank * piece, size, count, 2 * size)
    return above, in_a_row(way, rank * piece, piece, count * size // piece, 2 * piece)


@both_kinds
@pytest.mark.parametrize("way", ["read", "write"])
@pytest.mark.parametrize("collective", [False, True])
@pytest.mark.parametrize("piece", [8, 256])
def test_pieces_that_reached_storage_one_by_one_do_so_again(evidence, way, collective, piece):
    jobs = [columns(way, rank, piece, 64 * piece, 4) for rank in range(2)]
    style = {"counters": VIEWED, "collective": collective}
    visits = [one for rank, job in enumerate(jobs) for one in through_mpiio(rank, *job, **style)]
    plan = plan_of(log := record(visits, 2, evidence=evidence))
    switches = ["ds", *["cb"] * collective]
    assert hints_of(plan) == {f"romio_{switch}_{way}": "disable" for switch in switches}
    text = twin_text(log)
    assert "gather: 64" in text and f"sizes: [[{piece}, " in text and f"rank*{piece}" in text
    assert matches(log, plan)


@both_kinds
def test_bytes_that_only_sieving_explains_are_no_calls_of_the_program(evidence):
    visits = []
    for rank in range(2):
        spans = [(way, n * MIB, MIB) for n in range(8) for way in ("read", "write")]
        above = columns("write", rank, 256, 2 * MIB, 2)[0]
        visits += through_mpiio(rank, above, tuple(spans), counters=VIEWED)
    plan = plan_of(log := record(visits, 2, evidence=evidence))
    assert hints_of(plan) == {
        "romio_ds_write": "enable",
        "ind_wr_buffer_size": str(MIB),
    }
    assert "gather: 512" in twin_text(log) and "skip: " in twin_text(log)
    assert matches(log, plan) and not log.driven.at("posix").calls.any()


@both_kinds
@pytest.mark.parametrize("gap", [0, 4096])
def test_the_blocks_of_an_aggregated_call_adjoin(evidence, gap):
    size, visits = 300 * KIB, []
    for rank in range(2):
        below = in_a_row("write", 0, 2 * size, 5, 2 * size + gap) if rank == 0 else ()
        above = in_a_row("write", rank * 256, size, 5, 2 * size + gap)
        visits += through_mpiio(rank, above, below, counters=VIEWED, collective=True)
    plan = plan_of(record(visits, 2, evidence=evidence))
    assert hints_of(plan) == {"romio_cb_write": "enable"}
    for rank in range(2):
        offsets = [call["offset"] for call in calls_of(plan, "write", rank=rank)]
        assert offsets == [(2 * n + rank) * size + n * gap for n in range(5)]


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.integers(0, 40_000), max_size=7), min_size=2, max_size=3),
    st.sampled_from([100, 257, 4096, 10**6]),
    st.sampled_from([1, 1.5, 3]),
    st.sampled_from(["timestamps", "dxt"]),
    st.tuples(st.booleans(), st.booleans(), st.sampled_from(["read", "write"])),
)
def test_totals_stay_exact_whatever_lies_beneath(by_rank, piece, spread, evidence, choices):
    (collective, reduce, way), visits = choices, []
    for rank, sizes in enumerate(by_rank):
        sizes = (sizes + [0] * 7)[:7] if collective else sizes
        above = tuple((way, n * MIB + rank * 64, size) for n, size in enumerate(sizes))
        whole, rest = divmod(int(sum(sizes) * spread), piece)
        below = (*in_a_row(way, 0, piece, whole, 2 * piece), (way, 0, rest), ("read", 0, 8))
        visits += through_mpiio(rank, above, below, counters=VIEWED, collective=collective)
    log = record(visits, len(by_rank), evidence=evidence, reduce=reduce)
    ours, theirs = plan_of(log).totals["mpiio"], log.driven.at("mpiio").totals()
    assert replace(ours, files=0) == replace(theirs, files=0)


@both_kinds
def test_a_read_at_the_end_of_a_file_reaches_storage(evidence):
    reads = (*in_a_row("read", 0, 5000, 2), ("read", 10_000, 0))
    plan = plan_of(record([Visit(0, 1, 1, reads)], 1, evidence=evidence))
    places = [(call["offset"], call["bytes"]) for call in calls_of(plan, "read")]
    assert places == [(0, 5000), (5000, 4999), (9999, 1)]


@pytest.mark.parametrize("reduce", [True, False])
@pytest.mark.parametrize("length", [3 * MIB, 10**11])
def test_reads_range_over_the_whole_of_a_shared_file(reduce, length):
    slot = length // 256
    visits = [
        Visit(rank, 1, 1, tuple(("read", (n * 37 % 64 * 4 + rank) * slot, 4096) for n in range(64)))
        for rank in range(4)
    ]
    plan = plan_of(record(visits, 4, reduce=reduce))
    assert min(length, 8 * MIB) * 0.6 < plan.disk_bytes < 16 * MIB
    for rank in range(4):
        offsets = [call["offset"] for call in calls_of(plan, "read", rank=rank)]
        assert max(offsets) - min(offsets) > 0.6 * plan.disk_bytes and offsets != sorted(offsets)


@pytest.mark.parametrize(
    ("sizes", "large"), [([10**6] + [4] * 99, 10), ([9000] * 100, 100), ([8192] * 99 + [5], 100)]
)
def test_stdio_calls_are_equal_only_if_they_can_have_been(sizes, large):
    calls = tuple(("write", 0, size) for size in sizes)
    plan = plan_of(record([Visit(0, 1, 1, calls, "stdio")], 1))
    assert sum(call["bytes"] > 4096 for call in calls_of(plan, "write")) == large


def written(file, at, rank=0, size=KIB, **style):
    return Visit(rank, file, at, in_a_row("write", 0, size, 1), **style)


def read(file, at, rank=0, size=KIB, **style):
    return Visit(rank, file, at, in_a_row("read", 0, size, 1), **style)


def test_the_tree_keeps_its_shape_and_the_job_makes_what_holds_only_outputs(tmp_path):
    paths = ["run/data/a/in", "run/data/b/in", "run/log", "run/step1/x/out", "run/step2/out"]
    names = {file: f"/scratch/secret/{path}" for file, path in enumerate(paths, start=1)}
    visits = [read(1, 1), read(2, 2), written(3, 3), written(4, 4, rank=1), written(5, 5)]
    plan = plan_of(log := record([*visits, written(5, 6, rank=1)], 2, names=names))
    folders = sorted(
        path.rpartition("/")[0] for files in plan.files for path in files.paths if "posix" in path
    )
    assert folders == ["", "d0/d0", "d0/d1", "d1/d0", "d2"]
    made = [[call["path"] for call in calls_of(plan, "mkdir", rank=rank)] for rank in range(2)]
    assert made == [["d2"], ["d1", "d1/d0"]]
    assert not {"secret", "step1", "scratch"} & set(twin_text(log).replace("/", " ").split())
    run(plan.workload, tmp_path)


SOURCE = (("RENAME_SOURCES", 1),)
TARGET = (("RENAME_TARGETS", 1), ("RENAMED_FROM", 1))


@both_kinds
@pytest.mark.parametrize("reader", [0, 1])
@pytest.mark.parametrize(("size", "is_prepared"), [(KIB, False), (MIB, True)])
def test_a_file_is_read_under_its_new_name(evidence, reader, size, is_prepared, tmp_path):
    visits = [written(1, 1, counters=SOURCE), read(2, 1.002, reader, size, counters=TARGET)]
    plan = plan_of(record(visits, 2, evidence=evidence))
    assert len(calls_of(plan, "rename")) == 1 and not plan.uncertain
    assert any(one.origin == "prepared" for one in plan.workload.files.values()) == is_prepared
    run(plan.workload, tmp_path)


@pytest.mark.parametrize("layer", ["posix", "mpiio"])
def test_each_checkpoint_is_renamed_once_all_have_closed_it(layer, tmp_path):
    together = layer == "mpiio"
    visits = [
        written(1, t, rank, layer=layer, together=together) for t in (1, 2, 3) for rank in (0, 1)
    ]
    visits.append(Visit(0, 1, 3, counters=(("RENAME_SOURCES", 3), ("OPENS", -1))))
    plan = plan_of(record(visits, 2))
    order = [call["operation"] for call in calls_of(plan, "close", "barrier", "rename")]
    assert " ".join(order).count("close barrier rename") == 3
    run(plan.workload, tmp_path)


def test_a_rename_that_would_take_away_an_input_is_left_out_and_named():
    twice = (("RENAME_SOURCES", 2),)
    plan = plan_of(record([read(1, 1, counters=twice), read(1, 2)], 1))
    (lack,) = (lack for lack in plan.workload.lacks if lack.kind == "renames")
    assert lack.requests + len(calls_of(plan, "rename")) == 2


@pytest.mark.parametrize("layer", ["posix", "stdio"])
def test_an_output_that_is_written_whole_again_is_truncated(layer, tmp_path):
    log = record([written(1, at, layer=layer) for at in (1, 2, 3)], 1)
    assert twin_text(log).count("flags: [truncate]") == 1 and matches(log, plan_of(log))
    totals = run(fit_twin([log]).workload, tmp_path).manifest.repeats[0].totals[layer]
    assert totals.bytes_written == 3 * KIB


@pytest.mark.parametrize(
    "last",
    [
        read(1, 3),
        written(1, 3, rank=1),
        written(1, 3, size=8),
        Visit(0, 1, 3, in_a_row("write", KIB, KIB, 1)),
    ],
    ids=["read", "shared", "header", "continued"],
)
def test_a_file_whose_contents_may_be_needed_is_not_truncated(last):
    log = record([written(1, 1), written(1, 2), last], 2, evidence="dxt", reduce=False)
    assert "[truncate]" not in twin_text(log)


def workers_of(plan):
    lines = format_workload(plan.workload).splitlines()
    return {int(line.split(":")[1]) for line in lines if line.strip().startswith("workers:")}


@both_kinds
@pytest.mark.parametrize(("begins", "workers"), [(0.0101, set()), (0.0026, {4})])
def test_files_that_one_rank_reads_side_by_side_go_to_threads(evidence, begins, workers, tmp_path):
    visits = [read(n, 1 + n * begins, call_time=0.01) for n in range(1, 41)]
    plan = plan_of(record(visits, 1, evidence=evidence))
    assert workers_of(plan) == workers and plan.totals["posix"].reads == 40
    assert plan.compute_seconds == pytest.approx(1, abs=0.03)
    run(plan.workload, tmp_path)


@pytest.mark.parametrize(("batch", "workers"), [(False, {4}), (True, set())])
def test_openings_show_a_pool_where_calls_do_not(batch, workers):
    """Each file is open for long, but its calls are quick."""
    begins = [1 + 0.001 * (n + (batch and n // 4 * 4)) for n in range(40)]
    visits = [
        Visit(0, n + 1, at, in_a_row("read", 0, KIB, 2), call_time=1e-5, pause=0.0035)
        for n, at in enumerate(begins)
    ]
    assert workers_of(plan_of(record(visits, 1))) == workers


@both_kinds
@pytest.mark.parametrize("way", ["read", "write"])
def test_threads_share_one_file(evidence, way, tmp_path):
    visits = [
        Visit(0, 1, 1, in_a_row(way, n * MIB, 64 * KIB, 16), call_time=0.01) for n in range(3)
    ]
    plan = plan_of(record(visits, 1, evidence=evidence))
    assert workers_of(plan) <= {3, 4} and len(calls_of(plan, "spawn")) >= 3
    assert run(plan.workload, tmp_path).manifest.repeats[0].totals == plan.totals


@both_kinds
def test_timestamps_past_the_jobs_end_are_no_compute(evidence):
    visits = [Visit(0, 1, at, in_a_row("write", 0, MIB, 4), call_time=0.5) for at in (1, 20)]
    log = record(visits, 1, evidence=evidence, tail=-12)
    assert plan_of(log).compute_seconds == pytest.approx(10 - 4, rel=0.01)


def test_time_inside_hdf5_is_no_compute():
    log = record([written(1, 1, call_time=1)], 1, tail=8)
    rows = [{"layer": "hdf5", "file": log.usage.file, "write.seconds": 7.0}]
    rows.append({"layer": "posix", "file": log.usage.file, "write.seconds": 1.0})
    log = replace(log, read_usage=lambda: Usage.of(rows))
    assert plan_of(log).compute_seconds == pytest.approx(3, rel=0.01)


def test_a_workflow_takes_a_job_with_threads_directories_and_renames(tmp_path):
    visits = [read(n, 1 + n * 0.0026, call_time=0.01) for n in range(3, 40)]
    visits += [written(1, 2, counters=SOURCE), written(2, 3)]
    names = {visit.file: f"/job/{min(visit.file, 3)}/{visit.file}" for visit in visits}
    twin = fit_twin([record(visits, 1, names=names)], renames=False)
    files = {key: names[file] for key, file in twin.record_ids.items()}
    joined = join_jobs([Job("1", twin.workload, files, 0, 4)]).workload
    assert "renames" in {lack.kind for lack in joined.lacks}
    totals = run(joined, tmp_path).manifest.repeats[0].totals["posix"]
    assert (totals.reads, totals.writes) == (37, 2)


def test_a_workflow_takes_a_script(tmp_path):
    begins = [0, 0.001, *range(2, 12)]
    logs = [
        record([written(n + 1, 0.0)], 1, start=at / 100, tail=0.002) for n, at in enumerate(begins)
    ]
    twin = fit_twin([record([written(99, 0.0)], 1, start=-0.01, tail=0.2), *logs], renames=False)
    files = {key: f"/job/{file}" for key, file in twin.record_ids.items()}
    joined = join_jobs([Job("1", twin.workload, files, 0, 1)]).workload
    assert joined.ranks == 3
    assert run(joined, tmp_path).manifest.repeats[0].totals["posix"].writes == 13
