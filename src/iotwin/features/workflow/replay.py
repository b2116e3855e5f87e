"""One repeat played again from its measured durations, to find what its length depends on.

Each span starts when its rank is free and, if it is a task's first, when the task's strict inputs
are complete. Waits are thus left out, and so is the time that noticing a publication takes.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from iotwin.plan.graph.expansion import WAIT, WRITE
from iotwin.plan.graph.structure import Need, Structure, topological_order
from iotwin.running.results.bandwidth import DURATION

# Spans replayed in all, over the data items that are tried on a faster tier.
_BUDGET = 3_000_000
_FEWEST_TRIED, _MOST_TRIED = 3, 50
_NONE = -1


@dataclass
class PathStep:
    """A task on the critical path. It started once the data item `waited_for` was complete, or
    the step before had ended: as its predecessor if `follows`, else as its rank's occupant."""

    task: int
    iteration: int
    waited_for: int | None = None
    follows: bool = False
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))


@dataclass(frozen=True)
class Saving:
    """`seconds` is how much shorter the replay gets if the item's I/O takes no time."""

    datum: int
    io_seconds: float
    seconds: float


class Replay:
    """The first nodes are the spans; the others stand for a complete file, or a start or end."""

    def __init__(
        self, spans: pl.DataFrame, structure: Structure, *, whole_tasks: bool, await_feedback: bool
    ) -> None:
        """With `whole_tasks`, a task's ranks start together, and its files are ready at its end."""
        spans = spans.filter(pl.col("phase") != WAIT)
        self.structure = structure
        self.await_feedback = await_feedback
        self.keys = list(zip(spans["iteration"].to_list(), spans["task"].to_list(), strict=True))
        self.phases: list[str] = spans["phase"].to_list()
        self.data: list[int | None] = spans["datum"].to_list()
        self.durations: list[float] = spans.select(DURATION).to_series().to_list()
        self.earlier: list[list[int]] = [[] for _ in self.keys]
        self.ends: dict[tuple[int, ...], int] = {}
        self.starts: dict[tuple[int, ...], int] = {}
        self.files: dict[tuple[int, ...], int] = {}
        self.written: dict[tuple[int, int, int | None], int] = {}
        self._link(spans["rank"].to_list(), whole_tasks)
        self.order = topological_order(self.earlier)[::-1]
        self.finishes = self._play(self.durations)

    @property
    def seconds(self) -> float:
        return max(self.finishes, default=0)

    def _node(self, nodes: dict[tuple[int, ...], int], key: tuple[int, ...]) -> int:
        if key not in nodes:
            nodes[key] = len(self.earlier)
            self.earlier.append([])
            self.durations.append(0)
        return nodes[key]

    def _link(self, ranks: Sequence[int], whole_tasks: bool) -> None:
        firsts = []
        for span, key in enumerate(self.keys):
            same_rank = span > 0 and ranks[span - 1] == ranks[span]
            if same_rank:
                self.earlier[span].append(span - 1)
            if not same_rank or self.keys[span - 1] != key:
                firsts.append(span)
            if self.phases[span] == WRITE and not whole_tasks:
                self.written[*key, self.data[span]] = span
        for first, stop in zip(firsts, [*firsts[1:], len(self.keys)], strict=True):
            iteration, task = self.keys[first]
            self.earlier[self._node(self.ends, (iteration, task))].append(stop - 1)
            needed = [
                node
                for datum, need in self.structure.reads[task]
                if self.earlier[node := self._file(iteration, datum, need)]
            ]
            needed += (self._node(self.ends, (iteration, t)) for t in self.structure.after[task])
            if whole_tasks:
                needed.append(start := self._node(self.starts, (iteration, task)))
                self.earlier[start] += self.earlier[first]
            # First in the list, so that of a file and its writer's rank the file is named.
            self.earlier[first][:0] = needed

    def _file(self, iteration: int, datum: int, need: Need) -> int:
        """Follows the writes for which a reader with this need waits."""
        is_new = (datum, iteration, need) not in self.files
        node = self._node(self.files, (datum, iteration, need))
        for writer, offered in self.structure.writers[datum] if is_new else ():
            lag = int(max(need, offered) is Need.PREVIOUS)
            if max(need, offered) is Need.STRICT or (self.await_feedback and 0 < lag <= iteration):
                span = self.written.get((iteration - lag, writer, datum))
                end = self._node(self.ends, (iteration - lag, writer))
                self.earlier[node].append(end if span is None else span)
        return node

    def _play(self, durations: Sequence[float]) -> list[float]:
        finishes = [0.0] * len(durations)
        finish_of, earlier = finishes.__getitem__, self.earlier
        for node in self.order:
            finishes[node] = durations[node] + max(map(finish_of, earlier[node]), default=0)
        return finishes

    def _critical_nodes(self) -> list[int]:
        finish_of = self.finishes.__getitem__
        nodes = [max(range(len(self.keys)), key=finish_of, default=_NONE)]
        while nodes[-1] != _NONE:
            nodes.append(max(self.earlier[nodes[-1]], key=finish_of, default=_NONE))
        return nodes[-2::-1]

    def critical_path(self) -> list[PathStep]:
        datum_at = {node: key[0] for key, node in self.files.items()}
        ends = set(self.ends.values())
        steps: list[PathStep] = []
        before = _NONE
        for node in self._critical_nodes():
            if node < len(self.keys):
                iteration, task = self.keys[node]
                if not steps or (steps[-1].iteration, steps[-1].task) != (iteration, task):
                    steps.append(PathStep(task, iteration, datum_at.get(before), before in ends))
                steps[-1].seconds[self.phases[node]] += self.durations[node]
            before = node
        return steps

    def savings(self) -> list[Saving]:
        """The largest first. An item off the critical path cannot shorten it alone."""
        on_path: dict[int, float] = defaultdict(float)
        for node in self._critical_nodes():
            if node < len(self.keys) and (datum := self.data[node]) is not None:
                on_path[datum] += self.durations[node]
        tried = min(max(_BUDGET // max(len(self.durations), 1), _FEWEST_TRIED), _MOST_TRIED)
        savings = []
        for datum in sorted(on_path, key=on_path.__getitem__, reverse=True)[:tried]:
            durations, spent = list(self.durations), 0.0
            for span in (span for span, moved in enumerate(self.data) if moved == datum):
                spent, durations[span] = spent + durations[span], 0
            savings.append(Saving(datum, spent, self.seconds - max(self._play(durations))))
        return sorted((s for s in savings if s.seconds > 0), key=lambda s: -s.seconds)
