"""The figures behind one job's page: its files, its layers and its bytes over time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from iotwin.features.diagnose.activity import LIBRARIES, Activity
from iotwin.recording.files import File
from iotwin.recording.model import BYTE_LAYERS, Heatmap, Recording, Timed
from iotwin.recording.usage import DIRECTIONS, UNKNOWN, Floats
from iotwin.support.bins import spread_over_bins
from iotwin.workload.totals import LayerTotals

_MOST_ROWS, _TIME_BINS = 256, 200


@dataclass(frozen=True)
class FileCost:
    file: File
    layer: str
    ranks: int
    bytes_read: int
    bytes_written: int
    calls: int
    # Of the rank that spent longest on this file.
    seconds: float


@dataclass(frozen=True)
class LayerCost:
    """All of a layer's rows, those beneath another layer included."""

    layer: str
    # Its `files` include those that move no data.
    totals: LayerTotals
    # Of the rank that spent longest in this layer.
    seconds: float


@dataclass(frozen=True)
class Heat:
    """Bytes, with a row for each `ranks_per_row` ranks and columns that divide `seconds` evenly."""

    layer: str
    source: str
    seconds: float
    ranks_per_row: int
    read: Floats
    written: Floats


def slowest_files(activity: Activity, most: int) -> list[FileCost]:
    seconds = activity.longest_per_file(activity.seconds) / activity.overlap
    calls = activity.per_file(activity.top.calls)
    read, written = (activity.per_file(activity.bytes[way]) for way in DIRECTIONS)
    sharers, files = activity.sharers(), []
    for n in np.argsort(-seconds, kind="stable")[:most].tolist():
        layer = activity.top.layer[np.argmax((activity.seconds + 1) * (activity.file == n))]
        files.append(
            FileCost(
                file=activity.files[n],
                layer=str(layer),
                ranks=int(sharers[n]),
                bytes_read=int(read[n]),
                bytes_written=int(written[n]),
                calls=int(calls[n]),
                seconds=float(seconds[n]),
            )
        )
    return files


def layer_costs(activity: Activity) -> list[LayerCost]:
    """From the top down. A layer's time and bytes contain those of the layers beneath it."""
    usage, files = activity.recording.usage, activity.recording.files
    kept, costs = ~files.is_stream[usage.file], []
    for layer in (*LIBRARIES, *BYTE_LAYERS):
        if own := usage.where(kept & (usage.layer == layer)):
            totals = replace(
                own.totals(), files=len(np.unique(own.file[own.dataset == UNKNOWN])) or 1
            )
            slowest = float(own.deal("seconds", activity.ranks).by_rank().max())
            costs.append(LayerCost(layer, totals, slowest / activity.overlap))
    return costs


def target_bytes(activity: Activity) -> dict[str, dict[int, float]]:
    """By file system and OST, taking all parts of a file to be used alike."""
    systems: dict[str, dict[int, float]] = {}
    volumes = activity.per_file(activity.moved).tolist()
    for file, spread, moved in zip(activity.files, activity.spreads, volumes, strict=True):
        for target, share in spread.items() if moved else ():
            loads = systems.setdefault(file.mount[0] or "lustre", {})
            loads[target] = loads.get(target, 0) + moved * share
    return systems


def heat_maps(recording: Recording) -> list[Heat]:
    """For MPI-IO and POSIX, else for stdio: from single calls where none is missing."""
    per_row = -(-recording.job.ranks // _MOST_ROWS)
    rows = -(-recording.job.ranks // per_row)
    maps: list[Heat] = []
    for layer in BYTE_LAYERS:
        binned = recording.heatmaps.get(layer)
        timed = [calls for way in DIRECTIONS if (calls := recording.timed(layer, way))]
        if timed and not (binned and "calls" in recording.missed.at(layer)):
            heat = _traced(layer, timed, rows, per_row)
        elif binned and not (layer == "stdio" and maps):
            heat = _binned(layer, binned, rows, per_row)
        else:
            continue
        if heat.read.any() or heat.written.any():
            maps.append(heat)
    return maps


def _binned(layer: str, heatmap: Heatmap, rows: int, per_row: int) -> Heat:
    read, written = np.zeros((2, rows, heatmap.read.shape[1]))
    row = np.clip(heatmap.ranks // per_row, 0, rows - 1)
    np.add.at(read, row, np.maximum(heatmap.read, 0))
    np.add.at(written, row, np.maximum(heatmap.written, 0))
    return Heat(layer, "HEATMAP", heatmap.bin_width * read.shape[1], per_row, read, written)


def _traced(layer: str, directions: Sequence[Timed], rows: int, per_row: int) -> Heat:
    seconds = max(float(calls.end[calls.bytes > 0].max(initial=1e-9)) for calls in directions)
    read, written = (
        spread_over_bins(
            calls.rank // per_row,
            np.minimum(calls.start / seconds, 1) * _TIME_BINS,
            np.minimum(calls.end / seconds, 1) * _TIME_BINS,
            calls.bytes.astype(np.float64),
            (rows, _TIME_BINS),
        )
        for calls in directions
    )
    return Heat(layer, "DXT", seconds, per_row, read, written)
