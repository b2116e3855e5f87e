"""The preset dl-training."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from iotwin.generate.presets.patterns.common import FileParameters, Positive
from iotwin.generate.presets.preset import ByteSize, Request, Seconds
from iotwin.generate.workflows.file_steps import COMPUTE, SCALE, SIZE, Content
from iotwin.plan.footprint import MAX_FILES
from iotwin.support.errors import InputError
from iotwin.workload.backends import can
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    ALL,
    INDEX,
    RANK,
    RANKS,
    Lookup,
    share_of,
    shuffled,
    variable,
)
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import (
    BARRIER,
    loop,
    meta,
    repeated,
)
from iotwin.workload.steps import Step
from iotwin.workload.templates import Field as Padded
from iotwin.workload.templates import Reference, template

Text = Annotated[str, BeforeValidator(str)]

_OF_GENERATED_DATA = ("files", "size", "files_per_directory", "scale")
_FILES, _EPOCH, _TURN = map(variable, ("files", "epoch", "j"))
_SAMPLE = Reference("sample")


class Training(FileParameters):
    dataset: Text = Field("", description="An existing directory tree, only read; else generated")
    files: Positive = Field(320, le=MAX_FILES, description="Of a generated data set")
    size: ByteSize = Field(2**20, description="Of each generated file")
    files_per_directory: Positive = Field(1024, description="Of a generated data set")
    epochs: Positive = Field(3, description="Each reads every file once")
    compute: Seconds = Field(1, description="After each epoch")
    evict: bool = Field(False, description="Drop the files from the page cache after each epoch")


def build(given: Training, request: Request) -> Builder:
    builder = _existing(given) if given.dataset else _generated(given)
    count = Lookup(_SAMPLE.family).length if given.dataset else _FILES
    sample = _SAMPLE[shuffled(_TURN * RANKS + RANK, count, _EPOCH)]
    content = Content(given.api, ALL) if given.dataset else Content(given.api)
    passes = [content.read(sample, by=builder.alone(), phase="epoch")]
    passes += [meta("evict", sample)] * given.evict
    epoch = (repeated(_TURN, share_of(count), step) for step in passes)
    builder.add(loop(_EPOCH, variable("epochs"), *epoch, Step(compute=COMPUTE), BARRIER))
    return builder


def _existing(given: Training) -> Builder:
    for name in given.model_fields_set.intersection(_OF_GENERATED_DATA):
        raise InputError(f"'{name}' describes a generated data set, but 'dataset' names one")
    if not can(given.api, "bytes"):
        raise InputError("an existing data set is read as bytes", remedy="Use posix or mpiio.")
    builder = given.builder("epochs", "compute")
    del builder.params["scale"]
    path = template(str(Path(given.dataset).expanduser().absolute()))
    builder.family(_SAMPLE.family, FileFamily(path=path, api=given.api, origin="scanned"))
    return builder


def _generated(given: Training) -> Builder:
    builder = given.builder("files", "size", "files_per_directory", "epochs", "compute")
    directory = Padded(INDEX // variable("files_per_directory"), 4)
    family = FileFamily(path=template("d", directory, "/sample", Padded(INDEX, 7)), api=given.api)
    if can(given.api, "bytes"):
        family = family.but(origin="prepared", size=SIZE * SCALE)
    else:
        sample = _SAMPLE[_TURN * RANKS + RANK]
        making = Content(given.api).write(sample, fsync=False), meta("evict", sample)
        builder.prepare = [loop(_TURN, share_of(_FILES), *making, by=builder.alone())]
    builder.family(_SAMPLE.family, family)
    return builder
