"""How many nodes jobs held, which a log seldom says, and so what their time cost."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Literal, NamedTuple

from iotwin.recording.model import Recording
from iotwin.support.grouping import grouped


class Stay(NamedTuple):
    """One log's time on the machine."""

    # The user and the job id.
    owner: tuple[int, int]
    start: float
    seconds: float
    ranks: int
    # None if the log does not say.
    nodes: int | None

    @property
    def end(self) -> float:
        return self.start + self.seconds


class Nodes(NamedTuple):
    """With "ranks", each rank counts as a node, so `number` is the most there can have been."""

    number: float
    source: Literal["log", "ranks_per_node", "ranks"]

    def hours(self, seconds: float) -> float:
        return self.number * seconds / 3600


def stay_of(recording: Recording) -> Stay:
    job = recording.job
    nodes = 1 if job.ranks == 1 else recording.count_nodes()
    return Stay((job.user_id, job.job_id), job.start, job.run_time, job.ranks, nodes)


def launches(stays: Sequence[Stay]) -> Iterator[list[int]]:
    """The places in `stays` of the logs that have one user and job id, and overlap in time."""
    ordered = sorted(range(len(stays)), key=lambda place: stays[place].start)
    for places in grouped(ordered, lambda place: stays[place].owner):
        found: list[list[int]] = []
        end = -inf
        for place in places:
            if stays[place].start >= end:
                found.append([])
            found[-1].append(place)
            end = max(end, stays[place].end)
        yield from found


def nodes_of(stays: Sequence[Stay], ranks_per_node: int | None) -> list[Nodes]:
    """For each stay. The logs of one launch share its nodes, as when each process writes one."""
    density = ranks_per_node or 1
    assumed: Literal["ranks_per_node", "ranks"] = "ranks_per_node" if ranks_per_node else "ranks"
    held = [
        Nodes(stay.nodes, "log") if stay.nodes else Nodes(-(-stay.ranks // density), assumed)
        for stay in stays
    ]
    unplaced = [place for place, stay in enumerate(stays) if stay.ranks == 1 or not stay.nodes]
    for launch in launches([stays[place] for place in unplaced]):
        if len(launch) > 1:
            own = {unplaced[place]: stays[unplaced[place]] for place in launch}
            span = max(one.end for one in own.values()) - min(one.start for one in own.values())
            of_rank = max(span / sum(one.ranks * one.seconds for one in own.values()), 1 / density)
            for place, stay in own.items():
                held[place] = Nodes(stay.ranks * of_rank, assumed)
    return held
