"""One application of a chain: it reads what earlier launches published, computes, and writes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from iotwin.generate.workflows.file_steps import Content, Step
from iotwin.support.errors import InputError
from iotwin.workload.parsing import literal_template

MAX_FILES_LISTED = 5000
_NUMBERED = re.compile(r"(.+)\.(0|[1-9][0-9]{0,6})")


@dataclass(frozen=True)
class FileUse:
    """With an `index`, the file is `name.INDEX`. `team` is a team's keys; empty for all ranks."""

    name: str
    content: Content
    directory: str = ""
    team: Mapping[str, int | str] = field(default_factory=dict)
    index: str | None = None
    # Read only if it is there already.
    optional: bool = False
    # Its writers publish it together, if they are not `team` itself.
    publishers: Mapping[str, int | str] | None = None


@dataclass(frozen=True)
class Application:
    """The Workload needs the parameters `compute` and `wait`."""

    reads: Sequence[FileUse]
    writes: Sequence[FileUse]
    # The inputs are written beforehand, rather than by another launch.
    prepared: bool = False
    publishes: bool = True
    fsync: bool = True


def application_workload(application: Application) -> dict[str, Any]:
    if not application.reads and not application.writes:
        raise InputError("no file is read or written")
    if len(application.reads) + len(application.writes) > MAX_FILES_LISTED:
        raise InputError(f"more than {MAX_FILES_LISTED:,} files are listed")
    names = _Declarations()
    prepare: list[Step] = []
    steps: list[Step] = []
    for use in application.reads:
        file = names.file(use, "in", external=not application.prepared)
        by, read = names.team(use.team), use.content.read(file)
        if application.prepared:
            prepare.append(by | use.content.write(file, fsync=False))
            prepare.append(by | {"meta": {"evict": file}})
        elif use.optional:
            read = {"await": file, "wait": "optional", "do": [read]}
        else:
            steps.append(by | {"phase": "wait", "await": file, "wait": "wait"})
        steps.append(by | {"phase": "read"} | read)
    steps += [{"barrier": "all"}, {"compute": "compute"}]
    for use in application.writes:
        file = names.file(use, "out", external=False)
        write = use.content.write(file, fsync=application.fsync)
        steps.append(names.team(use.team) | {"phase": "write"} | write)
        if application.publishes:
            publishers = use.team if use.publishers is None else use.publishers
            steps.append(names.team(publishers) | {"publish": file})
    return {"teams": names.teams, "files": names.files, "prepare": prepare, "steps": steps}


class _Declarations:
    def __init__(self) -> None:
        self.teams: dict[str, Mapping[str, int | str]] = {}
        self.files: dict[str, dict[str, str]] = {}
        self.names: dict[str, str] = {}

    def declare(self, declarations: dict[str, Any], stem: str, keys: Mapping[str, Any]) -> str:
        name = self.names.setdefault(f"{stem}{keys}", f"{stem}{len(declarations) + 1}")
        declarations[name] = dict(keys)
        return name

    def team(self, keys: Mapping[str, int | str]) -> Step:
        return {"by": self.declare(self.teams, "group", keys)} if keys else {}

    def file(self, use: FileUse, stem: str, *, external: bool) -> str:
        """Launches find each other's files by path template and index, so `a.3` is always
        file 3 of `a.{i}`, however it was listed."""
        name, index = use.name, use.index
        if index is None and (numbered := _NUMBERED.fullmatch(name)):
            name, index = numbered[1], numbered[2]
        path = literal_template(f"{use.directory}/{name}" if use.directory else name)
        family = {"path": path if index is None else f"{path}.{{i}}", "api": str(use.content.api)}
        if use.directory:
            family["root"] = literal_template(use.directory)
        if external:
            family["origin"] = "external"
        declared = self.declare(self.files, stem, family)
        return declared if index is None else f"{declared}[{index}]"
