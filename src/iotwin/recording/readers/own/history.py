"""What each name was before the job, and how often it was made anew. The calls tell both."""

import errno
import struct
from collections.abc import Sequence

import numpy as np
import polars as pl

from iotwin.recording.files import Component, Files, Layout, Mount, id_of
from iotwin.recording.readers.own.choice import Choice
from iotwin.recording.readers.own.events import IS_MPI, Mark, Opening, has, is_any
from iotwin.recording.readers.own.images import Contents, Defined
from iotwin.recording.usage import UNKNOWN, Ints, Mask

_PLAIN_LAYOUTS = {0x0BD10BD0: 32, 0x0BD30BD0: 48}  # By magic number: where the targets begin.
_COMPOSITE_LAYOUT = 0x0BD60BD0


def tell_history(
    rows: pl.DataFrame, names: Sequence[str], contents: Contents, choice: Choice
) -> tuple[pl.DataFrame, Files]:
    """Renumbers `file` and `to` as rows of the table, and adds `life` and `to_life`."""
    moves = is_any("rename", "link") & ~has(Mark.FAILED)
    rows = rows.with_columns(to=pl.when(moves).then("other").otherwise(-1))
    used = np.union1d(rows["file"], rows.filter(moves)["to"])
    ids = np.array([id_of(names[number]) for number in used], np.uint64)
    order = np.argsort(ids)
    kept = [names[number] for number in used[order]]
    places = np.full(len(names) + 1, -1, np.int32)
    places[used[order]] = np.arange(len(used))
    rows = rows.with_columns(file=places[rows["file"]], to=places[rows["to"]])
    existed, sizes = _before(rows, kept)
    is_directory = np.zeros(len(kept), bool)
    shows = has(Mark.DIRECTORY) | is_any("mkdir") | (is_any("rmdir") & ~has(Mark.FAILED))
    is_directory[rows.filter(shows)["file"]] = True
    for old, new in rows.filter(moves).select("file", "to").iter_rows():
        is_directory[[old, new]] = is_directory[old] or is_directory[new]
    layouts = {
        choice.real(image.names[numbers[0]]): _layout(np.array(numbers[1:], "<u8").tobytes())
        for image in contents.images
        for numbers, _ in image.defined[Defined.LAYOUT]
    }
    mounts = {text.partition(" ") for one in contents.images for text in one.texts(Defined.MOUNT)}
    return _with_lives(rows), Files(
        ids=ids[order],
        names=kept,
        is_stream=np.zeros(len(kept), bool),
        layouts=list(map(layouts.get, kept)),
        sizes=np.where(is_directory, 0, sizes),
        mounts=sorted((Mount(path, kind) for kind, _, path in mounts), reverse=True),
        existed=existed,
        is_directory=is_directory,
    )


def _before(rows: pl.DataFrame, names: list[str]) -> tuple[Mask, Ints]:
    """The first call on a name says whether it was there. Sizes count until the first change."""
    failed, opens = has(Mark.FAILED), is_any("open")
    makes = ~failed & (is_any("mkdir", "symlink") | (opens & ~has(Mark.EXISTED)))
    absent = makes | (failed & pl.col("result").is_in([errno.ENOENT, errno.ENOTDIR]))
    changes = ~failed & (
        is_any("write", "truncate", "allocate", "unlink", "rename")
        | (opens & has(Opening.TRUNCATE, "detail"))
    )
    sized = ~failed & is_any("open", "stat") & (pl.col("size") >= 0)
    # What one rank makes, another may see before the call has returned.
    moment = pl.when(makes | changes).then("start").otherwise("end").alias("moment")
    calls = rows.filter(~IS_MPI & (changes | ~is_any("read", "close")))
    targets = calls.filter(pl.col("to") >= 0).select(
        file="to", moment="start", absent=True, changes=True
    )
    told = calls.select(
        "file", moment, absent=absent, changes=changes, size=pl.when(sized).then("size")
    )
    unchanged = pl.col("changes").cum_sum() == 0
    firsts = (
        pl.concat([told, targets], how="diagonal_relaxed")
        .sort("moment")
        .group_by("file")
        .agg(pl.col("absent").first(), pl.col("size").filter(unchanged).drop_nulls().first())
    )
    existed, sizes = np.zeros(len(names), bool), np.zeros(len(names), np.int64)
    existed[firsts["file"]] = ~firsts["absent"]
    sizes[firsts["file"]] = firsts["size"].fill_null(UNKNOWN)
    # What lies in a directory that the job made or moved there was not there before.
    new = {name for name, was in zip(names, existed.tolist(), strict=True) if not was}
    for row in np.flatnonzero(existed):
        above = names[row]
        while (above := above.rpartition("/")[0]) and existed[row]:
            existed[row] = above not in new
    return existed, sizes * existed


def _with_lives(rows: pl.DataFrame) -> pl.DataFrame:
    """A life ends when its name is removed or replaced. A handle stays with that of its open."""
    done = rows.filter(is_any("unlink", "rmdir", "rename", "link") & ~has(Mark.FAILED))
    ends = pl.concat(
        [
            done.filter(~is_any("link")).select(name="file", moment="end"),
            done.filter(pl.col("to") >= 0).select(name="to", moment="start"),
        ]
    ).sort("moment")
    ends = ends.with_columns(lives=pl.col("moment").cum_count().over("name").cast(pl.Int32))

    def lives(name: str, moment: str) -> pl.Series:
        asked = rows.select(name=name, moment=moment).with_row_index().sort("moment")
        found = asked.join_asof(ends, on="moment", by="name", check_sortedness=False)
        return found.sort("index")["lives"].fill_null(0)

    rows = rows.with_columns(life=lives("file", "start"), to_life=lives("to", "start"))
    opens = rows.filter(is_any("open", "mpi_open") & (pl.col("handle") >= 0))
    own = pl.col("handle").replace_strict(opens["handle"], opens["life"], default=pl.col("life"))
    return rows.with_columns(life=own)


def _layout(data: bytes) -> Layout | None:
    """From Lustre's attribute `lustre.lov`. None for a kind of layout that is not known."""
    try:
        if struct.unpack_from("<I", data)[0] != _COMPOSITE_LAYOUT:
            parts = [_component(data, 0, -1)]
        else:
            count = struct.unpack_from("<H", data, 14)[0]
            entries = (struct.unpack_from("<8xqqII", data, 32 + 48 * n) for n in range(count))
            parts = [_component(data[at : at + size], *extent) for *extent, at, size in entries]
    except (struct.error, KeyError):
        return None
    return Layout(tuple(parts), tuple(target for part in parts for target in part.targets))


def _component(data: bytes, start: int, end: int) -> Component:
    magic, size, count = struct.unpack_from("<I20xIh", data)
    first = _PLAIN_LAYOUTS[magic]
    places = range(first, len(data) - 23, 24)[: max(count, 0)]
    targets = tuple(struct.unpack_from("<20xi", data, at)[0] for at in places)
    pool = data[32:first].partition(b"\0")[0].decode(errors="replace")
    return Component(size, count, start, end, pool, targets)
