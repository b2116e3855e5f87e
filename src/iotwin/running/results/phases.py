"""What each phase of a run achieved."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import polars as pl

from iotwin.plan.resolver import OUTSIDE_PHASES
from iotwin.running.results.bandwidth import METADATA_CALLS, MOVED, bandwidths, rate, rate_error
from iotwin.running.results.cache import CACHED_SHARE
from iotwin.running.results.stored import Results

PERCENTILES = {"median": 0.5, "p90": 0.9, "p99": 0.99, "p999": 0.999}


@dataclass(frozen=True)
class PhaseSummary:
    """Means over the repeats of a run. Rates are the mean amount over the mean time."""

    name: str
    bytes: int
    seconds: float
    bytes_per_second: float | None
    # None with one repeat.
    bytes_per_second_standard_error: float | None
    bytes_read: int
    bytes_written: int
    calls: int
    # Opens, definitions and `meta` steps.
    metadata_calls: int
    metadata_per_second: float | None
    # Whether it has a sync, and nine tenths of what it wrote reached storage within it.
    synced: bool
    # Percentiles of one call's seconds, by direction.
    latency: dict[str, dict[str, float]]
    # The share of the bytes read that did not come from storage; None if nothing shows it.
    cached_share: float | None


def working_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Without the waits outside all phases, which have rows only for the timeline's sake."""
    return rows.filter((pl.col("phase") != OUTSIDE_PHASES) | (pl.col("wait_seconds") == 0))


def summarise_phases(results: Results) -> list[PhaseSummary]:
    """In order of start. I/O outside all phases is listed if it moved data or is all there is."""
    rows = working_rows(results.rows)
    uses = results.cache_use
    counts = rows.group_by("phase").agg(
        pl.col("sync_seconds").sum(),
        metadata_calls=METADATA_CALLS.sum() / pl.col("repeat").n_unique(),
    )
    phases = (
        bandwidths(rows, ["repeat", "phase"])
        .group_by("phase", maintain_order=True)
        .agg(
            pl.col("bytes_read", "bytes_written", "seconds").mean(),
            calls=(pl.col("reads") + pl.col("writes")).mean(),
            error=rate_error(MOVED, pl.col("seconds")),
        )
        .join(counts, on="phase", maintain_order="left")
        .filter((pl.col("phase") != OUTSIDE_PHASES) | (MOVED > 0) | (pl.len() == 1))
    )
    percentiles = latency_percentiles(results.latency)
    return [
        PhaseSummary(
            name=row["phase"],
            bytes=(moved := round(row["bytes_read"]) + round(row["bytes_written"])),
            seconds=row["seconds"],
            bytes_per_second=rate(moved, row["seconds"]),
            bytes_per_second_standard_error=row["error"],
            bytes_read=round(row["bytes_read"]),
            bytes_written=round(row["bytes_written"]),
            calls=round(row["calls"]),
            metadata_calls=round(row["metadata_calls"]),
            metadata_per_second=rate(row["metadata_calls"], row["seconds"]),
            synced=row["sync_seconds"] > 0 and uses[row["phase"]].unstored_share <= CACHED_SHARE,
            latency=percentiles.get(row["phase"], {}),
            cached_share=uses[row["phase"]].cached_share,
        )
        for row in phases.iter_rows(named=True)
    ]


def run_seconds(repeats: Sequence[float]) -> tuple[float | None, float | None]:
    """The mean and its standard error, as far as there are repeats for them."""
    error = stdev(repeats) / len(repeats) ** 0.5 if len(repeats) > 1 else None
    return fmean(repeats) if repeats else None, error


def differ_clearly(first: Sequence[float], second: Sequence[float]) -> bool:
    """Welch's test of two means, at the 5% level."""
    from scipy.stats import ttest_ind

    return bool(ttest_ind(first, second, equal_var=False).pvalue < 0.05)


def latency_percentiles(latency: pl.DataFrame) -> dict[str, dict[str, dict[str, float]]]:
    """By phase and direction, from the engine's histograms."""
    share = pl.col("calls").cum_sum() / pl.col("calls").sum()
    found = (
        latency.sort("seconds")
        .group_by("phase", "direction")
        .agg(
            pl.col("seconds").filter(share >= level).first().alias(name)
            for name, level in PERCENTILES.items()
        )
    )
    percentiles: dict[str, dict[str, dict[str, float]]] = {}
    for row in found.sort("direction").iter_rows(named=True):
        percentiles.setdefault(row.pop("phase"), {})[row["direction"]] = {
            name: row[name] for name in PERCENTILES
        }
    return percentiles
