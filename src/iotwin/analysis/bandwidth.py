"""Every bandwidth formula. docs/metrics.md defines them; a missing figure is never zero."""

from collections.abc import Sequence

import polars as pl

MOVED = pl.col("bytes_read") + pl.col("bytes_written")
DURATION = pl.col("end") - pl.col("start")


def rate(volume: float, seconds: float) -> float | None:
    """Bytes per second, or None where nothing moved or no time passed."""
    return volume / seconds if volume > 0 and seconds > 0 else None


def rate_of(volume: pl.Expr, seconds: pl.Expr) -> pl.Expr:
    """`rate` over columns."""
    return pl.when((volume > 0) & (seconds > 0)).then(volume / seconds)


def standard_error(values: pl.Expr) -> pl.Expr:
    """Of the mean; missing for a single value."""
    return values.std() / values.count().sqrt()


def bandwidths(rows: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Bytes, times and three bandwidths for each group of a run's rows, in order of start.

    `seconds` is the time during which at least one rank was inside the group's rows, and
    `bytes_per_second` divides by it. Ranks that work at different times are thus never added up.
    The other two divide by the slowest rank's time and by the mean of the ranks' times.
    """
    reached = pl.col("end").cum_max().shift(1).over(by)
    uncovered = (pl.col("end") - pl.max_horizontal("start", reached)).clip(lower_bound=0)
    by_rank = (
        rows.sort("start")
        .with_columns(uncovered=uncovered)
        .group_by(*by, "rank")
        .agg(
            pl.col("bytes_read", "bytes_written", "reads", "writes", "uncovered").sum(),
            pl.col("start").min(),
            pl.col("end").max(),
            duration=DURATION.sum(),
        )
    )
    groups = by_rank.group_by(by).agg(
        pl.col("bytes_read", "bytes_written", "reads", "writes").sum(),
        pl.col("start").min(),
        pl.col("end").max(),
        bytes=MOVED.sum(),
        ranks=pl.len(),
        seconds=pl.col("uncovered").sum(),
        slowest_rank_seconds=pl.col("duration").max(),
        mean_rank_seconds=pl.col("duration").mean(),
    )
    volume = pl.col("bytes")
    return groups.sort("start", *by).with_columns(
        bytes_per_second=rate_of(volume, pl.col("seconds")),
        slowest_rank_bytes_per_second=rate_of(volume, pl.col("slowest_rank_seconds")),
        mean_rank_bytes_per_second=rate_of(volume, pl.col("mean_rank_seconds")),
    )
