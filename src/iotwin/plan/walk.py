"""Walks a program for all ranks at once, without running it, to check and count it.

A loop whose body ignores its index is walked once with a weight; any other is expanded into
lanes, a bounded number at a time. In a long `alike` loop, the first iteration stands for all but
the last.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import fields, replace

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import ITERATION, WEIGHT
from iotwin.plan.datasets import dataset_calls
from iotwin.plan.declarations import rank_lanes
from iotwin.plan.file_steps import FileSteps
from iotwin.plan.files import FileSet
from iotwin.plan.footprint import FileCount
from iotwin.plan.handles import calls_to_follow
from iotwin.plan.ledger import FEW_ITERATIONS, Hindsight, Ledger, Where, at_least, is_strict
from iotwin.plan.program import Node, Program
from iotwin.plan.resolver import descendants
from iotwin.plan.sample import Sample
from iotwin.plan.scope import Part, located
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, Term, evaluate, ints, mix, multiply

Observer = Callable[[nodes.FileNode, Lanes, Where], object]


def walk(program: Program, hindsight: Hindsight | None, *, sharing: bool) -> Ledger:
    wanted = calls_to_follow(program.body) | dataset_calls(program.body)
    sample = Sample(program.ranks, wanted, _doubtful(program.body) if wanted else set())
    ledger = Ledger(program, hindsight, sample)
    walker = _Walk(ledger, FileSteps(ledger, sharing=sharing).visit)
    walker.has_checked_limits = hindsight is not None
    walker.run()
    ledger.footprint.finish()
    ledger.collectives.settle(ledger.nodes)
    if program.queues:
        ledger.queues.check(program, _doubtful(program.body))
    return ledger


def watch(
    program: Program, files: list[FileSet], kinds: tuple[type[Node], ...], observer: Observer
) -> None:
    """Walks a lowered program again, and shows each batch of calls of these kinds."""

    def visit(node: nodes.FileNode, lanes: Lanes, where: Where) -> Lanes:
        observer(node, lanes, where)
        return lanes

    published = {f.family.space: f.use.index[f.use.index <= f.family.latest] for f in files}
    hindsight = Hindsight(lambda _, indices: np.zeros_like(indices), published)
    _Walk(_ledger_for(kinds, program, hindsight), visit).run()


def _check_limits(program: Program, slots_used: set[int]) -> None:
    """Two hasty walks, which refuse at once what the full one would refuse after minutes."""
    counts: dict[tuple[int, bool], FileCount] = defaultdict(FileCount)

    def visit(node: nodes.FileNode, lanes: Lanes, _: Where) -> Lanes:
        if lanes.values.keys() >= set(node.index.slots()):
            is_sought = isinstance(node, nodes.Meta) and node.call == "lookup"
            # A shuffle takes long, and leaves the number of files as it is.
            index = node.index.args[0] if node.index.op == "perm" else node.index
            counts[node.family.space, is_sought].add(node.family, evaluate(index, lanes))
        return lanes

    loops = _Walk(_ledger_for((nodes.For,), program, None), visit, is_hasty=True)
    loops.slots_used = slots_used
    loops.run()
    _Walk(_ledger_for((nodes.Open, nodes.Meta), program, None), visit, is_hasty=True).run()


def _ledger_for(
    kinds: tuple[type[Node], ...], program: Program, hindsight: Hindsight | None
) -> Ledger:
    part = replace(program, body=_leading_to(kinds, program.body, set()))
    return Ledger(part, hindsight, Sample(program.ranks, set(), set()))


def _leading_to(kinds: tuple[type[Node], ...], body: list[Node], needed: set[int]) -> list[Node]:
    """The nodes of these kinds, and what steers them. `needed` gathers the slots that they use."""
    kept: list[Node] = []
    for node in reversed(body):
        if isinstance(node, nodes.Block):
            node = replace(node, body=_leading_to(kinds, node.body, needed))
            is_needed = bool(node.body) or (isinstance(node, nodes.For) and node.reached in needed)
        else:
            is_needed = isinstance(node, nodes.Let) and node.slot in needed
        if is_needed or type(node) in kinds:
            kept.append(node)
            needed.update(slot for term in terms_of(node) for slot in term.slots())
    return kept[::-1]


def terms_of(value: object) -> Iterator[Term]:
    """The terms of a node, a template or a list, without those of a block's body."""
    if isinstance(value, Term):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from terms_of(item)
    elif isinstance(value, Node | Part):
        yield from terms_of([getattr(value, f.name) for f in fields(value) if f.name != "body"])


def _doubtful(body: list[Node]) -> set[Node]:
    """The nodes of which only the run can tell whether they are reached, or with what values."""
    doubtful: set[Node] = set()
    slots: set[int | None] = set()
    for node in descendants(body):
        if isinstance(node, nodes.For) and node.deadline is not None:
            slots.add(node.reached)
        elif not _may_find_anything(node) and not any(
            number in slots for term in terms_of(node) for number in term.slots()
        ):
            continue
        doubtful.update(descendants([node]))
        if isinstance(node, nodes.Let):
            slots.add(node.slot)
    return doubtful


def _may_find_anything(node: Node) -> bool:
    return isinstance(node, nodes.Await) and (node.index is None or node.deadline is None)


def _ends(lanes: Lanes, count: Ints) -> Iterator[tuple[Lanes, Ints]]:
    others = multiply(lanes.values[WEIGHT], count - 1)
    yield lanes.bind({WEIGHT: others}).where(count > 1), ints(0)
    yield lanes.where(count > 0), count[count > 0] - 1


def _following(loop: nodes.For) -> set[int]:
    slots = {loop.slot}
    for node in descendants(loop.body):
        if isinstance(node, nodes.Let) and not slots.isdisjoint(node.value.slots()):
            slots.add(node.slot)
    return slots


class _Walk:
    def __init__(
        self,
        ledger: Ledger,
        on_file: Callable[[nodes.FileNode, Lanes, Where], Lanes],
        *,
        is_hasty: bool = False,
    ) -> None:
        """A hasty walk does not tell iterations apart, which only the checks of a full one need."""
        self.is_hasty, self.has_checked_limits = is_hasty, True
        self.ledger = ledger
        self.on_file = on_file
        self.slots_used = {s for node in ledger.nodes for t in terms_of(node) for s in t.slots()}
        self.reached: dict[int, Ints] = {}

    def run(self) -> None:
        program = self.ledger.program
        lanes = rank_lanes(program.ranks).bind({ITERATION: ints(0), WEIGHT: ints(1)})
        self.body(program.body, lanes, Where())

    def body(self, body: list[Node], lanes: Lanes, where: Where) -> None:
        for node in body if lanes.size else ():
            with located(self.ledger.program.places[node.site]):
                lanes = self.node(node, lanes, where)

    def node(self, node: Node, lanes: Lanes, where: Where) -> Lanes:
        """Returns the lanes with whatever the node binds for the nodes after it."""
        if decisions := self.ledger.collectives.behind(*self.steering(node)):
            where = replace(where, control=where.control.under(*decisions))
        if isinstance(node, nodes.Let):
            if sources := self.ledger.collectives.behind(node.value):
                self.ledger.collectives.sources[node.slot] = sources
            return lanes.bind({node.slot: evaluate(node.value, lanes)})
        if isinstance(node, nodes.FileNode):
            after = self.on_file(node, lanes, where)
            self.ledger.sample.note(node, lanes, where.loops, where.folded)
            return after
        if isinstance(node, nodes.Compute):
            self.ledger.tally.compute(lanes, at_least(0, node.duration, lanes, "a duration"))
        elif isinstance(node, nodes.Barrier):
            self.ledger.collective("the barrier", node, node.team, lanes, where)
        elif isinstance(node, nodes.Put | nodes.Take):
            self.ledger.queues.note(node, lanes)
        elif isinstance(node, nodes.Block):
            self.block(node, lanes, where)
            return self.bind_reached(node, lanes)
        return lanes

    def steering(self, node: Node) -> list[Term]:
        """The terms that decide whether, or on which file, a node makes collective calls."""
        if not self.ledger.collectives.sources:
            return []
        if isinstance(node, nodes.Transfer):
            if node.collective and self.ledger.collectives.behind(*terms_of(node.sizes)):
                node.padded = True
            return list(terms_of([node.index, node.syncs]))
        return list(terms_of([node.index, node.name] if isinstance(node, nodes.Slab) else node))

    def bind_reached(self, block: nodes.Block, lanes: Lanes) -> Lanes:
        """A loop's `reached`, taken as the most that it can be, outlives the blocks around it."""
        rank = lanes.values[RANK_SLOT]
        return lanes.bind({s: most[rank] for s, most in self.reached.items() if s in lanes.values})

    def block(self, node: nodes.Block, lanes: Lanes, where: Where) -> None:
        if isinstance(node, nodes.For):
            self.loop(node, lanes, where)
            return
        if isinstance(node, nodes.By):
            lanes = lanes.where(node.team.groups[lanes.values[RANK_SLOT]] >= 0)
            columns = (node.team.seating[0], node.team.seating[1], node.team.groups)
            used = {n: c for n, c in enumerate(columns, node.slot) if n in self.slots_used}
            lanes = lanes.bind({n: c[lanes.values[RANK_SLOT]] for n, c in used.items()})
        elif isinstance(node, nodes.If):
            lanes = lanes.where(evaluate(node.condition, lanes) != 0)
        elif isinstance(node, nodes.Phase):
            if node.instance is not None:
                evaluate(node.instance, lanes)
            where = replace(where, phase=node.phase)
        elif isinstance(node, nodes.Turns) and not node.team.is_solitary:
            self.ledger.collectives.require("'turns'", node.team, lanes, where.control)
            where = replace(where, control=replace(where.control, turns=node.team))
        elif isinstance(node, nodes.Spawn):
            at_least(1, node.workers, lanes, "'workers'")
            where = replace(where, thread=node)
        elif isinstance(node, nodes.Await):
            lanes, where = self.wait(node, lanes, where)
        self.body(node.body, lanes, where)

    def loop(self, node: nodes.For, lanes: Lanes, where: Where) -> None:
        count = at_least(0, node.count, lanes, "a loop's count")
        if node.deadline is not None:
            where = self.deadline(node, count, lanes, where)
        if sources := self.ledger.collectives.behind(node.count):
            self.ledger.collectives.sources[node.slot] = sources
        where = replace(where, loops=(*where.loops, node))
        if node.slot not in self.slots_used:
            weight = multiply(lanes.values[WEIGHT], count)
            iteration = mix(mix(lanes.values[ITERATION] ^ node.site) ^ count)
            lanes = lanes.bind({WEIGHT: weight, ITERATION: iteration, node.slot: ints(0)})
            where = replace(where, folded=(*where.folded, node))
            self.body(node.body, lanes.where(count > 0), where)
            return

        if node.is_alike and int(count.max()) * self.ledger.program.ranks > FEW_ITERATIONS:
            batches = _ends(lanes, lanes.spread(count))
            where = replace(where, abridged=(*where.abridged, (node, _following(node))))
        else:
            batches = self.ledger.iterations(lanes, count)
        if not self.has_checked_limits and self.ledger.lanes_expanded > FEW_ITERATIONS:
            self.has_checked_limits = True
            _check_limits(self.ledger.program, self.slots_used)
        for inside, index in batches if node.body else ():
            iteration = inside.values[ITERATION]
            if not self.is_hasty:
                iteration = mix(mix(iteration ^ node.site) ^ index)
            self.body(node.body, inside.bind({node.slot: index, ITERATION: iteration}), where)

    def deadline(self, node: nodes.For, count: Ints, lanes: Lanes, where: Where) -> Where:
        assert node.deadline is not None
        at_least(0, node.deadline, lanes, "a deadline")
        self.ledger.uncertain.add("a loop ends at a deadline")
        self.ledger.ends_at_deadline = True
        self.ledger.collectives.may_share(node, node.team, lanes, where.control, count)
        if node.catch_up:
            self.ledger.collective("'catch_up'", node, node.team, lanes, where, count)
        if node.reached is not None:
            most = self.reached.setdefault(
                node.reached, np.zeros(self.ledger.program.ranks, np.int64)
            )
            np.maximum.at(most, lanes.spread(lanes.values[RANK_SLOT]), lanes.spread(count))
            self.ledger.collectives.sources[node.reached] = (node,)
        return replace(where, control=where.control.under(node))

    def wait(self, node: nodes.Await, lanes: Lanes, where: Where) -> tuple[Lanes, Where]:
        index = ints(-1) if node.index is None else at_least(0, node.index, lanes, "a file's index")
        self.ledger.collectives.may_share(node, node.team, lanes, where.control, index)
        if node.deadline is not None:
            at_least(0, node.deadline, lanes, "a deadline")
        if is_strict(node):
            self.ledger.event(node, node.team, lanes, where, index)
        published = (
            self.ledger.hindsight.published.get(node.family.space, ints())
            if self.ledger.hindsight
            else None
        )
        if node.index is None:
            self.ledger.uncertain.add("'latest' is found at run time")
            self.ledger.collectives.sources[node.slot] = (node,)
            index = ints(0 if published is None else int(published.max(initial=0)))
        elif sources := self.ledger.collectives.behind(node.index):
            self.ledger.collectives.sources[node.slot] = sources
        lanes = lanes.bind({node.slot: index})
        if node.deadline is not None:
            self.ledger.footprint.touch(node.family, index)
            return lanes, where
        self.ledger.uncertain.add("an optional file may be absent")
        if published is not None and node.family.origin != "external":
            lanes = lanes.where(np.isin(index, published))
        return lanes, replace(where, control=where.control.under(node))
