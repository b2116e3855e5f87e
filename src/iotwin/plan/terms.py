"""Resolved expressions and their evaluation over many ranks and iterations at once.

native/engine/interpreter/evaluator.cpp is the scalar counterpart and must agree exactly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX, counted

Ints = NDArray[np.int64]
RANK_SLOT = 0


def ints(*values: int) -> Ints:
    return np.array(values, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Table:
    """Run-length coded integers."""

    name: str
    values: Ints
    repeats: Ints

    @classmethod
    def of(cls, name: str, entries: ArrayLike) -> "Table":
        dense = np.asarray(entries, dtype=np.int64)
        starts = np.flatnonzero(np.append(len(dense) > 0, dense[1:] != dense[:-1]))
        return cls(name, dense[starts], np.diff(starts, append=len(dense)))

    @cached_property
    def starts(self) -> Ints:
        return np.append(0, np.cumsum(self.repeats))

    @cached_property
    def sums(self) -> Ints:
        products = multiply(self.values, self.repeats)
        total(np.abs(products))
        return np.append(0, np.cumsum(products))

    def entries(self) -> Ints:
        return np.repeat(self.values, self.repeats)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def _runs(self, rows: Ints, limit: int) -> Ints:
        outside = (rows < 0) | (rows >= limit)
        if outside.any():
            raise InputError(
                f"index {rows[outside][0]} is outside table '{self.name}' "
                f"of {counted(len(self), 'entry', 'entries')}",
                remedy="If it lists ranks, change their number with 'iotwin transform --ranks'.",
            )
        return np.searchsorted(self.starts, rows, side="right").astype(np.int64) - 1

    def at(self, rows: Ints) -> Ints:
        return self.values[self._runs(rows, len(self))]

    def before(self, rows: Ints) -> Ints:
        runs = self._runs(rows, len(self) + 1)
        return add(self.sums[runs], (rows - self.starts[runs]) * np.append(self.values, 0)[runs])


@dataclass(frozen=True, slots=True)
class Term:
    """`const`, `slot`, `at`, `before`, `perm`, `if`, `min`, `max` or an operator.

    `value` is the constant, the slot's number, or the seed of a permutation.
    """

    op: str
    args: tuple["Term", ...] = ()
    value: int = 0
    table: Table | None = None
    is_time: bool = field(default=False, compare=False)

    def slots(self) -> Iterator[int]:
        if self.op == "slot":
            yield self.value
        for argument in self.args:
            yield from argument.slots()


def constant(value: int) -> Term:
    return Term("const", value=value)


def slot(number: int) -> Term:
    return Term("slot", value=number)


def combine(op: str, *args: Term) -> Term:
    return Term(op, args)


@dataclass(frozen=True)
class Lanes:
    """Pairs of rank and loop iteration. A value of length 1 is the same in all of them."""

    size: int
    values: dict[int, Ints]

    def select(self, rows: NDArray[np.intp]) -> "Lanes":
        picked = {key: v if len(v) == 1 else v[rows] for key, v in self.values.items()}
        return Lanes(len(rows), picked)

    def where(self, mask: NDArray[np.bool_]) -> "Lanes":
        return self if mask.all() else self.select(np.flatnonzero(self.spread(mask)))

    def bind(self, values: dict[int, Ints]) -> "Lanes":
        return Lanes(self.size, self.values | values)

    def spread(self, values: NDArray[np.int64] | NDArray[np.bool_]) -> Ints:
        return np.broadcast_to(values, (self.size,))


def mix(values: Ints) -> Ints:
    """The SplitMix64 finaliser."""
    bits = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31))).view(np.int64)


def permute(position: Ints, length: Ints, key: Ints, seed: int) -> Ints:
    """A four-round Feistel network, walked until it lands below `length`."""
    position, length, key = np.broadcast_arrays(position, length, mix(mix(key) ^ seed))
    if ((position < 0) | (position >= length) | (length > 2**62)).any():
        raise InputError("perm(i, n, key) needs 0 <= i < n <= 2^62")
    half = np.searchsorted(4 ** np.arange(1, 32, dtype=np.int64), length).astype(np.int64) + 1
    result = position.copy()
    pending = np.arange(len(result))
    while len(pending):
        bits = half[pending]
        mask = (1 << bits) - 1
        left, right = result[pending] >> bits, result[pending] & mask
        for turn in range(4):
            left, right = right, left ^ (mix(right ^ key[pending] ^ (turn << 56)) & mask)
        result[pending] = (left << bits) | right
        pending = pending[result[pending] >= length[pending]]
    return result


def _overflow() -> InputError:
    return InputError("a value does not fit in 64 bits")


def _magnitude(values: Ints) -> int:
    if len(values) == 1:
        return abs(int(values[0]))
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))


def _checked(operation: np.ufunc, bound: int, left: Ints, right: Ints) -> Ints:
    if bound > INT64_MAX:
        exact = operation(left.astype(object), right.astype(object))
        if ((exact > INT64_MAX) | (exact < -INT64_MAX - 1)).any():
            raise _overflow()
    result: Ints = operation(left, right)
    return result


def add(left: Ints, right: Ints) -> Ints:
    if len(right) == 1 and not right[0]:
        return left
    return _checked(np.add, _magnitude(left) + _magnitude(right), left, right)


def multiply(left: Ints, right: Ints) -> Ints:
    if len(right) == 1 and right[0] == 1:
        return left
    return _checked(np.multiply, _magnitude(left) * _magnitude(right), left, right)


def total(values: Ints) -> int:
    if _magnitude(values) * len(values) <= INT64_MAX:
        return int(values.sum())
    exact: int = values.astype(object).sum()
    if exact > INT64_MAX:
        raise _overflow()
    return exact


def _dividing(operation: np.ufunc) -> Callable[[Ints, Ints], Ints]:
    def divide(left: Ints, right: Ints) -> Ints:
        if (right == 0).any():
            raise InputError("division by zero")
        return _checked(operation, _magnitude(left) if right.min(initial=0) < 0 else 0, left, right)

    return divide


_OPERATORS: dict[str, Callable[[Ints, Ints], NDArray[np.generic]]] = {
    "+": add,
    "-": lambda left, right: _checked(
        np.subtract, _magnitude(left) + _magnitude(right), left, right
    ),
    "*": multiply,
    "//": _dividing(np.floor_divide),
    "%": _dividing(np.mod),
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "min": np.minimum,
    "max": np.maximum,
}


def evaluate(term: Term, lanes: Lanes) -> Ints:
    """The term in every lane, or once if it is the same in all."""
    if term.op == "const":
        return ints(term.value)
    if term.op == "slot":
        return lanes.values[term.value]
    if term.op == "if":
        return _choose(term, lanes)
    operands = [evaluate(argument, lanes) for argument in term.args]
    if term.table is not None:
        return term.table.at(*operands) if term.op == "at" else term.table.before(*operands)
    if term.op == "perm":
        return permute(operands[0], operands[1], operands[2], term.value)
    return _OPERATORS[term.op](*operands).astype(np.int64, copy=False)


def _choose(term: Term, lanes: Lanes) -> Ints:
    """Evaluates each branch only where it is taken, since the other may be out of range."""
    test = evaluate(term.args[0], lanes) != 0
    if test.all() or not test.any():
        return evaluate(term.args[1 if test.all() else 2], lanes)
    result = np.empty(lanes.size, dtype=np.int64)
    result[test] = evaluate(term.args[1], lanes.where(test))
    result[~test] = evaluate(term.args[2], lanes.where(~test))
    return result
