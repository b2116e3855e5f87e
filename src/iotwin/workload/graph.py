"""A workflow as tasks and the data that they pass on. docs/workflows.md describes every key."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

from pydantic import Field

from iotwin.workload.expressions import quantity
from iotwin.workload.fields import Duration, Number, Size, Strict


class Graph(Strict):
    """`data` and `tasks` are block tables, which graph_tables.py reads and writes."""

    api: Literal["posix", "stdio", "mpiio"] = "posix"
    # Every size in `data` is multiplied by both.
    unit: Size = 1
    scale: Number = 1
    transfer: Size = Field(default=quantity("1MiB"), json_schema_extra={"default": "1MiB"})
    # What each of several writers of one file writes: its share, or all of it.
    writers: Literal["split", "whole"] = "split"
    iterations: Number = 1
    # Whether an edge that was cut waits for the iteration before, or is skipped if that is late.
    await_feedback: Number = 0
    fsync: Number = 0
    evict: Number = 0
    # How much longer than the whole schedule should take a task waits for an input.
    wait: Duration = Field(default=quantity("1h"), json_schema_extra={"default": "1h"})
    data: str = ""
    tasks: str


class Edge(NamedTuple):
    """From a task to a data item that it reads or writes. Nobody waits on a non-strict one."""

    data: str
    strict: bool = True


@dataclass(frozen=True, slots=True)
class Datum:
    id: str
    size: int | Fraction
    name: str = ""
    tier: str = ""
    line: int = 0

    @property
    def root(self) -> str:
        """The name that `--dir NAME=PATH` binds, which would read a / or = as part of a path."""
        return (self.tier or self.id).replace("/", "_").replace("=", "_")


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    stage: str = ""
    nanoseconds: int = 0
    reads: Sequence[Edge] = ()
    writes: Sequence[Edge] = ()
    # Tasks that must have ended first, though no data need pass.
    after: Sequence[str] = ()
    # An application: this many tasks with the same edges.
    ranks: int = 1
    # Pins the task to this rank, modulo the number of ranks.
    rank: int | None = None
    line: int = 0
