"""Withdrawing each accusation that another component's fault would explain as well."""

from math import log

import numpy as np

from iotwin.running.results.effects import Effects
from iotwin.running.results.evidence import SLOW
from iotwin.running.results.grouped import Flags, Floats, Indices, least, places
from iotwin.running.results.standing import CONFOUNDED, Standing, standing_of

# A write that queues behind a slow component loses at most this share of what that one loses.
QUEUEING = 0.6
# Of two components that are low in the same measures, this much more evidence takes the blame.
_CLEARER = 1.25
# A server answers for low spells only if no one target has more than this share of them.
_ONE_TARGET = 0.7
# A target of a slow server is slow itself if it surely falls below this share of the server.
# Lesser gaps come from how the targets' ranks share the narrow link.
_SLOWER_STILL = 0.5
_SURE = 2.0
# With this much doubt from one rival, the measures do not part the two, however deep the fault.
_UNMEASURED = 0.2
# One measure that parts a node from its usual target may be a straggler.
_LEAST_APART = 2


def settle_blame(effects: Effects, found: dict[str, Standing]) -> None:
    """Changes verdicts to undecided, in place, and notes the reason."""
    if not any(standing.is_accused.any() for standing in found.values()):
        return
    if "server" in found:
        _servers_need_two_targets(effects, found)
    _excuse_queueing(effects, found)
    if "server" in found:
        _servers_hide_their_targets(effects, found)
    _excuse_shared_spells(effects, found)
    _try_rivals(effects, found)
    for kind, other in (("target", "node"), ("node", "target")):
        _try_main_partners(effects, found, kind, other)


def _withdraw(standing: Standing, which: Flags | int, note: str) -> None:
    standing.verdict[which], standing.note[which] = "undecided", note


def _tie(effects: Effects, found: dict[str, Standing], *both: tuple[str, int]) -> None:
    for (kind, index), (other, place) in (both, both[::-1]):
        rival = f"{other} {effects.design.names[other][place]}"
        _withdraw(found[kind], index, f"cannot be told from {rival}")
        found[kind].rival[index] = rival


def _of_measures(member: Indices, values: Floats | Flags) -> Floats:
    """By measure, with 0 for an unknown server."""
    return np.asarray(np.r_[values, 0][member], float)


def _servers_need_two_targets(effects: Effects, found: dict[str, Standing]) -> None:
    targets, servers = found["target"], found["server"]
    server, members = effects.design.server_of_targets(), effects.design.members
    for index in np.flatnonzero(servers.is_accused).tolist():
        own = np.flatnonzero(server == index)
        if len(own) == 1:
            _tie(effects, found, ("server", index), ("target", int(own[0])))
            continue
        if servers.verdict[index] == "slow":
            is_shared = (targets.level[own] < QUEUEING * servers.level[index]).sum() > 1
        else:
            is_low = servers.is_low & targets.is_low & (members["server"] == index)
            is_shared = np.bincount(members["target"][is_low], minlength=1).max() < (
                _ONE_TARGET * is_low.sum()
            )
        if not is_shared:
            _withdraw(servers, index, "only one of its targets shows a fault")


def _servers_hide_their_targets(effects: Effects, found: dict[str, Standing]) -> None:
    targets, servers = found["target"], found["server"]
    server = effects.design.server_of_targets()
    is_slower_still = targets.level + targets.margin < servers.depth[server] + log(_SLOWER_STILL)
    is_hidden = (server >= 0) & servers.is_accused[server] & ~is_slower_still
    _withdraw(targets, is_hidden & (targets.verdict != "normal"), "its server holds it back")


def _excuse_queueing(effects: Effects, found: dict[str, Standing]) -> None:
    """Writes to slow storage hold their node's buffers and their server's threads."""
    members, instance = effects.design.members, effects.design.scopes[0]
    depths = {
        kind: _of_measures(members[kind], np.where(standing.is_accused, standing.depth, 0))
        for kind, standing in found.items()
    }
    stalled = np.zeros(len(instance))
    for kind in found.keys() - {"node"}:
        is_steady = _of_measures(members[kind], found[kind].verdict == "slow") > 0
        stalled = np.minimum(stalled, depths[kind] * (is_steady | found[kind].is_low))
    mildest = max(depth[depth < 0].max(initial=-np.inf) for depth in depths.values())
    if QUEUEING * stalled.min() >= mildest:
        return
    ahead = stalled
    for kind in found.keys() - {"target"}:
        place = places(instance, members[kind])
        ahead = np.minimum(ahead, least(place, stalled)[place])
    for kind, standing in found.items():
        is_behind = (depths[kind] < 0) & (QUEUEING * ahead < depths[kind])
        _retry(effects, kind, standing, is_behind, "its writes queue behind slower storage")


def _excuse_shared_spells(effects: Effects, found: dict[str, Standing]) -> None:
    """A low measure counts against one component: a slow one, or else the clearest case."""
    members = effects.design.members
    claims = {}
    for kind, standing in found.items():
        has_spells = standing.verdict == "transient"
        # Summed over the kind, since a fault that moves among targets is one case.
        strength = -np.log(standing.chance[has_spells].clip(min=1e-300)).sum() * has_spells
        is_steady = _of_measures(members[kind], standing.verdict == "slow") > 0
        claim = _of_measures(members[kind], strength) * standing.is_low
        claims[kind] = np.where(is_steady, np.inf, claim)
    for kind, standing in found.items():
        others = np.max([claim for other, claim in claims.items() if other != kind], axis=0)
        is_transient = _of_measures(members[kind], standing.verdict == "transient") > 0
        is_lost = is_transient & (claims[kind] < _CLEARER * others)
        _retry(effects, kind, standing, is_lost, "it is low only when another component is")


def _retry(effects: Effects, kind: str, standing: Standing, excused: Flags, note: str) -> None:
    """Withdraws the accusations that do not hold without the excused measures."""
    if excused.any():
        again = standing_of(effects, kind, standing.counted & ~excused)
        is_affected = np.isin(np.arange(len(again.level)), effects.design.members[kind][excused])
        _withdraw(standing, standing.is_accused & is_affected & ~again.is_accused, note)


def _try_rivals(effects: Effects, found: dict[str, Standing]) -> None:
    """A slow node must stay slow whichever target or server is given the blame, and the reverse."""
    for kind, standing in found.items():
        for index in np.flatnonzero(standing.verdict == "slow").tolist():
            if (rivals := effects.rivals(kind, index)) is None:
                _withdraw(standing, index, "too many components stand out to compare them all")
                continue
            numbers, shift, variance, owed = rivals
            error = np.sqrt(standing.error[index] ** 2 + variance)
            at_best = standing.level[index] + shift + _SURE * error
            at_best[owed > _UNMEASURED**2] = np.inf
            if at_best.max(initial=-1) >= 0:
                number = int(numbers[at_best.argmax()])
                other = next(k for k, span in effects.spans.items() if number < span.stop)
                _tie(effects, found, (kind, index), (other, number - effects.spans[other].start))


def _try_main_partners(effects: Effects, found: dict[str, Standing], kind: str, other: str) -> None:
    """Where most of a slow component's writes had one partner, the few others decide between the
    two. A straggler there shifts the blame, or makes a healthy pair seem one slow and one fast."""
    standing, own, theirs = found[kind], effects.design.members[kind], effects.design.members[other]
    own_count, their_count = np.bincount(own), np.bincount(theirs)
    rows = (standing.verdict == "slow")[own]
    pairs, counts = np.unique(own[rows] * len(their_count) + theirs[rows], return_counts=True)
    is_main = 2 * counts > own_count[pairs // len(their_count)]
    for pair, together in zip(pairs[is_main].tolist(), counts[is_main].tolist(), strict=True):
        index, partner = divmod(pair, len(their_count))
        if standing.level[index] + found[other].level[partner] > log(SLOW):
            _withdraw(standing, index, CONFOUNDED)
        elif own_count[index] + their_count[partner] - 2 * together < _LEAST_APART:
            _tie(effects, found, (kind, index), (other, partner))
