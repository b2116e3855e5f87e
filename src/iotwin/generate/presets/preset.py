"""What a preset is: typed parameters, and a function that makes a Workload from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from iotwin.generate import DEFAULT_RANKS
from iotwin.support.errors import InputError
from iotwin.support.units import (
    parse_per_second,
    parse_quantity,
    parse_rate,
    parse_seconds,
    parse_size,
)
from iotwin.workload.backends import APIS, Api, can
from iotwin.workload.builder import Builder
from iotwin.workload.model import Workload


def _parsed(parse: Callable[[str], float]) -> BeforeValidator:
    def convert(given: object) -> float:
        try:
            return parse(str(given))
        except InputError as error:
            raise ValueError(f"{error.cause}. {error.remedy}".strip()) from None

    return BeforeValidator(convert)


def _parse_count(text: str) -> int:
    value, dimension = parse_quantity(text)
    if dimension == "time":
        raise InputError(f"'{text}' is a duration, but a count is needed")
    return value


# Each accepts what people type: 4k, 1.5GB, 250ms, 1e6.
ByteSize = Annotated[int, _parsed(parse_size)]
Seconds = Annotated[float, _parsed(parse_seconds)]
Rate = Annotated[int, _parsed(parse_rate)]
PerSecond = Annotated[float, _parsed(parse_per_second)]
Count = Annotated[int, _parsed(_parse_count)]
Factor = Annotated[float, Field(gt=0, allow_inf_nan=False)]

# What a parameter `api` takes: POSIX, and every parallel back end.
FILE_APIS = tuple(api for api in APIS if api == "posix" or can(api, "collective"))
if TYPE_CHECKING:
    FileApi = Api
else:
    FileApi = Literal[FILE_APIS]


class Parameters(BaseModel):
    """Every field has a default and a `description`, which `iotwin presets` prints."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)


# Runs a small Workload in a temporary directory, and returns the size of each file by its path.
MeasureFiles = Callable[[Workload], dict[str, int]]


@dataclass(frozen=True)
class Request:
    ranks: int
    seed: int
    measure_files: MeasureFiles


P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class Preset(Generic[P]):
    """What `build` returns is given its description, ranks and seed afterwards."""

    name: str
    summary: str
    parameters: type[P]
    build: Callable[[P, Request], Builder]
    # Without -n; may follow from the parameters.
    ranks: int | Callable[[P], int] = DEFAULT_RANKS
