"""What MPI-IO made of a file's calls, judged by the POSIX records beneath them.

Darshan records no view. But a library can serve one in only three ways, and each leaves its mark:
it passes every piece down, it sieves the whole span, or a few ranks move the data of all.
"""

from collections import Counter
from dataclasses import dataclass, replace
from math import ceil, gcd
from typing import Literal

import numpy as np

from iotwin.recording.calls import Ints, PerRank, most
from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS, Operation, plain
from iotwin.recording.readers.darshan.calls.records import FileRecords, Record
from iotwin.recording.readers.darshan.calls.sizes import fit_sizes
from iotwin.recording.readers.darshan.counters import SHARED
from iotwin.recording.usage import Direction
from iotwin.workload.backends import BACKENDS

# Below these ratios of POSIX to MPI-IO, headers and the like explain the difference.
_MORE_BYTES, _MORE_CALLS = 1.1, 1.5
# Sieving hides the pieces. These are small enough that it moves a call's whole span.
_SIEVED_PIECE, _SIEVED_PIECES = 4096, 64
_LEAST_BUFFER = 2**16
_MOST_SINGLE_CALLS = 256


@dataclass(frozen=True)
class View:
    """Of one file in one direction."""

    kind: Literal["plain", "scattered", "sieved", "aggregated"] = "plain"
    # The bytes that a call spans, for each that it moves.
    spread: float = 1.0
    piece: int = 0
    # The library's buffer, if its calls show one.
    buffer: int = 0
    # Calls of less than `least` bytes, or of one of these sizes, went down as they were.
    least: int = 0
    unchanged: tuple[int, ...] = ()
    # Whether most of the aggregators' calls began elsewhere than the one before had ended.
    jumps: bool = False

    @property
    def has_pieces(self) -> bool:
        return self.kind in ("scattered", "sieved")

    def covers(self, sizes: PerRank) -> Ints:
        """Whether calls of these sizes went through the view."""
        return np.asarray(self.has_pieces & (sizes >= self.least) & ~np.isin(sizes, self.unchanged))


Views = dict[Direction, View]


def views_of(file: FileRecords, job_ranks: int) -> Views:
    return {way: _view(file, way, job_ranks) if file.beneath else View() for way in DIRECTIONS}


def hints_of(file: FileRecords, views: Views) -> dict[str, str]:
    """ROMIO's. They leave the number of aggregators to the system that runs the twin."""
    hints = {}
    for way, view in views.items():
        if view.kind != "plain" and any(record.collective_calls(way) for record in file.records):
            hints[f"romio_cb_{way}"] = "enable" if view.kind == "aggregated" else "disable"
        if view.has_pieces:
            hints[f"romio_ds_{way}"] = "enable" if view.kind == "sieved" else "disable"
        if view.buffer:
            sieve = "ind_rd_buffer_size" if way == "read" else "ind_wr_buffer_size"
            hints[sieve if view.has_pieces else "cb_buffer_size"] = str(view.buffer)
    return hints


def _view(file: FileRecords, way: Direction, job_ranks: int) -> View:
    above, below = file.records, file.beneath
    volume, moved = _volume(above, way), _volume(below, way)
    if not volume or not moved:
        return View()
    if way == "write" and _calls(below, "read") <= _calls(above, "read"):
        moved = min(moved, volume)  # Filling in the gaps takes reads.
    elif way == "read":
        rewritten = _volume(below, "write") - max(record.extent("write") for record in below)
        moved = max(moved - max(rewritten, 0), min(moved, volume))
    asked, sent = _common(above, "ACCESS"), _common(below, "ACCESS")
    unchanged = tuple(size for size in asked if 0.75 <= sent[size] / asked[size] <= 1.1)
    new = [size for size, _ in sent.most_common() if size not in unchanged]
    size = next(iter(new), 0)
    buffer = size * (size >= _LEAST_BUFFER and size.bit_count() == 1)
    runs = [run for one in above for run in fit_sizes(one)[way] if run[0] not in unchanged]
    calls, rest = sum(count for _, count in runs), sum(size * count for size, count in runs)
    has_views = file.has_views and rest > 0.01 * volume
    requests = max(_calls(below, way) - _calls(above, way) + calls, 1)
    is_split = requests > max(_MORE_CALLS * calls, calls + 0.1 * _calls(above, way))
    # A library's buffers are large, so many small calls are the view's own pieces.
    if not (has_views and is_split and moved < _LEAST_BUFFER * requests):
        if _is_aggregated(file, way, job_ranks):
            # Aggregators move the gaps between the ranks' bytes too, and common bytes only once.
            is_unlike = max(moved / volume, volume / moved) > _MORE_BYTES
            onward = sum(record.count(f"CONSEC_{way.upper()}S") for record in below)
            jumps = 2 * onward < _calls(below, way) - _busy_ranks(below, job_ranks)
            return View(
                "aggregated", moved / volume if is_unlike else 1, buffer=buffer, jumps=jumps
            )
        least = max(rest // max(calls, 1) // 4, _SIEVED_PIECES)
        viewed = sum(size * count for size, count in runs if size >= least)
        if has_views and viewed and moved > _MORE_BYTES * volume:
            spread = 1 + (moved - volume) / viewed
            return View("sieved", spread, _SIEVED_PIECE, buffer, least, unchanged)
    if not (has_views and is_split):
        return View()
    mean = max(round(rest / requests), 1)
    piece = next((size for size in new if mean / 1.25 <= size <= mean * 1.25), mean)
    gap = next((gap for gap, _ in _common(below, "STRIDE").most_common()), piece)
    # No call spans more than the file.
    widest = ceil(max(record.extent(way) for record in below) / max(runs)[0])
    return View("scattered", min(1 + gap / piece, max(widest, 2)), piece, 0, 2 * piece, unchanged)


def _volume(records: list[Record], way: Direction) -> int:
    return sum(record.volume(way) for record in records)


def _calls(records: list[Record], way: Direction) -> int:
    return sum(record.calls(way) for record in records)


def _common(records: list[Record], what: str) -> Counter[int]:
    counts: Counter[int] = Counter()
    for record in records:
        counts.update(dict(record.common(what)))
    return counts


def _is_aggregated(file: FileRecords, way: Direction, job_ranks: int) -> bool:
    """Whether collective calls became fewer calls, or those of fewer ranks."""
    collective = sum(record.collective_calls(way) for record in file.records)
    if not collective or (len(file.records) == 1 and not file.is_summed) or job_ranks == 1:
        return False
    # The smallest bin also holds the empty calls of ranks that only took part.
    above, below = (
        sum(sum(record.histogram(way)[1:]) for record in records)
        for records in (file.records, file.beneath)
    )
    users, movers = (_busy_ranks(records, job_ranks) for records in (file.records, file.beneath))
    return above - below > min(collective, above) / 8 or movers < 0.6 * users


def _busy_ranks(records: list[Record], job_ranks: int) -> float:
    """How many ranks with equal shares would be as uneven."""
    volumes = [float(sum(map(record.volume, DIRECTIONS))) for record in records]
    squares = sum(volume**2 for volume in volumes)
    if records[0].rank == SHARED:
        squares = squares / job_ranks + records[0].real("VARIANCE_RANK_BYTES") * job_ranks
    return sum(volumes) ** 2 / squares


def in_pieces(transfer: Operation, view: View) -> list[Operation]:
    """A transfer of one size for each rank, through the view. Its calls become single ones if
    their size is no multiple of a piece."""
    sizes, counts = transfer.runs[0]
    used = np.broadcast_to(sizes * (counts > 0), transfer.width)
    if len(transfer.runs) > 1 or not view.covers(used).any():
        return [transfer]
    if most(used) > (BACKENDS["mpiio"].call_limit or np.inf):
        return [transfer]
    piece = view.piece
    if view.kind == "sieved":
        piece = min(piece, max(most(used) // _SIEVED_PIECES, 1))
        unit = gcd(*np.unique(used).tolist())
        piece = next((size for size in range(piece, piece // 16, -1) if not unit % size), piece)
    gaps = view.spread - 1
    if abs(gaps - round(gaps)) < 0.02 * gaps:
        gaps = round(gaps)
    pieced = replace(transfer, piece=piece, gap=max(round(piece * gaps), 1))
    if (calls := most(counts)) == 1 or not (used % piece).any():
        return [pieced]
    if calls > _MOST_SINGLE_CALLS:
        return [transfer]
    return pieced.parted(
        [[(sizes, plain(np.minimum(counts - n, 1).clip(0)))] for n in range(calls)]
    )
