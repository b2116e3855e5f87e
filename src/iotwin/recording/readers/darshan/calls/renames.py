"""Darshan counts a file's renames, and notes for a new name the first file that was given it."""

from typing import NamedTuple

import numpy as np

from iotwin.recording.calls import Collector, listed, most
from iotwin.recording.files import Files
from iotwin.recording.readers.darshan.calls import account
from iotwin.recording.readers.darshan.calls.operations import Operation
from iotwin.recording.readers.darshan.calls.records import FileRecords
from iotwin.recording.readers.darshan.log import Log
from iotwin.workload.backends import Api

Close = tuple[FileRecords, Operation]


class Renames(NamedTuple):
    """Of one file."""

    times: int
    rank: int
    # The id of the new name; the file's own if the log does not have that.
    to: int
    # Whether all that the job read under the new name came from this file.
    is_only_source: bool


def renames_of(log: Log) -> dict[int, Renames]:
    """By file id."""
    posix = log.posix
    sources, targets = (posix.where(posix[f"RENAME_{end}"] > 0) for end in ("SOURCES", "TARGETS"))
    written = [own.ids[own.bytes("WRITE") > 0] for own in (posix, log.stdio)]
    ids, records = np.unique(targets.ids, return_counts=True)
    is_only = (targets["RENAME_TARGETS"] == 1) & np.isin(targets.ids, ids[records == 1])
    is_only &= ~np.isin(targets.ids, np.concatenate([*written, sources.ids]))
    new_names: dict[int, list[tuple[int, bool]]] = {}
    for old, new, only in listed(targets["RENAMED_FROM"].view(np.uint64), targets.ids, is_only):
        new_names.setdefault(old, []).append((new, only))
    renames: dict[int, Renames] = {}
    for file, rank, count in sorted(listed(sources.ids, sources.ranks, sources["RENAME_SOURCES"])):
        count += renames[file].times if file in renames else 0
        known = new_names.get(file, []) if count == 1 else []
        to, is_only_source = known[0] if len(known) == 1 else (file, False)
        renames[file] = Renames(count, max(rank, 0), to, is_only_source)
    return renames


def add_renames(
    collector: Collector, files: Files, renames: dict[int, Renames], closes: dict[int, list[Close]]
) -> int:
    """`closes` has the files in an order that no id affects. Returns how many found no place."""
    return sum(
        renames[file].times - _add_own(collector, files, file, renames[file], own)
        for file, own in closes.items()
    )


def _add_own(
    collector: Collector, files: Files, file_id: int, renames: Renames, closes: list[Close]
) -> int:
    """One after each of the last closes, at the layer that wrote most. Returns how many."""
    layer: Api = "posix"
    moments, rank = [(0.0, 0.0)], renames.rank
    if closes:
        writer = max((file for file, _ in closes), key=lambda file: file.volume("write"))
        layer, calls = writer.layer, [call for file, call in closes if file is writer]
        rank = rank if any(np.isin(rank, call.ranks) for call in calls) else most(calls[-1].ranks)
        own = [call for call in calls if call.verb == "close" and np.isin(rank, call.ranks)]
        last = max(call.turn for call in calls), max(call.end for call in calls)
        moments = [*((call.turn, call.end) for call in own[:-1]), last][-renames.times :]
    for turn, at in moments:
        collector.add(
            *(layer, "rename", rank),
            file=files.row_of(file_id),
            to=files.row_of(renames.to),
            to_life=int(not renames.is_only_source),
            begin=at,
            end=at,
            turn=turn,
            basis=account.basis_of("renamed"),
        )
    return len(moments)
