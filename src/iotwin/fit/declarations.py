"""A twin's file families and teams, named by what they are and numbered in order of use."""

from collections import Counter
from typing import Any

import numpy as np

from iotwin.fit.formulas import Formulas, progression
from iotwin.fit.operations import File, Ints, Operation

EVERYONE = "all"
ALONE = "alone"


class Declarations:
    def __init__(self, job_ranks: int, formulas: Formulas) -> None:
        self.job_ranks = job_ranks
        self.formulas = formulas
        self.files: dict[str, dict[str, Any]] = {}
        self.file_counts: Counter[str] = Counter()
        self.plain_teams: dict[str, dict[str, Any]] = {}
        # Each partition gives every rank the number of its communicator, or -1.
        self.partitions: dict[str, Ints] = {}
        self.team_of_ranks: dict[bytes, str] = {}

    def team(self, operation: Operation) -> str:
        """The team that makes an MPI-IO call; other calls need none."""
        if operation.file.layer != "mpiio":
            return ""
        if operation.team is None:
            self.plain_teams[ALONE] = {"size": 1}
            return ALONE
        if len(operation.team) == self.job_ranks:
            return EVERYONE
        key = operation.team.tobytes()
        if key not in self.team_of_ranks:
            free = (n for n, groups in self.partitions.items() if groups[operation.team].max() < 0)
            name = self.team_of_ranks[key] = next(free, f"group{len(self.partitions) + 1}")
            groups = self.partitions.setdefault(name, np.full(self.job_ranks, -1))
            groups[operation.team] = groups.max() + 1
        return self.team_of_ranks[key]

    def members(self, team: str) -> int:
        groups = self.partitions.get(team)
        return self.job_ranks if groups is None else int(np.count_nonzero(groups >= 0))

    def program_team(self, first: int, count: int) -> str:
        """The ranks that play one of several logs."""
        if count == self.job_ranks:
            return EVERYONE
        name = f"rank{first}" if count == 1 else f"ranks{first}to{first + count - 1}"
        self.plain_teams[name] = {"from": first, "count": count}
        return name

    @property
    def teams(self) -> dict[str, dict[str, Any]]:
        teams = dict(self.plain_teams)
        for name, groups in self.partitions.items():
            ranks = np.flatnonzero(groups >= 0)
            size = int(np.count_nonzero(groups == 0))
            spacing = progression(ranks)
            if (
                spacing
                and spacing[1] == 1
                and (groups[ranks] == np.arange(len(ranks)) // size).all()
            ):
                teams[name] = {"size": size}
                if len(ranks) < self.job_ranks:
                    teams[name] |= {"from": spacing[0], "count": len(ranks)}
            else:
                teams[name] = {"group": f"{self.formulas.table('group_of', groups)}[rank]"}
        return teams

    def family(self, operation: Operation) -> str:
        """MPI-IO ties a family to one team, so several families may name the same files."""
        file, team = operation.file, self.team(operation)
        name = kind = _kind_of(file)
        if team and team != (EVERYONE if file.shared else ALONE):
            name = f"{kind}_by_{team}"
        if name not in self.files:
            self.files[name] = {"path": kind + ".{i}", "api": file.layer}
            self.files[name] |= {"origin": "prepared"} if file.prepared else {}
        return name

    def families_of(self, file: File) -> list[str]:
        kind = _kind_of(file)
        return [name for name in self.files if file.index >= 0 and name.startswith(kind)]

    def index(self, file: File) -> int:
        if file.index < 0:
            file.index = self.file_counts[_kind_of(file)]
            self.file_counts[_kind_of(file)] += 1
        return file.index


def _kind_of(file: File) -> str:
    return f"{file.layer}_{'shared' if file.shared else 'own'}_{'in' if file.prepared else 'out'}"
