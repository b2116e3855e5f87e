"""Building and rewriting the expressions of a Workload."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from iotwin.plan.scope import Scope
from iotwin.support.errors import InputError
from iotwin.workload import parsing
from iotwin.workload.expressions import Expression as Syntax
from iotwin.workload.expressions import tree

Value = int | str
Rewrite = Callable[[Value], Value]

# Operators that bind less tightly than a sum.
_LOOSE = ("if", "and", "or", "==", "!=", "<", "<=", ">", ">=")
_ATOM = re.compile(r"[\w.]+(\[[^\[\]]*\])?")
# Units cannot match, since they follow a digit; nor can tables and functions, by what follows.
_VARIABLE = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?![\w.]|\s*[\[(])")
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}:]*)(:[^{}]*)?\}")


def parse(text: str) -> Syntax:
    return tree(parsing.parse(text))


def constant(value: Value) -> int | None:
    """The value of a number or a size that depends on no name."""
    if isinstance(value, int):
        return value
    if mentioned(parse(value)):
        return None
    try:
        term = Scope(1).term(parse(value))
    except InputError:
        return None
    return term.value if term.op == "const" and not term.is_time else None


def mentioned(syntax: Syntax) -> set[str]:
    """The variables and tables in an expression. `perm` counts too: it depends on the seed."""
    named = syntax.kind in ("name", "index", "table") or syntax.name == "perm"
    return ({syntax.name} if named else set()).union(*map(mentioned, syntax.operands))


def names_in(*values: Value) -> set[str]:
    return set().union(*(mentioned(parse(str(value))) for value in values))


def operand(value: Value) -> str:
    return str(value) if _ATOM.fullmatch(str(value)) else f"({value})"


def formula(template: str, **operands: Value) -> Value:
    """The template with its fields filled in, as a number if it depends on no name."""
    text = template.format(**{name: operand(value) for name, value in operands.items()})
    return text if (known := constant(text)) is None else known


def plus(*values: Value) -> Value:
    known = [constant(value) for value in values]
    number = sum(filter(None, known))
    unknown = [str(value) for value, given in zip(values, known, strict=True) if given is None]
    unknown = [text if parse(text).kind not in _LOOSE else f"({text})" for text in unknown]
    return " + ".join([*unknown, *([str(number)] if number else [])]) if unknown else number


def times(*values: Value) -> Value:
    known = [constant(value) for value in values]
    if 0 in known:
        return 0
    factors = {f"x{n}": value for n, value in enumerate(values) if known[n] != 1}
    if len(factors) < 2:
        return next(iter(factors.values()), 1)
    # A product is rounded only at its end, so one with a fraction must be closed off first.
    fields = (
        f"({{{n}}}//1)" if _has_fraction(parse(str(v))) else f"{{{n}}}" for n, v in factors.items()
    )
    return formula("*".join(fields), **factors)


def _has_fraction(syntax: Syntax) -> bool:
    is_product = syntax.kind == "*"
    return syntax.kind == "fraction" or (is_product and any(map(_has_fraction, syntax.operands)))


def factor_literal(factor: float) -> str:
    """As the language reads it: a product with a fraction is rounded down once, at its end."""
    return np.format_float_positional(factor, precision=12, fractional=False, trim="-")


def scaled(value: Value, factor: float, grain: int = 1) -> Value:
    """Rounded down to a multiple of `grain`."""
    product = formula("{x}*{f}", x=value, f=factor_literal(factor))
    return product if grain == 1 else formula("{x}//{grain}*{grain}", x=product, grain=grain)


def renaming(meanings: Mapping[str, Value]) -> Rewrite:
    """Puts expressions in place of variables, all at once, and keeps the rest as it was typed."""

    def meaning(match: re.Match[str]) -> str:
        return operand(meanings[match[0]]) if match[0] in meanings else match[0]

    def rename(value: Value) -> Value:
        if isinstance(value, int):
            return value
        return meanings[value] if value in meanings else _VARIABLE.sub(meaning, value)

    return rename


def in_template(template: str, rewrite: Rewrite) -> str:
    def field(match: re.Match[str]) -> str:
        return match[0] if match[1] is None else f"{{{rewrite(match[1])}{match[2] or ''}}}"

    return _FIELD.sub(field, template)


def split_reference(reference: str) -> tuple[str, str | None]:
    """The family and the index of `f[index]`."""
    name, bracket, index = reference.strip().partition("[")
    return name.strip(), index[:-1].strip() if bracket else None


def spelt(syntax: Syntax) -> str:
    """The text of a parsed size or count."""
    parts = list(map(spelt, syntax.operands))
    if syntax.kind == "number":
        return str(syntax.value)
    if syntax.kind in ("name", "fraction", "table"):
        return syntax.name
    if syntax.kind == "index":
        return f"{syntax.name}[{parts[0]}]"
    if syntax.kind == "call":
        return f"{syntax.name}({', '.join(parts)})"
    parts = list(map(operand, parts))
    if syntax.kind == "if":
        return f"{parts[1]} if {parts[0]} else {parts[2]}"
    return f" {syntax.kind} ".join(parts)


def reseated(
    value: Value,
    seats: Mapping[str, Value],
    lets: Mapping[str, Value],
    fixed: Collection[str] = (),
    first: Mapping[str, Value] | None = None,
) -> Value:
    """An offset or extent in a shared file, once `seats` say who shares it and in which order.

    Only what places a rank changes. Divisors, table entries and the `fixed` names give sizes, and
    keep their meaning. With `first`, which describes the file's first rank, running sums of a
    table start from that rank.
    """

    def visit(node: Syntax, lets: Mapping[str, Value]) -> Syntax:
        if node.kind == "name" and node.name in seats:
            return parse(str(seats[node.name]))
        if node.kind == "name" and node.name in lets and node.name not in fixed:
            meaning = parse(str(lets[node.name]))
            moved = visit(meaning, {name: v for name, v in lets.items() if name != node.name})
            return node if moved == meaning else moved
        if node.kind == "call" and node.name == "before" and first:
            text = spelt(node)
            return (
                node if (origin := renaming(first)(text)) == text else parse(f"{text} - {origin}")
            )
        if node.kind == "index" or node.name in ("before", "len"):
            return node
        if node.kind == "//":
            return replace(node, operands=(visit(node.operands[0], lets), node.operands[1]))
        return replace(node, operands=tuple(visit(part, lets) for part in node.operands))

    if isinstance(value, int) or (moved := visit(parse(value), lets)) == parse(value):
        return value
    text = f"max({spelt(moved)}, 0)" if "-" in value else spelt(moved)
    return text if (known := constant(text)) is None else known


def share_of(count: Value, takers: str = "ranks", taker: str = "rank") -> str:
    """How many of `count` items fall to a taker, when item j*takers + taker is its j-th."""
    return f"({count} + {takers} - 1 - {taker}) // {takers}"
