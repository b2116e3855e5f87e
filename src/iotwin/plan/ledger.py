"""What a walk over a program finds out."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import Collectives, Control
from iotwin.plan.footprint import Footprint, Groups
from iotwin.plan.lifetimes import Lifetimes
from iotwin.plan.order import position_of
from iotwin.plan.program import Family, Node, Program
from iotwin.plan.resolver import descendants
from iotwin.plan.sample import Sample
from iotwin.plan.tally import Tally
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, Term, evaluate, ints
from iotwin.plan.threads import QueueBalance
from iotwin.plan.waits import WaitOrder
from iotwin.support.errors import InputError

MAX_LANES = 500_000_000
LANES_AT_ONCE = 1_000_000
_LANES_WORTH_A_PASS = 4096
# Up to this many iterations over all ranks, even an `alike` loop is walked in full.
FEW_ITERATIONS = 2**17


@dataclass(frozen=True)
class Hindsight:
    """What an earlier walk found out about the whole program."""

    file_sizes: Callable[[Family, Ints], Ints]
    published: dict[int, Ints]


@dataclass(frozen=True)
class Where:
    control: Control = field(default_factory=Control)
    phase: int = 0
    loops: tuple[nodes.For, ...] = ()
    folded: tuple[nodes.For, ...] = ()
    thread: nodes.Spawn | None = None
    # The loops of which only the ends are walked, each with the slots that follow from its index.
    abridged: tuple[tuple[nodes.For, set[int]], ...] = ()


class Ledger:
    def __init__(self, program: Program, hindsight: Hindsight | None, sample: Sample) -> None:
        self.program = program
        self.hindsight = hindsight
        self.sample = sample
        self.nodes = list(descendants(program.body))
        self.tally = Tally(program.ranks)
        self.footprint = Footprint()
        # The names that are looked up and need not exist, nor the directories above them.
        self.sought = Footprint()
        self.lifetimes = Lifetimes(self.nodes)
        self.queues = QueueBalance(program.ranks)
        self.collectives = Collectives(program.places)
        self.wait_order = WaitOrder(program.places) if any(map(is_strict, self.nodes)) else None
        # For each index, the lowest and the highest rank that publishes it.
        self.publishers: dict[nodes.Publish, Groups] = defaultdict(
            lambda: Groups(np.minimum, np.maximum)
        )
        self.uncertain: set[str] = set()
        self.ends_at_deadline = False
        self.lanes_expanded = 0

    def iterations(self, lanes: Lanes, count: Ints) -> Iterator[tuple[Lanes, Ints]]:
        """A lane for each iteration of a loop, with its index, a bounded number at a time."""
        count = lanes.spread(count)
        self.lanes_expanded += int(count.sum(dtype=np.float64))
        if self.lanes_expanded > MAX_LANES:
            raise InputError(
                f"more than {MAX_LANES:,} distinct iterations over all ranks",
                remedy="Let one access make many calls, with 'sizes', 'stride' and 'block'.",
            )
        return _in_batches(lanes, count)

    def collective(
        self, what: str, node: Node, team: nodes.Team, lanes: Lanes, where: Where, *same: Ints
    ) -> None:
        self.collectives.require(what, team, lanes, where.control, *same)
        if not team.is_solitary:
            self.event(node, team, lanes, where, ints(0))

    def event(self, node: Node, team: nodes.Team, lanes: Lanes, where: Where, index: Ints) -> None:
        if self.wait_order is not None:
            self.wait_order.record(node, team, lanes, position_of(node, where.loops, lanes), index)


def _in_batches(lanes: Lanes, count: Ints) -> Iterator[tuple[Lanes, Ints]]:
    first = 0
    # In one iteration at a time, what does not depend on the rank is computed only once.
    while np.count_nonzero(is_alive := count > first) >= _LANES_WORTH_A_PASS:
        yield lanes.where(is_alive), ints(first)
        first += 1
    while len(alive := np.flatnonzero(count > first)):
        stop = first + max(1, LANES_AT_ONCE // len(alive))
        lengths = np.minimum(count[alive], stop) - first
        index = np.arange(first, first + lengths.sum())
        index -= np.repeat(np.cumsum(lengths) - lengths, lengths)
        yield lanes.select(np.repeat(alive, lengths)), index
        first = stop


def is_strict(node: Node) -> bool:
    return (
        isinstance(node, nodes.Await)
        and node.deadline is not None
        and node.family.origin != "external"
    )


def at_least(least: int, term: Term, lanes: Lanes, what: str) -> Ints:
    values = evaluate(term, lanes)
    if (values < least).any():
        lane = int(np.argmax(values < least))
        rank = lanes.spread(lanes.values[RANK_SLOT])[lane]
        raise InputError(f"{what} is {values[lane]} on rank {rank}, but must be at least {least}")
    return values
