"""The one parser of Workload expressions and of the templates that hold them."""

import re
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from iotwin.support.errors import InputError
from iotwin.support.units import NUMBER, is_unit
from iotwin.workload.expressions import (
    COMPARISONS,
    KEYWORDS,
    POWER,
    Expression,
    Value,
    quantity,
    variable,
)
from iotwin.workload.templates import Field, Reference, Template

MAX_DEPTH = 64
MAX_LENGTH = 10_000

_TOKEN = re.compile(
    rf"\s*(?:({NUMBER}[a-zA-Zµ]*|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)?|//|[=!<>]=|[-+*%<>()\[\],])|(\S))",
    re.ASCII,
)
_BINARY = {operator: power for operator, power in POWER.items() if operator != "if"}
_STRAY_REMEDIES = {
    "/": "Values are integers: divide with //.",
    "=": "Compare with ==.",
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "!": "Write 'not'.",
}


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = []
        self.nesting = 0
        self.depths: dict[int, int] = {}
        for token, stray in _TOKEN.findall(text):
            if stray:
                raise self.error(f"unexpected '{stray}'", _STRAY_REMEDIES.get(stray, ""))
            if is_unit(token) and self.tokens and re.fullmatch(NUMBER, self.tokens[-1]):
                self.tokens[-1] += token
            else:
                self.tokens.append(token)
        self.tokens.reverse()

    def error(self, cause: str, remedy: str = "") -> InputError:
        return InputError(f"{cause} in '{self.text[:80]}'", remedy=remedy)

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.tokens.pop())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(f"missing '{token}'")

    def node(self, kind: str, *operands: Expression, name: str = "") -> Expression:
        node = Expression(kind, operands, name)
        self.depths[id(node)] = 1 + max(self.depths.get(id(operand), 1) for operand in operands)
        if self.depths[id(node)] > MAX_DEPTH:
            raise self.error(f"more than {MAX_DEPTH} levels of operators")
        return node

    def expression(self, least_power: int = 0) -> Expression:
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            raise self.error(f"more than {MAX_DEPTH} levels of operators")
        left = self.operand()
        while _BINARY.get(self.peek(), 0) > least_power:
            operator = self.tokens.pop()
            left = self.node(operator, left, self.expression(_BINARY[operator]))
            if operator in COMPARISONS and self.peek() in COMPARISONS:
                raise self.error("chained comparison", "Join two comparisons with 'and'.")
        if least_power == 0 and self.accept("if"):
            test = self.expression(1)
            self.expect("else")
            left = self.node("if", test, left, self.expression())
        self.nesting -= 1
        return left

    def operand(self) -> Expression:
        if not self.tokens:
            raise self.error("a value is missing")
        token = self.tokens.pop()
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if token == "-":
            return self.node("-", Expression("number"), self.expression(7))
        if token == "not":
            return self.node("==", self.expression(4), Expression("number"))
        if token[0].isdigit() or token[0] == ".":
            if re.fullmatch(NUMBER, token):
                ratio = Fraction(token.replace("_", ""))
                if ratio.denominator != 1:
                    return Expression("fraction", name=token.replace("_", ""))
            return quantity(token)
        if token in KEYWORDS or not (token[0].isalpha() or token[0] == "_"):
            raise self.error(f"unexpected '{token}'")
        if self.accept("["):
            index = self.expression()
            self.expect("]")
            return self.node("index", index, name=token)
        if self.accept("("):
            arguments = [self.expression()]
            while self.accept(","):
                arguments.append(self.expression())
            self.expect(")")
            if token in ("len", "before") and arguments[0].kind == "name":
                arguments[0] = Expression("table", name=arguments[0].name)
            return self.node("call", *arguments, name=token)
        return variable(token)


@lru_cache(maxsize=4096)
def parse(text: str) -> Value:
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression is longer than {MAX_LENGTH:,} characters")
    parser = _Parser(text)
    tree = parser.expression()
    if parser.tokens:
        raise parser.error(f"unexpected '{parser.peek()}'")
    if tree.kind != "number":
        return replace(tree, text=text)
    return tree.value if tree.dimension == "number" else tree


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Template:
    """Split "d{i//10}/f{i:04}" into text and fields. `{{` and `}}` are literal braces."""
    parts: list[str | Field] = []
    for match in re.finditer(r"\{\{|\}\}|\{([^{}:]*)(?::0?([0-9]{1,2})d?)?\}|[^{}]+|(.)", text):
        if match[3]:
            raise InputError(
                f"unmatched '{match[0]}' in '{text[:80]}'",
                remedy="Fields look like {i} or {i:04}; a literal brace is doubled.",
            )
        literal = match[0][0] if match[0] in ("{{", "}}") else match[0]
        if match[1] is not None:
            # It stays a field even if it is a number: names are matched by their outlines.
            parts.append(Field(parse(match[1]), int(match[2] or 0)))
        elif parts and isinstance(last := parts[-1], str):
            parts[-1] = last + literal
        else:
            parts.append(literal)
    return Template(tuple(parts), text)


@lru_cache(maxsize=4096)
def parse_reference(text: str) -> Reference:
    """What is no family with an index is left for lowering to refuse as an unknown file."""
    match = re.fullmatch(r"\s*([^\s\[]*)\s*(?:\[(.*)\])?\s*", text, re.DOTALL)
    if match is None:
        return Reference(text)
    return Reference(match[1], None if match[2] is None else parse(match[2]))
