"""`suite run`: a suite as a study, in which each round is a run."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from iotwin.running.execution import Progress, ignore_progress
from iotwin.running.placement.assignment import NoStriping
from iotwin.running.results.kit import read_conditions
from iotwin.running.studies.driver import run_study
from iotwin.running.studies.planning import Design, Setting, design, plan_run
from iotwin.running.studies.spec import Schedule, Site
from iotwin.running.studies.store import (
    Manifest,
    RunPlan,
    Study,
    is_study,
    make_manifest,
    open_study,
)
from iotwin.running.studies.submitting import check_accepted
from iotwin.running.suites.description import DESCRIPTION, Suite
from iotwin.running.suites.file import read_suite
from iotwin.running.suites.planning import plan_suite
from iotwin.running.suites.results import CONDITIONS, STUDY, is_suite_results, read_description
from iotwin.support.errors import InputError
from iotwin.support.output import is_taken, output_directory
from iotwin.support.text import is_one_line, legible
from iotwin.workload.validation import validate


@dataclass(frozen=True)
class CheckedSuite:
    """A suite that can run on one site. `design` has a condition for each setting not skipped."""

    suite: Suite
    manifest: Manifest
    design: Design
    skip_striping: bool

    def rounds(self) -> list[RunPlan]:
        every = self.suite.settings(skip_striping=self.skip_striping)
        pairs = list(zip(every, self.design.conditions, strict=True))
        due = {
            number: [condition for (entry, _), condition in pairs if number <= entry.repeats]
            for number in range(1, self.suite.rounds + 1)
        }
        return [plan_run(self.manifest, some, number, 1) for number, some in due.items() if some]


def check_suite(
    source: Path, site: Site, *, spacing: str | None = None, skip_striping: bool = False
) -> CheckedSuite:
    """Checks every setting against the site. Writes nothing."""
    planned = plan_suite(read_suite(source))
    suite = planned.suite
    timing = {"seed": suite.seed, "spacing": spacing or 0, "shift_limit": "off"}
    site = site.model_copy(update={"time_scale": suite.time_scale})
    manifest = make_manifest(site, validate(Schedule, timing, "--spacing"), suite.name, Path())
    manifest = manifest.model_copy(update={"keeps_results": True})
    # Every repeat of a setting gets the same targets, as in a kit.
    start = {"start_target": 0} if site.targets else {}
    settings = [
        Setting(
            planned.workloads[setting.digest],
            name=entry.title(setting),
            shape=setting.shape.model_copy(update=start),
            durable=entry.rules.durable,
        )
        for entry, setting in suite.settings(skip_striping=skip_striping)
    ]
    if not settings:
        raise InputError("leaves no setting to run", place="--skip-striping")
    try:
        checked = CheckedSuite(suite, manifest, design(manifest, settings), skip_striping)
    except NoStriping as error:
        error.remedy = f"{error.remedy} --skip-striping leaves out settings with stripes.".strip()
        raise
    if site.scheduler is not None:
        check_accepted(manifest, checked.rounds()[0])
    return checked


def run_suite(
    checked: CheckedSuite,
    output: Path,
    label: str,
    *,
    wait: bool = True,
    progress: Progress = ignore_progress,
) -> None:
    """Runs or submits what `output` lacks, having made it if need be."""
    if not is_one_line(label):
        raise InputError("must be one line of text", place="--label")
    site = checked.manifest.site
    conditions = {
        "label": label,
        "skip_striping": str(checked.skip_striping).lower(),
        "directory": str(site.dir),
        **{f"directory:{root}": str(path) for root, path in site.roots.items()},
        "targets": " ".join(os.path.abspath(t) if os.path.isdir(t) else t for t in site.targets),
    }
    conditions = legible(conditions)
    if is_suite_results(output):
        _take_up(checked, output, conditions)
    else:
        _begin(checked, output, conditions)
    run_study(open_study(output / STUDY), progress, wait=wait, resume="the same command")


def _begin(checked: CheckedSuite, output: Path, conditions: dict[str, str]) -> None:
    if is_taken(output):
        raise InputError("holds no results of a suite", place=output, remedy="Choose another -o.")
    with output_directory(output, force=False) as draft:
        (draft / DESCRIPTION).write_text(checked.suite.text())
        (draft / CONDITIONS).write_text("".join(f"{k}={v}\n" for k, v in conditions.items()))
        study = Study(draft / STUDY, checked.manifest)
        for plan in checked.rounds():
            study.add(plan, checked.design.workloads)
        study.write_manifest()


def _take_up(checked: CheckedSuite, output: Path, conditions: dict[str, str]) -> None:
    """What is measured must be as it was. How it is launched, or for how long, may change."""

    def refusal(cause: str) -> InputError:
        return InputError(cause, place=output, remedy="Choose another -o to begin anew.")

    if read_description(output).digest != checked.suite.digest:
        raise refusal("holds results of another suite, or the suite or a Workload has changed")
    if not is_study(output / STUDY):
        raise refusal("was begun by a kit, whose run.sh continues it")
    earlier = read_conditions(output / CONDITIONS)
    for name in earlier | conditions:
        if earlier.get(name) != conditions.get(name):
            was, given = earlier.get(name, ""), conditions.get(name, "")
            raise refusal(f"was begun with the {name} '{was}', not '{given}'")
    study = open_study(output / STUDY)
    kept = {"id": study.manifest.id, "created": study.manifest.created}
    if (manifest := checked.manifest.model_copy(update=kept)) != study.manifest:
        replace(study, manifest=manifest).write_manifest(force=True)
