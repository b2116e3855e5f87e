"""Pair tables with planted faults, for tests and benchmarks."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl


def titan_blocks(target, instance, node):
    """Alternate blocks of 48 targets are a fifth slower, starting with the first."""
    return np.where(target // 48 % 2 == 0, 0.8, 1)


def simulate(
    seed, speed=None, targets=336, instances=40, width=None, nodes=None, noise=0.1, tail=0.05
):
    """Each instance writes to `width` consecutive targets from a random start.

    Noise is Student's t with 3 degrees of freedom, a share `tail` of the bursts straggle by a
    Pareto factor, and every instance has its own background load.
    """
    random = np.random.default_rng(seed)
    width = width or targets
    nodes = nodes or width
    instance, slot = np.divmod(np.arange(instances * width), width)
    target = (random.integers(targets, size=instances)[instance] + slot) % targets
    shuffled = random.permuted(np.tile(np.arange(width), (instances, 1)), axis=1).ravel()
    node = (random.integers(nodes, size=instances)[instance // 10] + shuffled) % nodes
    seconds = np.exp(
        noise * random.standard_t(3, len(slot)).clip(-8, 40)
        + random.normal(0, 0.3, instances)[instance]
    )
    seconds *= np.where(random.random(len(slot)) < tail, 2 + random.pareto(1.5, len(slot)), 1)
    if speed is not None:
        seconds /= speed(target, instance, node)
    return pl.DataFrame(
        {"instance": instance, "node": node, "target": target, "seconds": seconds}
    ).select(
        run=(pl.col("instance") // 10).cast(pl.String),
        instance=pl.col("instance").cast(pl.String),
        setting=pl.lit("64 MiB"),
        node=pl.format("n{}", "node"),
        target=pl.col("target").cast(pl.String),
        bytes=pl.lit(64 * 2**20),
        seconds=pl.col("seconds") / 4,
        start=datetime(2024, 3, 1) + pl.col("instance") * timedelta(minutes=7),
    )


FAULTS = ("target", "node", "server")
_TARGET_RATE = 300e6
# As shares of a target's rate. One rank gets 70% of it, and a server 60% of all its targets'.
_RANK, _NODE, _SERVER = 0.7, 1.6, 0.6


def study(seed, design, fault=None, *, unequal_bytes=False):
    """A pair table from a model of shared links, and the name of the one component that is slow.

    The model is not the one that the verdicts fit. Writes share each node, target and server
    while they last, and the narrowest share sets their rate. Every burst pays a latency. Healthy
    components differ by 2%. The fault leaves 40 to 70% of the speed: in odd seeds of every write,
    as a failing disk does, and in even ones of what the component usually carries, as a bad link
    does. A write to slow storage also holds up the others of its node and its server.
    """
    random = np.random.default_rng([seed, len(design), len(fault or ""), unequal_bytes])
    instance, node, target, ranks, server_of = DESIGNS[design](random)
    members = {"node": node, "target": target, "server": server_of[target]}
    size = np.where(design == "unbalanced", 2 ** (4 + instance % 2 * 2), 32) * 2.0**20
    volume = ranks * size
    if unequal_bytes:
        is_odd = random.permutation(node.max() + 1) % 4 == 0
        factor = np.where(is_odd, random.choice([1 / 16, 1 / 4, 4], len(is_odd)), 1)
        volume = volume * (factor * np.exp(random.normal(0, 0.3, len(factor))))[node]
    limits = {
        "node": np.full(node.max() + 1, _NODE),
        "target": np.ones(len(server_of)),
        "server": np.full(server_of.max() + 1, _SERVER * np.bincount(server_of).mean()),
    }
    pace = np.ones(len(node))
    for kind, member in members.items():
        pace *= np.exp(random.normal(0, 0.02, len(limits[kind])))[member]
    work, culprit, held_up = volume / _TARGET_RATE, None, 1
    is_hit = np.zeros(len(node), bool)
    if fault:
        culprit, left = random.choice(np.unique(members[fault])), random.uniform(0.4, 0.7)
        is_hit = members[fault] == culprit
        if seed % 2:
            pace[is_hit] *= left
        else:
            healthy = _drained(instance, members, limits, ranks, work, pace, is_hit, 1)
            longest = np.zeros(instance.max() + 1)
            np.maximum.at(longest, instance[is_hit], healthy[is_hit])
            carried = np.bincount(instance[is_hit], work[is_hit], len(longest))
            limits[fault][culprit] = left * np.median(carried[longest > 0] / longest[longest > 0])
        held_up = 1 - (fault != "node") * random.uniform(0.1, 0.4) * (1 - left)
    seconds = _drained(instance, members, limits, ranks, work, pace, is_hit, held_up) + 0.02
    seconds *= np.exp(
        random.uniform(0.04, 0.1) * random.standard_t(3, len(node)).clip(-8, 40)
        + random.normal(0, 0.3, instance.max() + 1)[instance]
    )
    seconds *= np.where(random.random(len(node)) < 0.03, 2 + random.pareto(1.5, len(node)), 1)
    pairs = pl.DataFrame(
        {"run": instance // 16, "instance": instance, "setting": size, **members}
        | {"bytes": volume, "ranks": ranks, "seconds": seconds}
    )
    names = pl.col("run", "instance", "setting", *members).cast(pl.String)
    return pairs.with_columns(names), None if culprit is None else str(culprit)


def _drained(instance, members, limits, ranks, work, pace, is_hit, held_up):
    """When each write ends. Each pass runs every instance up to its next end."""
    places = {kind: instance * len(limits[kind]) + member for kind, member in members.items()}
    work, seconds = work.copy(), np.zeros(len(work))
    while (active := work > 1e-12).any():
        rate, is_behind = _RANK * ranks, False
        for kind, place in places.items():
            sharing = np.bincount(place, ranks * active)[place].clip(min=1)
            rate = np.minimum(rate, limits[kind][members[kind]] * ranks / sharing)
            if kind != "target":
                is_behind |= np.bincount(place, is_hit & active)[place] > 0
        rate = rate * pace * np.where(is_behind & ~is_hit, held_up, 1)
        step = np.full(instance.max() + 1, np.inf)
        np.minimum.at(step, instance[active], (work / rate)[active])
        step = np.where(active, step[instance], 0)
        seconds += step
        work -= step * rate
    return seconds


def _balanced(random, *, moves=True):
    """As `slow-targets` plans it: each node to a target of its own, 24 times for each target."""
    nodes, targets, servers = random.choice([(4, 4, 2), (8, 8, 2), (16, 16, 4), (12, 24, 8)])
    targets, cycles = targets if moves else nodes, -(-24 // nodes)
    first = np.concatenate([random.permutation(targets) for _ in range(cycles)])
    instance, node = np.divmod(np.arange(len(first) * nodes), nodes)
    target = (first[instance] * moves + node) % targets
    return instance, node, target, np.ones(len(node)), np.arange(targets) % min(servers, nodes // 2)


def _unbalanced(random):
    """Jobs of any width. Nodes have 1, 2 or 4 ranks, half of which go to a favourite target. Some
    nodes and targets are four times as popular as others, and servers have 2 to 5 targets."""
    nodes, instances = random.integers(6, 17), 96
    server_of = np.repeat(np.arange(4), random.integers(2, 6, 4))
    popularity = 4 ** random.random(len(server_of))
    popularity /= popularity.sum()
    favourite = random.choice(len(server_of), nodes, p=popularity)
    takes_part = random.random((instances, nodes)) < np.outer(
        random.uniform(0.5, 1.5, instances), 0.8 / 4 ** random.random(nodes)
    )
    instance, node = takes_part.nonzero()
    ranks = random.choice([1, 2, 4], nodes)[node]
    instance, node = instance.repeat(ranks), node.repeat(ranks)
    anywhere = random.choice(len(server_of), len(node), p=popularity)
    target = np.where(random.random(len(node)) < 0.5, favourite[node], anywhere)
    pairs, ranks = np.unique([instance, node, target], axis=1, return_counts=True)
    return *pairs, ranks.astype(float), server_of


DESIGNS = {
    "balanced": _balanced,
    "unbalanced": _unbalanced,
    "tied": lambda random: _balanced(random, moves=False),
}
