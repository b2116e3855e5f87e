"""The preset dl-training."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from iotwin.generate.presets.patterns.common import FileParameters, Positive
from iotwin.generate.presets.preset import ByteSize, Request, Seconds
from iotwin.generate.workflows.file_steps import Content, Step
from iotwin.support.errors import InputError
from iotwin.transform.algebra import share_of

Text = Annotated[str, BeforeValidator(str)]

_OF_GENERATED_DATA = ("files", "size", "files_per_directory", "scale")


class Training(FileParameters):
    dataset: Text = Field("", description="An existing directory tree, only read; else generated")
    files: Positive = Field(320, description="Of a generated data set")
    size: ByteSize = Field(2**20, description="Of each generated file")
    files_per_directory: Positive = Field(1024, description="Of a generated data set")
    epochs: Positive = Field(3, description="Each reads every file once")
    compute: Seconds = Field(1, description="After each epoch")
    evict: bool = Field(False, description="Drop the files from the page cache after each epoch")


def build(given: Training, request: Request) -> dict[str, Any]:
    workload = _existing(given) if given.dataset else _generated(given)
    count = "len(sample)" if given.dataset else "files"
    sample = f"sample[perm(j*ranks + rank, {count}, epoch)]"
    each_sample = {"for": {"j": share_of(count)}}
    read = Content(given.api).read(sample)
    if given.dataset:
        read["do"] = [{"read": {"bytes": "all", "transfer": "transfer"}}]
    epoch: list[Step] = [{"by": "alone", "phase": "epoch"} | each_sample | read]
    if given.evict:
        epoch.append(each_sample | {"meta": {"evict": sample}})
    epoch += [{"compute": "compute"}, {"barrier": "all"}]
    steps = [{"for": {"epoch": "epochs"}, "do": epoch}]
    return workload | {"teams": {"alone": {"size": 1}}, "steps": steps}


def _existing(given: Training) -> dict[str, Any]:
    for name in given.model_fields_set.intersection(_OF_GENERATED_DATA):
        raise InputError(f"'{name}' describes a generated data set, but 'dataset' names one")
    if given.api == "hdf5":
        raise InputError("an existing data set is read as bytes", remedy="Use posix or mpiio.")
    params = given.workload_params("epochs", "compute")
    del params["scale"]
    path = str(Path(given.dataset).expanduser().absolute())
    family = {"path": path, "api": given.api, "origin": "scanned"}
    return {"params": params, "files": {"sample": family}}


def _generated(given: Training) -> dict[str, Any]:
    params = given.workload_params("files", "size", "files_per_directory", "epochs", "compute")
    family = {"path": "d{i // files_per_directory:04}/sample{i:07}", "api": given.api}
    if given.api != "hdf5":
        family |= {"origin": "prepared", "size": "size*scale"}
        return {"params": params, "files": {"sample": family}}
    sample = "sample[j*ranks + rank]"
    make = [Content("hdf5").write(sample, fsync=False), {"meta": {"evict": sample}}]
    prepare = [{"by": "alone", "for": {"j": share_of("files")}, "do": make}]
    return {"params": params, "files": {"sample": family}, "prepare": prepare}
