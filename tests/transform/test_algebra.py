import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import workload

from iotwin.plan.declarations import Binding, declare, rank_lanes
from iotwin.plan.terms import evaluate
from iotwin.transform.algebra import in_template, renaming, reseated, scaled, spelt
from iotwin.transform.draft import Draft
from iotwin.workload.parsing import parse
from iotwin.workload.validation import make_workload

expressions = st.recursive(
    st.sampled_from(["rank", "7", "4096", "t[rank]", "before(t, 2)"]),
    lambda inner: st.one_of(
        st.builds(
            "({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "//", "<", "or"]), inner
        ),
        st.builds("({} if {} else {})".format, inner, inner, inner),
        st.builds("min({}, {})".format, inner, inner),
    ),
    max_leaves=8,
)


@given(expressions)
def test_spelling_keeps_an_expression(text):
    assert parse(spelt(parse(text))) == parse(text)


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=6), st.integers(1, 3), st.integers(1, 3))
def test_a_lookup_gives_its_values(pattern, run, periods):
    values = np.tile(np.repeat(pattern, run), periods)
    draft = Draft(workload(f"ranks: {len(values)}\nsteps: []").to_dict())
    expression = draft.lookup("values", values)("rank")
    lanes = rank_lanes(len(values))
    term = declare(make_workload(draft.data), Binding()).scope.number(parse(str(expression)))
    assert lanes.spread(evaluate(term, lanes)).tolist() == values.tolist()


def test_renaming_touches_only_variables():
    rename = renaming({"rank": "a + 1", "s": 2, "min": 3})
    assert rename("ranks*rank + t.rank[rank] + min(2s, 1)") == (
        "ranks*(a + 1) + t.rank[(a + 1)] + min(2s, 1)"
    )
    assert in_template("rank{rank:04}{{rank}}", rename) == "rank{a + 1:04}{{rank}}"


def test_a_third_is_exact():
    assert scaled("3MiB", 1 / 3) == 2**20


def test_reseating_moves_places_but_not_sizes():
    seats, lets = {"rank": "r", "ranks": "n"}, {"me": "rank", "part": "total // ranks"}
    moved = reseated("(t*ranks + me)*part + size[rank]", seats, lets)
    assert parse(moved) == parse("(t*n + r)*part + size[rank]")
