"""Bursts and gaps. A twin keeps compute time, and never the time that I/O took."""

from itertools import takewhile

import pytest
from recorded_jobs import Visit, in_a_row, record
from twins import twin_text

from iotwin.features.compare.differences import compare_profiles
from iotwin.features.compare.planned import workload_profile
from iotwin.features.compare.recorded import recorded_profile
from iotwin.fit import fit_twin
from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.support.errors import InputError

MIB = 1 << 20
EVIDENCE = ("dxt", "heat", "timestamps")


def checkpoints(gaps, *, call_time=0.005, sync_time=0.0, straggler=1, ranks=4):
    """All ranks write one file again after each gap, and wait for the slowest."""
    visits, clock = [], 0.0
    for gap in gaps:
        visits += [
            Visit(
                rank,
                1,
                clock + gap,
                in_a_row("write", rank * 8 * MIB, MIB, 8),
                call_time=call_time * (straggler if rank == 1 else 1),
                syncs=1,
                sync_time=sync_time,
            )
            for rank in range(ranks)
        ]
        clock = max(visit.end for visit in visits)
    return visits


def outline(*logs, rank=0):
    """One rank's gaps in seconds, and between them the number of its reads and writes."""
    steps = []
    for call in list_operations(lower(fit_twin(logs).workload), rank):
        if call["operation"] == "compute" and call["nanoseconds"] > 1e7:
            steps.append(call["nanoseconds"] / 1e9)
        elif call["operation"] in ("read", "write"):
            steps += [] if steps and isinstance(steps[-1], int) else [0]
            steps[-1] += 1
    return steps


@pytest.mark.parametrize("evidence", EVIDENCE)
@pytest.mark.parametrize(
    "storage", [{}, {"call_time": 0.2}, {"sync_time": 1.5}, {"call_time": 0.02, "straggler": 9}]
)
@pytest.mark.parametrize("reduce", [True, False])
def test_slower_storage_gives_the_same_compute_time(evidence, storage, reduce):
    log = record(checkpoints([2] * 4, **storage), 4, evidence=evidence, reduce=reduce, tail=1)
    assert lower(fit_twin([log]).workload).compute_seconds == pytest.approx(9, rel=0.03)


@pytest.mark.parametrize(("evidence", "error"), [("dxt", 0.01), ("heat", 0.1)])
def test_irregular_gaps_are_recovered(evidence, error):
    log = record(checkpoints([1, 5, 0.5, 3]), 4, evidence=evidence, tail=2)
    assert outline(log) == pytest.approx([1, 8, 5, 8, 0.5, 8, 3, 8, 2], abs=error)


def test_timestamps_alone_space_the_openings_evenly():
    assert outline(record(checkpoints([1, 5, 1]), 4)) == pytest.approx([1, 8, 3, 8, 3, 8], abs=0.02)


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_repetition_becomes_a_loop(evidence):
    short, long = (record(checkpoints([1.003] * n), 4, evidence=evidence) for n in (5, 150))
    assert len(twin_text(long)) < len(twin_text(short)) + 1000


def test_a_file_written_steadily_is_paced():
    log = record([Visit(0, 1, 1, in_a_row("write", 0, 100, 50), pause=0.2)], 1)
    assert outline(log) == [1, 50]
    assert "pause: 196ms" in twin_text(log)  # 49 pauses of 200 ms, over 50 calls.


def test_ranks_that_took_turns_do_so_without_waiting_as_compute():
    calls = [in_a_row("write", rank * 4 * MIB, MIB, 4) for rank in range(3)]
    visits = [Visit(rank, 1, 1 + 2.001 * rank, calls[rank], call_time=0.5) for rank in range(3)]
    plan = lower(fit_twin([record(visits, 4)]).workload)
    assert plan.compute_seconds == pytest.approx(1, abs=0.01)
    kinds = [call["operation"] for call in list_operations(plan, 2)]
    assert kinds[: kinds.index("write")].count("barrier") == 2


def job_step(direction, start, job_id=1):
    visits = [Visit(rank, 1, 0.5, in_a_row(direction, rank * MIB, MIB, 1)) for rank in range(2)]
    return record(visits, 2, start=start, job_id=job_id)


def test_logs_that_follow_each_other_share_ranks_and_files():
    logs = job_step("read", start=10), job_step("write", start=0)
    workload = fit_twin(logs).workload
    assert workload.ranks == 2
    assert [family.origin for family in workload.files.values()] == ["created"]
    assert outline(*logs) == pytest.approx([0.5, 1, 9.5, 0.5, 1], abs=0.01)


def test_logs_side_by_side_never_rely_on_each_other():
    workload = fit_twin([job_step("write", start=0), job_step("read", start=0.1)]).workload
    assert workload.ranks == 4
    assert [family.origin for family in workload.files.values()] == ["prepared"]


def test_logs_of_two_jobs_are_refused():
    with pytest.raises(InputError, match="another job"):
        fit_twin([job_step("write", start=0), job_step("read", start=10, job_id=2)])
    with pytest.raises(InputError, match="the same log"):
        fit_twin([job_step("write", start=0), job_step("write", start=0)])


def command(file, start, seconds=0.05):
    calls = in_a_row("write", 0, file, 1)
    visits = [Visit(0, file, 0.0, calls)] if file else []
    return record(visits, 1, start=start, tail=seconds, job_id=int(start * 1000))


def script():
    """A shell runs two commands at once, one without I/O, and then many in turn."""
    in_turn = [command(file, 1 + file / 10) for file in range(4, 14)]
    return [
        command(1, 0, 2.5),
        command(2, 0.1, 0.3),
        command(3, 0.2, 0.4),
        command(0, 0.7),
        *in_turn,
    ]


def test_a_scripts_commands_share_ranks_and_wait_for_all_before_them():
    workload = fit_twin(script()).workload
    assert workload.ranks == 3
    assert {lack.kind for lack in workload.lacks} >= {"unseen", "overhead"}
    plan, clocks, begun = lower(workload), [0.0] * 3, {}
    calls = [iter(list_operations(plan, rank)) for rank in range(3)]
    # The write of command 2 takes 5 s longer than it did.
    for _ in range(20):
        for rank, own in enumerate(calls):
            for call in takewhile(lambda call: call["operation"] != "barrier", own):
                clocks[rank] += call.get("nanoseconds", 0) / 1e9
                if call["operation"] == "write":
                    begun[call["bytes"]] = clocks[rank]
                    clocks[rank] += 5 * (call["bytes"] == 2)
        clocks[1:] = [max(clocks[1:])] * 2
    late = {file: 5.8 + file / 10 for file in range(4, 14)}
    assert begun == pytest.approx({1: 0, 2: 0.1, 3: 0.2} | late, abs=0.03)


def test_a_script_matches_its_twin():
    logs = script()
    twin = workload_profile("twin", lower(fit_twin(logs).workload, sharing=True))
    assert compare_profiles(recorded_profile("job", logs), twin).outcome == "match"
    assert compare_profiles(recorded_profile("job", logs[:-1]), twin).outcome != "match"
