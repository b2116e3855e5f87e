"""Says each recorded call in a verb that a Workload has, or leaves it out and says so."""

import numpy as np

from iotwin.fit.operations import Schedule
from iotwin.fit.replay.layers import MPIIO
from iotwin.fit.replay.rows import Mask, are, have, of_open, without
from iotwin.fit.replay.runs import SCATTERED, scattered
from iotwin.recording.calls import MANNERS, NONE, VERBS, Flag, Rows, Verb
from iotwin.workload.lacks import Lack

_LEFT_OUT = {
    "locks": "The twin leaves out {requests} <call|calls> to take or release a lock.",
    "failed": "The twin leaves out {requests} failed <call|calls> on open files.",
    "advice": "The twin leaves out {requests} <call that asks|calls that ask> the kernel to read "
    "ahead or to drop what it has cached.",
}
_BLOCKING = "The twin waits for {requests} POSIX <call|calls> that the job only began."
_LINKS = "{requests} symbolic <link is an empty file|links are empty files> in the twin."


def translated(schedule: Schedule, rows: Rows) -> Rows:
    has_handle = rows["handle"] != NONE
    # Storage is asked for a change even if it then refuses.
    failed = has_handle & have(rows, Flag.FAILED) & ~are(rows, "change")
    dropped = {"locks": are(rows, "lock"), "failed": failed}
    dropped["advice"] = are(rows, "advise") & _are(rows, "prefetch", "evict") & ~failed
    for kind, where in dropped.items():
        _report(schedule, kind, _LEFT_OUT[kind], rows, where)
    unsent = has_handle & are(rows, "stat") & _are(rows, "statfs", "end")
    # A directory that is opened only to be looked into is merely looked up.
    of_folder = of_open(rows, have(rows, Flag.DIRECTORY), 0).astype(bool)
    of_folder &= ~np.isin(rows["handle"], rows["handle"][are(rows, "sync")])
    unsent |= of_folder & are(rows, "close")
    _say(rows, are(rows, "stat") | (of_folder & are(rows, "open")), "lookup")
    rows["handle"][are(rows, "lookup", "change")] = NONE
    rows["manner"][are(rows, "lookup")] = 0
    _settle_opens(rows)
    _take_advice(rows)
    _settle_transfers(schedule, rows)
    rows = without(rows, unsent | are(rows, "lock", "advise") | failed)
    return _through_handles(schedule, rows)


def _are(rows: Rows, *manners: str) -> Mask:
    return np.isin(rows["manner"], list(map(MANNERS.index, manners)))


def _say(rows: Rows, where: Mask, verb: Verb) -> None:
    rows["verb"][where] = VERBS.index(verb)


def _report(schedule: Schedule, kind: str, sentence: str, rows: Rows, where: Mask) -> None:
    if calls := int(rows["count"][where].sum()):
        schedule.lacks.append(Lack(kind=kind, sentence=sentence, requests=calls))


def _settle_opens(rows: Rows) -> None:
    opens = are(rows, "open")
    reads = opens & ~_are(rows, "write", "update")
    makes = have(rows, Flag.CREATE | Flag.TRUNCATE)
    rows["manner"][reads] = np.where(makes[reads], MANNERS.index("update"), MANNERS.index("read"))
    # MPI-IO's append only places its pointer, and every offset is known.
    rows["flags"][opens & ((reads & ~makes) | (rows["layer"] == MPIIO))] &= ~np.uint32(Flag.APPEND)
    rows["flags"][opens & ~have(rows, Flag.CREATE)] &= ~np.uint32(Flag.EXCLUSIVE)
    # A handle that reached another rank, as a script's output may, stays with its opener.
    for column in ("thread", "first_rank"):
        strayed = of_open(rows, rows["first_rank"], NONE) != rows["first_rank"]
        strayed &= rows["handle"] != NONE
        rows[column][strayed] = of_open(rows, rows[column], NONE)[strayed]


def _take_advice(rows: Rows) -> None:
    """How a file will be read decides how far the kernel reads ahead. The last word counts."""
    told = rows[are(rows, "advise") & _are(rows, "random", "sequential") & ~have(rows, Flag.FAILED)]
    last = dict(told[["handle", "manner"]].tolist())
    for flag, name in ((Flag.RANDOM, "random"), (Flag.SEQUENTIAL, "sequential")):
        handles = [handle for handle, manner in last.items() if MANNERS[manner] == name]
        rows["flags"][are(rows, "open") & np.isin(rows["handle"], handles)] |= np.uint32(flag)


def _settle_transfers(schedule: Schedule, rows: Rows) -> None:
    moves = are(rows, "read", "write")
    # A read that got some bytes is the same request if it asks for just those.
    is_direct = of_open(rows, have(rows, Flag.DIRECT), 0).astype(bool)
    short = are(rows, "read") & (rows["asked"] > rows["size"]) & ((rows["size"] == 0) | is_direct)
    rows["flags"][short] |= np.uint32(Flag.SHORT)
    rows["size"][short] = rows["asked"][short].clip(max=2**30)
    rows["stride"][short & (rows["count"] > 1)] = 0
    begun = moves & have(rows, Flag.NONBLOCKING) & (rows["layer"] != MPIIO)
    _report(schedule, "overlap", _BLOCKING, rows, begun)
    rows["flags"][begun] &= ~np.uint32(Flag.NONBLOCKING)
    appends = are(rows, "write") & of_open(rows, have(rows, Flag.APPEND), 0).astype(bool)
    rows["start"][appends], rows["manner"][appends] = 0, 0
    rows["stride"][appends] = rows["wrap"][appends] = NONE
    rows["seeks"] = 0
    for place in np.flatnonzero(moves & (rows["wrap"] != NONE)):
        schedule.assumed.append(SCATTERED)
        row = rows[place]
        size, calls, low, span = (int(row[name]) for name in ("size", "count", "start", "wrap"))
        for name, value in ({"wrap": NONE} | scattered(size, calls, low, low + span)).items():
            row[name] = value


def _through_handles(schedule: Schedule, rows: Rows) -> Rows:
    """A truncation by name and a symbolic link each become an open and its close."""
    links = are(rows, "link") & _are(rows, "symbolic")
    _report(schedule, "links", _LINKS, rows, links)
    by_name = are(rows, "truncate") & (rows["handle"] == NONE)
    times = 1 + links + 2 * by_name
    if not len(chosen := np.flatnonzero(times > 1)):
        return rows
    rows["handle"][chosen] = rows["handle"].max() + 1 + np.arange(len(chosen))
    rows["flags"][links] |= np.uint32(Flag.CREATE | Flag.EXCLUSIVE)
    ends = np.cumsum(times)[chosen]
    rows, opens = np.repeat(rows, times), ends - times[chosen]
    rows["verb"][opens], rows["manner"][opens] = VERBS.index("open"), MANNERS.index("write")
    rows["verb"][ends - 1], rows["manner"][ends - 1] = VERBS.index("close"), 0
    rows["end"][opens] = rows["begin"][opens]
    return rows
