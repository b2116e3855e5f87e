"""How well each filtered dataset compressed, and how long its calls took."""

from math import prod

import polars as pl

from iotwin.features.trace.tables import last_arrays
from iotwin.features.trace.traffic import Traffic
from iotwin.recording.readers.hdf5.model import Array
from iotwin.recording.readers.hdf5.summary import SUCCEEDED, WRITES, Summary, is_operation

# By the numbers that The HDF Group has registered.
_FILTERS = {
    1: "deflate",
    2: "shuffle",
    3: "Fletcher32",
    4: "szip",
    5: "n-bit",
    6: "scale-offset",
    307: "bzip2",
    32000: "LZF",
    32001: "Blosc",
    32004: "LZ4",
    32013: "ZFP",
    32015: "Zstandard",
}
_KEEP_THE_SIZE = {2, 3}
# Filters run when a chunk enters or leaves the cache, which a close also brings about.
FILTERING = is_operation("dataset_read", "dataset_write", "dataset_flush", "dataset_close")


def filter_names(array: Array) -> list[str]:
    """Empty unless one of them compresses."""
    numbers = array.storage.filters if array.storage else ()
    if _KEEP_THE_SIZE.issuperset(numbers):
        return []
    return [_FILTERS.get(number, f"filter {number}") for number in numbers]


def compression_table(summary: Summary, traffic: Traffic | None) -> pl.DataFrame:
    """A row for each compressed dataset, the costliest first. `data_bytes` of it took
    `stored_bytes`; these and `ratio` are null where the trace does not have the stored size."""
    trace = summary.trace
    compressed = [number for number, array in enumerate(trace.arrays) if filter_names(array)]
    uses = summary.with_ranks().filter(SUCCEEDED, pl.col("array").is_in(compressed))
    by_rank = uses.filter(FILTERING).group_by("object", "rank").agg(pl.col("time").sum())
    table = by_rank.group_by("object").agg(seconds=pl.col("time").max() / 1e9)
    table = table.join(last_arrays(summary), on="object").filter(pl.col("array").is_in(compressed))
    measures = _measures(uses, traffic) if traffic else {}
    rows = []
    for number, array_number, shape in table.select("object", "array", "shape").iter_rows():
        array, data, stored = trace.arrays[array_number], None, None
        whole = prod(shape or array.shape) * array.element_size
        if number in measures:
            stored, written = measures[number]
            data = whole if written is None else min(whole, written)
        elif samples := trace.chunk_sizes.get(number):
            data, stored = len(samples) * prod(array.chunks) * array.element_size, sum(samples)
        # Filters see only the references to variable-length data. A string's has 8 bytes.
        may_vary = array.type_class == "vlen" or array[:2] == ("string", 8)
        is_known = data and stored and not may_vary
        rows.append((filter_names(array), *((data, stored) if is_known else (None, None))))
    schema = {"filters": pl.List(pl.String), "data_bytes": pl.Int64(), "stored_bytes": pl.Int64()}
    table = table.drop("shape").hstack(pl.DataFrame(rows, schema, orient="row"))
    ratio = pl.col("data_bytes") / pl.col("stored_bytes")
    named = summary.with_objects(table.with_columns(ratio=ratio)).drop("kind")
    return named.sort("seconds", "file", "name", descending=[True, False, False])


def _measures(uses: pl.DataFrame, traffic: Traffic) -> dict[int, tuple[int, int | None]]:
    """By dataset, its last stored size; and if the job made it, the bytes written by then."""
    last = traffic.sizes.sort("start").unique("object", keep="last")
    last = last.with_columns(pl.col("object", "process").cast(pl.UInt32))
    by_others = (
        WRITES & (pl.col("process") != pl.col("measurer")) & (pl.col("first") < pl.col("start"))
    )
    sums = (
        uses.join(last.rename({"process": "measurer"}), on="object")
        .group_by("object")
        .agg(
            pl.col("stored").first(),
            written=pl.when(is_operation("dataset_create").any()).then(
                pl.col("written").first() + (pl.col("bytes") * by_others).sum()
            ),
        )
    )
    return {number: (stored, written) for number, stored, written in sums.iter_rows()}
