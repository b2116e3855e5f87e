"""Field types of the Workload, each tagged with what it measures so that transforms find it."""

from enum import Enum
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainValidator, StringConstraints, WithJsonSchema

from iotwin.support.units import INT64_MAX


class Measure(Enum):
    BYTES = "bytes"
    TIME = "time"
    RANKS = "ranks"
    NUMBER = "number"
    NAME = "name"


def _value(given: Any) -> int | str:
    if isinstance(given, bool):
        return int(given)
    if isinstance(given, float):
        return repr(given)
    if isinstance(given, int) and abs(given) > INT64_MAX:
        raise ValueError("the number does not fit in 64 bits")
    if isinstance(given, int | str):
        return given
    raise ValueError("expected a number or an expression")


def _text(given: Any) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    if isinstance(given, int | float | str):
        return str(given)
    raise ValueError("expected text; quote a value that begins with { or [")


Value = Annotated[
    int | str,
    PlainValidator(_value),
    WithJsonSchema({"type": ["number", "string", "boolean"]}),
]
Text = Annotated[str, PlainValidator(_text), WithJsonSchema({"type": ["string", "number"]})]

Size = Annotated[Value, Measure.BYTES]
Duration = Annotated[Value, Measure.TIME]
RankValue = Annotated[Value, Measure.RANKS]
Number = Annotated[Value, Measure.NUMBER]
Name = Annotated[Text, Measure.NAME]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
# A file family with an index, as in `ckpt[t//5]`, or alone for index 0.
FileReference = Annotated[Text, Measure.NUMBER]


class Strict(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)
