"""The pattern of the IOR benchmark."""

from typing import Any

from pydantic import Field, model_validator

from iotwin.generate import DEFAULT_RANKS
from iotwin.generate.ior.series import ior_pattern
from iotwin.generate.ior.settings import IorTest
from iotwin.generate.presets.preset import ByteSize, Preset, Request
from iotwin.workload.builder import Builder


class Ior(IorTest):
    total: ByteSize = Field(0, description="Bytes of all ranks, in place of block; 0 to use block")

    @model_validator(mode="before")
    @classmethod
    def _has_one_volume(cls, given: dict[str, Any]) -> dict[str, Any]:
        if str(given.get("total", 0)) == "0":
            return given
        if "block" in given:
            raise ValueError("give 'block' or 'total', not both")
        # Any block that suits the transfer will do until the number of ranks is known.
        return given | ({"block": given["transfer"]} if "transfer" in given else {})


def _ior(given: Ior, request: Request) -> Builder:
    if given.total:
        blocks = min(given.tasks or request.ranks, request.ranks) * given.segments
        block = max(1, given.total // blocks // given.transfer) * given.transfer
        given = given.model_copy(update={"block": block})
    return ior_pattern([given])


PRESETS = [
    Preset(
        "ior",
        "IOR: blocks written and read back, in one file or one for each rank.",
        Ior,
        _ior,
        ranks=lambda given: given.tasks or DEFAULT_RANKS,
    ),
]
