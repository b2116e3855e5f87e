"""Each component's own measures, freed of all that the joint fit lays on others, and weighed."""

from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iotwin.running.results.effects import Effects
from iotwin.running.results.evidence import SURELY_BELOW, starts_of_spells, weigh
from iotwin.running.results.grouped import (
    Flags,
    Floats,
    Indices,
    least,
    means,
    medians,
    without_gaps,
)

ACCUSED = ("slow", "transient")
CONFOUNDED = "cannot be told from its load or its partners"
# The line through the loads is only near the truth, so this share of a correction stays in doubt.
_DOUBT_IN_LOAD = 0.15
# With a greater error than this, a healthy component can hardly be shown to be normal.
_VAGUE = 0.07


@dataclass(frozen=True)
class Standing:
    """By component, but for `counted` and `is_low`, which are by measure. Levels are logarithms.

    `depth` is the level of a slow component, and that of the low measures of a transient one.
    """

    comparisons: Indices
    level: Floats
    error: Floats
    margin: Floats
    depth: Floats
    low_share: Floats
    longest_spell: Indices
    chance: Floats
    verdict: NDArray[np.object_]
    note: NDArray[np.object_]
    rival: NDArray[np.object_]
    counted: Flags
    is_low: Flags

    @property
    def is_accused(self) -> Flags:
        return np.isin(self.verdict, ACCUSED)


def standings(effects: Effects) -> dict[str, Standing]:
    members = effects.design.members
    everything = np.ones(len(effects.residual), bool)
    found = {kind: standing_of(effects, kind, everything) for kind in ("target", "node")}
    if "server" in members:
        speaks = _speak_for_server(effects.design.server_of_targets(), found["target"])
        counted = speaks[members["target"]] & (members["server"] >= 0)
        found["server"] = standing_of(effects, "server", counted)
    return found


def _speak_for_server(server: Indices, targets: Standing) -> Flags:
    """The targets that are not clearly slower than the best of their server. Whatever holds back
    the others, it is not the server."""
    reach = 2 * targets.error
    assured = np.nan_to_num(targets.level - reach, nan=-np.inf)
    best = -least(server + 1, -assured)[server + 1]
    return (server >= 0) & ~(targets.level + reach < best + log(SURELY_BELOW))


def standing_of(effects: Effects, kind: str, counted: Flags) -> Standing:
    """From the `counted` measures alone."""
    design, count = effects.design, len(effects.design.names[kind])
    member = design.members[kind]
    unit, relative, burden, company = _beside_peers(effects, kind)
    rows = np.flatnonzero(counted & (unit >= 0))
    # Measures that share a moment, as those of a node's four targets do, are one witness.
    cell = np.unique(member[rows] * len(member) + unit[rows], return_inverse=True)[1]
    owner = np.empty(cell.max(initial=-1) + 1, np.int64)
    owner[cell] = member[rows]
    value = np.empty(len(owner))
    value[cell] = relative[rows]
    if len(owner) < len(rows):
        value = medians(cell, relative[rows])
    present, component = without_gaps(owner)

    def spread(values: ArrayLike, absent: object = np.nan) -> NDArray[Any]:
        whole = np.full(count, absent, object if isinstance(absent, str) else None)
        whole[present] = values
        return whole

    is_low = np.zeros(len(member), bool)
    doubt = _DOUBT_IN_LOAD * means(component[cell], burden[rows])
    least_error = np.hypot(effects.errors(kind)[present], doubt)
    # The level of an instance absorbs part of each member's noise, which the rest understates.
    inflation = 1 / means(component[cell], company[rows])
    evidence = weigh(component, value, inflation, least_error)
    is_low[rows] = evidence.is_low[cell]
    lows = np.bincount(component, evidence.is_low)
    low_level = np.bincount(component, value * evidence.is_low) / lows.clip(min=1)
    is_vague = (least_error > _VAGUE) & (least_error > 2 * evidence.scatter)
    is_unclear = is_vague & (evidence.verdict == "undecided")
    return Standing(
        comparisons=spread(np.bincount(component), 0),
        level=spread(evidence.level),
        error=spread(evidence.error),
        margin=spread(evidence.margin),
        depth=spread(np.where(evidence.verdict == "slow", evidence.level, low_level)),
        low_share=spread(lows / np.bincount(component)),
        longest_spell=spread(_longest_spells(component, evidence.is_low), 0),
        chance=spread(evidence.chance, 1.0),
        verdict=spread(evidence.verdict.tolist(), "undecided"),
        note=spread(np.where(is_unclear, CONFOUNDED, "").tolist(), ""),
        rival=np.full(count, "", object),
        counted=counted,
        is_low=is_low,
    )


def _beside_peers(effects: Effects, kind: str) -> tuple[Indices, Floats, Floats, Floats]:
    """For each measure: the instance or run that counts as one witness, or -1 without a peer; its
    log speed and the correction for its load, both beside its peers; and their share of its group.

    Peers are sought in the instance, else in the run, else in other runs of the setting.
    """
    design = effects.design
    member, (instance, run, setting) = design.members[kind], design.scopes
    own = np.zeros(len(member))
    for part in {"node"} if kind == "node" else design.members.keys() - {"node"}:
        own += np.r_[effects.effect[effects.spans[part]], 0][design.members[part]]
    unit = np.full(len(member), -1)
    relative, burden, company = np.zeros((3, len(member)))
    for scope, witness in ((instance, instance), (run, instance), (setting, run)):
        is_mixed = least(scope, member) != -least(scope, -member)
        if len(rows := np.flatnonzero((unit < 0) & is_mixed[scope])):
            group = scope[rows]
            unit[rows] = least(witness, instance).astype(np.int64)[witness[rows]]
            level = medians(scope, effects.residual)[group]
            relative[rows] = own[rows] + effects.residual[rows] - level
            burden[rows] = effects.load[rows] - means(scope, effects.load)[group]
            company[rows] = 1 - 1 / np.bincount(scope)[group]
        if unit.min() >= 0:
            break
    return unit, relative, burden, company


def _longest_spells(component: Indices, is_low: Flags) -> Indices:
    starts = starts_of_spells(component, is_low)
    longest = np.zeros(component.max(initial=-1) + 1, np.int64)
    np.maximum.at(longest, component[starts], np.bincount(starts.cumsum()[is_low] - 1))
    return longest
