"""A model of the Darshan runtime: turns calls that a test makes up into a Log."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from twins import DEMO_LOG

from iotwin.recording.model import Heatmap
from iotwin.recording.readers.darshan import BINS, SHARED, Trace, read_log
from iotwin.recording.readers.darshan.consistency import check_consistency
from iotwin.recording.readers.darshan.log import SEGMENT
from iotwin.recording.readers.darshan.recording import recording_of
from iotwin.workload.totals import size_bin

BIN_WIDTH = 0.1


@dataclass(frozen=True)
class Visit:
    """One rank opens a file, makes calls of ("read" or "write", offset, size), and closes it."""

    rank: int
    file: int
    at: float
    calls: tuple = ()
    layer: str = "posix"
    call_time: float = 0.001
    pause: float = 0
    seeks: int = 0
    syncs: int = 0
    sync_time: float = 0
    together: bool = False  # A collective open.
    collective: bool = False
    counters: tuple = ()  # Pairs of a further counter and what to add to it.

    def timed(self):
        for number, call in enumerate(self.calls):
            start = self.at + number * (self.call_time + self.pause)
            yield *call, start, start + self.call_time

    @property
    def end(self):
        return max((call[-1] for call in self.timed()), default=self.at) + self.sync_time


@cache
def _template():
    return read_log(DEMO_LOG)


def _counters(visits):
    total, layer = Counter(), visits[0].layer
    by_rank, time_by_rank, sizes, times = Counter(), Counter(), Counter(), defaultdict(list)
    strides = Counter()
    for visit in visits:
        total[
            ("COLL_OPENS" if visit.together else "INDEP_OPENS") if layer == "mpiio" else "OPENS"
        ] += 1
        total.update(dict(visit.counters))
        total["SEEKS"] += visit.seeks
        total[{"posix": "FSYNCS", "mpiio": "SYNCS", "stdio": "FLUSHES"}[layer]] += visit.syncs
        total["F_WRITE_TIME"] += visit.sync_time
        times["OPEN"].append(visit.at)
        times["CLOSE"].append(visit.end)
        time_by_rank[visit.rank] += visit.sync_time + visit.call_time * len(visit.calls)
        ends = {}
        for direction, offset, size, start, end in visit.timed():
            way, past = ("READ", "READ") if direction == "read" else ("WRITE", "WRITTEN")
            kind = ("COLL_" if visit.collective else "INDEP_") if layer == "mpiio" else ""
            total[f"{kind}{way}S"] += 1
            total[f"BYTES_{past}"] += size
            total[f"SIZE_{way}_{'AGG_' if layer == 'mpiio' else ''}{BINS[size_bin(size)]}"] += 1
            total[f"MAX_BYTE_{past}"] = max(total[f"MAX_BYTE_{past}"], offset + size - 1)
            total[f"CONSEC_{way}S"] += offset == ends.get(way)
            total[f"SEQ_{way}S"] += offset >= ends.get(way, 1)
            total[f"F_{way}_TIME"] += visit.call_time
            strides[offset - ends.get(way, offset)] += offset > ends.get(way, offset)
            ends[way] = offset + size
            times[way] += [start, end]
            by_rank[visit.rank] += size
            sizes[size] += size > 0
    for what, counts in (("ACCESS", sizes), ("STRIDE", strides)):
        for number, (size, count) in enumerate(counts.most_common(4), start=1):
            total[f"{what}{number}_{what}"], total[f"{what}{number}_COUNT"] = size, count
    for event, moments in times.items():
        total[f"F_{event}_START_TIMESTAMP"] = min(moments)
        total[f"F_{event}_END_TIMESTAMP"] = max(moments)
    for which, choose in (("FASTEST", min), ("SLOWEST", max)):
        rank = choose(time_by_rank, key=time_by_rank.get)
        total[f"{which}_RANK"], total[f"{which}_RANK_BYTES"] = rank, by_rank[rank]
        total[f"F_{which}_RANK_TIME"] = time_by_rank[rank]
    total["F_VARIANCE_RANK_BYTES"] = np.var([float(by_rank[rank]) for rank in time_by_rank])
    return total


def _records(template, visits, ranks, reduce):
    users = defaultdict(set)
    for visit in visits:
        users[visit.file].add(visit.rank)
    grouped = defaultdict(list)
    for visit in visits:
        summed = reduce and len(users[visit.file]) == ranks
        grouped[visit.file, SHARED if summed else visit.rank].append(visit)
    words = np.zeros((len(grouped), template.words.shape[1]), np.int64)
    records = replace(template, words=words)
    for row, (key, own) in enumerate(grouped.items()):
        words[row, :2] = key
        for name, value in _counters(own).items():
            if name in records:
                records[name][row] = value
    return records


def _traces(visits):
    segments = defaultdict(lambda: {"write": [], "read": []})
    for visit in visits:
        for direction, *segment in visit.timed():
            segments[visit.file, visit.rank][direction].append(tuple(segment))
    return [
        Trace(file, rank, "host", np.array(own["write"], SEGMENT), np.array(own["read"], SEGMENT))
        for (file, rank), own in segments.items()
    ]


def _heatmap(visits, ranks, run_time):
    grids = {
        way: np.zeros((ranks, int(run_time / BIN_WIDTH) + 1), int) for way in ("read", "write")
    }
    for visit in visits:
        for direction, _, size, start, end in visit.timed():
            bins = np.arange(int(start / BIN_WIDTH), int(end / BIN_WIDTH) + 1)
            edges = np.clip(np.append(bins, bins[-1] + 1) * BIN_WIDTH, start, end)
            shares = np.diff(edges) / (end - start)
            grids[direction][visit.rank, bins] += np.rint(size * shares).astype(int)
    return Heatmap(BIN_WIDTH, np.arange(ranks), grids["read"], grids["write"])


def record(
    visits, ranks, *, evidence="timestamps", reduce=True, tail=0.0, start=0.0, job_id=1, names=None
):
    """`evidence` is "timestamps", "heat" or "dxt"."""
    template = _template()
    run_time = max((visit.end for visit in visits), default=0) + tail
    layers = {name: [v for v in visits if v.layer == name] for name in ("posix", "mpiio", "stdio")}
    log = replace(
        template,
        job=replace(
            template.job,
            ranks=ranks,
            start=start,
            end=start + run_time,
            run_time=run_time,
            job_id=job_id,
        ),
        names=names or {},
        heatmaps={
            name: _heatmap(own, ranks, run_time)
            for name, own in layers.items()
            if evidence == "heat"
        },
        traces={name: _traces(layers[name]) for name in ("posix", "mpiio") if evidence == "dxt"},
        **{name: _records(getattr(template, name), v, ranks, reduce) for name, v in layers.items()},
    )
    check_consistency(log)
    return recording_of(log)


def in_a_row(direction, start, size, count, stride=None):
    return tuple((direction, start + number * (stride or size), size) for number in range(count))
