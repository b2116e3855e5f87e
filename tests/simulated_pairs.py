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
