"""Pair measures as numbers: who took part in each, beside whom, and under what load."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from iotwin.running.results.bandwidth import INSTANCE
from iotwin.running.results.grouped import (
    Flags,
    Floats,
    Indices,
    means,
    medians,
    places,
    without_gaps,
)
from iotwin.running.results.load import load_terms


@dataclass(frozen=True)
class Design:
    """Every array has a row for each measure, in order of time.

    `members` numbers each measure's target, node and server from 0, in the order of their `names`.
    An unknown server is -1. `scopes` numbers its instance, its run and its setting, each within
    the next. `load` has a column for each term of the load.
    """

    log_bandwidth: Floats
    members: dict[str, Indices]
    names: dict[str, pl.Series]
    scopes: tuple[Indices, ...]
    load: Floats

    def server_of_targets(self) -> Indices:
        servers = np.full(len(self.names["target"]), -1)
        if "server" in self.members:
            np.maximum.at(servers, self.members["target"], self.members["server"])
        return servers

    def with_own_slopes(self, is_slow: Flags) -> "Design":
        """A narrow link suffers more from a crowd than a healthy one does. So that this cannot
        bend the others' curve, slow measures get slopes of their own around their usual load."""
        target = self.members["target"][is_slow]
        own = np.zeros_like(self.load)
        for column, term in zip(own.T, self.load[is_slow].T, strict=True):
            column[is_slow] = term - means(target, term)[target]
        return replace(self, load=np.hstack([self.load - own, own]))


def design_of(scored: pl.DataFrame) -> Design:
    """`scored` comes from `pair_scores`."""
    kinds = ["target", "node", *({"server"} & {*scored.columns})]
    if "start" in scored.columns and not (
        scored["start"].has_nulls() or scored["start"].is_sorted()
    ):
        scored = scored.sort("start", maintain_order=True)
    members, names = {}, {}
    for kind in kinds:
        rows, members[kind] = _numbered(scored, kind)
        names[kind] = scored[kind].gather(rows).cast(pl.String)
    instance, run, setting = (
        _numbered(scored, *keys)[1] for keys in (INSTANCE, ("run", "setting"), ("setting",))
    )
    value = np.log(scored["bytes_per_second"].to_numpy())
    load = load_terms(scored, setting, instance, list(members.values()))
    if "launch" not in scored.columns or (scored["launch"] == scored["instance"]).all():
        return Design(value, members, names, (instance, run, setting), load)

    # The bursts of one launch share its files and its moment, so they are one witness.
    launch = _numbered(scored, "launch", "run", "setting")[1]
    pair = places(places(launch, members["target"]), members["node"])
    first = np.unique(pair, return_index=True)[1]
    return Design(
        medians(pair, value),
        {kind: member[first] for kind, member in members.items()},
        names,
        (launch[first], run[first], setting[first]),
        np.array([medians(pair, term) for term in load.T]).reshape(-1, len(first)).T,
    )


def _numbered(scored: pl.DataFrame, *columns: str) -> tuple[Indices, Indices]:
    """The first row with each distinct value, and each row's place among those; -1 for a null."""
    first = pl.when(pl.col(columns[0]).is_not_null()).then(pl.col("row").min().over(columns))
    codes = scored.with_row_index("row").select(first.cast(pl.Int64).fill_null(-1))
    return without_gaps(codes.to_series().to_numpy())
