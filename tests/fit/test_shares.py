"""The bytes of each rank, from a record that only sums them."""

import pytest
from recorded_jobs import Visit, in_a_row, record

from iotwin.fit import fit_twin
from iotwin.plan.plan import lower

MIB = 1 << 20


def twin_mebibytes(visits):
    plan = lower(fit_twin([record(visits, len(visits))]).workload)
    return (plan.bytes_by_rank[visits[0].layer] // MIB).tolist()


@pytest.mark.parametrize(
    "shares",
    [
        [5] * 8,
        [1, 1, 1, 1, 1, 40, 1, 1],
        [0, 0, 9, 0],
        [12, 0, 0, 0, 12, 0, 0, 0],
        [10] * 20 + [12] + [10] * 20,
    ],
)
def test_independent_calls(shares):
    visits = [Visit(rank, 1, 1, in_a_row("write", 0, MIB, n)) for rank, n in enumerate(shares)]
    assert twin_mebibytes(visits) == shares


@pytest.mark.parametrize("large_calls", [[4, 4, 4, 4], [6, 4, 6, 4], [10, 0, 0, 0], [2, 2, 7, 2]])
def test_collective_calls_are_equal_in_number_but_not_in_size(large_calls):
    visits = [
        Visit(
            rank,
            1,
            1,
            in_a_row("write", 0, MIB, count) + in_a_row("write", 0, 0, 10 - count),
            "mpiio",
            call_time=0.001 * (1 + count),
            together=True,
            collective=True,
        )
        for rank, count in enumerate(large_calls)
    ]
    assert sorted(twin_mebibytes(visits)) == sorted(large_calls)
