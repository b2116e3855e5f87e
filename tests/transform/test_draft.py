import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import workload

from iotwin.plan.declarations import Binding, declare, rank_lanes
from iotwin.plan.plan import lower
from iotwin.plan.terms import evaluate
from iotwin.support.errors import InputError
from iotwin.transform.datasets import check_slabs
from iotwin.transform.draft import Draft
from iotwin.transform.reseating import Seats
from iotwin.transform.variant import Change, transform
from iotwin.workload.expressions import RANK, variable
from iotwin.workload.parsing import parse


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=6), st.integers(1, 3), st.integers(1, 3))
def test_a_lookup_gives_its_values_even_after_an_undone_use(pattern, run, periods):
    values = np.tile(np.repeat(pattern, run), periods)
    draft = Draft(workload(f"ranks: {len(values)}\nsteps: []"))
    lookup, restore = draft.lookup("values", values), draft.checkpoint()
    lookup(RANK)
    restore()
    expression, lanes = lookup(RANK), rank_lanes(len(values))
    term = declare(draft.build(), Binding()).scope.number(expression)
    assert lanes.spread(evaluate(term, lanes)).tolist() == values.tolist()


def test_reseating_moves_places_but_not_sizes():
    seats = Seats({"rank": variable("r"), "ranks": variable("n")})
    lets = {"me": RANK, "part": parse("total // ranks")}
    moved = seats.moved(parse("(t*ranks + me)*part + size[rank]"), lets)
    assert moved == parse("(t*n + r)*part + size[rank]")


def test_a_let_is_not_inlined_under_another_team():
    draft = Draft(
        workload("""
ranks: 2
teams: {solo: {size: 1}}
steps: [{let: {me: member, n: 3}, do: [compute: 0, {by: solo, compute: 0}]}]
""")
    )
    assert [site.lets["me"] for site in draft.sites()[1:]] == [variable("member"), None]
    assert draft.sites()[2].lets["n"] == 3


@pytest.mark.parametrize("inside", [None, "rename"])
def test_hyperslabs_beyond_the_sample_of_lowering_are_checked(inside):
    text = """
ranks: 2000
files: {f: {path: "f{i}", api: hdf5}}
steps:
- open: f
  do: [define: {name: x, shape: [9]}, write: {name: x, count: [9 + (rank == BAD)]}]
""" + ('- {if: rank == 0, meta: {rename: f, to: "f[1]"}}' if inside else "")
    check_slabs(lower(workload(text.replace("BAD", "2000"))))
    plan = lower(workload(text.replace("BAD", "1000")))
    with pytest.raises(InputError, match="ends at 10"):
        check_slabs(plan)


def test_an_expression_that_grows_too_deep_is_refused():
    start = "rank" + " - rank + rank" * 31
    steps = f"[{{open: f, do: [write: {{bytes: 9, stride: 9, start: {start}}}]}}]"
    job = workload(f"ranks: 1\nfiles: {{f: {{path: f}}}}\nsteps: {steps}")
    with pytest.raises(InputError, match="cannot be transformed so: more than 64 levels"):
        transform(job, Change(volume=0.5))
