"""The rules that make a figure mean something, and which of them a result broke."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from iotwin.plan.declarations import Binding
from iotwin.plan.locality import own_node_reads
from iotwin.plan.plan import Plan, lower
from iotwin.plan.program import Await
from iotwin.plan.resolver import descendants
from iotwin.running.platform import Platform
from iotwin.running.results.cache import cache_use, hidden_caches, mounts_of, reads_elsewhere
from iotwin.running.results.doubts import MEMORY_FILE_SYSTEMS
from iotwin.running.results.observation import Observation
from iotwin.support.units import counted, format_bytes, format_rate, format_seconds
from iotwin.workload.model import Workload
from iotwin.workload.visitor import nested


def _share(given: Any) -> float:
    text = str(given).strip()
    try:
        if text.endswith("%") and 0 < (percent := float(text[:-1])) <= 100:
            return percent / 100
    except ValueError:
        pass
    raise ValueError("expected a percentage above 0% and up to 100%, such as 5%")


def _percent(share: float) -> str:
    return f"{100 * share:.10g}%"


Share = Annotated[float, BeforeValidator(_share), PlainSerializer(_percent)]


class Rules(BaseModel):
    """What a result must meet."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # False lets the page cache serve a twin, as it serves the twin's program.
    uncached: bool = True
    # The run had `--durable`, and the evidence shows that it worked.
    durable: bool = False
    # The data is at least this many times the memory of the run's nodes.
    volume_over_memory: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    # `hold_memory` took at least this share of each node's memory.
    memory_full: Share | None = None
    reads_from_other_node: bool = False
    # Every repeat's time, or its rate under a deadline, is within this share of their mean.
    repeats_within: Share | None = None

    def overridden_by(self, other: "Rules") -> Self:
        """With the keys that `other` names in place of these."""
        return self.model_copy(update={key: getattr(other, key) for key in other.model_fields_set})


def broken_rules(
    rules: Rules, repeats: Sequence[Observation], workload: Workload, binding: Binding
) -> list[str]:
    """A sentence for each, which begins with the rule's name and a colon. None means `valid`.

    `repeats` are the finished runs of `workload` under `binding`. A rule that cannot be checked
    is broken.
    """
    if not repeats:
        return ["complete: no repeat finished."]

    @cache
    def plan_for(node_of: tuple[int, ...]) -> Plan:
        return lower(workload, replace(binding, node_of=node_of))

    def escapes_caches() -> bool:
        return (rules.volume_over_memory or 0) > 1 or (
            rules.reads_from_other_node
            and _reads_own_output_once(plan_for(tuple(repeats[0].node_of)))
        )

    within = rules.repeats_within
    found = {
        "uncached": _served_from_cache(rules, repeats, workload),
        "durable": _not_durable(repeats, workload, escapes_caches) if rules.durable else (),
        "repeats_within": _scatter(repeats, workload, within) if within else (),
    }
    broken = [f"{rule}: {cause}" for rule, causes in found.items() for cause in causes]
    for rule, check in _ON_PLATFORM.items():
        for repeat in repeats if (demand := getattr(rules, rule)) else ():
            cause: str | None = "the engine recorded no platform, so this cannot be checked."
            if repeat.platform:
                cause = check(demand, repeat, repeat.platform, plan_for(tuple(repeat.node_of)))
            if cause:
                broken.append(f"{rule}: {cause}")
                break
    return broken


def _served_from_cache(
    rules: Rules, repeats: Sequence[Observation], workload: Workload
) -> Iterator[str]:
    if any(repeat.null for repeat in repeats):
        yield "the null back end moved no data."
        return
    if in_memory := [m for m in mounts_of(repeats) if m.type in MEMORY_FILE_SYSTEMS]:
        yield f"the files lay in memory, on {in_memory[0].point} ({in_memory[0].type})."
        return
    if not (rules.uncached or rules.durable):
        return
    # One sentence for each direction, about its worst phase in any repeat.
    uses = [pair for repeat in repeats for pair in cache_use([repeat], workload).items()]
    reads = [(u.cached_share or 0, u.traffic.read, n) for n, u in uses if u.has_cached_reads]
    writes = [(u.unstored_share, u.traffic.written, n) for n, u in uses if u.has_unstored_writes]
    for found, verb, fate in (
        (reads, "read", "did not come from storage"),
        (writes, "wrote", "did not reach storage within it"),
    ):
        if found:
            share, volume, phase = max(found, key=lambda one: one[0] * one[1])
            others = len({name for *_, name in found}) - 1
            rest = f", and likewise in {counted(others, 'other phase')}" if others else ""
            yield f"{share:.0%} of the {format_bytes(volume)} that '{phase}' {verb} {fate}{rest}."


def _reads_own_output_once(plan: Plan) -> bool:
    """Otherwise a node may hold what it reads, from preparing it or from reading it before."""
    return not plan.workload.prepare and all(
        np.all(files.use.bytes_read <= files.disk_bytes * (files.family.origin == "created"))
        for files in plan.files
    )


def _not_durable(
    repeats: Sequence[Observation], workload: Workload, escapes_caches: Callable[[], bool]
) -> Iterator[str]:
    if not all(repeat.durable for repeat in repeats):
        yield "the run was made without --durable."
        return
    if (hidden := hidden_caches(repeats, workload)) and not escapes_caches():
        yield (
            f"{hidden[0]} has a cache of its own that cannot be emptied or seen. Use direct I/O, "
            "the rule volume_over_memory, or reads_from_other_node if the Workload reads only "
            "what it wrote, and once."
        )
    unseen = (
        u.traffic.read and u.cached_share is None for u in cache_use(repeats, workload).values()
    )
    if reads_elsewhere(workload) and any(unseen):
        yield "the kernel did not tell whether the scanned files were in its cache."


def _too_little_data(
    factor: float, repeat: Observation, platform: Platform, plan: Plan
) -> str | None:
    # What is read or written again counts once.
    volume = 0
    for files in plan.files:
        moved = np.maximum(files.use.bytes_read, files.use.bytes_written)
        held = np.maximum(files.disk_bytes, files.initial_size)
        volume += int(np.minimum(moved, held).sum(dtype=float))
    if plan.ends_at_deadline:
        phases = repeat.phases.values()
        volume = min(volume, max(sum(p.read for p in phases), sum(p.written for p in phases)))
    if volume >= factor * platform.memory:
        return None
    return (
        f"the data is {format_bytes(volume)}, but {factor:g} times the nodes' "
        f"{format_bytes(platform.memory)} of memory is {format_bytes(factor * platform.memory)}."
    )


def _free_memory(share: float, _: Observation, platform: Platform, __: Plan) -> str | None:
    node = min(platform.nodes, key=lambda node: node.held_memory / node.memory)
    # The engine takes its percentage of a whole number of hundreds.
    if node.held_memory + 100 >= share * node.memory:
        return None
    return (
        f"'hold_memory' took {format_bytes(node.held_memory)} of the {format_bytes(node.memory)} "
        f"of {node.host}, where {_percent(share)} is demanded."
    )


def _own_node_reads(_: bool, repeat: Observation, platform: Platform, plan: Plan) -> str | None:
    steps = descendants(plan.program.body)
    if any(isinstance(step, Await) and step.index is None for step in steps):
        return "which rank reads which file is decided at run time, so this cannot be checked."
    if any(
        files.family.origin == "external" and files.use.bytes_read.any() for files in plan.files
    ):
        return "another launch wrote the data, so this cannot be checked."
    if not (families := own_node_reads(plan, repeat.node_of)):
        return None
    return (
        f"on {counted(len(platform.nodes), 'node')}, ranks read parts of '{families[0]}' that "
        "their own node may have written."
    )


_ON_PLATFORM: dict[str, Callable[[Any, Observation, Platform, Plan], str | None]] = {
    "volume_over_memory": _too_little_data,
    "memory_full": _free_memory,
    "reads_from_other_node": _own_node_reads,
}


def has_deadline(workload: Workload) -> bool:
    """Then its time is fixed, and the work that it gets done tells its speed."""
    return any(step.deadline is not None for step in nested(workload.steps))


def _scatter(repeats: Sequence[Observation], workload: Workload, allowed: float) -> Iterator[str]:
    figures = [repeat.seconds for repeat in repeats]
    spread = f"took {format_seconds(min(figures))} to {format_seconds(max(figures))}"
    if has_deadline(workload):
        moved = [sum(p.read + p.written for p in one.phases.values()) for one in repeats]
        calls = [sum(p.requests for p in one.phases.values()) for one in repeats]
        amounts = moved if any(moved) else calls
        figures = [max(n, 1) / seconds for n, seconds in zip(amounts, figures, strict=True)]
        spell = format_rate if any(moved) else "{:,.0f} calls a second".format
        spread = f"reached {spell(min(figures))} to {spell(max(figures))}"
    mean = fmean(figures)
    furthest = max(abs(figure - mean) for figure in figures)
    if len(figures) < 2:
        yield "one repeat cannot show that repeats agree."
    elif furthest > allowed * mean:
        yield (
            f"the repeats {spread}, up to {furthest / mean:.1%} from their mean, where "
            f"{_percent(allowed)} is allowed."
        )
