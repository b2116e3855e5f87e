"""What a study file says: where to run, what to vary, and how often."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from iotwin.generate.presets.preset import ByteSize, Seconds
from iotwin.plan.declarations import Binding
from iotwin.running.placement.layout import ALL_TARGETS, expand_targets
from iotwin.running.schedulers import Submission
from iotwin.support.errors import InputError
from iotwin.support.paths import local
from iotwin.workload.fields import ONE_OR_MORE, Strict, Text
from iotwin.workload.model import MAX_RANKS

FORMAT_VERSION = 1
MAX_INSTANCES = 1_000_000
MAX_SETTINGS = 10_000
MAX_RUNS = 9_999
DEFAULT_SHIFT_LIMIT = 1.5


def _scalar(given: Any) -> str:
    if not isinstance(given, bool | int | float | str):
        raise ValueError("expected one value")
    return str(given).lower() if isinstance(given, bool) else str(given)


def _stripes(given: Any) -> int | str | None:
    text = str(given).lower()
    if text in ("none", "default", "0"):
        return None
    if text in ("all", str(ALL_TARGETS)):
        return ALL_TARGETS
    if text in ("per-node", "per-rank"):
        return text
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError("expected a count, default, all, per-node or per-rank")
    return int(text)


def _targets(given: Any) -> list[str]:
    listed = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(target, str | int | Path) for target in listed):
        raise ValueError("expected directories, pools or numbers")
    try:
        return expand_targets(listed)
    except InputError as error:
        raise ValueError(error.cause) from None


def _path(given: Any) -> Any:
    if isinstance(given, str) and ("\0" in given or not given):
        raise ValueError("expected a path")
    try:
        return local(Path(str(given))) if isinstance(given, str | int | Path) else given
    except InputError as error:
        raise ValueError(f"'{error.place}' {error.cause}") from None


Scalar = Annotated[str, PlainValidator(_scalar)]
FilePath = Annotated[Path, BeforeValidator(_path)]
RankCount = Annotated[int, Field(ge=1, le=MAX_RANKS)]
Stripes = Annotated[int | str | None, PlainValidator(_stripes)]
StripeSize = Annotated[ByteSize, Field(ge=1)]
ShiftLimit = Annotated[
    Annotated[float, Field(gt=1, allow_inf_nan=False)] | None,
    BeforeValidator(lambda given: None if given in ("off", False) else given),
]


class Site(Submission):
    """Where a study runs."""

    dir: FilePath
    # For the Workloads that have roots of these names.
    roots: dict[str, FilePath] = {}
    targets: Annotated[list[str], BeforeValidator(_targets)] = []
    map: FilePath | None = None
    launcher: Text | None = None
    time_scale: float = Field(default=1, ge=0, le=1e9)
    stall_timeout: Seconds = Field(default=600, gt=0, le=1e9)


class Shape(Strict):
    """The size of an instance's job, and where its files lie."""

    nodes: RankCount = 1
    ranks_per_node: RankCount = 1
    stripes: Stripes = None
    stripe_size: StripeSize | None = None
    # Without it, each of the listed targets comes first equally often.
    start_target: Annotated[int, Field(ge=0)] | None = None
    target_count: Annotated[int, Field(ge=1)] | None = None
    spread: Literal["in-order", "one-server", "across-servers"] = "in-order"

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    @property
    def stripe_count(self) -> int | None:
        if isinstance(self.stripes, str):
            return self.nodes if self.stripes == "per-node" else self.ranks
        return self.stripes

    def binding(self, params: Mapping[str, str]) -> Binding:
        """With each node's ranks in one block, as is assumed wherever no launcher is asked."""
        node_of = [rank // self.ranks_per_node for rank in range(self.ranks)]
        return Binding(ranks=self.ranks, params=params, node_of=node_of)

    @model_validator(mode="after")
    def _fits_a_job(self) -> Self:
        if self.ranks > MAX_RANKS:
            raise ValueError(f"{self.ranks:,} ranks are more than the limit of {MAX_RANKS:,}")
        return self


class Schedule(Strict):
    seed: int = Field(default=1, ge=0, lt=2**63)
    # The least time between the starts of two runs.
    spacing: Seconds = Field(default=0, le=366 * 86400)
    shuffle: bool = True
    shift_limit: ShiftLimit = DEFAULT_SHIFT_LIMIT


class StudyFile(Site, Shape, Schedule):
    study: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    name: Text | None = None
    template: Text | None = None
    workload: Text | None = None
    params: dict[str, Scalar] = {}
    vary: dict[str, Annotated[list[Scalar], ONE_OR_MORE, Field(min_length=1)]] = {}
    runs: int = Field(3, ge=1, le=MAX_RUNS)
    rounds: int = Field(3, ge=1, le=MAX_INSTANCES)

    def part(self, kind: type[Strict]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in kind.model_fields}


def doublings(most: int) -> list[int]:
    """1, 2, 4 and so on, ending with `most` itself."""
    return [2**power for power in range((most - 1).bit_length())] + [most]
