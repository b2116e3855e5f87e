"""A twin's file families and teams, named by what they are and numbered in order of use."""

from collections import defaultdict

import numpy as np

from iotwin.fit.folders import path_in_folders
from iotwin.fit.grids import progression
from iotwin.fit.operations import NO_FILE, PLAIN, File, Operation, Variant
from iotwin.fit.tree import Tree
from iotwin.recording.calls import NONE, Flag, Ints
from iotwin.workload.backends import BACKENDS, can
from iotwin.workload.builder import EVERYONE, Builder
from iotwin.workload.expressions import INDEX, RANK, size
from iotwin.workload.model import FileFamily, Team
from iotwin.workload.templates import Template, template

_ALONE = "alone"


class Declarations:
    def __init__(self, builder: Builder, job_ranks: int) -> None:
        self.builder = builder
        self.job_ranks = job_ranks
        self.tree = Tree(builder)
        self.families: dict[File, dict[tuple[int, bool], str]] = defaultdict(dict)
        self._names: dict[tuple[str, str, bool, Variant], str] = {}
        self._files: dict[str, list[File]] = defaultdict(list)
        # Each partition gives every rank the number of its communicator, or -1.
        self._partitions: dict[str, Ints] = {}
        self._team_of_ranks: dict[bytes, str] = {}

    def team(self, operation: Operation) -> str:
        """The team that makes the call, if its back end needs one."""
        if not can(operation.file.layer, "collective") and operation.form.verb != "barrier":
            return ""
        if (ranks := operation.team) is None:
            return self.builder.team(_ALONE, Team(size=1))
        if len(ranks) == self.job_ranks:
            return EVERYONE
        key = ranks.tobytes()
        if key not in self._team_of_ranks:
            free = (name for name, groups in self._partitions.items() if groups[ranks].max() < 0)
            name = self._team_of_ranks[key] = next(free, f"group{len(self._partitions) + 1}")
            groups = self._partitions.setdefault(name, np.full(self.job_ranks, -1))
            groups[ranks] = groups.max() + 1
        return self._team_of_ranks[key]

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
        file, together = operation.file, bool(operation.flags & Flag.COLLECTIVE_METADATA)
        if (key := (id(operation.team), together)) not in (names := self.families[file]):
            names[key] = self._family(file, self.team(operation), together)
        return names[key]

    def target(self, operation: Operation) -> str:
        """The family of the new name in a rename or a link."""
        return self._family(operation.to, "", False) if operation.to else ""

    def _family(self, file: File, team: str, together: bool) -> str:
        if file.name:
            variant = file.variant
            settings = FileFamily(
                path=template(""),
                api=file.layer,
                direct=variant.is_direct,
                hints=dict(variant.hints),
            )
            is_plain = variant == PLAIN and not team
            return self.tree.family(file.name, None if is_plain else (variant, team), settings)
        kind, has_bytes = _kind_of(file), can(file.layer, "bytes")
        if (key := (kind, team, together, file.variant)) not in self._names:
            family = FileFamily(
                path=template(kind, ".", INDEX, BACKENDS[file.layer].suffix),
                api=file.layer,
                origin="prepared" if file.prepared and has_bytes else "created",
                collective_metadata=together,
                hints=dict(file.variant.hints),
            )
            is_usual = team in ("", EVERYONE if file.shared else _ALONE)
            stem = kind if is_usual else f"{kind}_by_{team}"
            if not has_bytes:  # Far more steps name a file of arrays, so its name is short.
                stem = {EVERYONE: "shared", _ALONE: "own"}.get(team, team) + "_in" * file.prepared
            self._names[key] = self.builder.family(stem, family).family
        return self._names[key]

    def set_chunk_cache(self, length: int, slots: int) -> None:
        for name, family in self.builder.files.items():
            if can(family.api, "chunk_cache"):
                self.builder.files[name] = family.but(chunk_cache=size(length), chunk_slots=slots)

    def number(self, file: File) -> None:
        if file.name:
            self.tree.use(file.name)
        elif file.index == NONE and file is not NO_FILE:
            file.index = len(alike := self._files[_kind_of(file)])
            alike.append(file)

    def declare_folders(self) -> None:
        """Once all files have their numbers."""
        paths: dict[str, Template] = {}
        for (kind, *_), name in self._names.items():
            family, files = self.builder.files[name], self._files[kind]
            if kind not in paths and any(file.folder for file in files):
                paths[kind] = path_in_folders(self.builder, files, family.path)
            self.builder.files[name] = family.but(path=paths.get(kind, family.path))


def _kind_of(file: File) -> str:
    if file.is_directory:
        return f"level{len(file.folder)}"
    users = ("_shared" if file.shared else "_own") * can(file.layer, "bytes")
    use = "in" if file.prepared else "appended" if file.appended else "out"
    return f"{file.layer}{users}_{use}"
