"""One application of a chain: it reads what earlier launches published, computes, and writes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from iotwin.generate.workflows.file_steps import COMPUTE, WAIT, Content
from iotwin.support.errors import InputError
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    OPTIONAL,
    Value,
)
from iotwin.workload.model import FileFamily, Team
from iotwin.workload.shorthand import (
    BARRIER,
    meta,
)
from iotwin.workload.steps import Step
from iotwin.workload.templates import Reference, Template, template

ALL_RANKS = Team()
MAX_FILES_LISTED = 5000
_NUMBERED = re.compile(r"(.+)\.(0|[1-9][0-9]{0,6})")


@dataclass(frozen=True)
class FileUse:
    """With an `index`, the file is `name.INDEX`."""

    name: str
    content: Content
    directory: str = ""
    team: Team = ALL_RANKS
    index: Value | None = None
    # Read only if it is there already.
    optional: bool = False
    # Its writers publish it together, if they are not `team` itself.
    publishers: Team | None = None


@dataclass(frozen=True)
class Application:
    """The Workload needs the parameters `compute` and `wait`."""

    reads: Sequence[FileUse]
    writes: Sequence[FileUse]
    # The inputs are written beforehand, rather than by another launch.
    prepared: bool = False
    publishes: bool = True
    fsync: bool = True


def add_application(builder: Builder, application: Application) -> None:
    if not application.reads and not application.writes:
        raise InputError("no file is read or written")
    if len(application.reads) + len(application.writes) > MAX_FILES_LISTED:
        raise InputError(f"more than {MAX_FILES_LISTED:,} files are listed")
    names = _Declarations(builder)
    for use in application.reads:
        file, by = names.file(use, "in", external=not application.prepared), names.team(use.team)
        read = use.content.read(file)
        if application.prepared:
            writing = use.content.write(file, fsync=False, by=by)
            builder.prepare += [writing, meta("evict", file, by=by)]
        elif use.optional:
            read = Step(await_=file, wait=OPTIONAL, do=[read])
        else:
            builder.add(Step(by=by, phase="wait", await_=file, wait=WAIT))
        builder.add(read.but(by=by, phase="read"))
    builder.add(BARRIER, Step(compute=COMPUTE))
    for use in application.writes:
        file, by = names.file(use, "out", external=False), names.team(use.team)
        builder.add(use.content.write(file, fsync=application.fsync, by=by, phase="write"))
        if application.publishes:
            builder.add(Step(by=names.team(use.publishers or use.team), publish=file))


class _Declarations:
    """Numbers teams and families in the order of their first use."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.teams: dict[Team, int] = {}
        self.files: dict[tuple[str, Template, str], int] = {}

    def team(self, team: Team) -> str | None:
        if team == ALL_RANKS:
            return None
        return self.builder.team(f"group{self.teams.setdefault(team, len(self.teams) + 1)}", team)

    def file(self, use: FileUse, stem: str, *, external: bool) -> Reference:
        """Launches find each other's files by path template and index, so `a.3` is always
        file 3 of `a.{i}`, however it was listed."""
        name, index, directory = use.name, use.index, use.directory
        if index is None and (numbered := _NUMBERED.fullmatch(name)):
            name, index = numbered[1], int(numbered[2])
        path = template(f"{directory}/{name}" if directory else name)
        family = FileFamily(
            path=path if index is None else template(path, ".", INDEX),
            root=template(directory) if directory else None,
            api=use.content.api,
            origin="external" if external else "created",
        )
        number = self.files.setdefault((stem, family.path, directory), len(self.files) + 1)
        declared = self.builder.family(f"{stem}{number}", family)
        return declared if index is None else declared[index]
