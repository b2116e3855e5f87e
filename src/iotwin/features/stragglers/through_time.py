"""Performance through time: spells of low bandwidth, daily and weekly patterns, the heat map."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
import scipy  # Loads scipy.stats, which is slow, on first use.

from iotwin.running.results.grouped import Floats

THRESHOLDS = (0.05, 0.1, 0.2)
LEAST_SERIES = 8
_LEAST_VISITS = 3
_LEAST_SWING = 0.1
_HEAT_COLUMNS = 240

Period = Literal["hour", "weekday"]


def sequences(by_target: pl.DataFrame) -> pl.DataFrame:
    """A row for each unbroken sequence of low or normal measures of a target within a run.

    A measure is low if it is below the `threshold` quantile of its setting. A sequence lasts
    until the next one starts, and the last for one more step. Without start times, `seconds` is
    null.
    """
    series = ("target", "run", "setting")
    rows = by_target.with_row_index("row").with_columns(series=pl.col("row").min().over(series))
    rows = rows.filter(pl.len().over("series") >= LEAST_SERIES)
    clock = pl.lit(None, pl.Float64)
    if "start" in rows.columns:
        clock = pl.col("start").dt.epoch("us") / 1e6
    rows = rows.select("series", "row", "setting", "bytes_per_second", clock=clock)
    rows = rows.sort("series", "clock", "row")
    continues = pl.col("series") == pl.col("series").shift(-1)
    rows = rows.with_columns(lasts=pl.when(continues).then(-pl.col("clock").diff(-1)))
    rows = rows.with_columns(pl.col("lasts").fill_null(pl.col("lasts").median().over("series")))
    speed, lasts = pl.col("bytes_per_second"), pl.col("lasts")
    rows = rows.select(
        speed,
        "series",
        "setting",
        place=pl.int_range(1, pl.len() + 1),
        elapsed=lasts.fill_null(0).cum_sum(),
        is_timed=lasts.is_not_null(),
    )
    state, place, elapsed = pl.col("series") * 2 + pl.col("low"), pl.col("place"), pl.col("elapsed")
    return pl.concat(
        rows.with_columns(low=speed < speed.quantile(threshold, "linear").over("setting"))
        .filter(state.ne_missing(state.shift(-1)))
        .select(
            pl.lit(threshold).alias("threshold"),
            "low",
            measures=place - place.shift(fill_value=0),
            seconds=pl.when("is_timed").then(elapsed - elapsed.shift(fill_value=0)),
        )
        for threshold in THRESHOLDS
    )


def sequence_summary(found: pl.DataFrame) -> pl.DataFrame:
    return (
        found.group_by("threshold", "low")
        .agg(
            count=pl.len(),
            median_measures=pl.col("measures").median(),
            longest_measures=pl.col("measures").max(),
            median_seconds=pl.col("seconds").median(),
            p90_seconds=pl.col("seconds").quantile(0.9, "linear"),
        )
        .sort("threshold", "low", descending=[False, True])
    )


@dataclass(frozen=True)
class Rhythm:
    """`scores` has slot (hour, or weekday from Monday as 1), measures, days, median and mean PEB.

    `differs` is None until at least two slots were each measured on several days.
    """

    period: Period
    scores: pl.DataFrame
    differs: bool | None

    @property
    def tested(self) -> pl.DataFrame:
        """The scores of the slots that `differs` speaks of."""
        return self.scores.filter(pl.col("days") >= _LEAST_VISITS)


def rhythm(scored: pl.DataFrame, period: Period) -> Rhythm:
    start, peb = pl.col("start").dt, pl.col("peb")
    rows = scored.drop_nulls("start").select(
        peb, slot=start.hour() if period == "hour" else start.weekday(), day=start.date()
    )
    scores = (
        rows.group_by("slot")
        .agg(measures=pl.len(), days=pl.col("day").n_unique(), median=peb.median(), mean=peb.mean())
        .sort("slot")
    )
    untested = Rhythm(period, scores, None)
    if len(visited := untested.tested) < 2:
        return untested
    # One hour's measures share its load, so each day counts once.
    visits = rows.group_by("slot", "day").agg(peb.median()).join(visited.select("slot"), on="slot")
    slots = [slot["peb"].to_numpy() for slot in visits.partition_by("slot")]
    chance = scipy.stats.kruskal(*slots).pvalue if visits["peb"].n_unique() > 1 else 1
    medians = visited["median"].to_numpy()
    swing = 1 - medians.min() / medians.max()
    return Rhythm(period, scores, bool(chance < 0.01 and swing >= _LEAST_SWING))


def heat_map(scored: pl.DataFrame, targets: list[str]) -> Floats:
    """Median PEB by target and stretch of instances, in order of time; NaN where unmeasured."""
    rows = scored.select("target", "peb", "start" if "start" in scored.columns else "run")
    place = scored.with_row_index("row").select(
        pl.col("row").min().over("run", "instance", "setting")
    )["row"]
    rows = rows.with_columns(place=place)
    if "start" in rows.columns and not rows["start"].has_nulls():
        rows = rows.with_columns(place=pl.col("start").min().over("place"))
    order = rows["place"].rank("dense").to_numpy().astype(np.int64) - 1
    width = min(int(order.max()) + 1, _HEAT_COLUMNS)
    cells = (
        rows.with_columns(column=order * width // (order.max() + 1))
        .group_by("target", "column")
        .agg(pl.col("peb").median())
    )
    grid = np.full((len(targets), width), np.nan)
    line = cells["target"].replace_strict(targets, range(len(targets)))
    grid[line.to_numpy(), cells["column"].to_numpy()] = cells["peb"].to_numpy()
    return grid
