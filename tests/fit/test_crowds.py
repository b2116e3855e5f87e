"""The twin of many processes has steps for each kind of them, and makes the same calls."""

import random

import pytest
from made_logs import write_job_logs, write_process_logs
from recorded_jobs import Visit, in_a_row, record
from recording_support import record_script

from iotwin.features.compare.differences import compare_profiles
from iotwin.features.compare.planned import workload_profile
from iotwin.features.compare.recorded import recorded_profile
from iotwin.features.replicate import command
from iotwin.features.workflow import offer
from iotwin.fit import crowds, fit_twin, twin
from iotwin.fit.jobs import script_seats
from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.support.errors import InputError
from iotwin.workload.visitor import nested

_CHILDREN = """
import os
for child in range(40):
    if not os.fork():
        os.write(os.open(f"f{child}", os.O_CREAT | os.O_WRONLY), bytes(4096))
        os._exit(0)
    os.wait()
"""


def script(seed):
    """Up to three commands at once, of five kinds. An even seed has no log of the shell."""
    draw, logs, start = random.Random(seed), [], 1.0
    for number in range(24):
        layer, ways = draw.choice(["posix", "stdio"]), draw.choice(["w", "rw", "rw", ""])
        visits = [
            Visit(0, 2 * number + at + 2, at / 8, in_a_row(way, 0, draw.choice([9, 99]), 3), layer)
            for at, way in enumerate(["read", "write"][2 - len(ways) :])
        ]
        logs.append(record(visits, 1, start=start, tail=0.25))
        start += draw.choice([0.1, 0.5]) if number % 3 < 2 else 0.5
    return logs + [record([], 1, tail=start + 1)] * (seed % 2)


def calls_by_rank(plan):
    by_rank = [list_operations(plan, rank) for rank in range(plan.ranks)]
    # Sleeps may be cut differently.
    return [[call for call in own if call["operation"] != "compute"] for own in by_rank]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_crowd_does_what_its_processes_would_do_one_by_one(seed, monkeypatch):
    monkeypatch.setattr(crowds, "_MOST_CASES_IN_A_ROW", 2)
    monkeypatch.setattr(twin, "FEWEST_IN_A_CROWD", 2)
    together = lower(fit_twin(logs := script(seed)).workload)
    monkeypatch.setattr(twin, "FEWEST_IN_A_CROWD", 1000)
    apart = lower(fit_twin(logs).workload)
    assert together.workload.steps != apart.workload.steps and together.ranks > 1
    assert calls_by_rank(together) == calls_by_rank(apart)
    assert together.compute_seconds == pytest.approx(apart.compute_seconds, rel=0.01)


@pytest.mark.parametrize(("at_once", "ranks"), [(1, 2), (30, 31)])
def test_more_processes_make_no_more_steps_or_teams(at_once, ranks, tmp_path):
    replica = command.replicate([write_process_logs(tmp_path / "logs", 30, at_once)])
    assert replica.plan.ranks == ranks and replica.plan.totals["posix"].files == 31
    assert not replica.workload.teams and len(list(nested(replica.workload.steps))) < 10


def test_mpi_jobs_that_a_script_starts_in_turn_share_ranks():
    logs = [record([], 1, tail=20)]
    for number, ranks in enumerate([2, 3, 2] * 4):
        visits = [
            Visit(rank, number + 1, 0, in_a_row("write", rank, 1, 1)) for rank in range(ranks)
        ]
        logs.append(record(visits, ranks, start=1 + number, tail=0.5))
    plan = lower(fit_twin(logs).workload, sharing=True)
    assert plan.ranks == 4 and plan.totals["posix"].writes == 28
    profiles = recorded_profile("logs", logs), workload_profile("twin", plan)
    assert compare_profiles(*profiles).outcome == "match"


def test_the_ranks_of_a_job_start_together_though_they_fell_free_apart():
    spans = [(1, 0, 1), (1, 0.1, 5), (1, 0.2, 30), *((2, 6 + n, 0.5) for n in range(14))]
    logs = [
        record([visit], ranks, start=start, tail=seconds)
        for file, (ranks, start, seconds) in enumerate(spans, 1)
        for visit in [Visit(0, file, 0, in_a_row("write", 0, 1, 1))]
    ]
    seat = script_seats(logs)[3]
    assert (seat.first_rank, seat.meeting) == (0, range(2))


def test_recorded_children_that_follow_each_other_share_a_rank(tmp_path):
    plan = lower(fit_twin([record_script(_CHILDREN, tmp_path)]).workload)
    assert plan.ranks == 1 and plan.totals["posix"].files == 40


def test_too_many_logs_or_jobs_are_refused_before_the_rest_is_read(tmp_path, monkeypatch):
    logs = write_job_logs(tmp_path / "logs", 3)
    (logs / "4.darshan").write_text("Reading this would fail.")
    monkeypatch.setattr(offer, "MAX_JOBS", 2)
    with pytest.raises(InputError, match="more than 2 jobs"):
        command.replicate([logs], workflow=True)
    monkeypatch.setattr(command, "MOST_LOGS", 3)
    with pytest.raises(InputError, match="4 logs are more than the limit of 3"):
        command.replicate([logs])
