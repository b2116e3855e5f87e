"""A log's records by file, as numbers alone, in an order that no name or id affects."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import listed
from iotwin.recording.readers.darshan.counters import BINS, SHARED, Records
from iotwin.recording.readers.darshan.log import Log, Trace
from iotwin.recording.usage import Direction
from iotwin.workload.backends import Api

# For each opening. One that seeks more often shows Darshan its true offsets.
_SEEKS_OF_AN_APPENDER = 4
_PAST = {"read": "READ", "write": "WRITTEN"}


@dataclass(frozen=True, slots=True)
class Record:
    layer: str
    rank: int
    columns: dict[str, int]
    numbers: list[Any]

    def count(self, name: str) -> int:
        """A counter; zero if it is not one of this layer's."""
        return int(self.numbers[self.columns[name]]) if name in self.columns else 0

    def real(self, name: str) -> float:
        return float(self.numbers[self.columns[f"F_{name}"]])

    def calls(self, direction: Direction) -> int:
        if self.layer == "stdio":
            return self.count(f"{direction.upper()}S")
        return sum(self.histogram(direction))

    def collective_calls(self, direction: Direction) -> int:
        return sum(self.count(f"{kind}_{direction.upper()}S") for kind in ("COLL", "SPLIT"))

    def volume(self, direction: Direction) -> int:
        return self.count(f"BYTES_{_PAST[direction]}")

    def extent(self, direction: Direction) -> int:
        """Just past the furthest byte; zero if unknown."""
        name = f"MAX_BYTE_{_PAST[direction]}"
        return self.count(name) + 1 if name in self.columns and self.volume(direction) else 0

    def histogram(self, direction: Direction) -> tuple[int, ...]:
        infix = "AGG_" if self.layer == "mpiio" else ""
        first = self.columns[f"SIZE_{direction.upper()}_{infix}{BINS[0]}"]
        return tuple(self.numbers[first : first + len(BINS)])

    def common(self, what: str) -> tuple[tuple[int, int], ...]:
        """The most common values of "ACCESS" or "STRIDE" with their counts, commonest first."""
        slots = ((self.count(f"{what}{n}_{what}"), self.count(f"{what}{n}_COUNT")) for n in "1234")
        return tuple(sorted((slot for slot in slots if all(slot)), key=lambda slot: -slot[1]))

    @property
    def opens(self) -> int:
        return self.count("OPENS") + self.count("INDEP_OPENS") + self.count("COLL_OPENS")

    def placed_stretches(self) -> int:
        """How many stretches of writes may have begun beyond the start of the file."""
        if self.layer == "stdio":
            return self.count("SEEKS")
        # Darshan takes the first write of an opening as sequential, unless it is at offset 0.
        return self.count("SEQ_WRITES") - self.count("CONSEC_WRITES")

    def is_unbroken(self, job_ranks: int) -> bool:
        """Whether each opening wrote one stretch: from the start, or after a seek if it is the only
        one of its process. Some appenders, such as Python, first seek to the end."""
        is_once = self.opens <= (job_ranks if self.rank == SHARED else 1)
        seeks = self.count("SEEKS")
        if self.layer != "posix":
            return self.layer == "stdio" and seeks <= self.opens * is_once
        stretches = self.calls("write") - self.count("CONSEC_WRITES")
        is_positioned = seeks > _SEEKS_OF_AN_APPENDER * self.opens
        is_sought = self.placed_stretches() <= seeks * is_once
        return stretches <= self.opens and is_sought and not is_positioned


@dataclass(frozen=True)
class FileRecords:
    """One file at the layer that the twin drives."""

    layer: Api
    id: int
    records: list[Record]
    beneath: list[Record]  # The POSIX records under MPI-IO ones.
    traces: list[Trace]
    # What its transfers rest on, in the words of `account`.
    marks: set[str] = field(default_factory=set)

    @property
    def is_summed(self) -> bool:
        return self.records[0].rank == SHARED

    def volume(self, direction: Direction) -> int:
        return sum(record.volume(direction) for record in self.records)

    @property
    def has_views(self) -> bool:
        return any(record.count("VIEWS") for record in self.records)


def files_of(log: Log) -> list[FileRecords]:
    posix, is_beneath = log.posix_layer
    beneath = _by_file("posix", posix.where(is_beneath))
    files = []
    traced: dict[str, dict[int, list[Trace]]] = defaultdict(lambda: defaultdict(list))
    for layer, traces in log.traces.items():
        for trace in sorted(traces, key=lambda trace: trace.rank):
            if len(trace.reads) + len(trace.writes):
                traced[layer][trace.file_id].append(trace)
    for layer, records in log.driven().items():
        for file_id, own in _by_file(layer, records).items():
            traces = traced[layer][file_id]
            if layer == "posix" and file_id in beneath:
                traces = _outside(traces, traced["mpiio"][file_id])
            under = beneath.get(file_id, []) if layer == "mpiio" else []
            files.append(FileRecords(cast(Api, layer), file_id, own, under, traces))
    return sorted(files, key=lambda file: (file.layer, [(r.rank, r.numbers) for r in file.records]))


def _outside(traces: list[Trace], above: list[Trace]) -> list[Trace]:
    """Without the calls that began during one of their rank's calls above."""
    spans = {one.rank: np.concatenate([one.reads, one.writes]) for one in above}

    def outside(rank: int, calls: NDArray[np.void]) -> NDArray[np.void]:
        begun, ended = (
            np.searchsorted(np.sort(spans.get(rank, calls[:0])[side]), calls["start"], "right")
            for side in ("start", "end")
        )
        return calls[np.flatnonzero(begun == ended)]

    return [
        replace(one, reads=outside(one.rank, one.reads), writes=outside(one.rank, one.writes))
        for one in traces
    ]


def _by_file(layer: str, records: Records) -> dict[int, list[Record]]:
    if not len(records):
        return {}
    names = [name for name in records.columns if name != "RENAMED_FROM"]  # That is a path's hash.
    columns = {name: at for at, name in enumerate(names)}
    values = ((records.known(name) if "VARIANCE" in name else records[name]) for name in names)
    by_file = defaultdict(list)
    for file_id, rank, *numbers in listed(records.ids, records.ranks, *values):
        by_file[file_id].append(Record(layer, rank, columns, numbers))
    return {file: sorted(own, key=lambda record: record.rank) for file, own in by_file.items()}
