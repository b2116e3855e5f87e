"""Trees that code builds mean what Python means, and read back as they were written."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from iotwin.plan.declarations import Binding, declare
from iotwin.plan.scope import Scope, value_of
from iotwin.plan.terms import constant as fixed
from iotwin.support.errors import InputError
from iotwin.workload import expressions as ex
from iotwin.workload.builder import Builder
from iotwin.workload.formulas import Axis, formula
from iotwin.workload.parsing import parse, parse_template
from iotwin.workload.steps import Step
from iotwin.workload.templates import Field, template

VALUES = {"x": 7, "y": -3, "k": 0}
X, Y, K = map(ex.variable, VALUES)
BINARY = [
    *((op, op) for op in (operator.add, operator.sub, operator.mul)),
    (lambda a, b: a // ex.greatest(b, 1), lambda a, b: a // max(b, 1)),
    (lambda a, b: a % ex.least(b, -2), lambda a, b: a % min(b, -2)),
    (lambda a, b: ex.compared(a, "<", b), lambda a, b: int(a < b)),
    (lambda a, b: ex.choice(ex.all_of(a, b), a, b), lambda a, b: a if a and b else b),
    (lambda a, b: ex.choice(ex.any_of(a, b), 1, a), lambda a, b: 1 if a or b else a),
    (lambda a, b: ex.scaled(a, 0.3) * b, lambda a, b: a * Fraction(3, 10) // 1 * b),
]
LEAVES = st.sampled_from([(ex.variable(n), v) for n, v in VALUES.items()] + [(ex.size(1024), 1024)])
# Each is a value, and the number that Python makes of it.
PAIRS = st.recursive(
    LEAVES | st.integers(-4, 4).map(lambda n: (n, n)),
    lambda inner: st.builds(
        lambda how, a, b: (how[0](a[0], b[0]), how[1](a[1], b[1])),
        st.sampled_from(BINARY),
        inner,
        inner,
    ),
    max_leaves=6,
)


def evaluated(value, scope=None, **values):
    scope = (scope or Scope(1)).with_built_ins(**{n: fixed(v) for n, v in values.items()})
    return value_of(scope.term(value))


@settings(max_examples=400)
@given(PAIRS)
def test_a_built_tree_and_its_text_mean_what_python_does(pair):
    value, expected = pair
    assert evaluated(value, **VALUES) == expected
    assert evaluated(parse(str(value)), **VALUES) == expected
    assert ex.constant(ex.substituted(value, VALUES)) == expected


@settings(max_examples=200)
@given(PAIRS, PAIRS)
def test_substituting_is_the_same_as_naming(outer, inner):
    put_in = ex.substituted(outer[0], {"x": inner[0]})
    assert evaluated(put_in, **VALUES) == evaluated(outer[0], **VALUES | {"x": inner[1]})


def test_only_whole_variables_are_substituted():
    value = parse("frank + rank[rank] + len(rank) + before(rank, rank)")
    assert str(ex.substituted(value, {"rank": X + 1})) == (
        "frank + rank[x + 1] + len(rank) + before(rank, x + 1)"
    )


def test_what_was_typed_keeps_its_spelling_and_units_survive_folding():
    assert str(parse("n *  4 MiB")) == "n *  4 MiB"
    assert str(ex.size(2**20) * 4 + X * ex.size(2**10) - 0) == "4MiB + x*1KiB"


def test_text_in_a_template_is_literal():
    made = template("a{b}", 3, "/", Field(X // 2, 4), Field(5, 2))
    assert str(made) == "a{{b}}3/{x//2:04}05"
    assert parse_template(str(made)) == made


def test_a_tree_too_deep_to_read_back_is_refused():
    value = X
    for _ in range(70):
        value = ex.greatest(value, Y)
    with pytest.raises(ValueError, match="levels of operators"):
        Step(compute=value)
    with pytest.raises(InputError, match="levels of operators"):
        parse(str(value))


@st.composite
def grids(draw):
    shape = draw(array_shapes(max_dims=3, max_side=5))
    axes = zip(np.indices(shape), shape, strict=True)
    even = sum(draw(st.integers(-9, 9)) * (at % draw(st.integers(1, n))) for at, n in axes)
    return even + draw(arrays(np.int64, shape, elements=st.integers(-2, 2)))


@settings(max_examples=150)
@given(grids(), st.integers(0, 3))
def test_a_formula_gives_back_its_array(grid, origin):
    builder = Builder()
    value = formula(builder, "t", grid, [Axis(at, origin) for at in (X, Y, K)][: grid.ndim])
    scope = declare(builder.build(), Binding()).scope
    for cell in np.ndindex(grid.shape):
        at = {name: n + origin for name, n in zip(VALUES, cell, strict=False)}
        assert evaluated(parse(str(value)), scope, **at) == grid[cell]


def test_regular_arrays_need_no_table():
    builder, at = Builder(), np.arange(64)
    patterns = (100 - at, at % 8 // 2 * 4096, at // 16 + 1)
    texts = [str(formula(builder, "t", values, [Axis(X)], is_size=True)) for values in patterns]
    assert texts == ["100 - x", "x%8//2*4KiB", "1 + x//16"]
    assert not builder.tables
