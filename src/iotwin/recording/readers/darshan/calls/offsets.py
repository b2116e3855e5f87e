"""Where transfers fall in a file, given only Darshan's counters of their pattern."""

from dataclasses import dataclass, replace

import numpy as np

from iotwin.recording.calls import Ints, most
from iotwin.recording.readers.darshan.calls.operations import Operation, plain
from iotwin.recording.readers.darshan.calls.records import FileRecords, Record
from iotwin.recording.readers.darshan.counters import SHARED
from iotwin.recording.usage import Direction


@dataclass(frozen=True)
class Pattern:
    extent: int  # Just past the furthest byte; zero if unknown.
    jumps: float  # The share of calls that do not continue the one before, leaving out first calls.
    order: str
    gap: int  # The commonest distance jumped.
    is_observed: bool


def pattern_of(
    file: FileRecords, records: list[Record], direction: Direction, passes: int
) -> Pattern:
    """`passes` counts the first calls: one for each rank and opening."""
    calls = sum(record.calls(direction) for record in records)
    if file.layer == "mpiio":
        # MPI-IO has no such counters. Those of POSIX tell the same, unless calls were merged.
        alone = len(records) == 1 and records[0].rank != SHARED
        records = [r for r in file.beneath if not alone or r.rank == records[0].rank]
    extent = max((record.extent(direction) for record in records), default=0)
    if file.layer == "stdio" or sum(record.calls(direction) for record in records) != calls:
        return Pattern(extent, 0, "sequential", 0, is_observed=False)
    later = max(calls - passes, 1)
    consecutive, ascending = (
        sum(record.count(f"{kind}_{direction.upper()}S") for record in records)
        for kind in ("CONSEC", "SEQ")
    )
    order = "sequential"
    if calls - passes >= 3 and ascending < 0.7 * later:
        order = "backward" if ascending <= passes < later / 4 else "shuffled"
    strides = records[0].common("STRIDE")
    jumps = max(calls - passes - consecutive, 0) / later
    return Pattern(extent, jumps, order, strides[0][0] if strides else 0, is_observed=True)


def place(transfers: list[Operation], pattern: Pattern, offset: int | None) -> list[Operation]:
    """Lays out the transfers of some ranks in one direction, one burst after another.

    They end where the original's did, or begin at `offset` in a file whose holes are left out.
    """
    placed: list[Operation] = []
    position = 0
    volume = sum(transfer.total(transfer.volume) for transfer in transfers)
    extent = pattern.extent if offset is None and pattern.extent else volume
    if offset is not None and pattern.extent:
        extent = min(extent, pattern.extent)
    for whole in transfers:
        for transfer in _with_main_size_apart(whole, pattern):
            length = _arrange(transfer, pattern, extent / max(volume, 1))
            if position + transfer.total(transfer.volume) > extent:
                position = 0
            transfer.values["start"] = transfer.values["start"] + position
            position += length
            placed.append(transfer)
    end = max(most(transfer.values["start"] + transfer.reach()) for transfer in placed)
    shift = max(extent - end, 0) if offset is None else offset
    for transfer in placed:
        confine(transfer, extent)
        transfer.values["start"] = plain(transfer.values["start"] + shift)
    return placed


def _with_main_size_apart(transfer: Operation, pattern: Pattern) -> list[Operation]:
    """Interleaving needs one size, so a dominant one is parted from the headers around it."""
    if len(transfer.runs) == 1 or isinstance(transfer.ranks, int) or pattern.jumps == 0:
        return [transfer]
    main = max(transfer.runs, key=lambda run: transfer.total(run[0] * run[1]))
    if transfer.collective or 2 * transfer.total(main[0] * main[1]) < transfer.total(
        transfer.volume
    ):
        return [transfer]
    others = [run for run in transfer.runs if run is not main]
    rest = replace(transfer, runs=others, values={}, begin=transfer.end, busy=0, begins_burst=False)
    return [replace(transfer, runs=[main]), rest]


def _arrange(transfer: Operation, pattern: Pattern, spread: float) -> int:
    """Gives the transfer offsets from zero, and returns the length that it takes up."""
    volumes = np.broadcast_to(transfer.volume, transfer.width)
    calls = most(transfer.calls)
    if calls > 1 and pattern.order != "sequential":
        transfer.manner = pattern.order
    segments = round(1 + pattern.jumps * (calls - 1))
    if isinstance(transfer.ranks, int):
        transfer.values["start"] = 0
        room = int(volumes[0] * max(spread - 1, 0))
        if segments < 2 or not room:
            return int(volumes[0])
        size = most(transfer.runs[0][0])
        if len(transfer.runs) > 1 or segments == calls or not size:
            gap = pattern.gap if segments == calls and pattern.gap else room // (calls - 1)
            transfer.values["skip"] = min(gap, room // (calls - 1))
            return int(volumes[0]) + calls * most(transfer.values["skip"])
        block = -(-calls // segments) * size
        stride = block + min(pattern.gap or room, room // (segments - 1))
        transfer.values |= {"block": block, "stride": stride}
        return -(-int(volumes[0]) // block) * stride
    sizes, counts = transfer.runs[0]
    blocks = np.broadcast_to(-(-counts // max(segments, 1)) * sizes, transfer.width)
    rounds = most(-(-volumes // np.maximum(blocks, 1)))
    # Ranks with unequal numbers of blocks would leave holes that the original lacks.
    fits = 0 < rounds * blocks.sum() <= 1.01 * spread * volumes.sum()
    if segments < 2 or len(transfer.runs) > 1 or not fits:
        transfer.values["start"] = _before(volumes)
        return int(volumes.sum())
    transfer.values |= {
        "start": _before(blocks),
        "block": plain(np.maximum(blocks, 1)),
        "stride": int(blocks.sum()),
    }
    return most(transfer.values["start"] + transfer.reach())


def _before(lengths: Ints) -> Ints:
    return np.cumsum(lengths) - lengths


def confine(transfer: Operation, extent: int) -> None:
    """Keeps a transfer within `extent` bytes, by moving it down or else by going round again."""
    start, reach = transfer.values["start"], transfer.reach()
    if most(start + reach) <= extent:
        return
    room = max(extent, *(most(size * (count > 0)) for size, count in transfer.runs), 1)
    transfer.values["start"] = plain(np.clip(room - reach, 0, start % room))
    if most(reach) > room:
        transfer.values["wrap"] = room
