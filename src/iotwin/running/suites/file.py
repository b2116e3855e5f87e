"""What a suite file says. docs/suites.md describes its keys."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PrivateAttr

from iotwin.generate.presets.preset import PerSecond, Rate, Seconds
from iotwin.recording.reading import source_of
from iotwin.running.rules import Rules, Share
from iotwin.running.studies.spec import MAX_RUNS, RankCount, Scalar, Stripes, StripeSize
from iotwin.support.errors import InputError, refuse_newer
from iotwin.support.text import glance, one_line, read_text
from iotwin.support.yaml_text import KeyPath, parse_yaml
from iotwin.workload.backends import Api
from iotwin.workload.fields import ONE_OR_MORE, Strict, Text
from iotwin.workload.model import describe_place
from iotwin.workload.validation import validate

FORMAT_VERSION = 1
_MAX_FILE_BYTES = 2**22


Title = Annotated[Text, AfterValidator(one_line)]
Repeats = Annotated[int, Field(ge=1, le=MAX_RUNS)]
# The bound keeps sums of weights finite.
Weight = Annotated[float, Field(ge=0, le=1e30, allow_inf_nan=False)]
_POSITIVE = Field(gt=0, allow_inf_nan=False)


class Requirements(Strict):
    """`seconds` is the most that passes, and the others the least. Each key names a field of a
    repeat's `Figures`."""

    seconds: Annotated[Seconds, _POSITIVE] | None = None
    write_bandwidth: Annotated[Rate, _POSITIVE] | None = None
    read_bandwidth: Annotated[Rate, _POSITIVE] | None = None
    metadata_rate: Annotated[PerSecond, _POSITIVE] | None = None
    utilisation: Share | None = None


class Conditions(Strict):
    """What an entry may fix or vary, beside its Workload's parameters."""

    nodes: RankCount | None = None
    ranks_per_node: RankCount | None = None
    stripes: Stripes = None
    stripe_size: StripeSize | None = None
    api: Api | None = None


class Entry(Conditions):
    name: Title
    # A preset, or a file relative to the suite's.
    workload: Text
    params: dict[str, Scalar] = {}
    weight: Weight = 1
    require: Requirements = Requirements()
    # These two override the suite's, the rules key by key.
    repeats: Repeats | None = None
    rules: Rules = Rules()
    vary: dict[str, Annotated[list[Scalar], ONE_OR_MORE, Field(min_length=1)]] = {}
    scaling: Literal["weak", "strong"] | None = None


class SuiteFile(Strict):
    suite: int = Field(ge=1, le=FORMAT_VERSION)
    name: Title
    repeats: Repeats = 5
    rules: Rules = Rules()
    # Of the order in each round.
    seed: int = Field(default=1, ge=0, lt=2**63)
    time_scale: float = Field(default=1, ge=0, le=1e9)
    workloads: list[Entry] = Field(min_length=1)

    _source: Path = PrivateAttr(Path("suite"))
    _lines: dict[KeyPath, int] = PrivateAttr({})

    @property
    def base(self) -> Path:
        return self._source.parent

    def place(self, *path: str | int) -> str:
        return describe_place(str(self._source), self._lines, path)


def is_suite_file(path: Path) -> bool:
    """Without parsing a long Workload for nothing."""
    if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
        return False
    if "suite" not in glance(path, _MAX_FILE_BYTES) or source_of(path) == "log":
        return False
    data, _ = parse_yaml(read_text(path), str(path))
    return isinstance(data, dict) and "suite" in data


def read_suite(path: Path) -> SuiteFile:
    data, lines = parse_yaml(read_text(path, _MAX_FILE_BYTES), str(path))
    if not isinstance(data, dict) or "suite" not in data:
        raise InputError("not a suite", place=path, remedy="A suite begins with 'suite: 1'.")
    refuse_newer("suite", data["suite"], FORMAT_VERSION, path)
    suite = validate(SuiteFile, data, str(path), lines)
    suite._source, suite._lines = path, lines
    names = [entry.name for entry in suite.workloads]
    for number, name in enumerate(names):
        if name in names[:number]:
            raise InputError(f"'{name}' is listed twice", place=suite.place("workloads", number))
    return suite
