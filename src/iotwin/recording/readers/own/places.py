"""Where in its file each access of MPI-IO lies."""

from collections import Counter
from functools import cache

import numpy as np
import polars as pl

from iotwin.recording.calls import NONE
from iotwin.recording.readers.blocks import Integers
from iotwin.recording.readers.own.events import Mark, has, is_any
from iotwin.recording.readers.own.views import TooManyPiecesError, Types

_SHARED = "{} accesses went through MPI-IO's shared pointer, and are placed in the order of time."
_TOO_LARGE = "{} views or accesses have too many pieces to work out, and are taken as contiguous."


def place_accesses(
    rows: pl.DataFrame, types: list[Types]
) -> tuple[pl.DataFrame, list[Integers], Counter[str]]:
    """Makes `offset` the first byte, and adds `pattern` and `reach`, the end of the last byte."""
    is_access = is_any("mpi_read", "mpi_write") & ~has(Mark.FAILED)
    shared = is_access & has(Mark.SHARED_POINTER)
    notes = Counter({_TOO_LARGE: sum(len(own.too_large) for own in types)})
    notes[_SHARED] = rows.filter(shared)["count"].sum()  # type: ignore[assignment]
    if notes[_SHARED]:
        moved = pl.col("size") * pl.col("count") * shared
        before = (moved.cum_sum() - moved).over("file", "life", "operation", order_by="start")
        rows = rows.with_columns(offset=pl.col("offset") + before * shared)
    known: dict[bytes, int] = {}
    patterns: list[Integers] = []

    @cache
    def within_tile(image: int, kind: int, position: int, size: int) -> tuple[int, int, int]:
        try:
            first, pattern = types[image].reach(kind, position, size)
        except TooManyPiecesError:
            notes[_TOO_LARGE] += 1
            return position, NONE, size
        offset, length, count, stride = pattern[-1].tolist()
        if length == size:
            return first, NONE, size
        if (number := known.setdefault(pattern.tobytes(), len(known))) == len(patterns):
            patterns.append(pattern)
        return first, number, offset + (count - 1) * stride + length

    offsets, spans = rows["offset"].to_numpy().copy(), rows["result"].to_numpy().copy()
    numbers = np.full(len(rows), NONE, np.int32)
    viewed = rows.with_row_index().filter(is_access, pl.col("detail") != 0, pl.col("size") > 0)
    columns = ("index", "image", "detail", "offset", "size", "other")
    for row, image, kind, position, size, displacement in viewed.select(columns).iter_rows():
        covered, extent = types[image].tile(kind)
        tiles, within = divmod(position, covered)
        first, numbers[row], spans[row] = within_tile(image, kind, within, size)
        offsets[row] = displacement + tiles * extent + first
    reach = pl.col("offset") + (pl.col("count") - 1) * pl.col("stride") + pl.Series(spans)
    rows = rows.with_columns(offset=offsets, pattern=numbers).with_columns(reach=reach)
    return rows, patterns, +notes
