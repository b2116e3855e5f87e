"""Running a Workload, once or repeatedly, into Results."""

from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from iotwin.plan.declarations import Binding, count_ranks
from iotwin.plan.plan import Plan, depends_on_layout, lower
from iotwin.running.engine import describe_engine, library_versions
from iotwin.running.execution import (
    Execution,
    Progress,
    RunSettings,
    execute,
    ignore_progress,
    probe_nodes,
)
from iotwin.running.file_systems import file_system_type
from iotwin.running.results.doubts import MISCOUNTED
from iotwin.running.results.stored import FileSystem, Manifest, Results, assemble_results, by_repeat
from iotwin.support.errors import InputError, RunError
from iotwin.workload.model import Workload
from iotwin.workload.totals import totals_json


def run_workload(
    workload: Workload,
    binding: Binding,
    settings: RunSettings,
    workspace: Path,
    *,
    repeat: int = 1,
    progress: Progress = ignore_progress,
) -> tuple[Results, RunError | None]:
    """The results, and the failure that cut them short, if any. See `execute` for `workspace`."""
    if repeat < 1:
        raise InputError("must be at least 1", place="--repeat")
    if repeat > 1 and settings.token is not None:
        raise InputError("cannot be combined with --token, whose files stay", place="--repeat")
    if binding.node_of is None and depends_on_layout(workload):
        nodes = probe_nodes(count_ranks(workload, binding), settings, workspace)
        binding = replace(binding, node_of=nodes)
    plan = lower(workload, binding)
    started = datetime.now(UTC)
    executions: list[Execution] = []
    while len(executions) < repeat and not (executions and executions[-1].failure):
        label = f" ({len(executions) + 1} of {repeat})" if repeat > 1 else ""
        executions.append(execute(plan, settings, workspace, _labelled(progress, label)))
    return results_of(workload, binding, plan, settings, executions, started), executions[
        -1
    ].failure


def results_of(
    workload: Workload,
    binding: Binding,
    plan: Plan,
    settings: RunSettings,
    executions: list[Execution],
    started: datetime,
) -> Results:
    failure = executions[-1].failure
    measurements = [execution.measurement for execution in executions]
    engine = describe_engine()
    manifest = Manifest(
        failure=None if failure is None else str(failure),
        workload=workload.source,
        params=dict(binding.params),
        seed=plan.program.seed,
        ranks=plan.ranks,
        node_of=None if binding.node_of is None else list(binding.node_of),
        hosts=measurements[0].hosts,
        started=started.isoformat(timespec="seconds"),
        time_scale=settings.time_scale,
        null=settings.null,
        oversubscribed=settings.launcher.oversubscribes(plan.ranks),
        mpi=engine["mpi"],
        launcher=settings.launcher.words(plan.ranks),
        file_systems={
            root: FileSystem(path=str(path.absolute()), type=file_system_type(path))
            for root, path in settings.homes.items()
        },
        versions={
            "iotwin": version("iotwin"),
            **library_versions(engine),
            "compiler": engine["compiler"],
        },
        kept=[str(path) for execution in executions for path in execution.scratch.kept],
        warnings=_warnings(plan, settings, executions),
        rules=settings.rules,
        repeats=[],
    )
    layouts = [execution.placement for execution in executions if execution.placement is not None]
    results = assemble_results(manifest, workload, measurements)
    return replace(results, placement=by_repeat(layouts) if layouts else None)


def _labelled(progress: Progress, label: str) -> Progress:
    return lambda stage, done, expected: progress(stage + label, done, expected)


def _warnings(plan: Plan, settings: RunSettings, executions: list[Execution]) -> list[str]:
    warnings = [
        f"{path} was left in place, since iotwin did not create it."
        for execution in executions
        for path in execution.scratch.foreign[:5]
    ]
    if crowding := executions[0].crowding(settings.launcher.ranks_per_node):
        warnings.append(f"--ranks-per-node was not honoured: {crowding}.")
    counted = (totals_json(e.measurement.totals) for e in executions if e.failure is None)
    if not plan.uncertain and any(totals != totals_json(plan.totals) for totals in counted):
        warnings.append(
            f"{MISCOUNTED} planned: some moved less than they were asked "
            "to, or a file had another size than expected."
        )
    return warnings
