"""From a suite file to its settings, each with the Workload that it runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import ceil, prod
from typing import Any

from iotwin.plan.declarations import Binding, count_ranks
from iotwin.plan.plan import lower_for_any_layout
from iotwin.plan.scope import located
from iotwin.running.rules import Rules
from iotwin.running.studies.planning import source_in
from iotwin.running.studies.spec import MAX_INSTANCES, MAX_SETTINGS, Shape
from iotwin.running.studies.store import digest_of
from iotwin.running.suites.description import DescribedEntry, Setting, Suite
from iotwin.running.suites.file import Conditions, Entry, Requirements, SuiteFile
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError
from iotwin.transform.concealing import is_concealed, struck
from iotwin.transform.ranks import Scaling
from iotwin.transform.variant import Change, bound, transform
from iotwin.workload.backends import Api
from iotwin.workload.file import format_workload, parse_workload
from iotwin.workload.model import HeldMemory, Workload
from iotwin.workload.validation import Model, validate


@dataclass(frozen=True)
class PlannedSuite:
    suite: Suite
    # By digest, with ranks and parameters written into them.
    workloads: dict[str, Workload]


def plan_suite(file: SuiteFile) -> PlannedSuite:
    counts = [prod(map(len, entry.vary.values())) for entry in file.workloads]
    rounds = max(entry.repeats or file.repeats for entry in file.workloads)
    if sum(counts) > min(MAX_SETTINGS, MAX_INSTANCES // rounds):
        raise InputError(
            f"{sum(counts):,} settings in {rounds:,} repeats are too many",
            place=file.place("workloads"),
            remedy=f"The limits are {MAX_SETTINGS:,} settings and {MAX_INSTANCES:,} runs.",
        )
    entries, workloads = [], {}
    for position, entry in enumerate(file.workloads):
        rules = file.rules.overridden_by(entry.rules)
        settings: list[Setting] = []
        scalings = set()
        with located(file.place("workloads", position)):
            if rules.repeats_within and (entry.repeats or file.repeats) < 2:
                raise InputError("'repeats_within' needs at least 2 repeats")
            if entry.require.utilisation and not file.time_scale:
                raise InputError("'utilisation' needs compute gaps, which 'time_scale: 0' drops")
            for values, shape, variant in _variants(file, entry, rules):
                workloads[variant.digest] = variant.workload
                scalings.add(variant.scaling)
                settings.append(
                    Setting(
                        number=sum(counts[:position]) + len(settings) + 1,
                        values=values,
                        shape=shape,
                        digest=variant.digest,
                        losses=variant.losses,
                    )
                )
        entries.append(
            DescribedEntry(
                name=entry.name,
                weight=entry.weight,
                require=entry.require,
                repeats=entry.repeats or file.repeats,
                rules=rules,
                scaling=next(filter(None, scalings), None),
                settings=settings,
            )
        )
    suite = Suite(name=file.name, seed=file.seed, time_scale=file.time_scale, entries=entries)
    return PlannedSuite(suite, workloads)


@dataclass(frozen=True)
class _Variant:
    workload: Workload
    digest: str
    scaling: Scaling | None
    losses: list[str]


def _variants(
    file: SuiteFile, entry: Entry, rules: Rules
) -> Iterator[tuple[dict[str, str], Shape, _Variant]]:
    combinations = _combinations(entry)
    source = source_in(file.base, entry.workload)

    @cache
    def original(*params: tuple[str, str]) -> Workload:
        workload, binding = load_workload(source, params=dict(params))
        return bound(workload, replace(binding, ranks=count_ranks(workload, binding)))

    @cache
    def variant(ranks: int, most: int, api: Api | None, *params: tuple[str, str]) -> _Variant:
        workload, change, losses = original(*params), Change(api=api), []
        if ranks != workload.ranks:
            is_graph = workload.graph is not None and not workload.steps
            scaling = entry.scaling or ("strong" if is_graph else "weak")
            change = replace(change, ranks=ranks, scaling=scaling)
        if change != Change():
            # A kit must not tell of a job that none of its settings runs.
            conceal = most < count_ranks(workload, Binding())
            changed = transform(workload, change, conceal=conceal)
            workload, losses = changed.workload, changed.losses
            if conceal and is_concealed(workload):
                losses = list(map(struck, losses))
        _check_figures(workload, entry.require)
        # As a run will read and store it, so that its results have the same digest.
        text = format_workload(_holding(workload, rules.memory_full))
        workload = parse_workload(text).located(workload.source)
        return _Variant(workload, digest_of(format_workload(workload)), change.scaling, losses)

    every = [conditions for _, conditions, _ in combinations]
    shapes = [
        _shape(conditions, every, count_ranks(original(*params.items()), Binding()))
        for _, conditions, params in combinations
    ]
    most = max(shape.ranks for shape in shapes)
    for (values, conditions, params), shape in zip(combinations, shapes, strict=True):
        yield values, shape, variant(shape.ranks, most, conditions.api, *params.items())


def _check_figures(workload: Workload, require: Requirements) -> None:
    """A threshold on what the Workload never does would fail every system, after it has run."""
    lacking = ["utilisation"] * (workload.training is None)
    if require.write_bandwidth or require.read_bandwidth:
        plan = lower_for_any_layout(workload, Binding())
        if not plan.uncertain:
            layers = plan.totals.values()
            lacking += ["write_bandwidth"] * (not any(one.bytes_written for one in layers))
            lacking += ["read_bandwidth"] * (not any(one.bytes_read for one in layers))
    for name in (name for name in lacking if getattr(require, name)):
        raise InputError(f"'require' names {name}, but this Workload has no such figure")


def _holding(workload: Workload, share: float | None) -> Workload:
    """With as much of each node's memory held as the rule asks for, unless it holds more."""
    if share is None:
        return workload
    own, percent = workload.hold_memory, ceil(round(100 * share, 6))
    if own is not None and isinstance(own.percent, int) and own.percent >= percent:
        return workload
    return workload.but(hold_memory=HeldMemory(percent=percent)).located(workload.source)


def _combinations(entry: Entry) -> list[tuple[dict[str, str], Conditions, dict[str, str]]]:
    """The varied values of each setting, its conditions and its Workload's parameters."""
    fixed = entry.model_dump(include=entry.model_fields_set & Conditions.model_fields.keys())
    for name in entry.vary:
        if name in fixed or name in entry.params:
            raise InputError(f"'{name}' is both fixed and varied")
        if name == "ranks":
            raise InputError("vary 'nodes' or 'ranks_per_node' instead of 'ranks'")
    found = []
    for combination in product(*entry.vary.values()):
        values = dict(zip(entry.vary, combination, strict=True))
        params = entry.params | values
        chosen = {name: params.pop(name) for name in values if name in Conditions.model_fields}
        found.append((values, _validated(Conditions, fixed | chosen), params))
    if len({(conditions, *params.items()) for _, conditions, params in found}) < len(found):
        raise InputError("a value under 'vary' is listed twice")
    return found


def _shape(conditions: Conditions, every: list[Conditions], own_ranks: int) -> Shape:
    """What an entry leaves open is chosen so that its smallest setting has the Workload's ranks."""

    def rest(given: int, unit: str, missing: str) -> int:
        if own_ranks % given:
            raise InputError(
                f"the Workload's {own_ranks:,} ranks do not divide by {given:,} {unit}",
                remedy=f"Give '{missing}' too; the Workload is then rescaled.",
            )
        return own_ranks // given

    per_node = conditions.ranks_per_node or rest(
        min(one.nodes or 1 for one in every), "nodes", "ranks_per_node"
    )
    nodes = conditions.nodes or rest(
        min(one.ranks_per_node or own_ranks for one in every), "ranks per node", "nodes"
    )
    striping = conditions.model_dump(include={"stripes", "stripe_size"})
    return _validated(Shape, striping | {"nodes": nodes, "ranks_per_node": per_node})


def _validated(model: type[Model], data: dict[str, Any]) -> Model:
    """A refusal takes the entry's place."""
    try:
        return validate(model, data, "")
    except InputError as error:
        error.place = ""
        raise
