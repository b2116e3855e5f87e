"""Where transfers fall in a file, given only Darshan's counters of their pattern."""

from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from iotwin.recording.calls import most
from iotwin.recording.readers.darshan.calls.operations import Operation, plain
from iotwin.recording.readers.darshan.calls.records import FileRecords, Record
from iotwin.recording.readers.darshan.calls.views import View, in_pieces
from iotwin.recording.readers.darshan.counters import SHARED
from iotwin.recording.usage import Direction

# A size is laid out by itself if it has this share of a transfer's calls or bytes.
_NOTABLE = 0.1
_MOST_ROUNDS = 16
# Left out between large collective calls whose aggregators jumped.
_PAGE = 4096


@dataclass(frozen=True)
class Pattern:
    extent: int  # Just past the furthest byte; zero if unknown.
    jumps: float  # The share of calls that do not continue the one before, leaving out first calls.
    order: str
    gap: int  # The commonest distance jumped.
    is_observed: bool
    view: View


def pattern_of(
    file: FileRecords, records: list[Record], direction: Direction, passes: int, view: View
) -> Pattern:
    """`passes` counts the first calls: one for each rank and opening."""
    made = sum(record.calls(direction) for record in records)
    if file.layer == "mpiio":
        # MPI-IO has no such counters. Those of POSIX tell the same, unless calls were merged.
        alone = len(records) == 1 and records[0].rank != SHARED
        records = [r for r in file.beneath if not alone or r.rank == records[0].rank]
    extent = max((record.extent(direction) for record in records), default=0)
    calls = sum(record.calls(direction) for record in records)
    if file.layer == "stdio" or abs(calls - made) > made / 4:
        return Pattern(extent, 0, "sequential", 0, False, view)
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
    return Pattern(extent, jumps, order, strides[0][0] if strides else 0, True, view)


def place(transfers: list[Operation], pattern: Pattern, offset: int | None) -> list[Operation]:
    """Lays out the transfers of some ranks in one direction, one burst after another.

    They end where the original's did, or begin at `offset` in a file whose holes are left out.
    """
    volume = sum(transfer.total(transfer.volume) for transfer in transfers)
    extent = pattern.extent if offset is None and pattern.extent else volume
    if offset is not None and pattern.extent:
        extent = min(extent, pattern.extent)
    placed = [
        transfer
        for whole in transfers
        for part in _by_size(whole, pattern)
        for transfer in in_pieces(part, pattern.view)
    ]
    lengths = [_arrange(transfer, pattern, extent / max(volume, 1)) for transfer in placed]
    # Where the library reshapes calls, it matters how they lie to each other, so none is folded.
    for transfer in placed:
        if transfer.piece or (transfer.verb == "write" and _is_pooled(transfer, pattern)):
            extent = max(extent, pattern.extent, end_of(transfer))
    position = 0
    for transfer, length in zip(placed, lengths, strict=True):
        if (
            position + (end_of(transfer) if transfer.piece else transfer.total(transfer.volume))
            > extent
        ):
            position = 0
        transfer.values["start"] = transfer.values["start"] + position
        position += length
    shift = max(extent - max(map(end_of, placed)), 0) if offset is None else offset
    for transfer in placed:
        confine(transfer, extent)
        transfer.values["start"] = plain(transfer.values["start"] + shift)
    return placed


def end_of(transfer: Operation) -> int:
    return most(transfer.values["start"] + transfer.reach())


def _is_pooled(transfer: Operation, pattern: Pattern) -> bool:
    return transfer.collective and pattern.view.kind == "aggregated"


def _by_size(transfer: Operation, pattern: Pattern) -> list[Operation]:
    """Interleaving and views need one size, so each that matters is parted from the others."""
    runs, is_pooled = transfer.runs, _is_pooled(transfer, pattern)
    interleaves = transfer.width > 1 and (pattern.jumps > 0 or is_pooled)
    if len(runs) == 1 or not (interleaves or pattern.view.has_pieces):
        return [transfer]
    if transfer.collective and transfer.width > 1:
        matters = is_pooled or pattern.view.has_pieces or pattern.jumps > _NOTABLE
        return (
            _in_rounds(transfer, np.inf if is_pooled else _MOST_ROUNDS) if matters else [transfer]
        )
    calls, volume = transfer.total(transfer.calls), transfer.total(transfer.volume)
    are_apart = [
        pattern.view.covers(size).any()
        or (interleaves and transfer.total(count) * pattern.jumps > _NOTABLE * calls)
        or (interleaves and 2 * transfer.total(size * count) > volume)
        for size, count in runs
    ]
    others = [run for run, is_apart in zip(runs, are_apart, strict=True) if not is_apart]
    return transfer.parted(
        [*([run] for run in compress(runs, are_apart)), *[others] * bool(others)]
    )


def _in_rounds(transfer: Operation, limit: float) -> list[Operation]:
    """Collective calls, parted wherever any rank goes on to another size."""
    sizes, counts = (
        np.array([np.broadcast_to(run[at], transfer.width) for run in transfer.runs])
        for at in (0, 1)
    )
    made = counts.cumsum(axis=0)
    cuts = np.union1d(0, made).tolist()
    if len(cuts) > limit or np.ptp(made[-1]):
        return [transfer]
    ranks = np.arange(transfer.width)
    return transfer.parted(
        [[(plain(sizes[(made < end).sum(axis=0), ranks]), end - at)] for at, end in pairwise(cuts)]
    )


def _arrange(transfer: Operation, pattern: Pattern, spread: float) -> int:
    """Gives the transfer offsets from zero, and returns the length that it takes up."""
    volumes = np.broadcast_to(transfer.volume, transfer.width)
    if transfer.piece:
        return _in_columns(transfer, pattern)
    if _is_pooled(transfer, pattern):
        # The blocks of one call adjoin, unless the aggregators also moved gaps.
        length = _interleave(transfer, most(transfer.calls), pattern.view.spread, np.inf)
        gap = _PAGE * (pattern.view.jumps and length > 16 * _PAGE * most(transfer.calls))
        if "stride" in transfer.values:
            transfer.values["stride"] = transfer.values["stride"] + gap
        return length + gap * most(transfer.calls)
    calls = most(transfer.calls)
    segments = round(1 + pattern.jumps * (calls - 1))
    if transfer.width > 1:
        widening = max(int(spread), 1) if transfer.verb == "read" else 1
        length = _interleave(transfer, segments, widening, 1.01 * max(spread, 1) * volumes.sum())
    else:
        length = _with_holes(transfer, pattern, segments, int(volumes[0] * max(spread - 1, 0)))
    # Without room for holes, calls can jump only by changing places.
    is_packed = transfer.values.keys() == {"start"} and not transfer.collective
    if calls > 1 and pattern.order != "sequential":
        transfer.manner = pattern.order
    elif calls > 3 and is_packed and pattern.jumps > 0.5:
        transfer.manner = "shuffled"
    return length


def _with_holes(transfer: Operation, pattern: Pattern, segments: int, room: int) -> int:
    """One rank's calls, in so many segments with up to `room` bytes between them in all."""
    volume, calls, size = most(transfer.volume), most(transfer.calls), most(transfer.runs[0][0])
    transfer.values["start"] = 0
    if segments < 2 or not room:
        return volume
    # Shuffled calls range over the whole file, whichever jump was the commonest.
    gap = pattern.gap if pattern.gap and pattern.order != "shuffled" else room
    if len(transfer.runs) > 1 or segments == calls or not size:
        transfer.values["skip"] = skip = min(
            gap if segments == calls else room, room // (calls - 1)
        )
        return volume + calls * skip
    block = -(-calls // segments) * size
    stride = block + min(gap, room // (segments - 1))
    transfer.values |= {"block": block, "stride": stride}
    return -(-volume // block) * stride


def _interleave(transfer: Operation, segments: int, widening: float, room: float) -> int:
    """Ranks take turns, each with a block in a slot that is `widening` times as long."""
    volumes = np.broadcast_to(transfer.volume, transfer.width)
    sizes, counts = transfer.runs[0]
    blocks = np.broadcast_to(-(-counts // max(segments, 1)) * sizes, transfer.width)
    rounds = most(-(-volumes // np.maximum(blocks, 1)))
    # Ranks with unequal numbers of blocks would leave holes that the original lacks.
    in_turns = segments > 1 and len(transfer.runs) == 1 and 0 < rounds * blocks.sum() <= room
    slots = blocks if in_turns else volumes
    if widening != 1:
        slots = (slots * widening).astype(np.int64)
    transfer.values["start"] = np.cumsum(slots) - slots
    if not in_turns:
        return int(slots.sum())
    transfer.values |= {
        "block": plain(np.maximum(blocks, 1)),
        "stride": int(max(slots.sum(), blocks.max())),
    }
    return end_of(transfer)


def _in_columns(transfer: Operation, pattern: Pattern) -> int:
    """As many ranks as the gaps have room for share a stretch of the file, piece by piece."""
    piece, rows = transfer.piece, most(-(-transfer.volume // transfer.piece))
    if pattern.view.kind == "scattered":
        # Calls that went over the same bytes again would lengthen the file by all their gaps.
        transfer.gap = min(
            transfer.gap,
            max(pattern.extent // max(rows, 1) - piece, piece * max(transfer.width - 1, 1)),
        )
    stride = piece + transfer.gap
    stretch, column = np.divmod(np.arange(transfer.width), stride // piece)
    transfer.values["start"] = stretch * rows * stride + column * piece
    return int(stretch[-1] + 1) * rows * stride


def confine(transfer: Operation, extent: int) -> None:
    """Keeps a transfer within `extent` bytes, by moving it down or else by going round again."""
    start, reach = transfer.values["start"], transfer.reach()
    excess = most(start + reach) - extent
    if excess <= 0:
        return
    if transfer.piece or (transfer.width > 1 and excess <= np.min(start)):
        transfer.values["start"] = plain(start - min(excess, int(np.min(start))))
        return
    room = max(extent, *(most(size * (count > 0)) for size, count in transfer.runs), 1)
    transfer.values["start"] = plain(np.clip(room - reach, 0, start % room))
    if most(reach) > room:
        transfer.values["wrap"] = room
