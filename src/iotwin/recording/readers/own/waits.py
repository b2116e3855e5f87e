"""The rows in which threads and ranks start, wake and wait for each other."""

import numpy as np
import polars as pl

from iotwin.recording.calls import NONE
from iotwin.recording.readers.blocks import Integers
from iotwin.recording.readers.own.events import Mark, has, is_any
from iotwin.recording.readers.own.family import Family
from iotwin.recording.readers.own.images import Contents, Defined
from iotwin.recording.spans import stretches

# In nanoseconds. A quicker call on a pipe only moved its bytes.
_BLOCKED = 100_000
_SLEEPS = ("semaphore", "condition", "mutex", "futex", "interpreter")
_CHILDREN = ("spawn", "join", "thread_spawn", "thread_join")
_MESSAGES = ("collective", "send", "receive")


class Teams:
    def __init__(self, contents: Contents, family: Family) -> None:
        self.members: list[Integers] = []
        known: dict[bytes, int] = {}
        # By image and the recorder's number.
        self.numbers: dict[tuple[int, int], int] = {}
        for at, image in enumerate(contents.images):
            for (number, *ranks), _ in image.defined[Defined.TEAM]:
                members = np.array(ranks, "u8").view("i8") + family.launch_of(at)[1]
                self.numbers[at, number] = known.setdefault(members.tobytes(), len(known))
                self.members += [members] * (len(known) - len(self.members))


def looked_up(known: dict[tuple[int, int], int], column: str) -> pl.Expr:
    """What the row's image means by the number in that column."""
    keys = pl.Series([image << 32 | number for image, number in known], dtype=pl.Int64)
    key = pl.col("image").cast(pl.Int64) * 2**32 + pl.col(column) % 2**32
    return key.replace_strict(keys, list(known.values()), default=NONE, return_dtype=pl.Int32)


def read_waits(events: pl.DataFrame, family: Family, teams: Teams) -> pl.DataFrame:
    """Takes rows without a file, and adds `peer`, `object`, `team`, `life` and `woken`."""
    sleeps = events.filter(is_any(*_SLEEPS) & ~has(Mark.BETWEEN_PROCESSES)).with_columns(
        peer=looked_up(family.numbers, "detail"),
        woken=pl.col("start") + pl.col("offset"),
        object=pl.struct("image", "other").hash(),
    )
    blocked = pl.col("busy") > _BLOCKED
    shared = [
        _woken_by(events.filter(is_any(*waits) & where), events.filter(is_any(wakes)))
        for waits, where, wakes in (
            (("pipe_read", "pipe_poll"), blocked, "pipe_write"),
            (("pipe_write",), blocked, "pipe_read"),
            (("semaphore",), has(Mark.BETWEEN_PROCESSES), "post"),
        )
    ]
    waits = pl.concat([sleeps, *shared], how="diagonal_relaxed")
    waits = waits.with_columns(object=pl.col("object").rank("dense").cast(pl.Int32) - 1)
    peer = pl.col("row").replace_strict(family.peers, default=NONE, return_dtype=pl.Int32)
    children = events.filter(is_any(*_CHILDREN)).with_columns(peer=peer).filter(peer != NONE)
    between = _without_idle(pl.concat([waits, children], how="diagonal_relaxed"), family)
    launches = events.filter(is_any("mpi_init", "mpi_finalize"))
    messages = _messages(events.filter(is_any(*_MESSAGES)), family, teams)
    return pl.concat([between, launches, messages], how="diagonal_relaxed")


def _woken_by(waits: pl.DataFrame, wakes: pl.DataFrame) -> pl.DataFrame:
    """By the last such call on the same object to begin before the wait's end."""
    wakes = wakes.select("other", woken="start", peer="thread", done="end").sort("woken")
    matched = waits.sort("end").join_asof(
        wakes, left_on="end", right_on="woken", by="other", check_sortedness=False
    )
    # The end of a pipe comes from the last writer, however long ago it wrote.
    is_end = is_any("pipe_read") & (pl.col("result") == 0)
    during = pl.col("done") >= pl.col("start")
    counts = (during | is_end) & (pl.col("peer") != pl.col("thread")) & ~has(Mark.FAILED)
    return matched.with_columns(
        peer=pl.when(counts).then("peer").otherwise(NONE),
        woken=pl.when(during).then(pl.max_horizontal("woken", "start")).otherwise("end"),
        object=pl.col("other").hash(),
    ).drop("done")


def _without_idle(waits: pl.DataFrame, family: Family) -> pl.DataFrame:
    """A script's waits for the ranks that it started, whose thread it shares."""
    idle = np.zeros(len(waits), bool)
    images, starts, ends = (waits[name].to_numpy() for name in ("image", "start", "end"))
    is_wait = ~waits.select(is_any("spawn", "thread_spawn")).to_series().to_numpy()
    for image, process in enumerate(family.owners):
        if process in family.idle:
            spans = np.array(family.idle[process], float)
            firsts, lasts = stretches(spans[:, 0], spans[:, 1], 0)
            own = np.flatnonzero((images == image) & is_wait)
            idle[own] = np.searchsorted(firsts, ends[own]) > np.searchsorted(lasts, starts[own])
    return waits.filter(~idle | (waits["thread"] >= family.ranks).to_numpy())


def _messages(rows: pl.DataFrame, family: Family, teams: Teams) -> pl.DataFrame:
    rows = rows.with_columns(team=looked_up(teams.numbers, "handle"))
    sizes = np.array([*map(len, teams.members), 0])
    members = np.concatenate([*teams.members, [NONE]])
    team, place = rows["team"].to_numpy(), rows["other"].to_numpy()
    is_known = (place >= 0) & (place < sizes[team])
    peer = members[np.where(is_known, (np.cumsum(sizes) - sizes)[team] + place, -1)]
    lives = np.array([family.launch_of(image)[0] for image in range(len(family.owners))])
    is_run = is_any("collective")
    return rows.with_columns(
        life=lives[rows["image"].to_numpy()],
        peer=pl.when(is_run & (pl.col("detail") == 3)).then(NONE).otherwise(pl.Series(peer)),
        count=pl.when(is_run).then("size").otherwise(1),
        busy=pl.when(is_run).then("result").otherwise("busy"),
    )
