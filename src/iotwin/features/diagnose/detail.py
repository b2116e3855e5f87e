"""The figures behind one job's page: its files, its layers and its bytes over time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iotwin.features.diagnose.activity import Activity, File, without_garbage
from iotwin.recording.by_rank import Floats, deal
from iotwin.recording.readers.darshan import STANDARD_STREAMS, Heatmap, Log, Records, Trace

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
    """All of a module's records, those beneath another layer included."""

    layer: str
    files: int
    bytes_read: int
    bytes_written: int
    reads: int
    writes: int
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
    seconds = activity.most_per_file(activity.slowest_rank(activity.seconds)) / activity.overlap
    calls = activity.per_file(activity.top(lambda r: r.calls("READ") + r.calls("WRITE")))
    read, written = (activity.per_file(activity.bytes[way]) for way in ("READ", "WRITE"))
    sharers, files = activity.sharers(), []
    for n in np.argsort(-seconds, kind="stable")[:most].tolist():
        layer = activity.layer[np.argmax((activity.seconds + 1) * (activity.file == n))]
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
    log = activity.log
    modules = {"hdf5": log.h5d, "mpiio": log.mpiio, "posix": log.posix, "stdio": log.stdio}
    streams = np.array(STANDARD_STREAMS, np.uint64)
    kept = {name: all_.where(~np.isin(all_.ids, streams)) for name, all_ in modules.items()}
    return [_layer_cost(name, records, activity) for name, records in kept.items() if len(records)]


def _layer_cost(layer: str, records: Records, activity: Activity) -> LayerCost:
    dealt = deal(without_garbage(records, activity.log), activity.ranks, "seconds")
    seconds = float(dealt.by_rank().max()) / activity.overlap
    return LayerCost(
        layer,
        len(np.unique(records.file_ids)),
        int(records.bytes("READ").sum()),
        int(records.bytes("WRITE").sum()),
        int(records.calls("READ").sum()),
        int(records.calls("WRITE").sum()),
        seconds,
    )


def target_bytes(activity: Activity) -> dict[str, dict[int, float]]:
    """By file system and OST, taking each file's bytes to be spread evenly over its stripes."""
    systems: dict[str, dict[int, float]] = {}
    for file, moved in zip(activity.files, activity.per_file(activity.moved).tolist(), strict=True):
        for target in file.targets if moved else ():
            loads = systems.setdefault(file.mount[0] or "lustre", {})
            loads[target] = loads.get(target, 0) + moved / len(file.targets)
    return systems


def heat_maps(log: Log) -> list[Heat]:
    """For MPI-IO and POSIX, else for stdio: from DXT where it is whole, else from HEATMAP."""
    per_row = -(-log.job.ranks // _MOST_ROWS)
    rows = -(-log.job.ranks // per_row)
    maps: list[Heat] = []
    for layer in ("mpiio", "posix", "stdio"):
        is_cut = f"DXT_{layer.upper()}" in log.partial
        if log.traces.get(layer) and not (is_cut and layer in log.heatmaps):
            heat = _traced(layer, log.traces[layer], rows, per_row)
        elif layer in log.heatmaps and not (layer == "stdio" and maps):
            heat = _binned(layer, log.heatmaps[layer], rows, per_row)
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


def _traced(layer: str, traces: Sequence[Trace], rows: int, per_row: int) -> Heat:
    ranks = np.clip([trace.rank // per_row for trace in traces], 0, rows - 1)
    directions = []
    for parts in ([trace.reads for trace in traces], [trace.writes for trace in traces]):
        segments, row = np.concatenate(parts), np.repeat(ranks, list(map(len, parts)))
        sound = (segments["start"] >= 0) & (segments["end"] >= segments["start"])
        sound &= np.isfinite(segments["end"]) & (segments["length"] > 0)
        directions.append((segments[sound], row[sound]))
    seconds = max(float(segments["end"].max(initial=1e-9)) for segments, _ in directions)
    read, written = (
        spread_over_bins(
            row,
            segments["start"] / seconds * _TIME_BINS,
            segments["end"] / seconds * _TIME_BINS,
            segments["length"].astype(np.float64),
            (rows, _TIME_BINS),
        )
        for segments, row in directions
    )
    return Heat(layer, "DXT", seconds, per_row, read, written)


def spread_over_bins(
    row: NDArray[np.int64], start: Floats, end: Floats, amount: Floats, shape: tuple[int, int]
) -> Floats:
    """Spreads each amount evenly from `start` to `end`, which are in bins."""
    rows, bins = shape

    def added(column: NDArray[np.int64], amounts: Floats) -> Floats:
        flat = np.bincount(row * (bins + 1) + column, amounts, rows * (bins + 1))
        return flat.reshape(rows, bins + 1).astype(np.float64)

    first, last = (np.minimum(edge.astype(np.int64), bins - 1) for edge in (start, end))
    spans = last > first
    rate = np.where(spans, amount / np.where(spans, end - start, 1), 0)
    ends = added(first, np.where(spans, rate * (first + 1 - start), amount))
    ends += added(last, rate * (end - last))
    inner = rate * (last > first + 1)
    between = np.cumsum(added(first + 1, inner) - added(last, inner), axis=1)
    # What rounding leaves in the running sum is not traffic.
    return (ends + between * (between > 1e-9 * between.max(initial=0)))[:, :bins]
