"""What the names in an expression stand for at one place in a Workload."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, reduce
from itertools import repeat

import numpy as np

from iotwin.plan.terms import Ints, Lanes, Table, Term, combine, constant, evaluate
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.units import INT64_MAX, mixed_durations
from iotwin.workload import templates
from iotwin.workload.expressions import (
    BUILT_INS,
    FINEST_FRACTION,
    RESERVED,
    Expression,
    Value,
    tree,
)

_FUNCTIONS = {"min": None, "max": None, "before": 2, "perm": 3, "len": 1}


@contextmanager
def located(place: str) -> Iterator[None]:
    """Gives the errors raised inside a place, unless they have one."""
    try:
        yield
    except InputError as error:
        error.place = error.place or place
        raise


@dataclass(frozen=True, eq=False)
class NameList:
    name: str
    entries: Sequence[str]

    @cached_property
    def marks(self) -> Ints:
        """For each entry, the first row that has its text."""
        firsts: dict[str, int] = {}
        return np.array([firsts.setdefault(name, row) for row, name in enumerate(self.entries)])

    def checked(self, rows: Ints) -> Ints:
        if len(outside := rows[(rows < 0) | (rows >= len(self.entries))]):
            raise InputError(
                f"index {outside[0]} is outside the {len(self.entries)} names of '{self.name}'"
            )
        return rows


@dataclass(frozen=True)
class Part:
    """Text, then optionally a number or the entry of a name list that the number picks."""

    text: str = ""
    number: Term | None = None
    width: int = 0
    names: NameList | None = None

    def marks(self, lanes: Lanes) -> Ints:
        """Numbers that are equal wherever its texts are."""
        assert self.number is not None
        numbers = evaluate(self.number, lanes)
        return self.names.marks[self.names.checked(numbers)] if self.names else numbers


Template = tuple[Part, ...]


def render(template: Template, lanes: Lanes) -> list[str]:
    columns: list[Iterable[str]] = [repeat("", lanes.size)]
    for part in template:
        columns.append(repeat(part.text, lanes.size))
        if part.number is not None:
            numbers = lanes.spread(evaluate(part.number, lanes))
            if part.names is None:
                digits = map(str, np.ascontiguousarray(numbers).data)
                columns.append(map(str.zfill, digits, repeat(part.width)))
            else:
                columns.append(
                    map(part.names.entries.__getitem__, part.names.checked(numbers).tolist())
                )
    return list(map("".join, zip(*columns, strict=True)))


@dataclass(frozen=True)
class Scope:
    seed: int
    variables: Mapping[str, Term] = field(default_factory=dict)
    tables: Mapping[str, Table] = field(default_factory=dict)
    time_tables: frozenset[str] = frozenset()
    # Parameters that are no whole numbers, and so can only multiply.
    fractions: Mapping[str, Fraction] = field(default_factory=dict)
    names: Mapping[str, NameList] = field(default_factory=dict)

    def with_built_ins(self, **variables: Term) -> "Scope":
        return replace(self, variables={**self.variables, **variables})

    def define(self, name: str, term: Term) -> "Scope":
        if name in RESERVED:
            raise InputError(f"'{name}' is a built-in name", remedy="Choose another.")
        return replace(self, variables={**self.variables, name: term})

    def define_fraction(self, name: str, ratio: Fraction) -> "Scope":
        self.define(name, constant(0))
        return replace(self, fractions={**self.fractions, name: ratio})

    def fraction(self, value: Value) -> Fraction | None:
        """The value, if it is a fraction on its own or a product of fractions."""
        return self._fraction(tree(value))

    def _fraction(self, syntax: Expression) -> Fraction | None:
        if syntax.kind == "fraction":
            return Fraction(syntax.name)
        if syntax.kind == "*":
            left, right = map(self._fraction, syntax.operands)
            return left * right if left and right and (left * right).denominator > 1 else None
        return self.fractions.get(syntax.name) if syntax.kind == "name" else None

    def _factors(self, syntax: Expression) -> tuple[Term, Fraction]:
        """A product as its whole factors and its fractional ones."""
        if syntax.kind == "fraction":
            return constant(1), Fraction(syntax.name)
        if syntax.kind == "name" and syntax.name in self.fractions.keys() - self.variables.keys():
            return constant(1), self.fractions[syntax.name]
        if syntax.kind != "*":
            return self._resolve(syntax), Fraction(1)
        (left, first), (right, second) = map(self._factors, syntax.operands)
        if left.is_time and right.is_time:
            raise InputError("two durations are multiplied", remedy="Leave out one unit of time.")
        product = Term("*", (left, right), is_time=left.is_time or right.is_time)
        return _fold(product), first * second

    def term(self, value: Value) -> Term:
        return constant(value) if isinstance(value, int) else self._resolve(value)

    def number(self, value: Value) -> Term:
        term = self.term(value)
        if term.is_time:
            raise InputError(f"'{value}' is a duration, but a size or a count is needed")
        return term

    def duration(self, value: Value) -> Term:
        term = self.term(value)
        if not term.is_time and term != constant(0):
            raise InputError(
                f"'{value}' has no unit of time", remedy="Write, for example, 2s, 5min or n*1ms."
            )
        return term

    def fixed(self, value: Value, what: str, least: int = 0, *, is_time: bool = False) -> int:
        """A number that is known before any rank runs."""
        term = self.duration(value) if is_time else self.number(value)
        if any(True for _ in term.slots()):
            raise InputError(f"{what} must be the same for all ranks, but is '{value}'")
        if (number := value_of(term)) < least:
            raise InputError(f"{what} must be at least {least}, but is {number}")
        return number

    def template(self, given: templates.Template | None) -> Template:
        pieces = given.parts if given else ()
        return tuple(Part(one) if isinstance(one, str) else self._part(one) for one in pieces)

    def _part(self, piece: templates.Field) -> Part:
        syntax = tree(piece.value)
        if syntax.kind == "index" and syntax.name in self.names:
            return Part(number=self._resolve(syntax.operands[0]), names=self.names[syntax.name])
        return Part(number=self._resolve(syntax), width=piece.width)

    def _table(self, name: str) -> Table:
        if name not in self.tables:
            raise InputError(f"unknown table '{name}'", remedy=did_you_mean(name, self.tables))
        return self.tables[name]

    def _resolve(self, syntax: Expression) -> Term:
        if syntax.kind == "number":
            return Term("const", value=syntax.value, is_time=syntax.dimension == "time")
        if syntax.kind in ("name", "fraction"):
            return self._variable(syntax.name)
        if syntax.kind == "*":
            return _scaled(*self._factors(syntax))
        if syntax.kind == "call":
            return self._call(syntax)
        args = tuple(map(self._resolve, syntax.operands))
        if syntax.kind == "index":
            return self._lookup("at", syntax.name, args)
        if syntax.kind in ("and", "or"):
            truth = _fold(combine("!=", args[1], constant(0)))
            branches = (truth, constant(0)) if syntax.kind == "and" else (constant(1), truth)
            return _fold(combine("if", args[0], *branches))
        return _fold(Term(syntax.kind, args, is_time=_yields_time(syntax.kind, args)))

    def _variable(self, name: str) -> Term:
        if name in self.variables:
            return self.variables[name]
        if name in self.fractions or not name[0].isidentifier():
            raise InputError(
                f"'{name}' is not a whole number",
                remedy="A fraction needs a unit, as in 0.5s, or something to multiply: size*0.5.",
            )
        if name in self.tables:
            raise InputError(f"'{name}' is a table", remedy=f"Pick an entry: {name}[i].")
        if name in BUILT_INS:
            raise InputError(f"'{name}' has no value here")
        raise InputError(f"unknown name '{name}'", remedy=did_you_mean(name, self.variables))

    def _lookup(self, op: str, table: str, args: tuple[Term, ...]) -> Term:
        return _fold(Term(op, args, table=self._table(table), is_time=table in self.time_tables))

    def _call(self, syntax: Expression) -> Term:
        function, operands = syntax.name, syntax.operands
        if function not in _FUNCTIONS:
            raise InputError(
                f"unknown function '{function}'", remedy=did_you_mean(function, _FUNCTIONS)
            )
        if _FUNCTIONS[function] not in (None, len(operands)) or len(operands) > 16:
            raise InputError(f"{function}() takes {_FUNCTIONS[function] or '1 to 16'} arguments")
        if function in ("len", "before") and operands[0].kind != "table":
            raise InputError(f"{function}() takes a table's name first")
        if function == "len":
            name = operands[0].name
            return constant(
                len(self.names[name].entries if name in self.names else self._table(name))
            )
        if function == "before":
            return self._lookup("before", operands[0].name, (self._resolve(operands[1]),))
        args = tuple(map(self._resolve, operands))
        if function == "perm":
            return _fold(Term("perm", args, value=self.seed))
        timed = are_durations(args)
        return reduce(lambda a, b: _fold(Term(function, (a, b), is_time=timed)), args)


def _scaled(whole: Term, ratio: Fraction) -> Term:
    """Rounds down, and divides first so that no step overflows where the result would not."""
    if ratio == 1:
        return whole
    ratio = ratio.limit_denominator(FINEST_FRACTION)
    if ratio.numerator > INT64_MAX:
        raise InputError("a factor does not fit in 64 bits")

    def apply(op: str, left: Term, right: int) -> Term:
        return _fold(combine(op, left, constant(right)))

    above, below = ratio.numerator, ratio.denominator
    rest = apply("//", apply("*", apply("%", whole, below), above), below)
    return _fold(
        Term("+", (apply("*", apply("//", whole, below), above), rest), is_time=whole.is_time)
    )


def _yields_time(op: str, args: tuple[Term, ...]) -> bool:
    if op == "//":
        return args[0].is_time and not args[1].is_time
    return are_durations(args[-2:]) and op in ("+", "-", "%", "if")


def are_durations(terms: Sequence[Term]) -> bool:
    """Of terms that must be of one kind: beside 1s, a bare 5 would be five nanoseconds."""
    timed = any(term.is_time for term in terms)
    if timed and any(not term.is_time and term != constant(0) for term in terms):
        raise mixed_durations()
    return timed


def value_of(term: Term) -> int:
    return int(evaluate(term, Lanes(1, {}))[0])


def _fold(term: Term) -> Term:
    if term.op == "if" and term.args[0].op == "const":
        return replace(term.args[1 if term.args[0].value else 2], is_time=term.is_time)
    if all(argument.op == "const" for argument in term.args):
        try:
            return Term("const", value=value_of(term), is_time=term.is_time)
        except InputError:
            # Only an error if it is reached, which a condition around it may prevent.
            return term
    return term
