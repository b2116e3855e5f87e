"""Slow, transient, normal or undecided: a verdict on each target, node and server."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from iotwin.running.results.bandwidth import INSTANCE, are_distinct
from iotwin.running.results.effects import Floats, Indices, fit_effects
from iotwin.running.results.evidence import LEAST_MEASURES, weigh

ACCUSED = ("slow", "transient")
STATISTICS = ("min", "median", "mean", "max")
_PARTNER = {"target": "node", "node": "target"}
_FOUND = {
    "code": pl.UInt32(),
    "comparisons": pl.Int64(),
    **dict.fromkeys(("speed", "speed_low", "speed_high", "low_share", "chance"), pl.Float64()),
    "verdict": pl.String(),
}


@dataclass(frozen=True)
class _Judgement:
    """`excuse` is what each pair measure owes to an accused component: a log speed, or NaN."""

    table: pl.DataFrame
    excuse: Floats | None = None

    @property
    def weight(self) -> float:
        return float(-np.log(self.table["chance"].to_numpy().clip(min=1e-300)).sum())


def judge_components(scored: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """A table of scores and verdicts for "target", "node" and, if there is such a column, "server".

    `scored` comes from `pair_scores`. `speed` is relative to healthy peers, with its interval.
    """
    kinds = ["target", "node", *({"server"} & {*scored.columns})]
    measures = _coded(scored, kinds)
    tied = _tied_to_one_partner(measures)
    judged = {kind: _judge(measures, kind, None, tied["node"]) for kind in _PARTNER}
    # A slow node makes its targets look bad, and the reverse: the clearer case explains first.
    first = "node" if judged["node"].weight > judged["target"].weight + 1 else "target"
    for kind in (_PARTNER[first], first):
        if (excuse := judged[_PARTNER[kind]].excuse) is not None:
            judged[kind] = _judge(measures, kind, excuse, tied["node"])
    if "server" in kinds:
        judged["server"] = _judge(measures, "server", judged["node"].excuse, [])
    return {
        kind: _described(scored, measures[kind], judged[kind].table, tied.get(kind, []))
        for kind in kinds
    }


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts OST2 before OST10, and Lustre's hexadecimal OST0009 before OST000a."""
    name = re.sub(r"(?<=OST)[0-9a-f]{4}(?![0-9a-z])", lambda index: str(int(index[0], 16)), name)
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part)
        for index, part in enumerate(re.split(r"([0-9]+)", name))
    ]


def _code(*columns: str) -> pl.Expr:
    """A number for each distinct value, in order of first appearance."""
    return pl.col("row").min().over(columns)


def _coded(scored: pl.DataFrame, kinds: list[str]) -> pl.DataFrame:
    frame = scored.with_row_index("row").with_columns(
        *(pl.when(pl.col(kind).is_not_null()).then(_code(kind)).alias(kind) for kind in kinds),
        instance=_code(*INSTANCE),
        run=_code("run", "setting"),
        setting=_code("setting"),
    )

    def load(kind: str) -> pl.Expr:
        keys = ("instance", kind)
        return pl.lit(1) if are_distinct(frame, keys) else pl.len().over(keys)

    time = pl.col("instance")
    if "start" in scored.columns and not scored["start"].has_nulls():
        time = pl.col("start").dt.epoch("us")
    return frame.select(
        *kinds,
        *INSTANCE,
        time=time,
        value=pl.col("bytes_per_second").log(),
        # Pairs that share a target or a node with others are compared only with their like.
        target_load=load("target"),
        node_load=load("node"),
    )


def _tied_to_one_partner(measures: pl.DataFrame) -> dict[str, list[int]]:
    """Components that only ever met one partner, and had it to themselves."""
    tied = {}
    for kind, partner in _PARTNER.items():
        alone = (pl.col(partner).min() == pl.col(partner).max()) & (
            pl.col(f"{partner}_load").max() == 1
        )
        several = measures[partner].n_unique() > 1
        found = measures.group_by(kind).agg(tied=alone & several).filter("tied")
        tied[kind] = found[kind].to_list()
    return tied


def _comparisons(measures: pl.DataFrame, kind: str) -> pl.DataFrame:
    """Adds the `group` of peers and the independent `unit`; drops measures that have no peer.

    Peers are sought in the instance, else in the run's instances of that setting, else in other
    runs. Measures that share an instance, or in the last case a run, count as one.
    """
    found = []
    for scope, unit in (("instance", "instance"), ("run", "instance"), ("setting", "run")):
        keys = (scope, "target_load", "node_load")
        measures = measures.with_columns(
            group=_code(*keys),
            unit=pl.col(unit),
            has_peer=(pl.col(kind).min() != pl.col(kind).max()).over(keys),
        )
        found.append(measures.filter("has_peer"))
        measures = measures.filter(~pl.col("has_peer"))
    return pl.concat(found)


def _judge(
    measures: pl.DataFrame, kind: str, excuse: Floats | None, tied_nodes: list[int]
) -> _Judgement:
    rows = measures.with_row_index("row").drop_nulls(kind)
    if excuse is not None:
        rows = rows.with_columns(pl.col("value") - excuse[rows["row"]]).drop_nans("value")
    rows = _comparisons(rows, kind)
    if rows.is_empty():
        return _Judgement(pl.DataFrame(schema=_FOUND))
    cells = rows = rows.with_columns(cell=pl.col("row"))
    if not are_distinct(rows, (kind, "group", "unit")):
        rows = rows.with_columns(cell=_code(kind, "group", "unit"))
        cells = rows.group_by("cell").agg(
            pl.col(kind, "group").first(), pl.col("time").min(), pl.col("value").median()
        )
    cells = cells.select(kind, "time", "cell", "group", "value").sort(kind, "time", "cell")
    (codes, component), (_, group) = _without_gaps(cells[kind]), _without_gaps(cells["group"])
    evidence = weigh(component, fit_effects(component, group, cells["value"].to_numpy()))

    verdict = evidence.verdict
    if kind == "node":
        verdict = np.where(np.isin(codes, tied_nodes) & (verdict != "normal"), "undecided", verdict)
    accused = np.isin(verdict, ACCUSED)
    columns = (
        codes,
        np.bincount(component),
        np.exp(evidence.level),
        np.exp(evidence.level - evidence.margin),
        np.exp(evidence.level + evidence.margin),
        evidence.low_share,
        np.where(accused, evidence.chance, 1),
        verdict,
    )
    table = pl.DataFrame(dict(zip(_FOUND, columns, strict=True)), _FOUND, nan_to_null=True)
    if not accused.any():
        return _Judgement(table)
    by_cell, owed = np.zeros(len(measures)), np.zeros(len(measures))
    by_cell[cells["cell"]] = np.select(
        [(verdict == "slow")[component], accused[component] & evidence.is_low],
        [evidence.level[component], np.nan],
    )
    owed[rows["row"]] = by_cell[rows["cell"]]
    return _Judgement(table, owed)


def _without_gaps(codes: pl.Series) -> tuple[Indices, Indices]:
    """The distinct codes, and each one's place among them."""
    is_used = np.bincount(codes.to_numpy()) > 0
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[codes.to_numpy()]


def _described(
    scored: pl.DataFrame, codes: pl.Series, found: pl.DataFrame, tied: list[int]
) -> pl.DataFrame:
    kind = codes.name
    scores = (
        getattr(pl.col(score), statistic)().alias(f"{score}_{statistic}")
        for score in ("leb", "peb")
        for statistic in STATISTICS
    )
    comparisons = pl.col("comparisons")
    note = (
        pl.when(comparisons.is_null())
        .then(pl.lit("never measured beside a peer"))
        .when(comparisons < LEAST_MEASURES)
        .then(pl.lit(f"fewer than {LEAST_MEASURES} independent measures"))
        .when(pl.col("code").is_in(tied) & (pl.col("verdict") != "normal"))
        .then(pl.lit(f"cannot be told from its only {_PARTNER.get(kind)}"))
        .otherwise(pl.lit(""))
    )
    table = (
        scored.with_columns(code=codes)
        .drop_nulls("code")
        .group_by("code")
        .agg(pl.col(kind).first().cast(pl.String).alias("id"), pl.len().alias("measures"), *scores)
        .join(found, on="code", how="left")
        .with_columns(pl.col("verdict").fill_null("undecided"), note=note)
        .drop("code", "chance", "comparisons")
    )
    names = table["id"].to_list()
    return table[sorted(range(len(names)), key=lambda row: (natural_key(names[row]), names[row]))]
