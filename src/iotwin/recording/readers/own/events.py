"""The calls of all images as one frame, with like transfers folded into runs."""

from collections.abc import Iterable, Iterator
from enum import IntEnum

import numpy as np
import polars as pl

from iotwin.recording.readers import blocks
from iotwin.recording.readers.blocks import DamageError, Integers
from iotwin.recording.readers.own.images import FORMAT, Contents
from iotwin.recording.readers.own.views import Types
from iotwin.recording.usage import Mask

OPERATIONS = (
    *("open", "inherit", "close", "read", "write", "sync", "data_sync", "truncate", "allocate"),
    *("lock", "stat", "access", "readlink", "resolve", "statfs", "change", "list", "mkdir"),
    *("rmdir", "unlink", "rename", "link", "symlink", "advise"),
    *("spawn", "join", "thread_spawn", "thread_join", "thread_end", "end"),
    *("pipe_read", "pipe_write", "pipe_poll", "semaphore", "post", "condition", "mutex", "futex"),
    *("interpreter", "mpi_init", "mpi_finalize", "collective", "send", "receive"),
    *("mpi_open", "mpi_close", "mpi_view", "mpi_read", "mpi_write", "mpi_complete", "mpi_sync"),
    *("mpi_truncate", "mpi_allocate", "mpi_stat", "mpi_unlink"),
)
TRANSFERS = ("read", "write", "mpi_read", "mpi_write")
# Beyond this many rows, transfers are folded without regard to their order.
MOST_ROWS = 250_000

_LONGEST_PAUSE = 1_000_000  # Nanoseconds, within a run.
_WINDOW = 2**14  # Calls, among which order may be given up.
_MOST_CHANGES_OF_SIZE = 64
_ALIKE = ("thread", "operation", "flags", "handle", "size", "result", "detail")
_NARROW = {"operation": "u1", "flags": "i4", "thread": "i4", "file": "i4", "image": "i4"}

Columns = dict[str, Integers]


class Mark(IntEnum):
    FAILED = 1
    BENEATH = 2
    INSIDE_MPI = 4
    STREAM = 8
    COLLECTIVE = 16
    NONBLOCKING = 32
    SHARED_POINTER = 64
    EXISTED = 128
    DIRECTORY = 256
    SPECIAL = 512
    BETWEEN_PROCESSES = 1024
    # The reader's own.
    REORDERED = 2**16
    SCATTERED = 2**17
    IMPLIED = 2**18
    MANY_FILES = 2**19
    MANY_VISITS = 2**20


class Opening(IntEnum):
    READS = 1
    WRITES = 2
    CREATE = 4
    TRUNCATE = 8
    APPEND = 16
    EXCLUSIVE = 32
    SYNC = 64
    DATA_SYNC = 128
    DIRECT = 256
    TEMPORARY = 512


def is_any(*operations: str) -> pl.Expr:
    return pl.col("operation").is_in(operations)


IS_MPI = is_any(*(name for name in OPERATIONS if name.startswith("mpi_")))


def has(mark: int, column: str = "flags") -> pl.Expr:
    return (pl.col(column) & int(mark)) != 0


def are(operations: Integers, *names: str) -> Mask:
    is_named = np.zeros(len(OPERATIONS), bool)
    is_named[list(map(OPERATIONS.index, names))] = True
    return is_named[operations]


def batches(contents: Contents) -> Iterator[tuple[int, Columns]]:
    """With their images' numbers. Operations are positions in OPERATIONS."""
    for number, image in enumerate(contents.images):
        if image.columns is not None:
            yield number, {name: column.copy() for name, column in image.columns.items()}
            continue
        with blocks.opened(image.path) as file:
            own = np.array([OPERATIONS.index(name) for name in image.header["operations"].split()])
            for columns in blocks.event_batches(file, image.event_blocks, FORMAT):
                operations = own[columns["operation"]]
                named = np.append(
                    columns["file"], columns["other"][are(operations, "rename", "link")]
                )
                numbers = (named, *(columns[name] for name in ("operation", "duration", "thread")))
                if min(map(np.min, numbers)) < 0:
                    raise DamageError("a call has a negative number or time")
                if named.max() >= len(image.names):
                    raise DamageError("a call names an undefined path")
                yield number, columns | {"operation": operations}


def read_events(
    contents: Contents,
    found: Iterable[tuple[int, Columns]],
    share: float,
    names: list[Integers],
    types: list[Types],
) -> pl.DataFrame:
    """`names` renumber each image's paths. Times are nanoseconds since the first process began.

    A row stands for `count` calls, `stride` bytes apart, which took `busy` in all."""
    parts: list[Columns] = [_fold({name: np.zeros(0, np.int64) for name in FORMAT.columns}, 1)]
    parts[0]["image"] = parts[0]["start"]
    for number, columns in found:
        image = contents.images[number]
        with blocks.opened(image.path):
            _renumber(columns, names[number], types[number])
            columns["start"] += int(image.header["epoch"]) - contents.processes[0].epoch
            parts.append(_fold(columns, share))
        parts[-1]["image"] = np.full(len(parts[-1]["start"]), number)
    frame = pl.DataFrame(
        {
            name: np.concatenate([part.pop(name) for part in parts]).astype(_NARROW.get(name, "i8"))
            for name in list(parts[0])
        }
    )
    spelled = pl.Series(OPERATIONS, dtype=pl.Enum(OPERATIONS))
    return frame.with_columns(operation=spelled.gather(frame["operation"]))


def _renumber(columns: Columns, names: Integers, types: Types) -> None:
    operations = columns["operation"]
    columns["file"] = names[columns["file"]]
    pairs = are(operations, "rename", "link")
    columns["other"][pairs] = names[columns["other"][pairs]]
    # A view without holes only shifts the offsets.
    viewed = np.flatnonzero(are(operations, "mpi_read", "mpi_write"))
    used, which = np.unique(columns["detail"][viewed], return_inverse=True)
    plain = viewed[np.array([types.is_plain(one) for one in used.tolist()], bool)[which]]
    columns["offset"][plain] += columns["other"][plain]
    columns["detail"][plain] = columns["other"][plain] = 0


def _fold(columns: Columns, share: float) -> Columns:
    """Gives up first the order of transfers, then their offsets, to keep to a share of rows."""
    operations, count = columns["operation"], len(columns["start"])
    is_beneath = columns["flags"] & Mark.BENEATH != 0
    moves = are(operations, "read", "write")
    moves |= are(operations, "mpi_read", "mpi_write") & (columns["detail"] == 0)
    moves &= columns["flags"] & (Mark.FAILED | Mark.NONBLOCKING) == 0
    order = np.lexsort([is_beneath, columns["thread"]])
    joins = _joins(columns, order, moves, _LONGEST_PAUSE)
    if is_beneath.any():
        # A call beneath MPI-IO is added before its parent, and stays with the parent's run.
        runs = np.empty(count, np.int64)
        runs[order] = np.cumsum(~joins)
        by_thread = np.argsort(columns["thread"], kind="stable")
        own = np.where(is_beneath, count + 1, runs)[by_thread]
        runs[by_thread] = np.minimum.accumulate(own[::-1])[::-1]
        joins[1:] &= np.diff(runs[order]) == 0
    allowed = max(share * count, _WINDOW / 4)
    if count - joins.sum() <= allowed:
        return _runs(columns, order, joins)
    windows = np.cumsum(~moves & (columns["file"] >= 0)) + np.arange(count) // _WINDOW
    _even_out(columns, moves, windows)
    order = np.lexsort([columns[name] for name in _ALIKE[::-1]] + [windows])
    together = np.diff(windows[order], prepend=-1) == 0
    joins, mark = _joins(columns, order, moves, None) & together, Mark.REORDERED
    if count - joins.sum() > allowed:
        joins, mark = _are_alike(columns, order, moves) & together, Mark.SCATTERED
    folded = _runs(columns, order, joins)
    folded["flags"] |= mark * (folded["count"] > 1)
    return folded


def _even_out(columns: Columns, moves: np.typing.NDArray[np.bool_], windows: Integers) -> None:
    """Gives a long run of adjacent transfers of many sizes two sizes, with the same bytes."""
    keys = [columns[name] for name in ("handle", "flags", "operation", "thread")] + [windows]
    order = np.lexsort(keys)
    offsets, sizes = columns["offset"][order], columns["result"][order]
    joins = (moves & (columns["size"] == columns["result"]))[order].astype(bool)
    joins &= np.roll(joins, 1) & (offsets == np.roll(offsets + sizes, 1))
    for key in keys:
        joins &= np.diff(key[order], prepend=-1) == 0
    firsts = np.flatnonzero(~joins)
    counts = np.diff(firsts, append=len(order))
    changes = np.add.reduceat(joins & (sizes != np.roll(sizes, 1)), firsts, dtype=np.int64)
    mean, larger = np.divmod(np.add.reduceat(sizes, firsts), counts)
    runs = np.repeat(np.arange(len(firsts)), counts)
    place = np.arange(len(order)) - firsts[runs]
    beyond = place - (counts - larger)[runs]
    chosen = changes[runs] > _MOST_CHANGES_OF_SIZE
    evened = offsets[firsts][runs] + place * mean[runs] + beyond.clip(0)
    columns["offset"][order[chosen]] = evened[chosen]
    for name in ("size", "result"):
        columns[name][order[chosen]] = (mean[runs] + (beyond >= 0))[chosen]


def _are_alike(columns: Columns, order: Integers, moves: Mask) -> Mask:
    alike = moves[order]
    alike[:1] = False
    for name in _ALIKE:
        alike[1:] &= np.diff(columns[name][order]) == 0
    return alike


def _joins(columns: Columns, order: Integers, moves: Mask, pause: int | None) -> Mask:
    """Whether each call goes on with the run of the one before, at that run's stride."""
    joins = _are_alike(columns, order, moves)
    steps, sizes = np.diff(columns["offset"][order], prepend=0), columns["result"][order]
    joins &= steps >= sizes
    if pause is not None:
        starts = columns["start"][order]
        joins[1:] &= starts[1:] - (starts + columns["duration"][order])[:-1] <= pause
    repeats = joins & np.roll(joins, 1) & (steps == np.roll(steps, 1))
    joins &= (steps == sizes) | repeats | np.roll(repeats, -1)
    joins &= repeats | ~np.roll(joins, 1)
    return joins


def _runs(columns: Columns, order: Integers, joins: Mask) -> Columns:
    firsts = np.flatnonzero(~joins)
    runs = {name: values[order[firsts]] for name, values in columns.items() if name != "duration"}
    durations, offsets = columns["duration"][order], columns["offset"][order]
    runs["count"] = np.diff(firsts, append=len(order))
    runs["end"] = np.maximum.reduceat(columns["start"][order] + durations, firsts)
    runs["busy"] = np.add.reduceat(durations, firsts)
    runs["longest"] = np.maximum.reduceat(durations, firsts)
    runs["other"] = np.add.reduceat(columns["other"][order], firsts)
    runs["offset"] = np.minimum.reduceat(offsets, firsts)
    span = np.maximum.reduceat(offsets, firsts) - runs["offset"]
    runs["stride"] = span // np.maximum(runs["count"] - 1, 1)
    return runs
