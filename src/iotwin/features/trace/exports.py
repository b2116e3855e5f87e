"""A trace's events for other tools: as Parquet, and as a Perfetto trace."""

import gzip
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from iotwin.recording.readers.hdf5.model import Flag
from iotwin.recording.readers.hdf5.reader import Trace, has
from iotwin.support.text import legible

_NUMBERS = pl.List(pl.UInt64)


def _lookups(trace: Trace) -> dict[str, pl.DataFrame]:
    def table(rows: list[tuple[object, ...]], **schema: object) -> pl.DataFrame:
        return pl.DataFrame(rows, schema=schema, orient="row")  # type: ignore[arg-type]

    text = pl.String
    return {
        "process": table(
            [(p.user, p.host, p.pid, p.rank) for p in trace.processes],
            user=text,
            host=text,
            pid=pl.Int64,
            rank=pl.Int64,
        ),
        "object": table([(o.file, o.full_name) for o in trace.objects], file=text, name=text),
        "array": table(
            [
                (None, None, None),
                *((a.type_name, a.shape, a.chunks or None) for a in trace.arrays[1:]),
            ],
            type=text,
            shape=_NUMBERS,
            chunks=_NUMBERS,
        ),
        "form": table(
            [(None,) * 5, *(form[:5] for form in trace.forms[1:])],
            selection=text,
            **dict.fromkeys(("extent", "count", "stride", "block"), _NUMBERS),
        ),
    }


def _starts(axes: int) -> pl.Expr:
    """The coordinates of `origin`; see Form.start."""
    rest = pl.col("origin").reinterpret(signed=False)
    inner = []
    for axis in range(axes - 1, 0, -1):
        extent = pl.col("extent").list.get(axis, null_on_oob=True).fill_null(1).clip(1)
        inner.append(rest % extent)
        rest //= extent
    starts = pl.concat_list(rest, *reversed(inner)).list.head(
        pl.col("extent").list.len().fill_null(0)
    )
    return pl.when(pl.col("selection").is_not_null()).then(starts)


def event_tables(trace: Trace) -> Iterator[pl.DataFrame]:
    """Batches of events with names in place of numbers, and times in seconds."""

    lookups = _lookups(trace)
    axes = max(len(form.extent) for form in trace.forms)
    for batch in trace.batches():
        named = [column for key, table in lookups.items() for column in table[batch[key]]]
        yield batch.with_columns(named).select(
            *("user", "host", "pid", "thread", "rank"),
            pl.col("operation").cast(pl.String),
            (pl.col("start") + trace.epoch).cast(pl.Datetime("ns", "UTC")).alias("time"),
            (pl.col("start") / 1e9).alias("start_seconds"),
            (pl.col("duration") / 1e9).alias("seconds"),
            (pl.col("nested") / 1e9).alias("nested_seconds"),
            (pl.col("overhead") / 1e9).alias("overhead_seconds"),
            *("calls", "file", "name"),
            pl.when(~has(Flag.BYTES_UNKNOWN)).then("bytes"),
            *("type", "shape", "chunks", "selection"),
            _starts(axes).alias("start"),
            *("count", "stride", "block"),
            failed=has(Flag.FAILED),
            collective_asked=has(Flag.COLLECTIVE_ASKED),
            collective_used=pl.when(~has(Flag.OUTCOME_UNKNOWN)).then(has(Flag.COLLECTIVE_USED)),
            no_collective_cause="cause",
            collective_metadata=has(Flag.COLLECTIVE_METADATA),
            asynchronous=has(Flag.ASYNCHRONOUS),
        )


def write_parquet(trace: Trace, path: Path) -> None:
    # By way of parts on disk, so that memory does not grow with the trace.
    # They lie beside it, unless polars cannot take that directory's name.
    beside = path.parent if legible(str(path)) == str(path) else None
    with (
        tempfile.TemporaryDirectory(prefix=".iotwin-", dir=beside) as folder,
        path.open("wb") as file,
    ):
        parts = []
        for number, events in enumerate(event_tables(trace)):
            parts.append(Path(folder, f"{number}.parquet"))
            events.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False).sink_parquet(file)


def write_perfetto(trace: Trace, path: Path, *, compressed: bool) -> None:
    """In the JSON Trace Event Format. Processes are numbered, as pids repeat between hosts."""
    tracks = [
        {"ph": "M", "name": "process_name", "pid": n, "args": {"name": f"{p.label} on {p.host}"}}
        for n, p in enumerate(trace.processes, start=1)
    ]
    objects = _lookups(trace)["object"]
    with gzip.open(path, "wb", compresslevel=3) if compressed else path.open("wb") as file:
        file.write(b'{"displayTimeUnit":"ns","traceEvents":[\n')
        file.write(",\n".join(map(json.dumps, tracks)).encode())
        for batch in trace.batches():
            slices = batch.hstack(objects[batch["object"]]).select(
                ph=pl.lit("X"),
                name=pl.col("operation").cast(pl.String),
                pid=pl.col("process") + 1,
                tid="thread",
                ts=pl.col("start").clip(0) / 1e3,
                dur=pl.col("duration") / 1e3,
                args=pl.struct("file", "bytes", object="name", failed=has(Flag.FAILED)),
            )
            file.write(b",\n" + slices.write_ndjson().rstrip().replace("\n", ",\n").encode())
        file.write(b"\n]}\n")
