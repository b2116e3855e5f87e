"""The observed calls in the words of the calls table."""

import errno
import re
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from iotwin.recording.calls import MANNERS, NONE, VERBS, Calls, Flag, Verb, blank_rows
from iotwin.recording.model import Missed
from iotwin.recording.readers.own.events import (
    IS_MPI,
    OPERATIONS,
    TRANSFERS,
    Mark,
    Opening,
    has,
    is_any,
)
from iotwin.recording.readers.own.handles import handle_key
from iotwin.recording.readers.own.images import Defined
from iotwin.recording.readers.own.job import Observed
from iotwin.recording.readers.own.waits import looked_up
from iotwin.workload.backends import APIS
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted

# Any other operation, less its "mpi_", is a verb itself.
_WORDS: dict[str, tuple[Verb, str]] = {
    **{name: ("stat", name) for name in ("access", "readlink", "resolve", "statfs")},
    **{name: ("wait", name) for name in MANNERS if name in OPERATIONS[OPERATIONS.index("end") :]},
    **dict.fromkeys(("pipe_poll",), ("wait", "pipe_read")),
    **dict.fromkeys(("mpi_init", "mpi_finalize"), ("wait", "launch")),
    **dict.fromkeys(("sync", "mpi_sync"), ("sync", "storage")),
    "data_sync": ("sync", "data"),
    "symlink": ("link", "symbolic"),
    "thread_spawn": ("spawn", ""),
    "thread_join": ("join", ""),
}
_NAMELESS_HINT = re.compile(
    r"((?:romio|cb|ind|striping|collective)_[a-z_]{1,30})=(\d+|\*:[\d*]+|enable|disable|automatic|true|false)"
)
_OTHER_HINTS = "The twin leaves out {} of the hints to MPI-IO, which may hold names."
_REORDERED = (
    "The job made so many calls that {} transfers are grouped by file, out of their order. "
    "Adjacent ones of many sizes have their mean size."
)
_SCATTERED = "The job made so many calls that {} transfers keep only the range of their offsets."
_PARTIAL = "The recording is incomplete, so the job did more than this twin does."
_GROUNDS = [
    Fitted(quantity=what, basis="observed")
    for what in ("files", "operations", "sizes", "offsets", "order", "timing")
]


def read_calls(job: Observed, missed: Missed) -> Calls:
    frame = pl.concat([job.rows, job.waits.with_columns(handle=NONE)], how="diagonal_relaxed")
    frame = frame.sort("start", has(Mark.BENEATH), maintain_order=True)
    handles = frame.filter(pl.col("handle") >= 0)["handle"].unique(maintain_order=True)
    rows = blank_rows(len(frame))
    for name, column in _columns(job, frame, handles).items():
        values = frame.select(column).to_series()
        rows[name] = values.fill_null(rows[name][0].item() if len(rows) else 0).to_numpy()
    rows["first_rank"] = np.array([thread.rank for thread in job.family.threads])[rows["thread"]]
    rows["batch"] = np.arange(len(rows))
    rows["basis"] = 2 ** len(_GROUNDS) - 1
    notes = job.notes.copy()
    for mark, note in ((Mark.REORDERED, _REORDERED), (Mark.SCATTERED, _SCATTERED)):
        notes[note] = int(frame.filter(has(mark))["count"].sum())
    is_sampled = bool((rows["flags"] & (Flag.MANY_FILES | Flag.MANY_VISITS)).any())
    return Calls(
        rows,
        job.family.ranks,
        teams=job.teams.members,
        threads=job.family.threads,
        patterns=job.patterns,
        hints=_hints(job, handles, notes),
        times=job.times,
        description="A twin fitted to a recording of every call.",
        grounds=_GROUNDS,
        lacks=[
            *(
                Lack(kind="left_out", sentence=note.format(f"{n:,}"))
                for note, n in (+notes).items()
            ),
            *job.sampled * is_sampled,
            *(Lack(kind="unsupported", sentence=sentence) for sentence in missed.unseen),
            *[Lack(kind="partial", sentence=_PARTIAL)] * bool(missed.gaps),
        ],
    )


def _columns(job: Observed, frame: pl.DataFrame, handles: pl.Series) -> dict[str, pl.Expr]:
    """Null stands for the column's default."""

    def where(condition: pl.Expr, value: pl.Expr | str) -> pl.Expr:
        return pl.when(condition).then(value)

    def by_operation(names: tuple[str, ...], part: int) -> pl.Expr:
        words = (_WORDS.get(name, (name.removeprefix("mpi_"), ""))[part] for name in OPERATIONS)
        numbers = pl.Series([names.index(word) if word in names else 0 for word in words])
        return pl.lit(numbers).gather(pl.col("operation").to_physical())

    def manner(name: str) -> pl.Expr:
        return pl.lit(MANNERS.index(name))

    detail, opens, moves = pl.col("detail"), is_any("open", "mpi_open"), is_any(*TRANSFERS)
    failed, scattered = has(Mark.FAILED), has(Mark.SCATTERED)
    is_lookup = failed & (pl.col("file") >= 0) & (pl.col("handle") == NONE)
    # Making a directory that is there costs a request even where its name is cached.
    is_lookup &= ~(is_any("mkdir") & (pl.col("result") == errno.EEXIST))
    modes = {1: "read", 2: "write", 3: "update"}
    ways = {1: "from_root", 2: "to_root"}
    advice = {1: "random", 2: "sequential", 3: "prefetch", 4: "evict"}
    streams = frame.filter(moves, has(Mark.STREAM)).group_by("handle").agg(detail.max())
    buffer = pl.col("handle").replace_strict(streams["handle"], streams["detail"], default=0)
    marks = [(has(Mark[flag.name]), flag) for flag in Flag if flag.name in Mark.__members__]
    marks += [(opens & has(one, "detail"), Flag[one.name]) for one in list(Opening)[2:]]
    is_stepped = moves & (pl.col("count") > 1) & (pl.col("stride") != pl.col("result"))
    return {
        "layer": where(IS_MPI & (pl.col("file") >= 0), pl.lit(APIS.index("mpiio"))).otherwise(  # type: ignore[attr-defined]
            APIS.index("posix")
        ),
        "verb": pl.coalesce(
            where(is_lookup, pl.lit(VERBS.index("lookup"))), by_operation(VERBS, 0)
        ),
        "manner": pl.coalesce(
            where(opens & failed, manner("open")),
            *(where(opens & (detail & 3 == n), manner(mode)) for n, mode in modes.items()),
            *(where(is_any("collective") & (detail == n), manner(way)) for n, way in ways.items()),
            *(where(is_any("advise") & (detail == n), manner(one)) for n, one in advice.items()),
            where(scattered, manner("shuffled")),
            where(is_any("stat") & (pl.col("size") < 0), manner("end")),
            by_operation(MANNERS, 1),
        ),
        "flags": pl.sum_horizontal(holds * int(flag) for holds, flag in marks) + int(Flag.IN_ORDER),
        **{name: pl.col(name) for name in ("file", "life", "to", "to_life", "thread", "peer")},
        **{name: pl.col(name) for name in ("object", "pattern", "count")},
        "handle": pl.col("handle").replace_strict(handles, range(len(handles)), default=NONE),
        "parent": pl.lit(_parents(frame)),
        "team": pl.coalesce(
            where(is_any("mpi_open"), looked_up(job.teams.numbers, "other")), "team"
        ),
        "size": pl.coalesce(
            where(moves & ~failed, "result"),
            where(opens, buffer),
            where(is_any("list", "truncate", "allocate", "mpi_truncate", "mpi_allocate"), "size"),
        ),
        "asked": where(moves & (failed | (pl.col("size") > pl.col("result"))), "size"),
        "start": pl.coalesce(
            where(moves | is_any("allocate", "collective"), "offset"),
            where(is_any("open", "stat") & ~failed & (pl.col("size") > 0), "size"),
        ),
        "stride": where(is_stepped & ~scattered, "stride"),
        "wrap": where(scattered, pl.col("reach") - pl.col("offset")),
        "seeks": where(is_any("read", "write"), "other"),
        "begin": pl.col("start") / 1e9,
        "turn": pl.col("start") / 1e9,
        "end": pl.col("end") / 1e9,
        "busy": pl.col("busy") / 1e9,
        "woken": where(pl.col("peer") >= 0, pl.col("woken") / 1e9),
    }


def _parents(frame: pl.DataFrame) -> pl.Series:
    """The rows are in the order of their starts."""
    is_call = IS_MPI & (pl.col("file") >= 0)
    last = [pl.when(is_call).then(name).forward_fill().over("thread") for name in ("index", "end")]
    within = has(Mark.BENEATH) & (pl.col("start") <= last[1])
    return frame.with_row_index().select(pl.when(within).then(last[0].cast(pl.Int64))).to_series()


def _hints(job: Observed, handles: pl.Series, notes: Counter[str]) -> dict[int, dict[str, str]]:
    places = {handle: place for place, handle in enumerate(handles) if handle % 2}
    hints: dict[int, dict[str, str]] = defaultdict(dict)
    others = set()
    for number, image in enumerate(job.contents.images):
        for (handle, *_), text in image.defined[Defined.HINT]:
            if (place := places.get(handle_key(number, handle))) is None:
                continue
            if found := _NAMELESS_HINT.fullmatch(text):
                hints[place][found[1]] = found[2]
            else:
                others.add(text)
    notes[_OTHER_HINTS] = len(others)
    return dict(hints)
