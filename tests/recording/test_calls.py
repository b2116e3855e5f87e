"""The table of calls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iotwin.recording.calls import Collector, each_rank, reach


def rows_of(ranks, counts, starts):
    collector = Collector()
    collector.add("posix", "write", ranks, [(512, counts)], start=starts)
    return collector.rows()


@given(st.dictionaries(st.integers(0, 40), st.tuples(st.integers(0, 2), st.integers(0, 3))))
def test_ranges_give_back_each_ranks_numbers(drawn):
    drawn = dict(sorted((drawn | {41: (0, 0)}).items()))
    rows = rows_of(np.array(list(drawn)), *np.array(list(drawn.values())).T)
    places, positions, ranks = each_rank(rows, np.arange(len(rows)))
    own = rows[places]
    starts = own["start"] + positions * own["start_step"]
    assert sorted(zip(ranks, zip(own["count"], starts, strict=True), strict=True)) == [
        *drawn.items()
    ]


@pytest.mark.parametrize(("spacing", "most_rows"), [(1, 1), (4, 8), (1 << 15, 8)])
def test_many_ranks_stay_a_few_rows(spacing, most_rows):
    ranks = np.arange(1 << 16)
    counts = np.where(ranks % spacing == 0, 9, 2)
    assert len(rows_of(ranks, counts, np.cumsum(counts) - counts)) <= most_rows


@pytest.mark.parametrize(
    ("shape", "length"),
    [
        ({}, 40),
        ({"skip": 5}, 55),
        ({"stride": 0}, 10),
        ({"stride": 100}, 310),
        ({"stride": 100, "block": 20}, 120),
        ({"wrap": 25}, 25),
    ],
)
def test_reach_of_four_calls_of_ten_bytes(shape, length):
    assert reach(40, 4, 10, shape) == length
