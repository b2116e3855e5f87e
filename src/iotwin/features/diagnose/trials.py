"""Measures a diagnosis's remedies on the job's twin."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.gains import Trial, Trials, judge_trial
from iotwin.features.diagnose.job import Diagnosis
from iotwin.features.diagnose.remedies import (
    REMEDIES,
    apply_remedy,
    synced_before_closing,
    with_aggregators,
)
from iotwin.features.diagnose.striping import narrowest_file
from iotwin.fit import fit_twin
from iotwin.plan.plan import Plan, lower
from iotwin.recording.reading import read_recording
from iotwin.running.execution import Progress, RunSettings, check_runnable, execute
from iotwin.running.launcher import Launcher, available_cores
from iotwin.running.placement.layout import Placement
from iotwin.running.results.doubts import OVERSUBSCRIBED
from iotwin.support.errors import InputError
from iotwin.support.units import counted
from iotwin.transform.variant import Change, transform
from iotwin.workload.model import Workload
from iotwin.workload.totals import moved_bytes

# Fewer ranks hardly share a file.
_LEAST_RANKS = 4
# The twin is shrunk until a run takes about this long, as judged by a pilot with this many calls.
_RUN_SECONDS, _PILOT_CALLS = 3.0, 2000
_UNTRIABLE = {
    "slow_target": "a twin's files would lie on other targets; 'iotwin study' tests targets.",
    "straggler": "a twin would run on other nodes, and at another time.",
    "rank_imbalance": "only the application can say how its data may be divided.",
    "metadata": "only the application can say which files may be joined or kept open.",
    "amplification": "a twin does not know the holes in the application's file views.",
    "data_sieving": "a twin does not know the holes in the application's file views.",
    "read_amplification": "a log does not say which parts of its chunks the application wanted.",
    "redundant_writes": "only the application can say which of its writes are not needed.",
    "collective_wait": "only the application can say how its work and pieces may be divided.",
    "missing_files": "only the application can say where it need not look.",
    "directory_churn": "only the application can say where its scratch files may lie.",
    "starved_consumer": "only the application can say how many readers it may have.",
    "crowded_target": "a twin's files would lie on other targets.",
}


@dataclass(frozen=True)
class TrialSettings:
    """Without `ranks`, the twin has the job's, but no more than this machine has cores, or 4."""

    directory: Path
    ranks: int | None = None
    max_bytes: int = 256 * 2**20
    repeat: int = 5
    launcher: str | None = None
    seed: int = 1


@dataclass(frozen=True, eq=False)
class _Variant:
    plan: Plan
    settings: RunSettings
    seconds: list[float] = field(default_factory=list)

    def run(self) -> float:
        workspace = self.settings.launcher.workspace()
        return execute(self.plan, self.settings, workspace).checked().measurement.seconds


def try_remedies(
    job: Diagnosis, activity: Activity, trial: TrialSettings, progress: Progress
) -> Trials:
    """Each round runs every variant once, in a seeded order."""
    if trial.repeat < 3:
        raise InputError("must be at least 3", place="--repeat")
    if trial.max_bytes < 1:
        raise InputError("must be at least 1 byte", place="--max-bytes")
    kinds = [finding.kind for finding in job.faults]
    trials = {kind: Trial(kind, _UNTRIABLE[kind]) for kind in kinds if kind in _UNTRIABLE}
    if len(trials) == len(kinds):
        return Trials(0, 0, trial.seed, list(trials.values()), [])

    progress("Fitting the twin", 0, 0)
    settings = RunSettings({"": trial.directory}, Launcher(trial.launcher), time_scale=0)
    twin, losses = _fitted_twin(activity, trial, settings)
    original = _variant(twin, settings)
    pairs = {}
    for kind in (kind for kind in kinds if kind not in trials):
        try:
            pairs[kind] = _pair(kind, twin, original, activity)
        except InputError as error:
            trials[kind] = Trial(kind, f"{error.cause}.")

    variants = list(dict.fromkeys(side for _, *sides in pairs.values() for side in sides))
    _run_rounds(variants, trial, progress)
    for kind, (change, before, after) in pairs.items():
        trials[kind] = judge_trial(kind, change, before.seconds, after.seconds)
    ranks = original.plan.ranks
    if settings.launcher.oversubscribes(ranks):
        losses.append(OVERSUBSCRIBED)
    moved = moved_bytes(original.plan.totals)
    return Trials(ranks, moved, trial.seed, [trials[kind] for kind in kinds], losses)


def _variant(twin: Workload, settings: RunSettings) -> _Variant:
    plan = lower(synced_before_closing(twin))
    check_runnable(plan, settings)
    return _Variant(plan, settings)


def _fitted_twin(
    activity: Activity, trial: TrialSettings, settings: RunSettings
) -> tuple[Workload, list[str]]:
    # Remedies act on patterns, which a fit to the counters gives and a replay of DXT does not.
    whole = fit_twin([read_recording(activity.recording.path)]).workload
    whole = whole.model_copy(update={"seed": trial.seed})
    ranks = trial.ranks or min(activity.ranks, max(available_cores(), _LEAST_RANKS))
    change = Change(ranks=None if ranks == activity.ranks else ranks, max_bytes=trial.max_bytes)
    fitted = transform(whole, change)

    calls = sum(layer.reads + layer.writes + layer.syncs for layer in fitted.plan.totals.values())
    share = 1.0 if calls <= _PILOT_CALLS else _PILOT_CALLS / calls
    while True:
        scaled = transform(fitted.workload, Change(volume=share)) if share < 1 else fitted
        # The pilot also warms what a first run would otherwise pay for.
        seconds = _variant(scaled.workload, settings).run()
        if share == 1 or seconds > _RUN_SECONDS / 2:
            return scaled.workload, list(dict.fromkeys([*fitted.losses, *scaled.losses]))
        share = min(share * min(_RUN_SECONDS / seconds, 100), 1.0)


def _pair(
    kind: str, twin: Workload, original: _Variant, activity: Activity
) -> tuple[str, _Variant, _Variant]:
    """What is changed, and the variants before and after."""
    if kind == "few_aggregators":
        original = _variant(apply_remedy(twin, with_aggregators(1)), original.settings)
        remedy = with_aggregators(original.plan.ranks)
        after = _variant(apply_remedy(twin, remedy), original.settings)
        return f"{remedy.change} instead of 1", original, after
    if kind != "narrow_striping":
        remedy = REMEDIES[kind]
        return remedy.change, original, _variant(apply_remedy(twin, remedy), original.settings)
    had, usable = narrowest_file(activity)
    counts = had, min(usable, had * max(original.plan.ranks, 2))
    before, after = (
        _variant(twin, replace(original.settings, placement=Placement(stripes=count)))
        for count in counts
    )
    return f"{counted(counts[1], 'stripe')} instead of {had}", before, after


def _run_rounds(variants: Sequence[_Variant], trial: TrialSettings, progress: Progress) -> None:
    shuffler = random.Random(trial.seed)
    runs = [run for _ in range(trial.repeat) for run in shuffler.sample(variants, len(variants))]
    for done, variant in enumerate(runs):
        progress("Trying remedies", done, len(runs))
        variant.seconds.append(variant.run())
