"""Slow, transient, normal or undecided: a verdict on each target, node and server."""

import re

import numpy as np
import polars as pl

from iotwin.running.results.bandwidth import INSTANCE
from iotwin.running.results.blame import QUEUEING, settle_blame
from iotwin.running.results.design import Design, design_of
from iotwin.running.results.effects import fit_effects
from iotwin.running.results.evidence import LEAST_MEASURES
from iotwin.running.results.grouped import Flags
from iotwin.running.results.standing import Standing, standings

STATISTICS = ("min", "median", "mean", "max")
_IN_STEP = 1.02
_FOUND = {
    "id": pl.String(),
    **dict.fromkeys(("speed", "speed_low", "speed_high", "low_share"), pl.Float64()),
    "verdict": pl.String(),
    "note": pl.String(),
    "longest_spell": pl.Int64(),
    "rival": pl.String(),
}


def judge_components(scored: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """A table of scores and verdicts for "target", "node" and, if there is such a column, "server".

    `scored` comes from `pair_scores`. `speed` is relative to healthy peers, with its interval.
    `rival` names another component where one of the two is slow, and the measures cannot say which.
    """
    if scored.is_empty():
        return {
            kind: _with_scores(scored, kind, pl.DataFrame(schema=_FOUND))
            for kind in ("target", "node")
        }
    effects = fit_effects(design := design_of(scored))
    found = standings(effects)
    is_slow = _is_slow_storage(design, found)
    if design.load.size and 0 < is_slow.mean() < 0.5:
        effects = fit_effects(design.with_own_slopes(is_slow))
        found = standings(effects)
    settle_blame(effects, found)
    nodes = found["node"]
    is_unseen = design.names["node"].is_in(_in_step(scored)).to_numpy() & (
        nodes.verdict == "normal"
    )
    nodes.verdict[is_unseen], nodes.note[is_unseen] = "undecided", "it ends in step with its peers"
    return {
        kind: _with_scores(scored, kind, _table(design.names[kind], standing))
        for kind, standing in found.items()
    }


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts OST2 before OST10, and Lustre's hexadecimal OST0009 before OST000a."""
    name = re.sub(r"(?<=OST)[0-9a-f]{4}(?![0-9a-z])", lambda index: str(int(index[0], 16)), name)
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part)
        for index, part in enumerate(re.split(r"([0-9]+)", name))
    ]


def _is_slow_storage(design: Design, found: dict[str, Standing]) -> Flags:
    """By measure: whether its target is among the clearest cases, by itself or by its server."""
    targets = found["target"]
    level = np.where(targets.verdict == "slow", targets.level, 0)
    return np.asarray(level < QUEUEING * level.min())[design.members["target"]]


def _in_step(scored: pl.DataFrame) -> list[str]:
    """Nodes that mostly end with all their peers, as in collective I/O, where a slow one would
    look like the rest. Writes that all stop at one deadline show their speed in their bytes."""
    seconds = pl.col("seconds")
    are_equal = seconds.max() < _IN_STEP * seconds.min()
    bursts = scored.group_by(INSTANCE).agg(seconds.max(), together=are_equal & (pl.len() > 1))
    is_hidden = pl.col("together") & ~are_equal.over("setting")
    if not bursts.select(is_hidden.any()).item():
        return []
    measures = scored.join(bursts.select(*INSTANCE, hidden=is_hidden), on=INSTANCE)
    nodes = measures.group_by("node").agg(pl.col("hidden").mean())
    return nodes.filter(pl.col("hidden") > 0.5)["node"].cast(pl.String).to_list()


def _table(names: pl.Series, standing: Standing) -> pl.DataFrame:
    note = np.select(
        [standing.comparisons == 0, standing.comparisons < LEAST_MEASURES],
        ["never measured beside a peer", f"fewer than {LEAST_MEASURES} independent measures"],
        standing.note,
    )
    columns = (
        names,
        np.exp(standing.level),
        np.exp(standing.level - standing.margin),
        np.exp(standing.level + standing.margin),
        standing.low_share,
        standing.verdict.tolist(),
        note.tolist(),
        standing.longest_spell,
        standing.rival.tolist(),
    )
    return pl.DataFrame(dict(zip(_FOUND, columns, strict=True)), _FOUND, nan_to_null=True)


def _with_scores(scored: pl.DataFrame, kind: str, found: pl.DataFrame) -> pl.DataFrame:
    scores = (
        getattr(pl.col(score), statistic)().alias(f"{score}_{statistic}")
        for score in ("leb", "peb")
        for statistic in STATISTICS
    )
    table = (
        scored.group_by(id=kind)
        .agg(pl.len().alias("measures"), *scores)
        .with_columns(pl.col("id").cast(pl.String))
        .join(found, on="id")
    )
    names = table["id"].to_list()
    return table[sorted(range(len(names)), key=lambda row: (natural_key(names[row]), names[row]))]
