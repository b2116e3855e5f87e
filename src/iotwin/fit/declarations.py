"""A twin's file families and teams, named by what they are and numbered in order of use."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from iotwin.fit.grids import progression
from iotwin.fit.operations import File, Operation
from iotwin.recording.calls import NONE, Flag, Ints
from iotwin.workload.backends import BACKENDS, can
from iotwin.workload.builder import EVERYONE, Builder
from iotwin.workload.expressions import INDEX, RANK
from iotwin.workload.model import FileFamily, Team
from iotwin.workload.templates import template


class Declarations:
    def __init__(self, builder: Builder, job_ranks: int) -> None:
        self.builder = builder
        self.job_ranks = job_ranks
        self.families: dict[File, set[str]] = defaultdict(set)
        self._names: dict[tuple[str, str, bool], str] = {}
        self._file_counts: Counter[str] = Counter()
        # Each partition gives every rank the number of its communicator, or -1.
        self._partitions: dict[str, Ints] = {}
        self._team_of_ranks: dict[bytes, str] = {}

    def team(self, operation: Operation) -> str:
        """The team that makes the call, if its back end needs one."""
        if not can(operation.file.layer, "collective"):
            return ""
        if (ranks := operation.team) is None:
            return self._alone
        if len(ranks) == self.job_ranks:
            return EVERYONE
        key = ranks.tobytes()
        if key not in self._team_of_ranks:
            free = (name for name, groups in self._partitions.items() if groups[ranks].max() < 0)
            name = self._team_of_ranks[key] = next(free, f"group{len(self._partitions) + 1}")
            groups = self._partitions.setdefault(name, np.full(self.job_ranks, -1))
            groups[ranks] = groups.max() + 1
        return self._team_of_ranks[key]

    @cached_property
    def _alone(self) -> str:
        return self.builder.alone()

    def members(self, team: str) -> int:
        groups = self._partitions.get(team)
        return self.job_ranks if groups is None else int(np.count_nonzero(groups >= 0))

    def program_team(self, first: int, count: int) -> str:
        """The ranks that play one of several Recordings."""
        if count == self.job_ranks:
            return EVERYONE
        name = f"rank{first}" if count == 1 else f"ranks{first}to{first + count - 1}"
        return self.builder.team(name, Team(from_=first, count=count))

    def declare_partitions(self) -> None:
        """Once all steps are written, since any of them may add a communicator."""
        for name, groups in self._partitions.items():
            ranks = np.flatnonzero(groups >= 0)
            size = int(np.count_nonzero(groups == 0))
            first, step = progression(ranks) or (0, 0)
            if step != 1 or (groups[ranks] != np.arange(len(ranks)) // size).any():
                team = Team(group=self.builder.table("group_of", groups.tolist())[RANK])
            elif len(ranks) < self.job_ranks:
                team = Team(size=size, from_=first, count=len(ranks))
            else:
                team = Team(size=size)
            self.builder.team(name, team)

    def family(self, operation: Operation) -> str:
        """A family is tied to one team, so several families may name the same files."""
        file, team = operation.file, self.team(operation)
        kind, together = _kind_of(file), bool(operation.flags & Flag.COLLECTIVE_METADATA)
        if (name := self._names.get((kind, team, together))) is None:
            family = FileFamily(
                path=template(kind, ".", INDEX, BACKENDS[file.layer].suffix),
                api=file.layer,
                origin="prepared" if file.prepared and can(file.layer, "bytes") else "created",
                collective_metadata=together,
            )
            is_usual = not team or (team == EVERYONE if file.shared else operation.team is None)
            name = self.builder.family(kind if is_usual else f"{kind}_by_{team}", family).family
            self._names[kind, team, together] = name
        self.families[file].add(name)
        return name

    def number(self, file: File) -> None:
        if file.index == NONE:
            file.index = self._file_counts[_kind_of(file)]
            self._file_counts[_kind_of(file)] += 1


def _kind_of(file: File) -> str:
    return f"{file.layer}_{'shared' if file.shared else 'own'}_{'in' if file.prepared else 'out'}"
