"""The raw records that the engine leaves; native/engine/recording/records.h defines them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iotwin.running.engine import library_versions, mpi_version
from iotwin.running.platform import read_platform
from iotwin.running.results.observation import Observation, traffic_by_phase
from iotwin.support.errors import RunError
from iotwin.support.units import NANOSECONDS
from iotwin.workload.backends import APIS
from iotwin.workload.totals import BIN_TITLES, LayerTotals, Totals

COMPLETION = "complete.json"
ACTIONS = ("open", "close", "read", "write", "sync", "meta", "compute", "wait", "barrier")
_ROW_COLUMNS = (
    *("rank", "phase", "instance", "start", "end", "bytes_read", "bytes_written", "reads"),
    *("writes", "opens", "metadata_calls", "family", "file_index", "hits", "misses"),
    *("sampled_pages", "cached_pages", *(f"{action}_seconds" for action in ACTIONS)),
)
_FACT_COLUMNS = ("kind", "rank", "first", "second", "third", "value")
_COUNTERS = (
    *("bytes_read", "bytes_written", "collective_reads", "collective_writes"),
    *("opens", "seeks", "syncs", "padding"),
)
_STATUS_FIELDS = (
    "pid",
    "rank",
    "node",
    "ticks",
    "beats",
    "bytes",
    "site",
    "family",
    "index",
    "state",
)
_BUCKETS_PER_DOUBLING = 16


class _Fact(IntEnum):
    COUNTER = 0
    FILES = 1
    LATENCY = 2
    FINISH = 3
    VERIFIED = 4
    MEMORY = 5
    HELD_MEMORY = 6
    TALLY = 7


class State(IntEnum):
    CALLING = 0
    IDLE = 1
    MEETING = 2
    FINISHED = 3


@dataclass(frozen=True)
class Measurement:
    """One run of a Plan. docs/formats.md lists the columns of the two frames."""

    rows: pl.DataFrame
    latency: pl.DataFrame
    totals: Totals
    # From the common start to the last rank's end.
    seconds: float
    hosts: list[str]
    verified_bytes: int
    peak_memory: int
    # What the engine was built with; empty if the run did not complete.
    engine: dict[str, Any]
    observation: Observation
    # By `hold_memory`, on each node of `hosts`; empty if none was held.
    held_memory: list[int] = field(default_factory=list)


def heartbeat_seconds(ranks: int) -> float:
    """How often each rank rewrites its status."""
    return max(0.25, ranks * 0.002)


def read_completion(directory: Path) -> dict[str, Any]:
    """The record that the engine writes last. Empty if the run did not get that far."""
    path = directory / COMPLETION
    return json.loads(path.read_text(errors="replace")) if path.exists() else {}


def read_first_failure(directory: Path) -> dict[str, Any] | None:
    failures = (json.loads(p.read_text(errors="replace")) for p in directory.glob("failure.*.json"))
    return min(failures, key=lambda failure: failure["time"], default=None)


def read_status(directory: Path, order: str = "=") -> NDArray[np.void]:
    """The latest sign of life of each rank that has started, by rank."""
    numbers = ((name, f"{order}i8") for name in _STATUS_FIELDS)
    layout = np.dtype([*numbers, ("host", "S168"), ("lifeline", f"{order}i8")])
    status = _read_all(directory, "status", layout)
    return np.sort(status[status["ticks"] > 0], order="rank")


def read_measurement(
    directory: Path, phases: Sequence[str], families: Sequence[str]
) -> Measurement:
    """All that was recorded, also of a run that failed. The names are those of its Plan."""
    engine = read_completion(directory)
    order = ">" if engine.get("big_endian") else "<" if engine else "="
    status = read_status(directory, order)
    ranks = pl.DataFrame(
        {
            "rank": status["rank"].astype(np.int64),
            "node": status["node"].astype(np.int64),
            "host": pl.Series(
                [h.decode(errors="replace") for h in status["host"]], dtype=pl.String
            ),
        }
    )
    times = [name for name in _ROW_COLUMNS if name.endswith("_seconds")]
    rows = (
        _frame(directory, "rows", _ROW_COLUMNS, order)
        .with_columns(
            _named("phase", phases),
            _named("family", families),
            pl.when(pl.col("family") >= 0).then(pl.col("file_index")),
            pl.col("start", "end", *times) / NANOSECONDS,
        )
        .join(ranks, on="rank", how="left")
        .sort("rank", "start")
    )
    facts = _frame(directory, "facts", _FACT_COLUMNS, order)

    def of_kind(kind: _Fact) -> pl.DataFrame:
        return facts.filter(pl.col("kind") == int(kind))

    def values(kind: _Fact) -> list[int]:
        return of_kind(kind)["value"].to_list()

    totals = _totals(of_kind(_Fact.COUNTER), of_kind(_Fact.FILES))
    if engine:
        # The last fact of every rank.
        if len(values(_Fact.VERIFIED)) != len(status):
            raise RunError("the records of some ranks are missing", place=directory)
        _check_whole(directory, engine, rows, totals)
    seconds = max(values(_Fact.FINISH), default=0) / NANOSECONDS
    held_memory = of_kind(_Fact.HELD_MEMORY).sort("first")["value"].to_list()
    libraries = {"mpi": mpi_version(engine), "compiler": engine.get("compiler", "")}
    libraries |= {name: number for name, number in library_versions(engine).items() if number}
    platform = read_platform(directory, libraries, held_memory) if engine else None
    tallies = of_kind(_Fact.TALLY).group_by(_named("first", phases), "second").agg(pl.sum("value"))
    return Measurement(
        rows=rows,
        latency=_latency(of_kind(_Fact.LATENCY), phases),
        totals=totals,
        seconds=seconds,
        hosts=ranks.unique("node").sort("node")["host"].to_list(),
        verified_bytes=sum(values(_Fact.VERIFIED)),
        peak_memory=max(values(_Fact.MEMORY), default=0),
        engine=engine,
        observation=Observation(
            seconds=seconds,
            durable=engine.get("durable", False),
            null=not engine.get("moved_data", True),
            platform=platform,
            node_of=ranks["node"].to_list(),
            phases=traffic_by_phase(rows, tallies if platform else None),
        ),
        held_memory=held_memory,
    )


def _check_whole(
    directory: Path, completion: dict[str, Any], rows: pl.DataFrame, totals: Totals
) -> None:
    """Of a run that completed. Earlier engines noted no size, so their sums must agree instead."""
    sizes = {
        stem: [path.stat().st_size for path in directory.glob(f"{stem}.*")]
        for stem in ("rows", "facts", "node")
    }
    for stem, columns in (("rows", _ROW_COLUMNS), ("facts", _FACT_COLUMNS)):
        if any(size % (8 * len(columns)) for size in sizes[stem]):
            raise RunError(f"a file {stem}.N ends in the middle of a record", place=directory)
    if "record_bytes" in completion:
        found, written = sum(map(sum, sizes.values())), completion["record_bytes"]
        if found != written:
            raise RunError(
                f"the files rows.N, facts.N and node.N have {found:,} bytes, "
                f"but the run wrote {written:,}",
                place=directory,
            )
        contents = (_read_all(directory, stem, np.dtype("u1")) for stem in ("rows", "facts"))
        if sum(int(part.sum(dtype=np.int64)) for part in contents) != completion["record_sum"]:
            raise RunError("the files rows.N and facts.N fail their checksum", place=directory)
        return
    for name in ("bytes_read", "bytes_written", "reads", "writes", "opens"):
        listed, counted = rows[name].sum(), sum(getattr(one, name) for one in totals.values())
        if listed != counted:
            raise RunError(
                f"the files rows.N show {listed:,} {name.replace('_', ' ')}, "
                f"but the run counted {counted:,}",
                place=directory,
            )
    if any(one.syncs for one in totals.values()) and not rows["sync_seconds"].sum():
        raise RunError("the files rows.N lack the syncs that the run counted", place=directory)


def _read_all(directory: Path, stem: str, layout: np.dtype[Any]) -> NDArray[Any]:
    """The whole records of every node's file; a killed rank may have left half of one."""
    contents = (path.read_bytes() for path in sorted(directory.glob(f"{stem}.*")))
    whole = (data[: len(data) - len(data) % layout.itemsize] for data in contents)
    return np.frombuffer(b"".join(whole), dtype=layout)


def _frame(directory: Path, stem: str, columns: Sequence[str], order: str) -> pl.DataFrame:
    records = _read_all(directory, stem, np.dtype([(name, f"{order}i8") for name in columns]))
    return pl.DataFrame({name: records[name].astype(np.int64) for name in columns})


def _named(column: str, names: Sequence[str]) -> pl.Expr:
    by_number = dict(enumerate(names)) or {-2: ""}
    return pl.col(column).replace_strict(by_number, default=None, return_dtype=pl.String)


def _latency(facts: pl.DataFrame, phases: Sequence[str]) -> pl.DataFrame:
    buckets = facts.group_by("first", "second", "third").agg(calls=pl.col("value").sum())
    shift = (pl.col("third") // _BUCKETS_PER_DOUBLING - 1).clip(lower_bound=0)
    middle = (pl.col("third") - shift * _BUCKETS_PER_DOUBLING + 0.5) * 2.0**shift
    return buckets.sort("first", "second", "third").select(
        phase=_named("first", phases),
        direction=_named("second", ("read", "write")),
        seconds=middle / NANOSECONDS,
        calls="calls",
    )


def _totals(counters: pl.DataFrame, files: pl.DataFrame) -> Totals:
    totals: Totals = {}
    sums = counters.group_by("first", "second").agg(pl.col("value").sum()).sort("first")
    for layer, counter, amount in sums.iter_rows():
        counts = totals.setdefault(APIS[layer], LayerTotals())
        if counter < len(_COUNTERS):
            setattr(counts, _COUNTERS[counter], amount)
            continue
        writing, size_bin = divmod(counter - len(_COUNTERS), len(BIN_TITLES))
        (counts.write_histogram if writing else counts.read_histogram)[size_bin] = amount
        counts.reads, counts.writes = sum(counts.read_histogram), sum(counts.write_histogram)
    words = files.group_by("first", "second", "third").agg(pl.col("value").bitwise_or())
    by_layer = words.group_by("first").agg(pl.col("value").bitwise_count_ones().sum())
    for layer, count in by_layer.iter_rows():
        totals.setdefault(APIS[layer], LayerTotals()).files = count
    return totals
