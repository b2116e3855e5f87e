"""Checks and counts the steps on files, in all lanes at once."""

from collections import defaultdict
from functools import reduce

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import ITERATION, WEIGHT, dissenter
from iotwin.plan.ledger import Ledger, Where, at_least
from iotwin.plan.program import ELEMENT_BYTES, NO_LIMIT, Family
from iotwin.plan.resolver import descendants
from iotwin.plan.scope import Template
from iotwin.plan.spans import Span, clipped, gathered, measure, require_ascending
from iotwin.plan.tally import split_calls, weighted
from iotwin.plan.terms import (
    RANK_SLOT,
    Ints,
    Lanes,
    Term,
    add,
    constant,
    evaluate,
    ints,
    mix,
    multiply,
)
from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX
from iotwin.workload.backends import can

DIRECT_ALIGNMENT = 512
# The lane value that numbers the calls of `gather: all`; steps have no other use for this slot.
_CALL = nodes.INDEX_SLOT
# Room for a name of 256 bytes with its type and place, and for a named dimension.
_DEFINITION_BYTES = 320
_AXIS_BYTES = 48
# The numeric keys of a byte access, each with its least value.
_LEAST_OFFSETS = {"start": 0, "stride": 0, "block": 1, "skip": 0, "wrap": 1}
_LEAST_COUNTS = {"seeks": 0, "syncs": 0, "pause": 0, "gather": 1}


class FileSteps:
    def __init__(self, ledger: Ledger, *, sharing: bool) -> None:
        self.ledger = ledger
        self.sharing = sharing
        self.sharers: dict[int, list[Family]] = defaultdict(list)
        for family in ledger.program.families:
            self.sharers[family.space].append(family)
        self.definitions: dict[int, float] = defaultdict(float)
        self.family_numbers = {family: n for n, family in enumerate(ledger.program.families)}
        # A thread closes its files when it ends.
        blocks = [
            node.body
            for node in ledger.nodes
            if isinstance(node, nodes.Block) and not isinstance(node, nodes.Spawn)
        ]
        self.outlasting = {opening for body in blocks for opening in _left_open(body)}
        self.appending = _appending(ledger.nodes)
        accesses = (node for node in ledger.nodes if isinstance(node, nodes.Transfer))
        # Completing their calls ends a view, which the team that opened must do together.
        self.viewers = {n.family: n.team for n in accesses if n.nonblocking and n.needs_view}
        for node in ledger.nodes:
            if isinstance(node, nodes.Transfer) and node.start is None:
                ledger.footprint.continues(node.family, node.writing)

    def visit(self, node: nodes.FileNode, lanes: Lanes, where: Where) -> Lanes:
        if not lanes.values.keys() >= set(node.index.slots()):
            raise InputError(
                f"the index with which '{node.family.name}' was opened has no value here",
                remedy=f"Name the file: 'file: {node.family.name}[i]'.",
            )
        family, index = node.family, at_least(0, node.index, lanes, "a file's index")
        self.ledger.lifetimes.note(node, index, lanes, where.loops)
        if where.abridged:
            self.stand_in(node, index, lanes, where)
        if family.opens_collectively and isinstance(
            node, nodes.Open | nodes.Close | nodes.Sync | nodes.Truncate
        ):
            what = f"the {type(node).__name__.lower()} of '{family.name}'"
            size = [evaluate(node.size, lanes)] if isinstance(node, nodes.Truncate) else []
            self.ledger.collective(what, node, node.team, lanes, where, index, *size)
        if isinstance(node, nodes.Open):
            return self.open(node, index, lanes)
        if isinstance(node, nodes.Transfer):
            self.transfer(node, index, lanes, where)
        elif isinstance(node, nodes.Slab):
            self.slab(node, index, lanes, where)
        elif isinstance(node, nodes.Define):
            self.define(node, index, lanes, where)
        elif isinstance(node, nodes.Extend):
            shape = [at_least(0, term, lanes, "a dimension") for term in node.shape]
            alike = index, *_name_values(node.name, lanes), *shape
            what = f"the extension in '{family.name}'"
            self.ledger.collective(what, node, node.team, lanes, where, *alike)
        elif isinstance(node, nodes.Publish):
            self.ledger.collectives.may_share(node, node.team, lanes, where.control, index)
            self.ledger.event(node, node.team, lanes, where, index)
            self.ledger.footprint.touch(family, index)
            rank = lanes.values[RANK_SLOT]
            self.ledger.publishers[node].add(index, rank, rank)
        elif isinstance(node, nodes.Meta):
            self.meta(node, index, lanes)
        elif isinstance(node, nodes.Truncate):
            end = at_least(0, node.size, lanes, "a size")
            self.ledger.footprint.move(family, index, True, ints(0), end)
        elif isinstance(node, nodes.Complete) and family in self.viewers:
            what = f"completing a 'gather' in '{family.name}'"
            self.ledger.collective(what, node, self.viewers[family], lanes, where, index)
        elif isinstance(node, nodes.Seek):
            offset = at_least(0, node.offset, lanes, "an offset")
            for writing in (False, True):
                self.advance(family, writing, index, lanes, offset, ints(0))
            self.ledger.tally.count(family.api, "seeks", lanes, ints(1))
        elif isinstance(node, nodes.Sync) and _is_counted_sync(node):
            self.ledger.tally.count(family.api, "syncs", lanes, ints(1))
        return lanes

    def stand_in(self, node: nodes.FileNode, index: Ints, lanes: Lanes, where: Where) -> None:
        """Notes how many files each one stands for, in loops that are not walked in full."""
        space, files = node.family.space, ints(1)
        self.ledger.footprint.approximate.add(space)
        loops = [loop for loop, slots in where.abridged if slots & set(node.index.slots())]
        for loop in loops:
            others = np.maximum(evaluate(loop.count, lanes) - 1, 1)
            files = multiply(files, np.where(lanes.values[loop.slot] == 0, others, 1))
        if not loops:
            return
        is_moved = isinstance(node, nodes.Meta) and node.to_family is not None
        is_given = any(family.origin != "created" for family in self.sharers[space])
        if is_moved or is_given or isinstance(node, nodes.Publish):
            raise InputError(
                "a long 'alike' loop cannot rename, link or publish a file in each iteration, "
                "nor take one that has an 'origin'"
            )
        self.ledger.footprint.stand_ins[space].add(index, files)

    def meta(self, node: nodes.Meta, index: Ints, lanes: Lanes) -> None:
        family, footprint = node.family, self.ledger.footprint
        is_there = any(f.origin not in ("created", "external") for f in self.sharers[family.space])
        may_be_absent = node.call == "lookup" and not is_there
        (self.ledger.sought if may_be_absent else footprint).touch(family, index)
        if node.to_family is not None and node.to_index is not None:
            to_index = at_least(0, node.to_index, lanes, "an index")
            footprint.rename(family, index, node.to_family, to_index)

    def opening_slots(self, family: Family) -> tuple[int, int]:
        """Lane values that tell one opening of a file from the next, and give its weight."""
        first = WEIGHT - 1 - 2 * self.family_numbers[family]
        return first, first - 1

    def open(self, node: nodes.Open, index: Ints, lanes: Lanes) -> Lanes:
        self.ledger.tally.count(node.family.api, "opens", lanes, ints(1))
        self.ledger.footprint.touch(node.family, index)
        if node.buffer is not None:
            at_least(0, node.buffer, lanes, "'buffer'")
        if self.sharing:
            self.ledger.footprint.share(
                node.family, mix(mix(index) ^ lanes.values[RANK_SLOT]), index
            )
        # Lane values end with their block, so a file that stays open longer goes without them.
        if node in self.outlasting or not any(
            self.ledger.footprint.follows_openings(node.family, way) for way in (False, True)
        ):
            return lanes
        identity, weight = self.opening_slots(node.family)
        opening = mix(lanes.values[ITERATION] ^ node.site)
        return lanes.bind({identity: opening, weight: lanes.values[WEIGHT]})

    def transfer(self, node: nodes.Transfer, index: Ints, lanes: Lanes, where: Where) -> None:
        family = node.family
        if node.loops is None:
            given, runs = layout_of(node, lanes)
        else:
            volume = np.zeros(lanes.size, np.int64)
            self.collect(node, node.loops, lanes.bind({_CALL: np.arange(lanes.size)}), volume)
            given, runs = {"gather": ints(1)}, [(volume, ints(1))]
        start = given.get("start", ints(0))
        rest = ints(0)
        if node.meets_the_end and self.ledger.hindsight:
            rest = np.maximum(self.ledger.hindsight.file_sizes(family, index) - start, 0)
        if node.rest_in is not None:
            piece = at_least(1, node.rest_in, lanes, "'transfer'")
            runs = [(piece, rest // piece), (rest % piece, np.sign(rest % piece))]
        if family.needs_alignment:
            _require_aligned(runs, given)

        unsplit = "short" if node.may_be_short else "nonblocking" if node.nonblocking else None
        if unsplit and any((size > family.call_limit).any() for size, _ in runs):
            raise InputError(f"a '{unsplit}' call takes {family.call_limit:,} bytes at most")
        if node.may_be_short:
            runs = clipped(runs, rest)
        span = measure(runs, given, node.order == "mixed")
        if "gather" in given:
            runs = gathered(runs, given, family.call_limit)
        calls = reduce(add, (count for _, count in runs), ints(0))
        for size, count in runs:
            kind = node.writing, node.collective
            self.ledger.tally.transfer(family.api, where.phase, lanes, size, count, kind)
            if where.thread:
                largest = int((size * (count > 0)).max())
                where.thread.note_transfer(min(largest, family.call_limit), writing=node.writing)
        for counter in ("seeks", "syncs"):
            if counter in given:
                self.ledger.tally.count(family.api, counter, lanes, given[counter])
        if "pause" in given:
            self.ledger.tally.compute(lanes, multiply(given["pause"], calls))
        if family.opens_collectively and (node.collective or given.keys() & {"syncs", "gather"}):
            what = f"the {'write' if node.writing else 'read'} of '{family.name}'"
            self.ledger.collective(
                what, node, node.team, lanes, where, index, given.get("syncs", index)
            )
            if node.collective:
                self.pad(node, runs, calls, lanes)

        if node.loops is None:
            self.reach(node, index, lanes, start, span)

    def collect(
        self, node: nodes.Transfer, loops: list[tuple[int, Term]], lanes: Lanes, volume: Ints
    ) -> None:
        """Adds the bytes of all iterations to the call that each belongs to."""
        if loops:
            (slot, count), *inner = loops
            counts = at_least(0, count, lanes, "a loop's count")
            for inside, index in self.ledger.iterations(lanes, counts):
                self.collect(node, inner, inside.bind({slot: index}), volume)
            return
        given, runs = layout_of(node, lanes)
        require_ascending(runs, given)
        span = measure(runs, given, False)
        np.add.at(volume, lanes.spread(lanes.values[_CALL]), lanes.spread(span.volume))
        self.reach(node, evaluate(node.index, lanes), lanes, given.get("start", ints(0)), span)

    def reach(
        self, node: nodes.Transfer, index: Ints, lanes: Lanes, start: Ints, span: Span
    ) -> None:
        family, volume = node.family, weighted(lanes, span.volume)
        if node in self.appending:
            self.ledger.footprint.append(family, index, volume)
            return
        end = ints(0) if node.may_be_short else add(start, span.end) * (span.volume > 0)
        self.ledger.footprint.move(family, index, node.writing, volume, end)
        if node.may_be_short:
            return
        if node.start is None and (node.stride, node.skip, node.wrap) != (None, None, None):
            self.ledger.footprint.approximate.add(family.space)
        length = np.maximum(span.next, span.end)
        moves = (start, length) if node.start is None else (add(start, length), ints(0))
        self.advance(family, node.writing, index, lanes, *moves)

    def advance(
        self, family: Family, writing: bool, index: Ints, lanes: Lanes, to: Ints, by: Ints
    ) -> None:
        """Moves the position at which an access without a start would continue."""
        if self.ledger.footprint.follows_openings(family, writing):
            identity, weight = (lanes.values.get(s, ints(1)) for s in self.opening_slots(family))
            opening = lanes.spread(mix(mix(identity ^ mix(index)) ^ lanes.values[RANK_SLOT]))
            length = multiply(by, lanes.values[WEIGHT] // weight)
            self.ledger.footprint.advance(family, writing, opening, index, to, length)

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
            self.ledger.tally.count(node.family.api, "padding", lanes, most[meetings] - calls)

    def define(self, node: nodes.Define, index: Ints, lanes: Lanes, where: Where) -> None:
        shape = [at_least(0, term, lanes, "a dimension") for term in node.shape or ()]
        chunks = [at_least(1, term, lanes, "a chunk's dimension") for term in node.chunks or ()]
        limit = [evaluate(term, lanes) for term in node.limit or ()]
        for term, most, extent in zip(node.limit or (), limit, shape, strict=False):
            if term != constant(NO_LIMIT) and (most < extent).any():
                raise InputError("a dataset's 'shape' is larger than its 'limit'")
        names = _name_values((*node.name, *(node.attribute or ())), lanes)
        what = f"the definition in '{node.family.name}'"
        alike = index, *names, *shape, *chunks, *limit
        self.ledger.collective(what, node, node.team, lanes, where, *alike)
        volume = reduce(multiply, shape, ints(ELEMENT_BYTES[node.type]))
        each = _DEFINITION_BYTES + _AXIS_BYTES * len(shape) + volume * (node.attribute is not None)
        rank = lanes.values[RANK_SLOT]
        once_a_team = lanes.spread(lanes.values[WEIGHT] * (node.team.seating[0][rank] == 0))
        files = np.unique(index, return_inverse=True)[1]
        most = np.bincount(lanes.spread(files), once_a_team.astype(float) * each).max(initial=0)
        self.definitions[node.family.space] += most
        for family in self.sharers[node.family.space]:
            family.definition_bytes = int(min(self.definitions[family.space], INT64_MAX // 2))

    def slab(self, node: nodes.Slab, index: Ints, lanes: Lanes, where: Where) -> None:
        for least, terms in ((0, node.start), (1, node.stride)):
            for term in terms:
                at_least(least, term, lanes, "a hyperslab's start or stride")
        extents = (at_least(0, term, lanes, "a count") for term in (*node.count, *node.block))
        size = reduce(multiply, extents, ints(ELEMENT_BYTES[node.type]))
        for axis in zip(node.count, node.stride, node.block, strict=True):
            count, stride, block = (evaluate(term, lanes) for term in axis)
            if ((stride < block) & (count > 1) & (size > 0)).any():
                raise InputError("a hyperslab's blocks overlap: 'stride' is less than 'block'")
        if node.points is not None:
            points = at_least(0, node.points, lanes, "'points'")
            if ((points > 0) & (size == 0)).any():
                raise InputError("there are no elements to take 'points' from")
            size = multiply(points, ints(ELEMENT_BYTES[node.type]))
        if node.release is not None:
            evaluate(node.release, lanes)
        names = _name_values(node.name, lanes)
        if node.collective:
            what = f"the {'write' if node.writing else 'read'} of '{node.family.name}'"
            self.ledger.collective(what, node, node.team, lanes, where, index, *names)
        kind = node.writing, node.collective
        self.ledger.tally.transfer(node.family.api, where.phase, lanes, size, ints(1), kind)
        self.ledger.footprint.move(node.family, index, node.writing, weighted(lanes, size), ints(0))


def layout_of(
    node: nodes.Transfer, lanes: Lanes
) -> tuple[dict[str, Ints], list[tuple[Ints, Ints]]]:
    """The numeric keys that the access gives, and its sizes and counts."""
    given = {
        name: at_least(least, term, lanes, f"'{name}'")
        for name, least in (_LEAST_OFFSETS | _LEAST_COUNTS).items()
        if (term := getattr(node, name)) is not None
    }
    return given, [
        (at_least(0, size, lanes, "a size"), at_least(0, count, lanes, "a count"))
        for size, count in node.sizes
    ]


def _appending(program: list[nodes.Node]) -> set[nodes.Node]:
    """The writes whose open appends: the latest with their index, or else of their family."""
    latest: dict[object, nodes.Open] = {}
    found: set[nodes.Node] = set()
    for node in program:
        if isinstance(node, nodes.Open):
            latest[node.family] = latest[node.family, node.index] = node
        elif isinstance(node, nodes.Transfer) and node.writing:
            opening = latest.get((node.family, node.index), latest.get(node.family))
            found.update([node] if opening and opening.appends else ())
    return found


def _left_open(body: list[nodes.Node]) -> list[nodes.Open]:
    """A block's own opens of families that nothing later in the block closes."""
    closed: set[Family] = set()
    left = []
    for node in reversed(body):
        closed.update(n.family for n in descendants([node]) if isinstance(n, nodes.Close))
        if isinstance(node, nodes.Open) and node.family not in closed:
            left.append(node)
    return left


def _is_counted_sync(node: nodes.Sync) -> bool:
    return node.level != "library" or can(node.family.api, "buffers")


def _name_values(template: Template, lanes: Lanes) -> list[Ints]:
    """Numbers that are equal wherever the rendered names are."""
    return [part.marks(lanes) for part in template if part.number is not None]


def _require_aligned(runs: list[tuple[Ints, Ints]], given: dict[str, Ints]) -> None:
    lengths = [("a size", size * (count > 0)) for size, count in runs]
    lengths += [(f"'{k}'", v) for k, v in given.items() if k in _LEAST_OFFSETS]
    for what, values in lengths:
        if len(odd := values[values % DIRECT_ALIGNMENT != 0]):
            raise InputError(
                f"{what} is {odd[0]}, but direct I/O needs multiples of {DIRECT_ALIGNMENT} bytes"
            )
