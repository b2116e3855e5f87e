"""The one parser of Workload expressions and of the templates that hold them."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from iotwin.support.errors import InputError
from iotwin.support.units import NUMBER, Dimension, is_unit, parse_quantity

MAX_DEPTH = 64
MAX_LENGTH = 10_000
KEYWORDS = frozenset({"and", "or", "not", "if", "else"})

_TOKEN = re.compile(
    rf"\s*(?:({NUMBER}[a-zA-Zµ]*|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)?|//|[=!<>]=|[-+*%<>()\[\],])|(\S))",
    re.ASCII,
)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_POWER = {"or": 2, "and": 3, "+": 6, "-": 6, "*": 7, "//": 7, "%": 7} | dict.fromkeys(
    _COMPARISONS, 5
)
_STRAY_REMEDIES = {
    "/": "Values are integers: divide with //.",
    "=": "Compare with ==.",
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "!": "Write 'not'.",
}


@dataclass(frozen=True, slots=True)
class Syntax:
    """`number`, `fraction`, `name`, `index`, `call`, `if` (test, yes, no) or an operator."""

    kind: str
    operands: tuple["Syntax", ...] = ()
    name: str = ""
    value: int = 0
    dimension: Dimension = "number"
    ratio: Fraction = Fraction(1)
    depth: int = 1


@dataclass(frozen=True, slots=True)
class Field:
    """`{expression}` in a template, or `{expression:08}` to pad with zeros."""

    expression: Syntax
    width: int


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = []
        self.nesting = 0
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

    def node(self, kind: str, *operands: Syntax, name: str = "") -> Syntax:
        depth = 1 + max(operand.depth for operand in operands)
        if depth > MAX_DEPTH:
            raise self.error(f"more than {MAX_DEPTH} levels of operators")
        return Syntax(kind, operands, name, depth=depth)

    def expression(self, least_power: int = 0) -> Syntax:
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            raise self.error(f"more than {MAX_DEPTH} levels of operators")
        left = self.operand()
        while _POWER.get(self.peek(), 0) > least_power:
            operator = self.tokens.pop()
            left = self.node(operator, left, self.expression(_POWER[operator]))
            if operator in _COMPARISONS and self.peek() in _COMPARISONS:
                raise self.error("chained comparison", "Join two comparisons with 'and'.")
        if least_power == 0 and self.accept("if"):
            test = self.expression(1)
            self.expect("else")
            left = self.node("if", test, left, self.expression())
        self.nesting -= 1
        return left

    def operand(self) -> Syntax:
        if not self.tokens:
            raise self.error("a value is missing")
        token = self.tokens.pop()
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if token == "-":
            return self.node("-", Syntax("number"), self.expression(7))
        if token == "not":
            return self.node("==", self.expression(4), Syntax("number"))
        if token[0].isdigit() or token[0] == ".":
            if re.fullmatch(NUMBER, token):
                ratio = Fraction(token.replace("_", ""))
                if ratio.denominator != 1:
                    return Syntax("fraction", name=token, ratio=ratio)
            value, dimension = parse_quantity(token)
            return Syntax("number", value=value, dimension=dimension)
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
            return self.node("call", *arguments, name=token)
        return Syntax("name", name=token)


@lru_cache(maxsize=4096)
def parse(text: str) -> Syntax:
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression is longer than {MAX_LENGTH:,} characters")
    parser = _Parser(text)
    tree = parser.expression()
    if parser.tokens:
        raise parser.error(f"unexpected '{parser.peek()}'")
    return tree


def parse_template(text: str) -> list[str | Field]:
    """Split "d{i//10}/f{i:04}" into text and fields. `{{` and `}}` are literal braces."""
    parts: list[str | Field] = []
    for match in re.finditer(r"\{\{|\}\}|\{([^{}:]*)(?::0?([0-9]{1,2})d?)?\}|[^{}]+|(.)", text):
        if match[3]:
            raise InputError(
                f"unmatched '{match[0]}' in '{text[:80]}'",
                remedy="Fields look like {i} or {i:04}; a literal brace is doubled.",
            )
        if match[1] is not None:
            parts.append(Field(parse(match[1]), int(match[2] or 0)))
        else:
            parts.append(match[0][0] if match[0] in ("{{", "}}") else match[0])
    return parts


def literal_template(text: str) -> str:
    """A template that stands for exactly this text."""
    return text.replace("{", "{{").replace("}", "}}")
