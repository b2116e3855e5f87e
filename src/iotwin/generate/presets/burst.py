"""The probe of Xie et al. (2020): one synchronised burst from each rank, ended by fsync."""

from typing import Any, Literal

from pydantic import Field

from iotwin.generate.presets.preset import ByteSize, Parameters, Preset, Request
from iotwin.support.errors import InputError
from iotwin.support.units import size_literal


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


def _burst(given: Burst, request: Request) -> dict[str, Any]:
    share = given.burst // request.ranks if given.per == "job" else given.burst
    if given.per == "job" and share > 2**20:
        # Whole pages, so that neighbours in a shared file never write the same one.
        share -= share % 4096
    if share == 0:
        raise InputError(f"a burst of {given.burst} bytes leaves {request.ranks} ranks nothing")
    is_shared = given.sharing == "shared"
    write = {"bytes": "burst", "transfer": size_literal(min(given.transfer, share))}
    timed = [
        {"write": write | ({"start": "rank * burst"} if is_shared else {})},
        {"sync": "storage"},
    ]
    # Opening and closing lie outside the phase, so that it times the data path alone.
    body = [{"barrier": "all"}, {"phase": "write", "do": timed}, {"barrier": "all"}]
    return {
        "params": {"burst": size_literal(share)},
        "files": {"data": {"path": "burst.{i}", "direct": given.direct}},
        "steps": [{"open": "data" if is_shared else "data[rank]", "do": body}],
    }


PRESETS = [Preset("burst", "One synchronised write burst that ends with fsync", Burst, _burst)]
