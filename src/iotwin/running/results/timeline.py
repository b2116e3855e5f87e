"""A run over time."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iotwin.running.results.bandwidth import MOVED, bandwidths, rate_error, rate_of
from iotwin.support.bins import spread_over_bins

TIME_BINS = 900
RANK_BINS = 256


@dataclass(frozen=True)
class Activity:
    """For each band of ranks and slice of time, the most common label; -1 where none is active."""

    labels: list[str]
    grid: NDArray[np.int64]
    seconds: float


def activity(rows: pl.DataFrame, ranks: int, most_labels: int) -> Activity:
    """Labelled by phase if there are several but few, else by what the ranks mostly did."""
    label = pl.col("phase")
    if not 1 < rows["phase"].n_unique() <= most_labels:
        label = (
            pl.when((MOVED == 0) & (pl.col("wait_seconds") > 0))
            .then(pl.lit("wait"))
            .when(MOVED == 0)
            .then(pl.lit("metadata"))
            .when(10 * pl.min_horizontal("bytes_read", "bytes_written") >= MOVED)
            .then(pl.lit("read and write"))
            .when(pl.col("bytes_written") >= pl.col("bytes_read"))
            .then(pl.lit("write"))
            .otherwise(pl.lit("read"))
        )
    rows = rows.sort("start").with_columns(label=label)
    labels = rows["label"].unique(maintain_order=True).to_list()
    seconds = max(float(rows["end"].to_numpy().max()), 1e-9)
    bands = min(ranks, RANK_BINS)

    def slice_of(column: str) -> NDArray[np.int64]:
        slices = rows[column].to_numpy() / seconds * TIME_BINS
        return np.asarray(np.clip(slices, 0, TIME_BINS - 1), np.int64)

    numbers = rows["label"].replace_strict(labels, range(len(labels))).to_numpy()
    band = rows["rank"].to_numpy() * bands // ranks
    changes = np.zeros((len(labels), bands, TIME_BINS + 1), np.int64)
    np.add.at(changes, (numbers, band, slice_of("start")), 1)
    np.add.at(changes, (numbers, band, slice_of("end") + 1), -1)
    active = changes.cumsum(axis=2)[:, :, :-1]
    return Activity(labels, np.where(active.any(axis=0), active.argmax(axis=0), -1), seconds)


def cumulative_bytes(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """`seconds` and the `bytes` moved by then, taking each row to move its own at an even pace."""
    moving = rows.filter(pl.col(column) > 0)
    times = np.linspace(0, max(float(rows["end"].to_numpy().max()), 1e-9), TIME_BINS)
    start, end, volume = (moving[name].to_numpy() for name in ("start", "end", column))
    first, last = (np.minimum(edge / times[1], TIME_BINS - 1) for edge in (start, end))
    slices = spread_over_bins(np.zeros(len(volume), int), first, last, volume, (1, TIME_BINS - 1))
    moved = np.append(0, slices.cumsum())
    return pl.DataFrame({"seconds": times, "bytes": moved.clip(0, volume.sum())})


def phase_instances(rows: pl.DataFrame) -> pl.DataFrame:
    """Size, start and bandwidth of each instance of each phase, as means over repeats."""
    return (
        bandwidths(rows, ["repeat", "phase", "instance"])
        .filter(pl.col("bytes") > 0)
        .group_by("phase", "instance", maintain_order=True)
        .agg(
            pl.col("bytes", "start", "seconds").mean(),
            bytes_per_second=rate_of(pl.col("bytes").mean(), pl.col("seconds").mean()),
            standard_error=rate_error(pl.col("bytes"), pl.col("seconds")),
        )
    )
