"""Every bandwidth formula. docs/metrics.md defines them; a missing figure is never zero."""

from collections.abc import Sequence
from typing import Literal

import polars as pl

MOVED = pl.col("bytes_read") + pl.col("bytes_written")
METADATA_CALLS = pl.col("opens") + pl.col("metadata_calls")
DURATION = pl.col("end") - pl.col("start")
IN_CALLS = pl.sum_horizontal(
    f"{action}_seconds" for action in ("open", "close", "read", "write", "sync", "meta")
)


def rate(volume: float, seconds: float) -> float | None:
    """Bytes per second, or None where nothing moved or no time passed."""
    return volume / seconds if volume > 0 and seconds > 0 else None


def rate_of(volume: pl.Expr, seconds: pl.Expr) -> pl.Expr:
    """`rate` over columns."""
    return pl.when((volume > 0) & (seconds > 0)).then(volume / seconds)


def standard_error(values: pl.Expr) -> pl.Expr:
    """Of the mean; missing for a single value."""
    return values.std() / values.count().sqrt()


def rate_error(volume: pl.Expr, seconds: pl.Expr) -> pl.Expr:
    """The standard error of the mean volume over the mean time, by the delta method."""
    residuals = volume - seconds * rate_of(volume.mean(), seconds.mean())
    return standard_error(residuals) / seconds.mean()


def uncovered(*by: str) -> pl.Expr:
    """Of rows in order of start: the part of each one's time that no earlier row of its group
    covers. Ranks overlap, and so do the threads of one rank."""
    reached = pl.col("end").cum_max().shift(1).over(by)
    return (pl.col("end") - pl.max_horizontal("start", reached)).clip(lower_bound=0)


def bandwidths(rows: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Bytes, times and three bandwidths for each group of a run's rows, in order of start.

    `seconds` is the time during which at least one rank was inside the group's rows, and
    `bytes_per_second` divides by it. Ranks that work at different times are thus never added up.
    The other two divide by the slowest rank's time and by the mean of the ranks' times.
    """
    by_rank = (
        rows.sort("start")
        .with_columns(uncovered=uncovered(*by), duration=uncovered(*by, "rank"))
        .group_by(*by, "rank")
        .agg(
            pl.col("bytes_read", "bytes_written", "reads", "writes", "uncovered", "duration").sum(),
            pl.col("start").min(),
            pl.col("end").max(),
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


INSTANCE = ("run", "instance", "setting")
# Xie et al. take this percentile of a saturated target's measures as its peak.
PEAK_QUANTILE = 0.973
_TOGETHER = rate_of(pl.col("bytes").sum(), pl.col("seconds").max())


def are_distinct(rows: pl.DataFrame, keys: Sequence[str]) -> bool:
    """Far quicker than grouping millions of rows, only to find each alone in its group."""
    return rows.select(keys).hash_rows().n_unique() == len(rows)


def pair_scores(pairs: pl.DataFrame) -> pl.DataFrame:
    """One row for each node and target of each instance, with its bandwidth, LEB and PEB.

    Rows of one pair are ranks that started together, so the slowest gives the pair's time.
    """
    keys = (*INSTANCE, "node", "target")
    others = [name for name in ("start", "server", "launch", "unsynced") if name in pairs.columns]
    if "ranks" not in pairs.columns:
        pairs = pairs.with_columns(ranks=pl.lit(1, pl.UInt32))
    if not are_distinct(pairs, keys):
        pairs = pairs.group_by(keys, maintain_order=True).agg(
            pl.col("bytes", "ranks").sum(), pl.col("seconds").max(), pl.col(others).min()
        )
    speed = pl.col("bytes_per_second")
    return (
        pairs.select(*keys, "bytes", "ranks", "seconds", *others)
        .with_columns(bytes_per_second=rate_of(pl.col("bytes"), pl.col("seconds")))
        .drop_nulls("bytes_per_second")
        .with_columns(
            leb=speed / speed.max().over(INSTANCE), peb=speed / speed.max().over("setting")
        )
    )


def burst_bandwidths(scored: pl.DataFrame, component: Literal["node", "target"]) -> pl.DataFrame:
    """What each node or target of each instance moved, over its slowest pair's time."""
    keys, start = (*INSTANCE, component), pl.col("^start$")
    if are_distinct(scored, keys):
        return scored.select(*keys, start, "bytes_per_second", targets=pl.lit(1))
    return scored.group_by(keys, maintain_order=True).agg(
        start.min(),
        bytes_per_second=_TOGETHER,
        targets=pl.len() if component == "node" else pl.lit(1),
    )


def effective(peak: float) -> pl.Expr:
    """EB of a node's row or EAB of an instance's: bandwidth over the peak of its targets."""
    return pl.col("bytes_per_second") / (pl.col("targets") * peak)


def instance_bandwidths(scored: pl.DataFrame) -> pl.DataFrame:
    """Aggregate bandwidth of each instance, and its gains had stragglers kept up.

    `gain_one` and `gain_two` end the burst with the second and third slowest pair; `gain_all`
    gives every pair the fastest pair's bandwidth. 0.5 means half as fast again.
    """
    seconds = pl.col("seconds")
    optional = {
        "start": pl.col("start").min(),
        "server": pl.col("server").n_unique().alias("servers"),
    }
    last = pl.col("last")
    return (
        scored.group_by(INSTANCE, maintain_order=True)
        .agg(
            *(value for name, value in optional.items() if name in scored.columns),
            pl.col("bytes").sum(),
            seconds.max(),
            pairs=pl.len(),
            nodes=pl.col("node").n_unique(),
            targets=pl.col("target").n_unique(),
            bytes_per_second=_TOGETHER,
            last=seconds.top_k(3).sort(descending=True),
            ideal=pl.col("bytes").max() / pl.col("bytes_per_second").max(),
        )
        .with_columns(
            gain_one=seconds / last.list.get(1, null_on_oob=True) - 1,
            gain_two=seconds / last.list.get(2, null_on_oob=True) - 1,
            gain_all=pl.when(pl.col("pairs") > 1).then(seconds / pl.col("ideal") - 1),
        )
        .drop("last", "ideal")
    )


def relative_to_slowest() -> pl.Expr:
    """A rank's or pair's bandwidth over that of the slowest in its instance."""
    speed = rate_of(pl.col("bytes"), pl.col("seconds"))
    return speed / speed.min().over(INSTANCE)


def join_runs(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Tables from several sources, whose runs stay apart even if they have the same names."""
    if len(tables) == 1:
        return tables[0]
    return pl.concat(
        (
            table.with_columns(run=f"{number}/" + pl.col("run"))
            for number, table in enumerate(tables, start=1)
        ),
        how="diagonal_relaxed",
    )
