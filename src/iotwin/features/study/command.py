"""Planning, starting and resuming studies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iotwin.features.study.cost import Cost, cost_of
from iotwin.features.study.page import status_page
from iotwin.features.study.study_file import Proposal, read_study
from iotwin.page.blocks import Page
from iotwin.plan.scope import located
from iotwin.running.execution import Progress, ignore_progress
from iotwin.running.schedulers import UNNAMED, key_of, settled
from iotwin.running.studies.driver import run_study
from iotwin.running.studies.planning import Design, design, plan_run
from iotwin.running.studies.spec import Site
from iotwin.running.studies.status import run_statuses
from iotwin.running.studies.store import Study, check_new, open_study
from iotwin.running.studies.submitting import check_accepted
from iotwin.running.studies.tables import read_tables
from iotwin.support.output import output_directory
from iotwin.workload.validation import validate


@dataclass(frozen=True)
class PlannedStudy:
    proposal: Proposal
    design: Design
    cost: Cost


def site_changes(
    directory: Path | None,
    targets: Sequence[str] | None = None,
    *,
    launcher: str | None = None,
    scheduler: str | None = None,
    account: str | None = None,
    partition: str | None = None,
    time: str | None = None,
    options: Sequence[str] | None = None,
) -> dict[str, Any]:
    """The keys of a study file that these options of a command line stand for."""
    job = {"account": account, "partition": partition, "time": time, "options": options or None}
    job = {key: value for key, value in job.items() if value is not None}
    changes = {
        "dir": directory and directory.expanduser().absolute(),
        "targets": list(targets) if targets else None,
        "launcher": launcher,
        UNNAMED if scheduler is None else key_of(scheduler): job if scheduler or job else None,
    }
    return {key: value for key, value in changes.items() if value is not None}


def site_from(directory: Path, targets: Sequence[str] | None = None, **options: Any) -> Site:
    """Takes the options of `site_changes`."""
    changes = settled(site_changes(directory, targets, **options), {})
    return validate(Site, changes, "the command line")


def plan_study(source: str | Path, changes: Mapping[str, Any] | None = None) -> PlannedStudy:
    """Checks every setting of a study file or template, and counts the cost. Writes nothing."""
    proposal = read_study(str(source), changes or {})
    manifest = proposal.manifest
    with located(str(source)):
        checked = design(manifest, proposal.settings)
        first = plan_run(manifest, checked.conditions, 1, proposal.rounds)
    if manifest.site.scheduler is not None:
        check_accepted(manifest, first)
    return PlannedStudy(proposal, checked, cost_of(manifest, first, proposal.runs))


def store_study(planned: PlannedStudy, output: Path) -> Study:
    """Makes the study directory, whole or not at all; `resume_study` then runs it."""
    check_new(output)
    proposal, checked = planned.proposal, planned.design
    with output_directory(output, force=False) as draft:
        study = Study(draft, proposal.manifest)
        for number in range(1, proposal.runs + 1):
            plan = plan_run(study.manifest, checked.conditions, number, proposal.rounds)
            study.add(plan, checked.workloads)
        study.write_manifest()
    return open_study(output)


def resume_study(path: Path, *, wait: bool = True, progress: Progress = ignore_progress) -> Page:
    """Runs or submits all that is unfinished, and returns the status."""
    run_study(open_study(path), progress, wait=wait)
    return study_status(path)


def study_status(path: Path) -> Page:
    study = open_study(path)
    return status_page(study, path, run_statuses(study), read_tables(path).left_out)
