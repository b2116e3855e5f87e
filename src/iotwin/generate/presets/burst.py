"""The probe of Xie et al. (2020): one synchronised burst from each rank, ended by fsync."""

from typing import Literal

from pydantic import Field

from iotwin.generate.presets.preset import ByteSize, Parameters, Preset, Request
from iotwin.support.errors import InputError
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    RANK,
    size,
)
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import (
    BARRIER,
    FSYNC,
)
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import template


class Burst(Parameters):
    burst: ByteSize = Field(64 * 2**20, ge=1, description="The bytes to write")
    per: Literal["rank", "job"] = Field(
        "rank", description="Each rank writes the burst, or an equal share of it"
    )
    sharing: Literal["independent", "shared"] = Field(
        "independent", description="A file for each rank, or a region each of one file"
    )
    transfer: ByteSize = Field(2**30, ge=1, description="The largest write call")
    direct: bool = Field(False, description="Bypass the page cache with O_DIRECT")


def _burst(given: Burst, request: Request) -> Builder:
    share = given.burst // request.ranks if given.per == "job" else given.burst
    if given.per == "job" and share > 2**20:
        # Whole pages, so that neighbours in a shared file never write the same one.
        share -= share % 4096
    if share == 0:
        raise InputError(f"a burst of {given.burst} bytes leaves {request.ranks} ranks nothing")
    builder, is_shared = Builder(), given.sharing == "shared"
    burst = builder.param("burst", size(share))
    data = builder.family("data", FileFamily(path=template("burst.", INDEX), direct=given.direct))
    start = RANK * burst if is_shared else None
    write = Step(write=Access(bytes=burst, transfer=size(min(given.transfer, share)), start=start))
    # Opening and closing lie outside the phase, so that it times the data path alone.
    body = [BARRIER, Step(phase="write", do=[write, FSYNC]), BARRIER]
    builder.add(Step(open=data if is_shared else data[RANK], do=body))
    return builder


PRESETS = [Preset("burst", "One synchronised write burst that ends with fsync", Burst, _burst)]
