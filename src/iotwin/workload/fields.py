"""Field types of the Workload, each tagged with what it measures so that transforms find it."""

from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetPydanticSchema,
    StringConstraints,
    WithJsonSchema,
)
from pydantic_core import PydanticCustomError, core_schema

from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX
from iotwin.workload import expressions
from iotwin.workload.expressions import Expression
from iotwin.workload.parsing import MAX_DEPTH, parse, parse_reference, parse_template
from iotwin.workload.templates import Reference, Template


class Measure(Enum):
    BYTES = "bytes"
    TIME = "time"
    RANKS = "ranks"
    NUMBER = "number"


def as_value(given: Any) -> expressions.Value:
    """From a number or from what a person typed."""
    if isinstance(given, Expression):
        # What is built must be within the limits of what can be read.
        if not given.text and len(text := str(given)) > MAX_DEPTH:
            parse(text)
        return given
    if isinstance(given, float | str):
        return parse(str(given))
    if not isinstance(given, int):
        raise ValueError("expected a number or an expression")
    if abs(given) > INT64_MAX:
        raise ValueError("the number does not fit in 64 bits")
    return int(given)


def _text(given: Any) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    if isinstance(given, int | float | str):
        return str(given)
    raise ValueError("expected text; quote a value that begins with { or [")


def _template(given: Any) -> Template:
    return given if isinstance(given, Template) else parse_template(_text(given))


def _reference(given: Any) -> Reference:
    return given if isinstance(given, Reference) else parse_reference(_text(given))


def _read_by(reader: Callable[[Any], object]) -> GetPydanticSchema:
    def read(given: Any) -> object:
        try:
            return reader(given)
        except InputError as error:
            context = {"cause": error.cause, "remedy": error.remedy}
            raise PydanticCustomError("syntax", "{cause}", context) from None

    return GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(read))


_TEXT_SCHEMA = WithJsonSchema({"type": ["string", "number"]})
Value = Annotated[
    expressions.Value, _read_by(as_value), WithJsonSchema({"type": ["number", "string", "boolean"]})
]
Text = Annotated[str, _read_by(_text), _TEXT_SCHEMA]
Size = Annotated[Value, Measure.BYTES]
Duration = Annotated[Value, Measure.TIME]
RankValue = Annotated[Value, Measure.RANKS]
Number = Annotated[Value, Measure.NUMBER]
Name = Annotated[Template, _read_by(_template), _TEXT_SCHEMA]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
# A file family with an index, as in `ckpt[t//5]`, or alone for index 0.
FileReference = Annotated[Reference, _read_by(_reference), _TEXT_SCHEMA]


ONE_OR_MORE = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])


class Strict(BaseModel):
    """Immutable, and refuses keys that it does not know. `if_` is the key `if`, and so on."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=lambda name: name.rstrip("_"),
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def given(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        defaults = _defaults(type(self))
        return {
            name: value
            for name, value in self.__dict__.items()
            if value is not defaults[name] and value != defaults[name]
        }

    def but(self, **changes: Any) -> Self:
        """A checked copy with these fields changed. None leaves an optional one out."""
        return type(self)(**{name: self.__dict__[name] for name in self.model_fields_set} | changes)

    def without(self, *names: str) -> Self:
        """A checked copy with these fields at their defaults."""
        return type(self)(**{name: v for name, v in self.given().items() if name not in names})


@cache
def _defaults(model: type[Strict]) -> dict[str, Any]:
    return {name: field.default for name, field in model.model_fields.items()}
