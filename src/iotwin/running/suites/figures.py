"""The figures of one repeat, which a suite's thresholds and scores are about."""

from dataclasses import dataclass

import polars as pl

from iotwin.running.results.bandwidth import METADATA_CALLS, MOVED, bandwidths, rate
from iotwin.running.results.phases import working_rows
from iotwin.running.results.stored import Results
from iotwin.running.results.training import summarise_training


@dataclass(frozen=True)
class Figures:
    """None where the Workload does no such thing. docs/suites.md defines them."""

    seconds: float
    # A workflow's latency: the time for which some rank was in a phase that writes, or reads.
    write_seconds: float | None
    read_seconds: float | None
    write_bandwidth: float | None
    read_bandwidth: float | None
    # Of the phases that move no data.
    metadata_rate: float | None
    # Of a training job's accelerators, from 0 to 1.
    utilisation: float | None


def figures_of(repeat: Results) -> Figures:
    """Of complete Results with one repeat."""
    rows = working_rows(repeat.rows)

    def during(phases: pl.Expr, amount: pl.Expr) -> tuple[float | None, float | None]:
        chosen = rows.filter(phases)
        if not (total := chosen.select(amount.sum()).item()):
            return None, None
        seconds = bandwidths(chosen, ["repeat"])["seconds"].item()
        return seconds, rate(total, seconds)

    def has(amount: pl.Expr) -> pl.Expr:
        return amount.sum().over("phase") > 0

    written, read = pl.col("bytes_written"), pl.col("bytes_read")
    # A phase that only syncs finishes the writes of another.
    only_syncs = has(pl.col("sync_seconds")) & ~has(MOVED)
    write_seconds, write_bandwidth = during(has(written) | only_syncs, written)
    read_seconds, read_bandwidth = during(has(read), read)
    train = summarise_training(repeat).get("train")
    return Figures(
        seconds=repeat.manifest.repeats[0].seconds,
        write_seconds=write_seconds,
        read_seconds=read_seconds,
        write_bandwidth=write_bandwidth,
        read_bandwidth=read_bandwidth,
        metadata_rate=during(has(METADATA_CALLS) & ~has(MOVED), METADATA_CALLS)[1],
        utilisation=train.utilisation if train else None,
    )
