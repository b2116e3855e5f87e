"""Running one instance, and finding the target of each of its measures."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import Plan, depends_on_layout, lower
from iotwin.running.execution import Execution, RunSettings, execute, probe_nodes
from iotwin.running.file_systems import file_system_type
from iotwin.running.placement.placer import can_stripe
from iotwin.running.results.bandwidth import MOVED
from iotwin.running.results.cache import cache_use
from iotwin.running.results.doubts import MEMORY_FILE_SYSTEMS
from iotwin.running.results.phases import working_rows
from iotwin.running.results.stored import Results
from iotwin.running.runs import results_of
from iotwin.running.studies.siting import hosts_for, settings_for, settings_of
from iotwin.running.studies.spec import Shape
from iotwin.running.studies.store import Condition, Instance, Outcome, Run, Study, now
from iotwin.support.errors import RunError
from iotwin.support.text import legible
from iotwin.support.units import counted

_KEPT_COLUMNS = (
    *("rank", "phase", "start", "end", "bytes_read", "bytes_written", "reads", "writes"),
    *("sampled_pages", "cached_pages"),
)


def measure(
    study: Study,
    run: Run,
    condition: Condition,
    instance: Instance,
    *,
    attempt: int,
    allocated: Sequence[str],
) -> tuple[Outcome, pl.DataFrame, Results | None]:
    """With the instance's Results, if the study keeps them."""
    shape, workload = condition.shape, study.workload(condition)
    hosts = hosts_for(allocated, shape.nodes, instance.node_turn)
    settings = settings_for(study.manifest, shape, instance.turn, hosts)
    binding = Binding(ranks=shape.ranks, params=condition.open_params)
    if depends_on_layout(workload):
        binding = replace(binding, node_of=probe_nodes(shape.ranks, settings, run.directory))
    plan = lower(workload, binding)
    settings = settings_of(plan, settings, durable=condition.durable)
    started = now()
    execution = execute(plan, settings, run.directory).checked()
    _check_nodes(execution, shape)

    layouts = execution.placement
    # Storage that hides its targets is one target.
    whole = None if layouts is not None or can_stripe(study.site.dir) else str(study.site.dir)
    rows = _with_targets(working_rows(execution.measurement.rows), plan, layouts, whole)

    def common(column: str) -> int | None:
        values = [] if layouts is None else layouts[column].unique().to_list()
        return values[0] if len(values) == 1 else None

    by_file = [] if layouts is None else layouts["targets"].to_list()
    listed = list(dict.fromkeys(target for targets in by_file for target in targets))
    uses = cache_use([execution.measurement.observation], workload)
    outcome = Outcome(
        attempt=attempt,
        started=started,
        stripe_count=common("stripe_count"),
        stripe_size=common("stripe_size"),
        targets=listed if whole is None else [whole],
        oversubscribed=settings.launcher.oversubscribes(shape.ranks),
        unsynced=any(use.has_unstored_writes for use in uses.values()),
        cached_phases=[phase for phase, use in uses.items() if use.has_cached_reads],
        in_memory=_lies_in_memory(settings, listed),
    )
    results = None
    if study.manifest.keeps_results:
        results = results_of(workload, binding, plan, settings, [execution], started)
    return outcome, rows.select(*_KEPT_COLUMNS, "target", node="host", visit="instance"), results


def _lies_in_memory(settings: RunSettings, targets: Sequence[str]) -> bool:
    homes = [home for home in map(settings.placement.directory_of, targets) if home.is_dir()]
    kinds = map(file_system_type, homes or settings.directories.values())
    return any(kind in MEMORY_FILE_SYSTEMS for kind in kinds)


def _check_nodes(execution: Execution, shape: Shape) -> None:
    cause = execution.crowding(shape.ranks_per_node)
    if (found := len(execution.measurement.hosts)) != shape.nodes:
        cause = f"the launcher put the ranks on {counted(found, 'node')} instead of {shape.nodes}"
    if cause is not None:
        raise RunError(
            cause, remedy="Use mpiexec, or an allocation with as many ranks on every node."
        )


def _with_targets(
    rows: pl.DataFrame, plan: Plan, layouts: pl.DataFrame | None, whole: str | None
) -> pl.DataFrame:
    """The target is null unless it is certain where all of a row's bytes went."""
    if layouts is None:
        return rows.with_columns(target=pl.lit(legible(whole), pl.String))
    single = pl.when(pl.col("targets").list.len() == 1).then(pl.col("targets").list.first())
    known = layouts.select("family", "file_index", target=single)
    if known["target"].n_unique() > 1 and not _one_file_to_a_row(rows, plan):
        known = known.clear()
    joined = rows.join(known, on=("family", "file_index"), how="left", maintain_order="left")
    return joined.with_columns(target=pl.when(MOVED > 0).then("target"))


def _one_file_to_a_row(rows: pl.DataFrame, plan: Plan) -> bool:
    """A row names only the last file that it touched; then the sums by file do not come out."""
    spaces = {family.name: family.space for family in plan.program.families}
    written = rows.filter(pl.col("bytes_written") > 0)
    space = pl.col("family").replace_strict(spaces, return_dtype=pl.Int64)
    counted = written.group_by(space, "file_index").agg(pl.col("bytes_written").sum())
    planned = {
        (files.family.space, index, size)
        for files in plan.files
        for index, size in zip(
            files.use.index.tolist(), files.use.bytes_written.tolist(), strict=True
        )
        if size
    }
    return set(counted.rows()) == planned
