"""`tune`: searching by running, resuming a search, and replaying one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from iotwin.features.tune.as_study import (
    TuneState,
    finish_search,
    read_state,
    recorded_trials,
    refuse_lost_batches,
    write_state,
)
from iotwin.features.tune.measurements import Place, select_series
from iotwin.features.tune.pages.tuning import Tuned, tuning_page
from iotwin.features.tune.replay import replay
from iotwin.features.tune.search import MAX_SETTINGS, Budget, usual_settings
from iotwin.features.tune.space import Space, candidates_of
from iotwin.features.tune.sweeps import read_sweeps
from iotwin.page.blocks import Page
from iotwin.running.execution import Progress, ignore_progress
from iotwin.running.file_systems import nearest_existing
from iotwin.running.placement.directory_layout import read_directory_layout
from iotwin.running.studies.spec import Schedule, Site
from iotwin.running.studies.store import Study, check_new, make_manifest, open_study
from iotwin.running.studies.tables import read_tables
from iotwin.support.errors import InputError
from iotwin.support.output import output_directory
from iotwin.support.units import counted


@dataclass(frozen=True)
class Allowance:
    """What a user allows; `Budget` explains the fields."""

    settings: int | None = None
    repeats: int = 10
    runs: int | None = None
    node_hours: float | None = None

    def budget(self, places: Sequence[Place]) -> Budget:
        settings = usual_settings(places) if self.settings is None else self.settings
        if self.settings is None and self.runs is not None:
            # About two thirds of the runs explore; the rest repeat and confirm.
            settings = max(self.runs // 5, 3)
        return Budget(min(settings, len(places)), self.repeats, self.runs, self.node_hours)


def start_tuning(
    space: Space,
    site: Site,
    output: Path,
    allowance: Allowance,
    *,
    phase: str | None = None,
    seed: int = 1,
) -> list[str]:
    """Checks every setting and makes the study, which `finish_tuning` runs. Returns remarks."""
    check_new(output)
    # Batches differ by design, so a change of bandwidth within one is no reason to leave it out.
    manifest = make_manifest(site, Schedule(seed=seed, shift_limit=None), space.workload, Path())
    layout = read_directory_layout(nearest_existing(site.dir))
    candidates = candidates_of(space, manifest, layout, phase)
    budget = allowance.budget([candidate.place for candidate in candidates.found])
    state = TuneState(
        budget=budget, phase=phase, candidates=candidates.found, workloads=candidates.workloads
    )
    with output_directory(output, force=False) as draft:
        write_state(draft, state)
        Study(draft, manifest).write_manifest()
    most = min(budget.runs or budget.settings * budget.repeats, budget.settings * budget.repeats)
    settings = f"{budget.settings:,} of {counted(len(candidates.found), 'setting')}"
    return [*candidates.cautions, f"Trying up to {settings}, in at most {counted(most, 'run')}."]


def finish_tuning(directory: Path, progress: Progress = ignore_progress) -> Page:
    """Runs what is left of a search; of a finished one, nothing."""
    read_state(directory)
    finish_search(open_study(directory), progress)
    return tuning_result(directory)


def tuning_result(directory: Path) -> Page:
    """Of a search that has finished."""
    state, study = read_state(directory), open_study(directory)
    refuse_lost_batches(study, len(state.batches))
    outcome = state.search().outcome(recorded_trials(study, state))
    site = study.manifest.base / study.site.dir
    cautions = read_tables(directory).cautions
    spent = sum(trial.node_seconds for trial in outcome.trials) / 3600
    if len({trial.setting for trial in outcome.trials}) < 2:
        cautions.append("The budget allowed nothing but the default to be tried.")
    if state.budget.node_hours is not None and spent > state.budget.node_hours:
        cautions.append(f"Runs took longer than foreseen, and used {spent:.3g} node-hours.")
    return tuning_page(
        Tuned(
            study.manifest.name,
            outcome,
            [candidate.place for candidate in state.candidates],
            [candidate.choices for candidate in state.candidates],
            read_directory_layout(site) if site.is_dir() else None,
            cautions=cautions,
        )
    )


def replay_tuning(
    inputs: Sequence[Path],
    allowance: Allowance,
    *,
    from_name: str | None = None,
    where: Mapping[str, str] | None = None,
    seed: int = 1,
) -> Page:
    """The default is the recorded setting with the fewest nodes, ranks and stripes."""
    sweeps = read_sweeps(inputs, from_name)
    found = select_series(sweeps.series(), where or {})
    series = max(found, key=lambda one: len(one.points))
    points = list(series.points)
    jobs = {(p.place.nodes, p.ranks, p.place.stripe_count): p for p in points}
    cautions = list(sweeps.cautions)
    if len(found) > 1:
        cautions.append(f"Only '{series.name}' is replayed; --where NAME=VALUE selects another.")
    if len(jobs) < len(points):
        cautions.append("Of settings recorded at several volumes, only the largest is replayed.")
    points = list(jobs.values())
    if not 2 <= len(points) <= MAX_SETTINGS:
        raise InputError(
            f"a replay takes 2 to {MAX_SETTINGS:,} settings, and these have {len(points):,}",
            place=inputs[0],
            remedy="If the stripe counts are only in the files' names, give --from-name.",
        )
    places = [point.place for point in points]
    outcome = replay(points, 0, allowance.budget(places), seed)
    drawn = [trial.setting for trial in outcome.trials]
    if any(drawn.count(index) > len(point.repeats) for index, point in enumerate(points)):
        cautions.append("Some recorded repeats were drawn twice, so the interval is too narrow.")
    names = {"nodes": "nodes", "ranks_per_node": "ranks_per_node", "stripes": "stripe_count"}
    varied = {k: v for k, v in names.items() if len({getattr(place, v) for place in places}) > 1}
    choices = [{k: str(getattr(place, v)) for k, v in varied.items()} for place in places]
    means = [point.mean for point in points]
    return tuning_page(
        Tuned("recorded measurements", outcome, places, choices, None, means, cautions)
    )
