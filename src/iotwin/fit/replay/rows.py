"""Questions to the table of a recording, in which each thread's rows are in their order."""

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import NONE, VERBS, Flag, Ints, Rows, Verb

Mask = NDArray[np.bool_]


def are(rows: Rows, *verbs: Verb) -> Mask:
    return np.isin(rows["verb"], list(map(VERBS.index, verbs)))


def have(rows: Rows, flags: int) -> Mask:
    return np.asarray(rows["flags"] & flags != 0)


def appending_handles(rows: Rows) -> set[int]:
    return set(rows["handle"][are(rows, "open") & have(rows, Flag.APPEND)].tolist())


def of_open(rows: Rows, values: NDArray[np.generic], default: int) -> Ints:
    """For each row, the value in the row that opened its handle."""
    opens = np.flatnonzero(are(rows, "open"))
    by_handle = np.full(rows["handle"].max(initial=0) + 2, default, np.int64)
    by_handle[rows["handle"][opens]] = values[opens]
    by_handle[NONE] = default
    return np.asarray(by_handle[rows["handle"]])


def next_in_thread(rows: Rows, asking: Mask, wanted: Mask, *, after: bool = False) -> Ints:
    """For each row that asks, the first wanted one from or `after` it in its thread, or NONE."""
    keys = rows["thread"].astype(np.int64) * len(rows) + np.arange(len(rows))
    offered = np.append(np.sort(keys[wanted]), -1)
    places = np.searchsorted(offered[:-1], keys[asking] + after)
    threads, found = np.divmod(offered[places], len(rows) or 1)
    return np.where(threads == rows["thread"][asking], found, NONE)


def without(rows: Rows, dropped: Mask) -> Rows:
    """The time that the dropped calls took goes to their thread's next, and so is no compute."""
    heirs = next_in_thread(rows, dropped, ~dropped & (rows["file"] != NONE))
    spent = np.bincount(heirs[heirs != NONE], rows["busy"][dropped][heirs != NONE], len(rows))
    kept = rows[~dropped]
    kept["begin"] -= spent[~dropped]
    kept["busy"] += spent[~dropped]
    return kept


def one_by_one(rows: Rows, chosen: Mask) -> Rows:
    """With a row for each transfer of the chosen runs, which must ascend."""
    if not (is_run := chosen & (rows["count"] > 1)).any():
        return rows
    times = np.where(is_run, rows["count"], 1)
    place = np.arange(times.sum()) - np.repeat(np.cumsum(times) - times, times)
    rows, is_run, times = rows.repeat(times), is_run.repeat(times), times.repeat(times)
    rows["start"] += place * np.maximum(rows["stride"], rows["size"])
    length = (rows["end"] - rows["begin"]) / times
    rows["busy"] /= times
    rows["begin"] += place * length
    rows["end"][is_run] = (rows["begin"] + rows["busy"])[is_run]
    rows["count"][is_run], rows["stride"][is_run] = 1, NONE
    return rows
