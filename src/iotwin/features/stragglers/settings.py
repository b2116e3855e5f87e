"""Comparing settings: their distributions, and the stage that limits each."""

import polars as pl

from iotwin.running.results.verdicts import natural_key

# A stage that delivers less than this share of its targets' peak is what limits them.
LIMITING = 0.8
STAGES = ("pipeline", "target", "node", "server", "system")


def setting_summary(bursts: pl.DataFrame, by_node: pl.DataFrame) -> pl.DataFrame:
    """Medians and quartiles over each setting's instances, and the stage that it isolates."""
    speed, nodes, targets = pl.col("bytes_per_second"), pl.col("nodes"), pl.col("targets")
    stage = (
        pl.when(targets.is_null())
        .then(None)
        .when(targets == 1)
        .then(pl.when(nodes == 1).then(pl.lit("pipeline")).otherwise(pl.lit("target")))
        .when(nodes == 1)
        .then(pl.lit("node"))
        .when(pl.col("servers") == 1)
        .then(pl.lit("server"))
        .otherwise(pl.lit("system"))
    )
    per_node = by_node.group_by("setting").agg(
        node_bytes_per_second=speed.median(), eb=pl.col("eb").median()
    )
    table = (
        bursts.group_by("setting")
        .agg(
            pl.col("nodes", "targets", "servers").max(),
            pl.col("bytes_per_second", "eab").median(),
            **_spread(),
        )
        .join(per_node, on="setting", how="left")
        .with_columns(stage=stage)
    )
    return _by_name(table)


def read_summary(reads: pl.DataFrame) -> pl.DataFrame:
    return _by_name(reads.group_by("setting").agg(pl.col("bytes_per_second").median(), **_spread()))


def _spread() -> dict[str, pl.Expr]:
    speed = pl.col("bytes_per_second")
    return {
        "instances": pl.len(),
        "lower_quartile": speed.quantile(0.25, "linear"),
        "upper_quartile": speed.quantile(0.75, "linear"),
    }


def _by_name(table: pl.DataFrame) -> pl.DataFrame:
    names = table["setting"].to_list()
    return table[sorted(range(len(names)), key=lambda row: natural_key(names[row]))]


def stage_summary(settings: pl.DataFrame) -> pl.DataFrame:
    """The best setting of each stage. `limits` needs a peak that does not come from that stage."""
    best = settings.drop_nulls(["stage", "eab"]).sort("bytes_per_second", "setting")
    best = best.group_by("stage").last().sort(pl.col("stage").cast(pl.Enum(STAGES)))
    can_limit = (pl.col("stage") != "target") & (pl.len() > 1)
    return best.select(
        "stage",
        "setting",
        "targets",
        "bytes_per_second",
        "eab",
        limits=can_limit & (pl.col("eab") < LIMITING),
    )
