"""Expressions as trees. Python's arithmetic operators build them, and fold what is constant.

`==` compares trees, so a comparison in the language is made by `compared`.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from math import prod
from typing import Literal

from iotwin.support.errors import InputError
from iotwin.support.units import (
    INT64_MAX,
    Dimension,
    duration_literal,
    parse_quantity,
    size_literal,
)

Comparison = Literal["==", "!=", "<", "<=", ">", ">="]
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# How tightly each operator binds.
POWER = {"if": 1, "or": 2, "and": 3, "+": 6, "-": 6, "*": 7, "//": 7, "%": 7} | dict.fromkeys(
    COMPARISONS, 5
)
FINEST_FRACTION = 10**9

_ATOM = 9
_FOLDS: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "//": operator.floordiv,
    "%": operator.mod,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "and": lambda left, right: bool(left and right),
    "or": lambda left, right: bool(left or right),
    "if": lambda test, yes, no: yes if test else no,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
}


@dataclass(frozen=True, slots=True, repr=False)
class Expression:
    """`kind` is `number`, `fraction`, `name` (a variable), `table` (the first argument of `len`
    or `before`), `index` (an entry of the table `name`), `call`, `if` (test, yes, no) or an
    operator."""

    kind: str
    operands: tuple["Expression", ...] = ()
    name: str = ""
    value: int = 0
    dimension: Dimension = "number"
    # As it was typed, so that a Workload is written back as its author spelt it.
    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.text or _spelt(self)[0]

    __repr__ = __str__

    def __add__(self, other: "Value") -> "Value":
        return _sum(self, "+", other)

    def __radd__(self, other: int) -> "Value":
        return _sum(other, "+", self)

    def __sub__(self, other: "Value") -> "Value":
        return _sum(self, "-", other)

    def __rsub__(self, other: int) -> "Value":
        return _sum(other, "-", self)

    def __mul__(self, other: "Value") -> "Value":
        return _product(self, other)

    def __rmul__(self, other: int) -> "Value":
        return _product(other, self)

    def __floordiv__(self, other: "Value") -> "Value":
        return self if other == 1 and self.kind != "*" else _folded("//", self, other)

    def __rfloordiv__(self, other: int) -> "Value":
        return _folded("//", other, self)

    def __mod__(self, other: "Value") -> "Value":
        return _folded("%", self, other)

    def __rmod__(self, other: int) -> "Value":
        return _folded("%", other, self)


Value = int | Expression


def variable(name: str) -> Expression:
    return Expression("name", name=name)


RANK, RANKS, INDEX = map(variable, ("rank", "ranks", "i"))
MEMBER, MEMBERS, TEAM = map(variable, ("member", "members", "team"))
NODE, NODES, SEAT, RANKS_PER_NODE = map(variable, ("node", "nodes", "seat", "ranks_per_node"))
# Words that stand in place of a value: of `bytes`, of a file's index and of `wait`.
ALL, LATEST, OPTIONAL = map(variable, ("all", "latest", "optional"))
# Words of one key each, and free elsewhere: of a dataset's `limit`, and of `at`.
UNLIMITED, POINT = map(variable, ("unlimited", "point"))

LAYOUT_NAMES = frozenset(one.name for one in (NODE, NODES, SEAT, RANKS_PER_NODE))
# Those to which each `by` gives values.
SEATS = frozenset(one.name for one in (MEMBER, MEMBERS, TEAM))
BUILT_INS = LAYOUT_NAMES | SEATS | {RANK.name, RANKS.name}
KEYWORDS = frozenset({"and", "or", "not", "if", "else"})
RESERVED = BUILT_INS | KEYWORDS | {one.name for one in (ALL, LATEST, OPTIONAL)}


def tree(value: Value) -> Expression:
    return value if isinstance(value, Expression) else Expression("number", value=_fitting(value))


def _fitting(number: int) -> int:
    if abs(number) > INT64_MAX:
        raise InputError(f"the number {number} does not fit in 64 bits")
    return int(number)


def quantity(literal: str) -> Expression:
    """A number with a unit."""
    value, dimension = parse_quantity(literal)
    return Expression("number", value=value, dimension=dimension, text=literal)


def size(amount: int) -> Value:
    """Bytes, in the largest unit that is exact."""
    literal = size_literal(amount)
    if isinstance(literal, int):
        return literal
    return Expression("number", value=_fitting(amount), dimension="bytes", text=literal)


def duration(seconds: float) -> Expression:
    """To the microsecond."""
    return quantity(duration_literal(seconds))


def fraction(factor: float) -> Value:
    """To twelve digits. It can only be a parameter or a factor."""
    digits = f"{factor:.12g}"
    ratio = Fraction(digits)
    return int(ratio) if ratio.denominator == 1 else Expression("fraction", name=digits)


def scaled(value: Value, factor: float) -> Value:
    """The product, rounded down."""
    return value * fraction(factor)


def compared(left: Value, relation: Comparison, right: Value) -> Value:
    return _folded(relation, left, right)


def choice(test: Value, yes: Value, no: Value) -> Value:
    if (known := constant(test)) is not None:
        return yes if known else no
    return yes if yes == no else _folded("if", test, yes, no)


def all_of(*tests: Value) -> Value:
    """A condition that holds where they all do. Later ones are evaluated only if need be."""
    unknown = [test for test in tests if not constant(test)]
    return reduce(lambda left, right: _folded("and", left, right), unknown) if unknown else 1


def any_of(*tests: Value) -> Value:
    unknown = [test for test in tests if constant(test) != 0]
    return reduce(lambda left, right: _folded("or", left, right), unknown) if unknown else 0


def least(*values: Value) -> Value:
    return _folded("call", *values, name="min")


def greatest(*values: Value) -> Value:
    return _folded("call", *values, name="max")


def shuffled(position: Value, length: Value, key: Value) -> Value:
    return _folded("call", position, length, key, name="perm")


def share_of(count: Value, takers: Value = RANKS, taker: Value = RANK) -> Value:
    """How many of `count` items fall to a taker, when item j*takers + taker is its j-th."""
    return (count + takers - 1 - taker) // takers


@dataclass(frozen=True)
class Lookup:
    """A table, a column of one, or a list of names."""

    name: str

    def __getitem__(self, row: Value) -> Expression:
        return Expression("index", (tree(row),), self.name)

    def column(self, name: str) -> "Lookup":
        return Lookup(f"{self.name}.{name}")

    def before(self, row: Value) -> Expression:
        return Expression("call", (Expression("table", name=self.name), tree(row)), "before")

    @property
    def length(self) -> Expression:
        return Expression("call", (Expression("table", name=self.name),), "len")


def constant(value: Value) -> int | None:
    """The value of a number or a size that depends on no name."""
    if not isinstance(value, Expression):
        return int(value)
    if value.kind == "number":
        return None if value.dimension == "time" else value.value
    fold = _FOLDS.get(value.name if value.kind == "call" else value.kind)
    if fold is None and value.kind != "*":
        return None
    numbers, ratio = [], Fraction(1)
    for part in value.operands if fold else _factors(value):
        if part.kind == "fraction" and not fold:
            ratio *= Fraction(part.name)
        elif (number := constant(part)) is None:
            return None
        else:
            numbers.append(number)
    if fold is None:
        return prod(numbers) * ratio.limit_denominator(FINEST_FRACTION) // 1
    return None if value.kind in ("//", "%") and not numbers[1] else int(fold(*numbers))


def nodes_of(value: Value) -> Iterator[Expression]:
    pending = [value] if isinstance(value, Expression) else []
    while pending:
        yield (node := pending.pop())
        pending += node.operands


def variables_in(*values: Value) -> set[str]:
    return {node.name for value in values for node in nodes_of(value) if node.kind == "name"}


def rewritten(value: Value, change: Callable[[Expression], Value | None]) -> Value:
    """From the root down, `change` gives what replaces a node, or None to look inside it."""

    def visit(node: Expression, is_factor: bool) -> Expression:
        if (replacement := change(node)) is not None:
            return _rounded(replacement) if is_factor and replacement != node else tree(replacement)
        operands = tuple(visit(part, node.kind == "*") for part in node.operands)
        return node if operands == node.operands else replace(node, operands=operands, text="")

    if not isinstance(value, Expression) or (changed := visit(value, False)) == value:
        return value
    return _simplest(changed)


def substituted(value: Value, meanings: Mapping[str, Value]) -> Value:
    """With values in place of variables, all at once."""
    return rewritten(value, lambda node: meanings.get(node.name) if node.kind == "name" else None)


def _simplest(node: Expression) -> Value:
    if (known := constant(node)) is None:
        return node
    is_size = node.kind not in COMPARISONS and any(n.dimension == "bytes" for n in nodes_of(node))
    return size(known) if is_size else known


def _folded(kind: str, *operands: Value, name: str = "") -> Value:
    return _simplest(Expression(kind, tuple(map(tree, operands)), name))


def _sum(left: Value, sign: str, right: Value) -> Value:
    if (known := constant(right)) == 0:
        return left
    if sign == "+" and constant(left) == 0:
        return right
    if isinstance(right, int) and known is not None and known < 0:
        return _sum(left, "+" if sign == "-" else "-", -known)
    if sign == "+" and isinstance(right, Expression) and right.kind in ("+", "-"):
        return _sum(_sum(left, "+", right.operands[0]), right.kind, right.operands[1])
    if known is not None and isinstance(left, Expression) and left.kind in ("+", "-"):
        first, last = left.operands
        if last.kind == "number" and last.dimension == "number":
            return _sum(first, "+", _FOLDS[sign](_FOLDS[left.kind](0, last.value), known))
    return _folded(sign, left, right)


def _factors(node: Expression) -> list[Expression]:
    return [f for part in node.operands for f in _factors(part)] if node.kind == "*" else [node]


def _rounded(value: Value) -> Expression:
    """A product is rounded only at its end, so one with a fraction is closed off to be a factor."""
    node = tree(value)
    if node.kind == "*" and any(factor.kind == "fraction" for factor in _factors(node)):
        return Expression("//", (node, tree(1)))
    return node


def with_products_rounded(value: Value, fractions: Set[str]) -> Value:
    """Closes off the products of these parameters, which a tree cannot tell from whole numbers."""

    def closed(node: Expression) -> Value | None:
        if node.kind == "*" and any(f.name in fractions for f in _factors(node) if not f.operands):
            return Expression("//", (node, tree(1)))
        return node if node.kind == "//" else None

    return rewritten(value, closed)


def _product(left: Value, right: Value) -> Value:
    if 0 in (left, right):
        return 0
    for one, other in ((left, right), (right, left)):
        if one == 1 and tree(other).kind != "fraction":
            return other
    factors = (*_factors(_rounded(left)), *_factors(_rounded(right)))
    return _simplest(reduce(lambda *pair: Expression("*", pair), factors))


def _spelt(node: Expression) -> tuple[str, int]:
    """The text, and how tightly it binds."""

    def part(number: int, power: int = 0) -> str:
        text, own = _spelt(node.operands[number])
        return text if own >= power else f"({text})"

    if node.kind == "number":
        return node.text.strip() or str(node.value), _ATOM if node.value >= 0 else POWER["-"]
    if not node.operands:
        return node.name, _ATOM
    if node.kind == "index":
        return f"{node.name}[{part(0)}]", _ATOM
    if node.kind == "call":
        return f"{node.name}({', '.join(map(part, range(len(node.operands))))})", _ATOM
    power = POWER[node.kind]
    if node.kind == "if":
        return f"{part(1, power + 1)} if {part(0, power + 1)} else {part(2)}", power
    space = "" if power == POWER["*"] else " "
    left = part(0, power + (node.kind in COMPARISONS))
    return f"{left}{space}{node.kind}{space}{part(1, power + 1)}", power
