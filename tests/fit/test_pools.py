"""Twins of logs in which a rank's calls overlap."""

from hypothesis import example, given, settings
from hypothesis import strategies as st
from recorded_jobs import Visit, in_a_row, record

from iotwin.fit import fit_twin
from iotwin.plan.plan import lower

# A file, its direction, its calls, the time since the last task began, and a stall between calls.
tasks = st.tuples(
    st.integers(1, 12),
    st.sampled_from(["read", "read", "read", "write"]),
    st.integers(1, 4),
    st.sampled_from([0.0003, 0.0003, 0.0003, 0.05]),
    st.sampled_from([0, 0, 0, 0.03]),
)


@settings(max_examples=15)
@example([(n, "read", 2, 0.0003, 0.03 * (n == 3)) for n in range(1, 7)], "dxt", 1)
@given(
    st.lists(tasks, min_size=4, max_size=30), st.sampled_from(["dxt", "heat"]), st.integers(1, 2)
)
def test_any_overlap_gives_a_sound_twin_with_the_same_calls(tasks, evidence, ranks):
    visits, clock = [], 0.01
    for file, way, count, lapse, stall in tasks:
        clock += lapse
        calls = in_a_row(way, 0, 1000, count)
        visits += [
            Visit(rank, file + 20 * rank, clock, calls, pause=stall) for rank in range(ranks)
        ]
    twin = lower(fit_twin([record(visits, ranks, evidence=evidence)]).workload).totals["posix"]
    calls = sum(len(visit.calls) for visit in visits)
    assert (twin.opens, twin.reads + twin.writes) == (len(visits), calls)
    assert twin.bytes_read + twin.bytes_written == 1000 * calls
