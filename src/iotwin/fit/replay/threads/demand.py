"""Infers when a pool's spawner needs its items. On fast storage it may never have waited."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from statistics import median, median_low

import numpy as np

from iotwin.fit.replay.threads.pools import Item, Pool
from iotwin.fit.replay.threads.strands import Cover, Span, Wait, side_by_side

# In seconds: a pool that rests for less is still at the same batch.
_REST = 0.002
# A batch fills the queue anew if it is nearly as large as the first, and well above the usual.
_NEARLY, _WELL_ABOVE = 0.7, 1.5
_AT_TIMES = 0.1


@dataclass(eq=False)
class Batch:
    """Items that came to a resting pool, or while it worked on these."""

    items: list[Item]
    done: float
    is_awaited: bool = False

    @property
    def released(self) -> float:
        return self.items[0].released


@dataclass
class Epoch:
    """Items that are read ahead through a queue, and the moments at which they are taken."""

    items: list[Item]
    takes: list[float] = field(default_factory=list)
    end: float = 0.0
    ahead: int | None = None


class Demand:
    def __init__(self, pool: Pool, waits: list[Wait]) -> None:
        """`waits` are those of the spawner that the pool may have ended."""
        self.pool = pool
        ends = sorted(item.calls[-1].end for item in pool.items)
        waits = [w for w in waits if bisect_left(ends, w.begin) < bisect_right(ends, w.woken)]
        self._ends = sorted(wait.end for wait in waits)
        self._waiting = Cover((wait.begin, wait.end) for wait in waits)
        self._done = {item: self._done_with(item) for item in pool.items}
        busy = Cover((item.begin, done) for item, done in self._done.items())
        # The spawner's time that is no compute.
        self.explained: list[Span] = list(busy.within((wait.begin, wait.end) for wait in waits))
        self._explained = Cover(self.explained)
        self.batches = self._batches()
        awaited = [batch.is_awaited for batch in self.batches]
        # Only the first batch of a queue fills it. Without that sign, a few waits show a habit.
        sizes = [len(batch.items) for batch in self.batches]
        fills_queue = sizes[0] > _WELL_ABOVE * median_low(sizes)
        is_seen_later = not fills_queue and sum(awaited[1:]) > _AT_TIMES * len(awaited)
        self.is_awaited = 2 * sum(awaited) >= len(awaited) or is_seen_later
        working = float(busy.totals[-1])
        beside = working - sum(end - begin for begin, end in self.explained)
        reads = 2 * sum(item.kind[0] for item in pool.items) < len(pool.items)
        is_overlapped = beside > max(working / 2, 10 * _REST * len(self.batches))
        self.reads_ahead = reads and (not self.is_awaited or is_overlapped) and len(pool.items) > 1

    def _done_with(self, item: Item) -> float:
        """A worker may have handed its item over long before it got to rest."""
        last = item.calls[-1].end
        at = bisect_left(self._ends, last)
        return (
            min([item.end, *self._ends[at : at + 1]])
            if self._waiting.seconds(last, item.end)
            else last
        )

    def _waited(self, since: float, until: float) -> bool:
        return bisect_left(self._ends, since) < bisect_right(self._ends, until)

    def _batches(self) -> list[Batch]:
        batches: list[Batch] = []
        for item in self.pool.items:
            if not batches or self._is_new(item, batches[-1]):
                batches.append(Batch([], 0))
            batches[-1].items.append(item)
            batches[-1].done = max(batches[-1].done, self._done[item])
        for batch in batches:
            batch.is_awaited = self._waiting.seconds(batch.released, batch.done) > 0
        return batches

    def _is_new(self, item: Item, batch: Batch) -> bool:
        rest = item.released - batch.done
        if rest < 0:
            return False
        if self._waiting.seconds(batch.done, item.released) >= 0.99 * rest > 0:
            # Within one request of the spawner, only another kind of work shows another stage.
            return item.kind != batch.items[-1].kind
        return rest > _REST or self._waited(batch.released, item.released)

    def epochs(self, moments: list[float], end: float) -> list[Epoch]:
        """The spawner does something else at the `moments`, until its `end`."""
        # Workers end with items still in the queue, but it is empty before they are replaced.
        crews = side_by_side(sorted(self.pool.members, key=lambda one: one.begin))[0]
        ends = [end, *(float(np.nextafter(crew[0].begin, 0)) for crew in crews[1:])]
        ends = sorted(ends + [max(one.joined or 0 for one in crew) or end for crew in crews])
        sizes = [len(batch.items) for batch in self.batches]
        usual, runs = median_low(sizes), [[self.batches[0]]]
        rests = np.diff([batch.released for batch in self.batches])
        long_rests = (rests > 2 * np.median(rests)).tolist() if len(rests) else []
        for batch, size, is_late in zip(self.batches[1:], sizes[1:], long_rests, strict=True):
            is_full = size >= _NEARLY * len(runs[-1][0].items) and size > 1
            is_large = size > _WELL_ABOVE * usual
            is_refill = (is_large and is_late) or (is_full and (is_large or self.is_awaited))
            if is_refill or bisect_left(ends, runs[-1][-1].done) < bisect_left(
                ends, batch.released
            ):
                runs.append([])
            runs[-1].append(batch)
        limits = sorted([*ends, *(run[0].released for run in runs[1:])])
        epochs = []
        for run in runs:
            limit = limits[min(bisect_left(limits, run[-1].done), len(limits) - 1)]
            epochs.append(self._epoch(run, usual, moments, max(limit, run[-1].done)))
        return epochs

    def _epoch(self, run: list[Batch], usual: int, moments: list[float], limit: float) -> Epoch:
        """Each item that was released late shows a take. The first and last takes are unseen."""
        head, *rest = run
        epoch = Epoch([item for batch in run for item in batch.items], end=limit)
        count, begin, following = len(epoch.items), head.released, run[-1].done
        at_once = usual if rest and count % usual == 0 and usual <= len(head.items) else 1
        if rest:
            epoch.ahead = len(head.items) - at_once
            pace = (rest[-1].released - begin) / (count - len(head.items))
            epoch.end = min(limit, rest[-1].released + pace * len(head.items) * _WELL_ABOVE)
        is_alone = bisect_right(moments, begin) == bisect_left(moments, run[-1].released)
        if is_alone or not rest:
            at = bisect_left(moments, following)
            epoch.end = min([epoch.end, *moments[at : at + 1]])
            steps = self._evenly(begin, epoch.end, count // at_once)
            epoch.takes = np.repeat(steps, at_once).tolist()
            return epoch
        seen = [begin] * at_once + [batch.released for batch in rest for _ in batch.items]
        period = (seen[-1] - begin) * at_once / (len(seen) - at_once)
        left = -(-(count - len(seen)) // at_once)
        epoch.end = max(min(epoch.end, seen[-1] + period * (left + 1)), seen[-1])
        steps = self._evenly(seen[-1], epoch.end, left + 1)[1:]
        epoch.takes = [*seen, *np.repeat(steps, at_once).tolist()][:count]
        return epoch

    def _evenly(self, begin: float, end: float, steps: int) -> list[float]:
        """Moments with equal compute time after each."""
        waited = Cover(self._explained.within([(begin, end)]))
        edges = np.unique(np.clip([begin, *waited.edges, end], begin, end))
        computed = edges - np.interp(edges, waited.edges, waited.totals)
        marks = np.linspace(computed[0], computed[-1], steps, endpoint=False)
        return list(np.interp(marks, computed, edges).tolist())


def capacity_of(epochs: list[Epoch], workers: int) -> int | None:
    """Each worker holds one item more while the queue is full."""
    seen = [epoch.ahead for epoch in epochs if epoch.ahead is not None]
    return max(round(median(seen)) - workers, 1) if seen else None
