"""The preset app."""

import re
from typing import Annotated, Literal

from pydantic import Field, PlainValidator

from iotwin.generate.presets.patterns.common import WaitingParameters
from iotwin.generate.presets.preset import ByteSize, Request, Seconds
from iotwin.generate.workflows.application import ALL_RANKS, Application, FileUse, add_application
from iotwin.generate.workflows.file_steps import SCALE, Content
from iotwin.support.errors import InputError
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    TEAM,
    variable,
)
from iotwin.workload.model import Team


def _sharing(given: object) -> str:
    if not re.fullmatch(r"shared|per-process|[1-9][0-9]{0,7}", text := str(given).lower()):
        raise ValueError("give shared, per-process, or the number of ranks to a file")
    return text


Sharing = Annotated[str, PlainValidator(_sharing)]


class App(WaitingParameters):
    read: str = Field("", description="Names of the files to read, as a:b")
    read_dirs: str = Field("", description="For each, a name that --dir NAME=PATH binds")
    read_sharing: Sharing = Field("shared", description="shared, per-process, or ranks to a file")
    read_size: ByteSize = Field(16 * 2**20, description="Of each file read")
    write: str = Field("output", description="Names of the files to write, as a:b")
    write_dirs: str = Field("", description="For each, a name that --dir NAME=PATH binds")
    write_sharing: Sharing = Field("shared", description="shared, per-process, or ranks to a file")
    write_size: ByteSize = Field(16 * 2**20, description="Of each file written")
    compute: Seconds = Field(0, description="Between reading and writing")
    inputs: Literal["chained", "prepared"] = Field(
        "chained", description="chained: from a launch with the same --token; or prepared"
    )
    last: bool = Field(False, description="No launch follows, so the chain's files are removed")


def build(given: App, request: Request) -> Builder:
    application = Application(
        reads=_uses(given, "read"),
        writes=_uses(given, "write"),
        prepared=given.inputs == "prepared",
        publishes=not given.last,
        fsync=given.fsync,
    )
    builder = given.builder("read_size", "write_size", "compute", "wait")
    add_application(builder, application)
    return builder


def _uses(given: App, direction: str) -> list[FileUse]:
    """The last directory holds for the files after it."""
    names, directories = (
        [item.strip() for item in re.split("[:,]", getattr(given, key)) if item.strip()]
        for key in (direction, f"{direction}_dirs")
    )
    if len(directories) > len(names):
        raise InputError(f"'{direction}_dirs' lists more directories than there are files")
    if len(set(names)) < len(names):
        raise InputError(f"'{direction}' lists a file twice")
    for directory in directories:
        if "/" in directory or "=" in directory:
            raise InputError(
                f"'{direction}_dirs' takes names, but '{directory}' is a path",
                remedy=f"Write --set {direction}_dirs=fast --dir fast={directory}.",
            )
    directories += [directories[-1] if directories else ""] * (len(names) - len(directories))
    sharing = getattr(given, f"{direction}_sharing").replace("per-process", "1")
    content = Content(given.api, size=variable(f"{direction}_size") * SCALE, split=sharing != "1")
    team, index = (ALL_RANKS, None) if sharing == "shared" else (Team(size=int(sharing)), TEAM)
    return [
        FileUse(name, content, directory, team, index)
        for name, directory in zip(names, directories, strict=True)
    ]
