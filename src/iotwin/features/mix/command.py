"""Running a mix: rounds in which each member runs alone, and all run together."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from iotwin.features.mix.members import Member
from iotwin.features.mix.stored import Entry, Mix, MixResults, write_mix
from iotwin.plan.declarations import count_ranks
from iotwin.plan.plan import depends_on_layout, lower
from iotwin.running.execution import (
    Execution,
    Progress,
    RunSettings,
    check_runnable,
    ignore_progress,
    probe_nodes,
)
from iotwin.running.file_systems import check_space
from iotwin.running.launcher import Launcher, allocated_nodes
from iotwin.running.runs import results_of
from iotwin.running.scratch import bytes_by_directory, named_roots, refuse_unused_roots
from iotwin.running.storing import keep_unfinished, make_room
from iotwin.running.studies.siting import settings_of
from iotwin.running.together import Launch, execute_together
from iotwin.support.errors import InputError, RunError


def run_mix(
    members: Sequence[Member],
    settings: RunSettings,
    output: Path | None,
    *,
    repeat: int = 3,
    seed: int = 1,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> MixResults:
    """Raises if a run fails, after storing the whole rounds."""
    workspace = make_room(output, settings, force)
    members, launches = _planned(members, settings, workspace)
    started, count = datetime.now(UTC), len(members)
    # Of each round: every member's run alone, and its run in the mix with how late that began.
    rounds: list[list[tuple[Execution, Execution, float]]] = []

    def results() -> MixResults:
        entries, runs = [], []
        for member, launch, own in zip(members, launches, zip(*rounds, strict=True), strict=True):
            *sides, late = zip(*own, strict=True)
            given = member.workload, member.binding, launch.plan, launch.settings
            alone, together = (results_of(*given, list(side), started) for side in sides)
            runs.append((alone, together))
            entries.append(
                Entry(name=member.name, start=launch.start, late=late, cautions=member.cautions)
            )
        return MixResults(Mix(seed=seed, repeats=repeat, members=entries), runs)

    chance = random.Random(seed)
    try:
        while len(rounds) < repeat:
            done: dict[int, list[tuple[Execution, float]]] = {}
            for turn in chance.sample(range(count + 1), count + 1):
                chosen = launches if turn == count else [replace(launches[turn], start=0)]
                what = "all together" if turn == count else f"{chosen[0].name} alone"
                stage = f"Round {len(rounds) + 1} of {repeat}: {what}"
                progress(stage, len(rounds) * (count + 1) + len(done), repeat * (count + 1))
                done[turn] = execute_together(chosen, workspace)
            rounds.append([(done[n][0][0], *done[count][n]) for n in range(count)])
    except RunError as failure:
        if rounds and output is not None:
            store = partial(write_mix, results(), force=False)
            keep_unfinished(store, output, failure, "The rounds that finished are in {}.")
        raise
    mix = results()
    if output is not None:
        write_mix(mix, output, force=force)
    return mix


def _planned(
    members: Sequence[Member], settings: RunSettings, workspace: Path
) -> tuple[list[Member], list[Launch]]:
    """Checks all before any runs. The members come back bound to their nodes."""
    ranks = [count_ranks(member.workload, member.binding) for member in members]
    if settings.launcher.is_local():
        replace(settings.launcher, ranks_per_node=None).check_nodes(sum(ranks))
    launchers = launchers_for(ranks, settings.launcher, allocated_nodes())
    bound, launches = [], []
    sizes: Counter[Path] = Counter()
    for member, count, launcher in zip(members, ranks, launchers, strict=True):
        own, binding = replace(settings, launcher=launcher), member.binding
        try:
            launcher.check_nodes(count)
            if depends_on_layout(member.workload):
                binding = replace(binding, node_of=probe_nodes(count, own, workspace))
            plan = lower(member.workload, binding)
            own = settings_of(plan, own, durable=settings.durable)
            check_runnable(plan, own)
        except InputError as error:
            error.place = ", ".join(filter(None, (member.name, error.place)))
            raise
        if not plan.ends_at_deadline:
            sizes += bytes_by_directory(plan, own.directories)
        bound.append(replace(member, binding=binding))
        launches.append(Launch(member.name, plan, own, member.start * settings.time_scale))
    refuse_unused_roots(settings.directories, set().union(*(named_roots(x.plan) for x in launches)))
    check_space(sizes)
    return bound, launches


def launchers_for(ranks: Sequence[int], launcher: Launcher, nodes: Sequence[str]) -> list[Launcher]:
    """In an allocation each member gets nodes of its own, by default as many as there can be."""
    shared = [replace(launcher, other_ranks=sum(ranks) - count) for count in ranks]
    if len(nodes) < 2:
        return shared
    given = launcher.ranks_per_node
    for per_node in [given] if given else range(1, max(ranks) + 1):
        needs = [-(-count // per_node) for count in ranks]
        if sum(needs) <= len(nodes):
            free = iter(nodes)
            return [
                replace(one, ranks_per_node=per_node, hosts=tuple(next(free) for _ in range(need)))
                for one, need in zip(shared, needs, strict=True)
            ]
    raise InputError(
        f"the members need {sum(needs):,} nodes to have their own, but the allocation has "
        f"{len(nodes):,}",
        remedy="Ask for more nodes" + ", or raise --ranks-per-node" * bool(given) + ".",
    )
