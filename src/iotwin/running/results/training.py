"""Accelerator utilisation and samples a second. docs/training.md defines them."""

from dataclasses import dataclass
from statistics import fmean

import polars as pl

from iotwin.plan.declarations import Binding, pass_sizes
from iotwin.running.results.bandwidth import DURATION
from iotwin.running.results.phases import run_seconds
from iotwin.running.results.stored import Results


@dataclass(frozen=True)
class PassSummary:
    """Means over epochs and then over repeats. The errors are None with one repeat."""

    # Of one accelerator in one epoch.
    steps: int
    utilisation: float
    utilisation_standard_error: float | None
    utilisation_by_repeat: list[float]
    utilisation_by_epoch: list[float]
    # The least that the Workload accepts.
    floor: float
    is_fed: bool
    # Of all accelerators together, first steps included.
    samples_per_second: float
    samples_per_second_standard_error: float | None
    samples_per_second_by_repeat: list[float]
    # Of the whole run, so with first steps, checkpoints and the other pass against it.
    share_of_run: float


def summarise_training(results: Results) -> dict[str, PassSummary]:
    """By pass, `train` and perhaps `evaluate`. Empty unless a run of training was completed."""
    manifest, training = results.manifest, results.workload.training
    if training is None or not results.is_complete or manifest.null:
        return {}
    sizes = pass_sizes(results.workload, Binding(manifest.ranks, manifest.seed, manifest.params))
    rank_seconds = manifest.ranks * sum(repeat.seconds for repeat in manifest.repeats)
    summaries = {}
    for name, one in training.passes.items():
        steps, batch = sizes[name]
        rows = results.rows.filter(pl.col("phase").is_in([one.first, one.rest]))
        is_steady = pl.col("phase") == one.rest
        if rows.filter(is_steady).is_empty():
            continue
        computing, lasting = pl.col("compute_seconds").filter(is_steady), DURATION.filter(is_steady)
        epochs = (
            rows.group_by("repeat", "instance", "rank")
            .agg(busy=(computing.sum() / lasting.sum()).fill_nan(0), seconds=DURATION.sum())
            .group_by("repeat", "instance")
            .agg(pl.col("busy").mean(), rate=(float(steps * batch) / pl.col("seconds")).sum())
        )
        repeats, by_epoch = (epochs.group_by(by).mean().sort(by) for by in ("repeat", "instance"))
        busy, rates = repeats["busy"].to_list(), repeats["rate"].to_list()
        summaries[name] = PassSummary(
            steps=steps,
            utilisation=fmean(busy),
            utilisation_standard_error=run_seconds(busy)[1],
            utilisation_by_repeat=busy,
            utilisation_by_epoch=by_epoch["busy"].to_list(),
            floor=training.floor,
            is_fed=fmean(busy) >= training.floor,
            samples_per_second=fmean(rates),
            samples_per_second_standard_error=run_seconds(rates)[1],
            samples_per_second_by_repeat=rates,
            share_of_run=float(rows["compute_seconds"].sum()) / rank_seconds,
        )
    return summaries
