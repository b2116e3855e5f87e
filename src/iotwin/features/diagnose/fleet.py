"""Storage targets scored across many jobs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from iotwin.features.diagnose.job import Diagnosis, TargetRates
from iotwin.page.findings import Target

# Of each file system, only the latest jobs that give this many measures are scored.
MOST_MEASURES = 500_000
STATISTICS = ("min", "median", "mean", "max")

Standing = Literal["slow_across_jobs", "slow_in_some_jobs", "normal", "undecided"]
_ORDER = ("slow_across_jobs", "slow_in_some_jobs", "undecided", "normal")


@dataclass(frozen=True)
class TargetScore:
    """LEB is a target's rate over the best in the same job; PEB, over the best in any job of the
    same program, ranks and pattern. `slow_in` counts the jobs whose own diagnosis accuses it."""

    file_system: str
    id: Target
    jobs: int
    slow_in: int
    leb: dict[str, float]
    peb: dict[str, float]
    verdict: Standing


def score_targets(jobs: Sequence[Diagnosis]) -> list[TargetScore]:
    """The worst first."""
    systems: dict[str, dict[tuple[int, float], TargetRates]] = defaultdict(dict)
    for job in sorted(jobs, key=lambda job: -job.start):
        for rates in job.rates:
            # Copies of one log are one witness.
            systems[rates.system].setdefault((job.job_id, job.start), rates)
    scores = [s for system, rates in systems.items() for s in _score(system, [*rates.values()])]
    return sorted(scores, key=lambda score: (_ORDER.index(score.verdict), score.leb["median"]))


def _score(system: str, measured: Sequence[TargetRates]) -> list[TargetScore]:
    import polars as pl

    from iotwin.running.results.bandwidth import pair_scores
    from iotwin.running.results.verdicts import judge_components

    sizes = np.array([len(rates.targets) for rates in measured])
    kept = max(int(np.searchsorted(np.cumsum(sizes), MOST_MEASURES, side="right")), 1)
    # Oldest first, which is how a fault that comes and goes is told.
    latest, sizes = measured[:kept][::-1], sizes[:kept][::-1]
    # Codes stand for names, which keeps the table small.
    targets, codes = np.unique(np.concatenate([r.targets for r in latest]), return_inverse=True)
    settings = np.unique([rates.setting for rates in latest], return_inverse=True)[1]
    pairs = pl.DataFrame(
        {
            "run": np.repeat(np.arange(kept), sizes),
            "setting": np.repeat(settings, sizes),
            "target": codes,
            "bytes": np.concatenate([rates.bytes_per_second for rates in latest]),
        }
    ).with_columns(instance=pl.col("run"), node=pl.lit(0), seconds=pl.lit(1.0))
    accused = Counter(target for rates in latest for target in set(rates.slow))
    names: list[Target] = targets.tolist()
    scores = []
    for row in judge_components(pair_scores(pairs))["target"].iter_rows(named=True):
        target = names[int(row["id"])]
        verdict: Standing = "normal" if row["verdict"] == "normal" else "undecided"
        if row["verdict"] == "slow":
            verdict = "slow_across_jobs"
        elif row["verdict"] == "transient" or accused[target]:
            verdict = "slow_in_some_jobs"
        leb, peb = ({name: row[f"{of}_{name}"] for name in STATISTICS} for of in ("leb", "peb"))
        scores.append(
            TargetScore(system, target, row["measures"], accused[target], leb, peb, verdict)
        )
    return scores
