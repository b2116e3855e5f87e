"""The patterns of the IOR and mdtest benchmarks."""

from typing import Any

from pydantic import Field, model_validator

from iotwin.model.units import size_literal
from iotwin.sources.ior.pattern import ior_pattern
from iotwin.sources.ior.settings import IorTest
from iotwin.sources.presets.preset import ByteSize, Count, Factor, Parameters, Preset, Request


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


class Mdtest(Parameters):
    files: Count = Field(1000, ge=1, description="Of each rank (-n)")
    scale: Factor = Field(1, le=1e9, description="Multiplies the number of files")
    size: ByteSize = Field(0, description="Bytes written to each file and read back (-w, -e)")
    unique_directory: bool = Field(False, description="A directory for each rank (-u)")
    shift: Count = Field(0, description="Each phase takes the files of a rank so much further (-N)")
    fsync: bool = Field(False, description="Sync each file after writing (-y)")
    repetitions: Count = Field(1, ge=1, description="Of all four phases (-i)")


def _mdtest(given: Mdtest, request: Request) -> dict[str, Any]:
    def opened(mode: str) -> dict[str, Any]:
        body = [{"if": "size > 0", mode: "size"}]
        body += [{"sync": "storage"}] * (given.fsync and mode == "write")
        return {"open": file, "mode": mode, "do": body}

    file = "item[owner*files + k]"
    actions = {
        "create": opened("write"),
        "stat": {"meta": {"stat": file}},
        "read": opened("read"),
        "remove": {"meta": {"unlink": file}},
    }
    body: list[dict[str, Any]] = []
    for number, (phase, action) in enumerate(actions.items()):
        owner = {"owner": f"(rank + {number}*shift) % ranks"}
        body += [
            {"barrier": "all"},
            {"let": owner, "phase": phase, "for": {"k": "files"}, **action},
        ]
    tree = "mdtest_tree.{i//files}.0" if given.unique_directory else "mdtest_tree.0"
    return {
        "params": {
            "files": max(1, round(given.files * given.scale)),
            "size": size_literal(given.size),
            "shift": given.shift,
            "repetitions": given.repetitions,
        },
        "files": {"item": {"path": f"test-dir.0-0/{tree}/file.mdtest.{{i//files}}.{{i%files}}"}},
        "steps": [{"for": {"rep": "repetitions"}, "do": body}],
    }


def _ior(given: Ior, request: Request) -> dict[str, Any]:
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
        ranks=lambda given: given.tasks or 4,
    ),
    Preset("mdtest", "mdtest: many files created, examined, read and removed.", Mdtest, _mdtest),
]
