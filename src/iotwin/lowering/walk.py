"""Walks a program for all ranks at once, without running it, to check and count it.

A loop whose body ignores its index is walked once with a weight; any other is expanded into
lanes, a bounded number at a time.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import reduce

import numpy as np

from iotwin.lowering import program as nodes
from iotwin.lowering.collectives import ITERATION, WEIGHT, Collectives, Control, dissenter
from iotwin.lowering.declarations import rank_lanes
from iotwin.lowering.footprint import Footprint, Groups
from iotwin.lowering.program import ELEMENT_BYTES, Family, Node, Program
from iotwin.lowering.resolver import descendants
from iotwin.lowering.scope import Part, Template, located, render
from iotwin.lowering.spans import measure
from iotwin.lowering.tally import Tally, split_calls, weighted
from iotwin.lowering.terms import RANK_SLOT, Ints, Lanes, Term, add, evaluate, ints, mix, multiply
from iotwin.lowering.waits import WaitOrder
from iotwin.model.errors import InputError

MAX_LANES = 500_000_000
LANES_AT_ONCE = 1_000_000
DIRECT_ALIGNMENT = 512


@dataclass(frozen=True)
class Hindsight:
    """What an earlier walk found out about the whole program."""

    file_sizes: Callable[[Family, Ints], Ints]
    published: dict[int, Ints]


@dataclass(frozen=True)
class _Where:
    control: Control = Control()
    phase: int = 0
    loops: tuple[nodes.For, ...] = ()


def terms_of(value: object) -> Iterator[Term]:
    """The terms of a node, a template or a list, without those of a block's body."""
    if isinstance(value, Term):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from terms_of(item)
    elif isinstance(value, Node | Part):
        yield from terms_of([getattr(value, f.name) for f in fields(value) if f.name != "body"])


class Walk:
    def __init__(self, program: Program, hindsight: Hindsight | None, *, sharing: bool) -> None:
        self.program = program
        self.hindsight = hindsight
        self.sharing = sharing
        self.tally = Tally(program.ranks)
        self.footprint = Footprint()
        self.collectives = Collectives(program.places)
        self.publishers: dict[nodes.Publish, Groups] = defaultdict(
            lambda: Groups(np.minimum, np.maximum)
        )
        self.uncertain: set[str] = set()
        self.lanes_expanded = 0
        self.family_numbers = {family: number for number, family in enumerate(program.families)}
        self.reached: dict[int, Ints] = {}

        self.nodes = list(descendants(program.body))
        self.slots_used = {s for node in self.nodes for t in terms_of(node) for s in t.slots()}
        self.wait_order = WaitOrder(program.places) if any(map(_is_strict, self.nodes)) else None
        for node in self.nodes:
            if isinstance(node, nodes.Transfer) and node.start is None:
                self.footprint.continues(node.family, node.writing)

    def run(self) -> "Walk":
        lanes = rank_lanes(self.program.ranks).bind({ITERATION: ints(0), WEIGHT: ints(1)})
        self.body(self.program.body, lanes, _Where())
        self.footprint.finish()
        self.collectives.settle(self.nodes)
        return self

    def body(self, body: list[Node], lanes: Lanes, where: _Where) -> None:
        for node in body if lanes.size else ():
            with located(self.program.places[node.site]):
                lanes = self.node(node, lanes, where)

    def node(self, node: Node, lanes: Lanes, where: _Where) -> Lanes:
        """Returns the lanes with whatever the node binds for the nodes after it."""
        if decisions := self.collectives.behind(*self.steering(node)):
            where = replace(where, control=where.control.under(*decisions))
        if isinstance(node, nodes.Let):
            if sources := self.collectives.behind(node.value):
                self.collectives.sources[node.slot] = sources
            return lanes.bind({node.slot: evaluate(node.value, lanes)})
        if isinstance(node, nodes.FileNode):
            return self.file_node(node, lanes, where)
        if isinstance(node, nodes.Compute):
            self.tally.compute(lanes, _at_least(0, node.duration, lanes, "a duration"))
        elif isinstance(node, nodes.Barrier):
            self.collective("the barrier", node, node.team, lanes, where)
        elif isinstance(node, nodes.Block):
            self.block(node, lanes, where)
            return self.bind_reached(node, lanes)
        return lanes

    def steering(self, node: Node) -> list[Term]:
        """The terms that decide whether, or on which file, a node makes collective calls."""
        if not self.collectives.sources:
            return []
        if isinstance(node, nodes.Transfer):
            if node.collective and self.collectives.behind(*terms_of(node.sizes)):
                node.padded = True
            return list(terms_of([node.index, node.syncs]))
        return list(terms_of([node.index, node.name] if isinstance(node, nodes.Slab) else node))

    def bind_reached(self, block: nodes.Block, lanes: Lanes) -> Lanes:
        """A loop's `reached`, taken as the most that it can be, outlives the blocks around it."""
        rank = lanes.values[RANK_SLOT]
        return lanes.bind({s: most[rank] for s, most in self.reached.items() if s in lanes.values})

    def collective(
        self, what: str, node: Node, team: nodes.Team, lanes: Lanes, where: _Where, *same: Ints
    ) -> None:
        self.collectives.require(what, team, lanes, where.control, *same)
        if not team.is_solitary:
            self.event(node, team, lanes, where, ints(0))

    def event(self, node: Node, team: nodes.Team, lanes: Lanes, where: _Where, index: Ints) -> None:
        if self.wait_order is not None:
            keys = [
                key for loop in where.loops for key in (ints(loop.site), lanes.values[loop.slot])
            ]
            self.wait_order.record(node, team, lanes, keys, index)

    def block(self, node: nodes.Block, lanes: Lanes, where: _Where) -> None:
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
            self.collectives.require("'turns'", node.team, lanes, where.control)
            where = replace(where, control=replace(where.control, turns=node.team))
        elif isinstance(node, nodes.Await):
            lanes, where = self.wait(node, lanes, where)
        self.body(node.body, lanes, where)

    def loop(self, node: nodes.For, lanes: Lanes, where: _Where) -> None:
        count = _at_least(0, node.count, lanes, "a loop's count")
        if node.deadline is not None:
            where = self.deadline(node, count, lanes, where)
        if sources := self.collectives.behind(node.count):
            self.collectives.sources[node.slot] = sources
        where = replace(where, loops=(*where.loops, node))
        if node.slot not in self.slots_used:
            weight = multiply(lanes.values[WEIGHT], count)
            iteration = mix(mix(lanes.values[ITERATION] ^ node.site) ^ count)
            lanes = lanes.bind({WEIGHT: weight, ITERATION: iteration, node.slot: ints(0)})
            self.body(node.body, lanes.where(count > 0), where)
            return

        count = lanes.spread(count)
        self.lanes_expanded += int(count.sum(dtype=np.float64))
        if self.lanes_expanded > MAX_LANES:
            raise InputError(
                f"more than {MAX_LANES:,} distinct iterations over all ranks",
                remedy="Let one access make many calls, with 'sizes', 'stride' and 'block'.",
            )
        first = 0
        while len(alive := np.flatnonzero(count > first)):
            stop = first + max(1, LANES_AT_ONCE // len(alive))
            lengths = np.minimum(count[alive], stop) - first
            index = (
                np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths) + first
            )
            inside = lanes.select(np.repeat(alive, lengths))
            iteration = mix(mix(inside.values[ITERATION] ^ node.site) ^ index)
            self.body(node.body, inside.bind({node.slot: index, ITERATION: iteration}), where)
            first = stop

    def deadline(self, node: nodes.For, count: Ints, lanes: Lanes, where: _Where) -> _Where:
        assert node.deadline is not None
        _at_least(0, node.deadline, lanes, "a deadline")
        self.uncertain.add("a loop ends at a deadline")
        self.collectives.may_share(node, node.team, lanes, where.control, count)
        if node.catch_up:
            self.collective("'catch_up'", node, node.team, lanes, where, count)
        if node.reached is not None:
            most = self.reached.setdefault(node.reached, np.zeros(self.program.ranks, np.int64))
            np.maximum.at(most, lanes.spread(lanes.values[RANK_SLOT]), lanes.spread(count))
            self.collectives.sources[node.reached] = (node,)
        return replace(where, control=where.control.under(node))

    def wait(self, node: nodes.Await, lanes: Lanes, where: _Where) -> tuple[Lanes, _Where]:
        index = (
            ints(-1) if node.index is None else _at_least(0, node.index, lanes, "a file's index")
        )
        self.collectives.may_share(node, node.team, lanes, where.control, index)
        if node.deadline is not None:
            _at_least(0, node.deadline, lanes, "a deadline")
        if _is_strict(node):
            self.event(node, node.team, lanes, where, index)
        published = (
            self.hindsight.published.get(node.family.space, ints()) if self.hindsight else None
        )
        if node.index is None:
            self.uncertain.add("'latest' is found at run time")
            self.collectives.sources[node.slot] = (node,)
            index = ints(0 if published is None else int(published.max(initial=0)))
        elif sources := self.collectives.behind(node.index):
            self.collectives.sources[node.slot] = sources
        lanes = lanes.bind({node.slot: index})
        if node.deadline is not None:
            self.footprint.touch(node.family, index)
            return lanes, where
        self.uncertain.add("an optional file may be absent")
        if published is not None and node.family.origin != "external":
            lanes = lanes.where(np.isin(index, published))
        return lanes, replace(where, control=where.control.under(node))

    def file_node(self, node: nodes.FileNode, lanes: Lanes, where: _Where) -> Lanes:
        family, index = node.family, _at_least(0, node.index, lanes, "a file's index")
        if isinstance(node, nodes.Open | nodes.Close | nodes.Sync) and family.opens_collectively:
            what = f"the {type(node).__name__.lower()} of '{family.name}'"
            self.collective(what, node, node.team, lanes, where, index)
        if isinstance(node, nodes.Open):
            return self.open(node, index, lanes)
        if isinstance(node, nodes.Transfer):
            self.transfer(node, index, lanes, where)
        elif isinstance(node, nodes.Slab):
            self.slab(node, index, lanes, where)
        elif isinstance(node, nodes.Define):
            self.define(node, index, lanes, where)
        elif isinstance(node, nodes.Publish):
            self.collectives.may_share(node, node.team, lanes, where.control, index)
            self.event(node, node.team, lanes, where, index)
            self.footprint.touch(family, index)
            rank = lanes.values[RANK_SLOT]
            self.publishers[node].add(index, rank, rank)
        elif isinstance(node, nodes.Meta):
            self.footprint.touch(family, index)
            if node.to_family is not None and node.to_index is not None:
                self.footprint.touch(node.to_family, _at_least(0, node.to_index, lanes, "an index"))
                self.footprint.approximate |= {family.space, node.to_family.space}
        elif isinstance(node, nodes.Seek):
            offset = _at_least(0, node.offset, lanes, "an offset")
            for writing in (False, True):
                self.advance(family, writing, index, lanes, offset, ints(0))
            self.tally.count(family.api, "seeks", lanes, ints(1))
        elif isinstance(node, nodes.Sync) and _is_counted_sync(node):
            self.tally.count(family.api, "syncs", lanes, ints(1))
        return lanes

    def opening_slots(self, family: Family) -> tuple[int, int]:
        """Lane values that tell one opening of a file from the next, and give its weight."""
        first = WEIGHT - 1 - 2 * self.family_numbers[family]
        return first, first - 1

    def open(self, node: nodes.Open, index: Ints, lanes: Lanes) -> Lanes:
        self.tally.count(node.family.api, "opens", lanes, ints(1))
        self.footprint.touch(node.family, index)
        if self.sharing:
            self.footprint.share(node.family, mix(mix(index) ^ lanes.values[RANK_SLOT]), index)
        if not any(self.footprint.follows_openings(node.family, way) for way in (False, True)):
            return lanes
        identity, weight = self.opening_slots(node.family)
        opening = mix(lanes.values[ITERATION] ^ node.site)
        return lanes.bind({identity: opening, weight: lanes.values[WEIGHT]})

    def transfer(self, node: nodes.Transfer, index: Ints, lanes: Lanes, where: _Where) -> None:
        family = node.family
        given = {
            name: _at_least(int(name in ("block", "wrap")), term, lanes, f"'{name}'")
            for name in ("start", "stride", "block", "skip", "wrap", "seeks", "syncs", "pause")
            if (term := getattr(node, name)) is not None
        }
        start = given.get("start", ints(0))
        runs = [
            (_at_least(0, size, lanes, "a size"), _at_least(0, count, lanes, "a count"))
            for size, count in node.sizes
        ]
        if node.rest_in is not None:
            piece = _at_least(1, node.rest_in, lanes, "'transfer'")
            sizes = self.hindsight.file_sizes(family, index) if self.hindsight else ints(0)
            rest = np.maximum(sizes - start, 0)
            runs = [(piece, rest // piece), (rest % piece, np.sign(rest % piece))]
        if family.direct:
            _require_aligned(runs, given)

        span = measure(runs, given, node.order == "mixed")
        for size, count in runs:
            kind = node.writing, node.collective
            self.tally.transfer(family.api, where.phase, lanes, size, count, kind)
        for counter in ("seeks", "syncs"):
            if counter in given:
                self.tally.count(family.api, counter, lanes, given[counter])
        if "pause" in given:
            self.tally.compute(lanes, multiply(given["pause"], span.transfers))
        if family.opens_collectively and (node.collective or "syncs" in given):
            what = f"the {'write' if node.writing else 'read'} of '{family.name}'"
            self.collective(what, node, node.team, lanes, where, index, given.get("syncs", index))
            if node.collective:
                self.pad(node, runs, span.transfers, lanes)

        end = add(start, span.end) * (span.volume > 0)
        self.footprint.move(family, index, node.writing, weighted(lanes, span.volume), end)
        if node.start is None and (given.keys() & {"stride", "skip", "wrap"}):
            self.footprint.approximate.add(family.space)
        length = np.maximum(span.next, span.end)
        moves = (start, length) if node.start is None else (add(start, length), ints(0))
        self.advance(family, node.writing, index, lanes, *moves)

    def advance(
        self, family: Family, writing: bool, index: Ints, lanes: Lanes, to: Ints, by: Ints
    ) -> None:
        """Moves the position at which an access without a start would continue."""
        if self.footprint.follows_openings(family, writing):
            identity, weight = (lanes.values.get(s, ints(1)) for s in self.opening_slots(family))
            opening = lanes.spread(mix(mix(identity ^ mix(index)) ^ lanes.values[RANK_SLOT]))
            length = multiply(by, lanes.values[WEIGHT] // weight)
            self.footprint.advance(family, writing, opening, index, to, length)

    def pad(
        self, node: nodes.Transfer, runs: list[tuple[Ints, Ints]], transfers: Ints, lanes: Lanes
    ) -> None:
        pieces = (count for run in runs for _, count in split_calls(node.family.api, *run))
        calls = lanes.spread(reduce(add, pieces, ints(0)))
        unequal = dissenter(node.team, lanes, calls, transfers) is not None
        node.padded |= unequal or node.rest_in is not None
        if node.padded and node.syncs is not None:
            raise InputError("a collective access with 'syncs' needs equal counts on all ranks")
        if unequal:
            group = node.team.groups[lanes.values[RANK_SLOT]]
            meeting = lanes.spread(mix(lanes.values[ITERATION] ^ mix(group)))
            meetings = np.unique(meeting, return_inverse=True)[1]
            most = np.zeros(lanes.size, np.int64)
            np.maximum.at(most, meetings, calls)
            self.tally.count(node.family.api, "padding", lanes, most[meetings] - calls)

    def define(self, node: nodes.Define, index: Ints, lanes: Lanes, where: _Where) -> None:
        shape = [_at_least(0, term, lanes, "a dimension") for term in node.shape or ()]
        chunks = [_at_least(1, term, lanes, "a chunk's dimension") for term in node.chunks or ()]
        names = _name_values((*node.name, *(node.attribute or ())), lanes)
        what = f"the definition in '{node.family.name}'"
        self.collective(what, node, node.team, lanes, where, index, *names, *shape, *chunks)
        reduce(multiply, shape, ints(ELEMENT_BYTES[node.type]))

    def slab(self, node: nodes.Slab, index: Ints, lanes: Lanes, where: _Where) -> None:
        for least, terms in ((0, node.start), (1, node.stride)):
            for term in terms:
                _at_least(least, term, lanes, "a hyperslab's start or stride")
        extents = (_at_least(0, term, lanes, "a count") for term in (*node.count, *node.block))
        size = reduce(multiply, extents, ints(ELEMENT_BYTES[node.type]))
        names = _name_values(node.name, lanes)
        if node.collective:
            what = f"the {'write' if node.writing else 'read'} of '{node.family.name}'"
            self.collective(what, node, node.team, lanes, where, index, *names)
        kind = node.writing, node.collective
        self.tally.transfer("hdf5", where.phase, lanes, size, ints(1), kind)
        self.footprint.move(node.family, index, node.writing, weighted(lanes, size), ints(0))


def _is_strict(node: Node) -> bool:
    return (
        isinstance(node, nodes.Await)
        and node.deadline is not None
        and node.family.origin != "external"
    )


def _is_counted_sync(node: nodes.Sync) -> bool:
    """POSIX has no buffers of its own, so its `library` level makes no call."""
    return node.level != "library" or node.family.api != "posix"


def _at_least(least: int, term: Term, lanes: Lanes, what: str) -> Ints:
    values = evaluate(term, lanes)
    if (values < least).any():
        lane = int(np.argmax(values < least))
        rank = lanes.spread(lanes.values[RANK_SLOT])[lane]
        raise InputError(f"{what} is {values[lane]} on rank {rank}, but must be at least {least}")
    return values


def _name_values(template: Template, lanes: Lanes) -> list[Ints]:
    """Numbers that are equal wherever the rendered names are."""
    if any(part.names is not None for part in template):
        return [ints(*(zlib.crc32(name.encode()) for name in render(template, lanes)))]
    return [evaluate(part.number, lanes) for part in template if part.number is not None]


def _require_aligned(runs: list[tuple[Ints, Ints]], given: dict[str, Ints]) -> None:
    lengths = [("a size", size * (count > 0)) for size, count in runs]
    lengths += [(f"'{k}'", v) for k, v in given.items() if k not in ("seeks", "syncs", "pause")]
    for what, values in lengths:
        if len(odd := values[values % DIRECT_ALIGNMENT != 0]):
            raise InputError(
                f"{what} is {odd[0]}, but direct I/O needs multiples of {DIRECT_ALIGNMENT} bytes"
            )
