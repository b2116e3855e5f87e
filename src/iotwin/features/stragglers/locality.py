"""Whether bandwidth depends on how scattered a run's nodes are, and on the routers they use."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy  # Loads scipy.stats, which is slow, on first use.

from iotwin.running.machine_map import COORDINATES

LEAST_SETS = 6
MEASURES = ("distance", "routers")


@dataclass(frozen=True)
class Correlation:
    """Spearman's, over the runs of one setting, with an interval that allows for all tested."""

    setting: str
    measure: str
    sets: int
    estimate: float
    low: float
    high: float


def node_sets(members: pl.DataFrame, bursts: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
    """For each run and setting: the mean L1 `distance` between nodes, the `routers` in use and the
    median bandwidth. A figure is null unless the map gives it for all of the nodes."""
    count = pl.len().cast(pl.Float64)

    def summed_gaps(axis: str) -> pl.Expr:
        # In ascending order, the i-th value is added i times and subtracted n - 1 - i times.
        return (pl.col(axis).sort() * (2 * pl.int_range(pl.len()) - count + 1)).sum()

    axes = [axis for axis in COORDINATES if nodes[axis].is_not_null().any()] or ["x"]
    placed = ~pl.any_horizontal(pl.col(axes).has_nulls()) & (count > 1)
    sets = (
        members.select("run", "setting", "node")
        .unique()
        .join(nodes, on="node", how="left")
        .group_by("run", "setting")
        .agg(
            distance=pl.when(placed).then(
                pl.sum_horizontal(map(summed_gaps, axes)) / (count * (count - 1) / 2)
            ),
            routers=pl.when(~pl.col("router").has_nulls()).then(pl.col("router").n_unique()),
        )
    )
    speeds = bursts.group_by("run", "setting").agg(pl.col("bytes_per_second", "eab").median())
    known = pl.any_horizontal(pl.col(MEASURES).is_not_null())
    return sets.filter(known).join(speeds, on=["run", "setting"]).sort("setting", "run")


def correlations(sets: pl.DataFrame) -> list[Correlation]:
    found = []
    for (setting,), runs in sets.group_by("setting", maintain_order=True):
        for measure in MEASURES:
            known = runs.drop_nulls(measure).select(measure, "bytes_per_second")
            if len(known) >= LEAST_SETS and all(column.n_unique() > 1 for column in known):
                estimate = scipy.stats.spearmanr(known.to_numpy()).statistic
                found.append((setting, measure, len(known), estimate))
    reach = scipy.stats.norm.isf(0.025 / max(len(found), 1))

    def bound(estimate: float, count: int, side: int) -> float:
        centre = np.arctanh(np.clip(estimate, -0.999, 0.999))
        return float(np.tanh(centre + side * reach * np.sqrt((1 + estimate**2 / 2) / (count - 3))))

    return [
        Correlation(setting, measure, count, float(r), bound(r, count, -1), bound(r, count, 1))
        for setting, measure, count, r in found
    ]
