"""From settings to the plan of a run: all checked and counted before anything starts."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.generate.presets import all_presets
from iotwin.plan.declarations import count_ranks
from iotwin.plan.plan import Plan, lower
from iotwin.running.execution import check_runnable
from iotwin.running.scratch import named_roots, refuse_unused_roots
from iotwin.running.studies.siting import settings_for, settings_of, turns_of
from iotwin.running.studies.spec import MAX_INSTANCES, Shape
from iotwin.running.studies.store import Condition, Instance, Manifest, RunPlan, digest_of
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError
from iotwin.workload.file import format_workload
from iotwin.workload.model import Workload


@dataclass(frozen=True)
class Setting:
    """`name` stands for the Workload in tables."""

    workload: str | Workload
    name: str | None = None
    params: Mapping[str, object] = field(default_factory=dict)
    shape: Shape = field(default_factory=Shape)
    durable: bool = False


@dataclass(frozen=True)
class Design:
    conditions: list[Condition]
    # The text of each Workload, by digest.
    workloads: dict[str, str]


def design(manifest: Manifest, settings: Sequence[Setting]) -> Design:
    if not settings:
        raise InputError("a run needs at least one setting")
    conditions, workloads = [], {}
    roots: set[str] = set()
    lowered: dict[object, tuple[Plan, str, bool]] = {}
    for setting in settings:
        params = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in setting.params.items()
        }
        source, shape = setting.workload, setting.shape
        named = source if isinstance(source, str) else source.source
        identity = source if isinstance(source, str) else id(source)
        key = (identity, *params.items(), shape.nodes, shape.ranks_per_node)
        if key not in lowered:
            lowered[key] = _load(manifest, source, params, shape)
        plan, text, is_bound = lowered[key]
        roots |= named_roots(plan)
        run_settings = settings_of(plan, settings_for(manifest, shape, 0), durable=setting.durable)
        if manifest.site.scheduler is None:
            run_settings.launcher.check_nodes(shape.ranks)
        check_runnable(plan, run_settings)
        workloads[digest := digest_of(text)] = text
        conditions.append(
            Condition(
                workload=setting.name
                or (named if isinstance(source, str) else f"{named} {digest}"),
                digest=digest,
                params=params,
                is_bound=is_bound,
                shape=shape,
                durable=setting.durable,
                bytes_written=sum(layer.bytes_written for layer in plan.totals.values()),
                bytes_read=sum(layer.bytes_read for layer in plan.totals.values()),
                disk_bytes=plan.disk_bytes,
                compute_seconds=plan.compute_seconds * manifest.site.time_scale,
            )
        )
    refuse_unused_roots(manifest.site.roots, roots)
    return Design(conditions, workloads)


def own_ranks(manifest: Manifest, source: str, params: Mapping[str, str]) -> int:
    """The number that a Workload has when none is imposed on it."""
    return count_ranks(*load_workload(source_in(manifest.base, source), params=params))


def source_in(base: Path, source: str) -> str:
    """A file below `base`, or else a preset."""
    path = base / source
    return str(path) if path.is_file() or path.suffix else source


def _load(
    manifest: Manifest, source: str | Workload, params: dict[str, str], shape: Shape
) -> tuple[Plan, str, bool]:
    is_preset = False
    if isinstance(source, str):
        is_preset = source in all_presets() and not (manifest.base / source).is_file()
        source = source_in(manifest.base, source)
    workload, _ = load_workload(source, ranks=shape.ranks, params=params)
    binding = shape.binding({} if is_preset else params)
    return lower(workload, binding), format_workload(workload), is_preset


def plan_run(manifest: Manifest, conditions: list[Condition], number: int, rounds: int) -> RunPlan:
    if not 1 <= rounds * len(conditions) <= MAX_INSTANCES:
        raise InputError(f"a run has from 1 to {MAX_INSTANCES:,} instances")
    schedule = manifest.schedule
    chance = random.Random(f"{schedule.seed} run {number}")
    visits = range((number - 1) * rounds, number * rounds)
    turns = [
        _turns(f"{schedule.seed} {index}", turns_of(manifest, one.shape), visits, schedule.shuffle)
        for index, one in enumerate(conditions)
    ]
    instances = []
    for round_ in range(rounds):
        order = list(range(len(conditions)))
        if schedule.shuffle:
            chance.shuffle(order)
        instances += [
            Instance(
                round=round_ + 1,
                condition=index,
                turn=turns[index][round_],
                node_turn=chance.randrange(2**31) if schedule.shuffle else 0,
            )
            for index in order
        ]
    return RunPlan(conditions=conditions, instances=instances)


def _turns(seed: str, period: int, visits: range, shuffle: bool) -> list[int]:
    """Random, yet each of `period` places is taken once before any is taken again. Every node so
    meets every target equally often, which is what lets the two be judged apart."""
    turns = []
    for cycle in range(visits[0] // period, visits[-1] // period + 1):
        places = list(range(cycle * period, (cycle + 1) * period))
        if shuffle:
            random.Random(f"{seed} {cycle}").shuffle(places)
        turns += places
    return turns[visits[0] % period :][: len(visits)]
