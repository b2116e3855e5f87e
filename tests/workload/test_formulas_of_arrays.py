"""Formulas, against the arrays that they stand for."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from iotwin.plan.plan import lower
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import variable
from iotwin.workload.formulas import Axis, formula
from iotwin.workload.model import FileFamily
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import template


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    cycle=st.lists(st.integers(0, 9), min_size=1, max_size=7),
    lead=st.lists(st.integers(0, 9), max_size=3),
    rise=st.integers(-3, 50),
    rates=st.lists(st.integers(0, 4), min_size=1, max_size=3),
)
def test_formulas_of_cycles_and_rates_give_their_values(cycle, lead, rise, rates):
    row = np.array(lead + [999 + value + turn * rise for turn in range(40) for value in cycle])
    for grid in (row[:, None], np.arange(7)[:, None] * rates + row[0]):
        builder = Builder()
        loops = dict(zip("tk", grid.shape, strict=True))
        value = formula(builder, "size", grid, [Axis(variable(name)) for name in loops])
        weight = 1 + variable("t") * 3 + variable("k")
        file = builder.family("f", FileFamily(path=template("f")))
        write = Step(for_=loops, write=Access(sizes=[(value, weight)], start=0))
        builder.add(Step(open=file, do=[write]))
        weights = 1 + np.add.outer(np.arange(grid.shape[0]) * 3, np.arange(grid.shape[1]))
        assert lower(builder.build("t")).totals["posix"].bytes_written == (grid * weights).sum()
        assert sum(len(text.split()) for text in builder.tables.values()) < (
            40 if not lead or not rise else 300
        )
