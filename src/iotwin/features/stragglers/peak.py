"""A target's peak bandwidth, where no map gives it."""

from dataclasses import dataclass

import polars as pl

from iotwin.running.results.bandwidth import INSTANCE, PEAK_QUANTILE, are_distinct, rate_of

# A burst this far above its setting's upper quartile, or above its median, reached no disk.
_ABOVE_QUARTILE, _ABOVE_MEDIAN = 1.5, 3
# Storage does not get this much slower from having more to write. A cache does.
_ABOVE_LARGER_BURSTS, _BRIEF_SECONDS, _LARGER = 2, 1.0, 2
# Fewer bursts than this cannot vouch for each other.
_FEW = 3


@dataclass(frozen=True)
class Peak:
    """`cached` names the settings that were faster, but are taken to show a cache."""

    bytes_per_second: float
    setting: str
    cached: list[str]


def target_bursts(scored: pl.DataFrame) -> pl.DataFrame:
    """Each target's setting, bytes and seconds in each instance, and whether it was unsynced."""
    is_study = "launch" in scored.columns
    rows = scored if is_study else scored.with_columns(unsynced=False)
    if not are_distinct(rows, (*INSTANCE, "target")):
        # A study's nodes may take turns. The starts in other tables may be too coarse to tell.
        began = pl.col("start") - pl.col("start").min()
        waited = began.dt.total_microseconds() / 1e6 if is_study else 0
        rows = rows.group_by(*INSTANCE, "target").agg(
            pl.col("bytes").sum(), (pl.col("seconds") + waited).max(), pl.col("unsynced").any()
        )
    return rows.select("setting", pl.col("bytes").cast(float), "seconds", "unsynced")


def estimate_peak(bursts: pl.DataFrame) -> Peak | None:
    """From the setting that drives a target hardest, among those that reach storage."""
    speed = pl.col("speed")
    fence = pl.min_horizontal(
        _ABOVE_QUARTILE * speed.quantile(0.75, "lower"),
        _ABOVE_MEDIAN * speed.quantile(0.5, "lower"),
    )
    # Of two bursts, only their length says which is the freak.
    is_plausible = (speed <= fence) | ((pl.len() < _FEW) & (pl.col("seconds") >= _BRIEF_SECONDS))
    settings = (
        bursts.with_columns(speed=rate_of(pl.col("bytes"), pl.col("seconds")))
        .drop_nulls("speed")
        .group_by("setting")
        .agg(
            pl.col("bytes", "seconds").median(),
            pl.col("unsynced").any(),
            peak=speed.filter(is_plausible).quantile(PEAK_QUANTILE, "linear"),
            count=pl.len(),
        )
        .sort("peak", "setting", descending=True)
    )
    synced = settings if settings["unsynced"].all() else settings.filter(~pl.col("unsynced"))
    for setting, volume, seconds, _, peak, count in synced.iter_rows():
        is_surer = (pl.col("count") >= _FEW) & (count < _FEW)
        surer = synced.filter((pl.col("bytes") >= _LARGER * volume) | is_surer)["peak"]
        if seconds >= _BRIEF_SECONDS or surer.is_empty() or peak <= _ABOVE_LARGER_BURSTS * surer[0]:
            return Peak(peak, setting, settings.filter(pl.col("peak") > peak)["setting"].to_list())
    return None
