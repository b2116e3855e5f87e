import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from iotwin.fit.grouping import in_groups
from iotwin.workload.tables import parse_table_text, table_text

_CYCLES = st.lists(st.tuples(st.integers(-3, 3), st.sampled_from([0, 0, 7, -2])), max_size=8)


def values_of(text):
    runs = parse_table_text(text)[""]
    return np.repeat(runs.values, runs.repeats).tolist()


@given(st.lists(st.tuples(_CYCLES, st.integers(1, 12)), min_size=1, max_size=4))
def test_a_table_in_groups_holds_the_same_values(parts):
    values = [v + n * rise for cycle, times in parts for n in range(times) for v, rise in cycle] * 2
    assert values_of(in_groups(table_text(values))) == values


def test_cycles_take_the_same_room_however_often_they_repeat():
    values = [5, *[0, 0, 1, 2] * 300, *(v * n for n in range(300) for v in (7, 0, 9)), 4]
    assert len(in_groups(table_text(values))) < 60
