"""Findings about work that HDF5 does beyond what the program asked for."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import polars as pl

from iotwin.features.trace.buffers import SIEVE_BYTES
from iotwin.features.trace.compression import FILTERING
from iotwin.features.trace.traffic import Traffic
from iotwin.page.words import listed
from iotwin.recording.readers.hdf5.summary import READS, WRITES, Summary, is_operation
from iotwin.support.units import counted, format_bytes

LEAST_AMPLIFICATION = 2
LEAST_WASTED_BYTES = 2**20
LEAST_PIECES = 1000
LEAST_REOPENS = 20
POOR_RATIO = 1.2

# A request costs about as much as moving this many bytes, as in the diagnosis of a log.
_REQUEST_BYTES = 2**16
# What a remedy leaves may be slower than its share of the bytes or requests says.
_SURE_SHARE = 0.7
# Deflate's usual and best speeds on data that hardly compresses, in bytes a nanosecond.
_DEFLATE_RATES = (0.035, 0.2)
_INFLATE_RATES = (0.4, 20.0)
_SUBJECT = ("object", "operation")


class Waste(NamedTuple):
    """`rows` have each `rank`'s `time` in some `calls`, and what a remedy would save of it:
    probably `saved`, and `least` at any rate."""

    kind: str
    rows: pl.DataFrame
    evidence: str
    remedy: str


def find_waste(
    summary: Summary, uses: pl.DataFrame, traffic: Traffic, compression: pl.DataFrame
) -> Iterator[Waste]:
    ranks = uses.select("process", "rank").unique()
    rows = traffic.accesses.with_columns(
        pl.col("process", "object", "array").cast(pl.UInt32),
        pl.col("operation").cast(pl.String).cast(pl.Categorical),
    ).join(ranks, on="process")
    moved, asked, requests, pieces = (
        pl.col(name).sum().over(*_SUBJECT, "is_column")
        for name in ("moved", "bytes", "requests", "pieces")
    )
    rows = rows.with_columns(
        is_amplified=moved >= LEAST_AMPLIFICATION * asked, is_direct=2 * requests >= pieces
    )
    is_amplified, in_column = pl.col("is_amplified"), pl.col("is_column")
    in_pieces = in_column & pl.col("is_direct")
    found = [
        *_columns("column_writes", rows.filter(WRITES, in_pieces | (in_column & is_amplified))),
        *_columns("column_reads", rows.filter(READS, in_pieces, ~is_amplified)),
        *_amplified(summary, uses, rows.filter(READS, is_amplified)),
    ]
    yield from found
    yield from _poorly_compressed(without(uses, found), compression)


def without(uses: pl.DataFrame, found: list[Waste]) -> pl.DataFrame:
    """Less the reads or writes of each dataset that lie mostly within one of these findings."""
    for waste in found:
        taken = waste.rows.group_by(_SUBJECT).agg(taken=pl.col("time").sum())
        uses = uses.join(taken, on=_SUBJECT, how="left")
        is_taken = 2 * pl.col("taken").fill_null(0) > pl.col("time").sum().over(_SUBJECT)
        uses = uses.filter(~is_taken).drop("taken")
    return uses


def _with_savings(rows: pl.DataFrame, requests_left: pl.Expr) -> pl.DataFrame:
    """A remedy leaves the bytes that were asked for, and some requests. Storage may charge for
    either, so the least gain goes by whichever shrinks less."""
    moved, asked, requests, time = map(pl.col, ("moved", "bytes", "requests", "time"))
    left = (asked + requests_left * _REQUEST_BYTES) / (moved + requests * _REQUEST_BYTES)
    most_left = pl.max_horizontal(asked / moved * pl.col("is_amplified"), requests_left / requests)
    return rows.filter(requests > 0).with_columns(
        saved=time * (1 - left).clip(0), least=_SURE_SHARE * time * (1 - most_left).clip(0)
    )


def _total(rows: pl.DataFrame, column: str) -> float:
    return float(rows[column].sum())


def _columns(kind: str, rows: pl.DataFrame) -> Iterator[Waste]:
    if (rows.select(pl.col("pieces").sum().over("rank").max()).item() or 0) < LEAST_PIECES:
        return
    asked, moved, pieces = (_total(rows, name) for name in ("bytes", "moved", "pieces"))
    if not rows["is_direct"].any() and moved - asked < LEAST_WASTED_BYTES:
        return
    verb = kind.removeprefix("column_").removesuffix("s")
    effect = f"in about {counted(_total(rows, 'requests'), 'request')}"
    if moved >= LEAST_AMPLIFICATION * asked:
        effect = f"and for {format_bytes(asked)} HDF5 wrote about {format_bytes(moved)} {effect}"
    else:
        effect = f"and HDF5 moved them {effect}"
    yield Waste(
        kind,
        _with_savings(rows, (pl.col("bytes") / SIEVE_BYTES).ceil()),
        f"{counted(_total(rows, 'calls'), f'independent {verb}')} ran down columns, across the "
        f"order in which the data is stored. That made {counted(pieces, 'piece')} of "
        f"{format_bytes(asked / pieces)}, {effect}.",
        f"{verb.title()} many whole rows in one call and handle the columns in memory, or store "
        "the dataset transposed. If each rank has its own columns, make the call collective: "
        "H5Pset_dxpl_mpio(dxpl, H5FD_MPIO_COLLECTIVE).",
    )


def _amplified(summary: Summary, uses: pl.DataFrame, rows: pl.DataFrame) -> Iterator[Waste]:
    asked, moved = _total(rows, "bytes"), _total(rows, "moved")
    if moved - asked < LEAST_WASTED_BYTES:
        return
    worst = rows.sort("time").row(-1, named=True)
    array = summary.trace.arrays[worst["array"]]
    if array.chunks:
        size = format_bytes(prod(array.chunks) * array.element_size)
        cause = f"It reads whole chunks, such as those of {' × '.join(map(str, array.chunks))}"
        cause += f" ({size}{' before compression' * bool(array.filters)})."
        remedy = (
            "Give chunks the shape of one read. If the program comes back for the rest of each "
            "chunk, make the chunk cache hold all chunks in use instead: H5Pset_chunk_cache, or "
            "rdcc_nbytes and rdcc_nslots in h5py."
        )
    else:
        cause = "It fills its whole sieve buffer for each piece that lies outside it."
        remedy = (
            "Read many whole rows in one call and pick from them in memory, or store the dataset "
            "in the order in which it is read. If the program needs only a few scattered pieces, "
            "shrink the buffer with H5Pset_sieve_buf_size."
        )
    opens = uses.filter(is_operation("dataset_open"), object=worst["object"], rank=worst["rank"])
    if (times := _total(opens, "calls")) >= LEAST_REOPENS:
        cause += (
            f" The dataset was opened {times:,.0f} times, and closing it discards what was read."
        )
        remedy = f"First keep the dataset open between reads, which may be enough. {remedy}"
    yield Waste(
        "read_amplification",
        _with_savings(rows, pl.min_horizontal("calls", "requests")),
        f"{counted(_total(rows, 'calls'), 'read')} asked for {format_bytes(asked)}, and HDF5 read "
        f"about {format_bytes(moved)}, or {moved / asked:,.1f} times as much. {cause}",
        remedy,
    )


def _poorly_compressed(uses: pl.DataFrame, compression: pl.DataFrame) -> Iterator[Waste]:
    poor = compression.filter(pl.col("ratio") < POOR_RATIO)
    rows = uses.filter(FILTERING).join(poor.select("object", "ratio", "filters"), on="object")
    if _total(rows, "bytes") < LEAST_WASTED_BYTES:
        return
    poor = poor.filter(pl.col("object").is_in(rows["object"].implode()))
    group = ("object", "rank")
    sums = rows.group_by(group).agg(
        pl.col("time").sum(),
        pl.col("ratio").first(),
        calls=(pl.col("calls") * (READS | WRITES)).sum(),
        read=(pl.col("bytes") * READS).sum(),
        written=(pl.col("bytes") * WRITES).sum(),
        is_deflated=pl.col("filters").first().list.contains("deflate"),
    )

    def filtering(speed: int) -> pl.Expr:
        own = pl.col("written") / _DEFLATE_RATES[speed] + pl.col("read") / _INFLATE_RATES[speed]
        # The speed of other filters is not known, and most are some ten times deflate's.
        return pl.min_horizontal(own * pl.when("is_deflated").then(1).otherwise(0.1), "time")

    # At worst the filter is quick, and all other time is storage's, which would get more bytes.
    growth = (pl.col("time") - filtering(1)) * (pl.col("ratio") - 1).clip(0)
    least = _SURE_SHARE * (filtering(1) - growth).clip(0) * pl.col("is_deflated")
    data, stored = _total(poor, "data_bytes"), _total(poor, "stored_bytes")
    names = listed(sorted(set(poor["filters"].explode())))
    yield Waste(
        "poor_compression",
        sums.with_columns(saved=filtering(0), least=least),
        f"In {counted(poor.height, 'dataset')}, {format_bytes(data)} of data still took "
        f"{format_bytes(stored)} after {names}: a ratio of {data / stored:.2f}.",
        "Store these datasets without compression. If space matters more than time, round the "
        "values to the digits that count and put the shuffle filter first.",
    )
