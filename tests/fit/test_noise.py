"""What a twin gives up to stay short must not change its time or its bytes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iotwin.fit.declarations import Declarations
from iotwin.fit.noise import gap_bands, usual_runs
from iotwin.fit.operations import NO_FILE, Form, Operation, Schedule, Stage
from iotwin.fit.writing import Writer
from iotwin.plan.plan import lower
from iotwin.recording.calls import Calls, blank_rows
from iotwin.running.engine import list_operations
from iotwin.workload.builder import Builder


def seconds_of_twin(passes):
    """In a pass, rank 0 computes before a step of its own, and rank 1 before their barrier."""
    schedule, both, operations = Schedule(Calls(blank_rows(0), 2), 0), np.arange(2), []
    for first, second in passes:
        operations += [Operation(Form("compute"), NO_FILE, 0, gap=first)] * bool(first)
        operations.append(Operation(Form("barrier"), NO_FILE, both, both, gap=both * second))
    schedule.seal(operations)
    schedule.stages, schedule.has_jitter, schedule.existing = [Stage(operations)], True, []
    builder = Builder()
    builder.ranks = 2
    builder.add(*Writer(schedule, Declarations(builder, 2)).program())
    plan, intervals = lower(builder.build("twin")), np.zeros((2, len(passes) + 1))
    for rank in range(2):
        at = 0
        for call in list_operations(plan, rank):
            at += call["operation"] == "barrier"
            intervals[rank, at] += call.get("nanoseconds", 0) / 1e9
    return intervals.max(axis=0).sum()


@pytest.mark.parametrize("short", [0, 0.002])
def test_ranks_that_meet_take_no_longer_for_their_evened_gaps(short):
    """Rank 0's passes are clearly short or long. Rank 1's noise blurs that."""
    blurred = np.random.default_rng(1).permutation(np.geomspace(0.003, 0.4, 60)).reshape(-1, 3)
    passes = [one for gaps in blurred for one in ((0.4, 0.4), *((short, gap) for gap in gaps))]
    assert seconds_of_twin(passes) == pytest.approx(np.max(passes, axis=1).sum(), rel=0.02)


def test_rare_stalls_are_usual_gaps_unless_they_add_up():
    gaps = np.array([0.001] * 50 + [0.03, 0.031, 2.0])
    assert len(set(gap_bands(gaps, 0.005, trifle=0))) == 3
    assert (gap_bands(gaps, 0.005, trifle=0.1) > 0).tolist() == [False] * 52 + [True]


@given(st.integers(0, 2**32))
def test_runs_that_differ_by_chance_become_one_with_the_same_calls_and_bytes(seed):
    random = np.random.default_rng(seed)
    runs = np.tile([[4096, 2, 65536, 1, 0, 1], [0, 1, 0, 0, 0, 0]], (150, 1))
    runs[::2, 2] += 4096 * random.integers(0, 2, 150)
    runs[::2, 4], runs[1::2, 0] = random.integers(1, 4096, 150), random.integers(80, 84, 150)
    even = usual_runs(runs, np.ones(300, bool))
    assert len(np.unique(even, axis=0)) == 2
    assert (even[:, 1::2] == runs[:, 1::2]).all() and not (even[::2, 2] % 4096).any()
    wanted, got = ((one[:, ::2] * one[:, 1::2]).sum() for one in (runs, even))
    assert got == pytest.approx(wanted, rel=1e-4)


def test_runs_that_follow_a_cycle_stay_exact():
    runs = np.tile([[1000, 1], [1100, 1], [1050, 1]], (100, 1))
    assert (usual_runs(runs, np.ones(300, bool)) == runs).all()
