"""The preset producer-consumer."""

from typing import Any, Literal

from pydantic import Field

from iotwin.generate.presets.patterns.common import Positive, WaitingParameters
from iotwin.generate.presets.preset import ByteSize, Request, Seconds
from iotwin.generate.workflows.file_steps import Content, Step
from iotwin.support.errors import InputError


class ProducerConsumer(WaitingParameters):
    role: Literal["both", "producer", "consumer"] = Field(
        "both", description="both; or producer or consumer, for two launches with one --token"
    )
    placement: Literal["same-node", "other-node"] = Field(
        "same-node", description="Of each consumer, from its producer: same-node or other-node"
    )
    size: ByteSize = Field(16 * 2**20, description="Of each file")
    files: Positive = Field(1, description="Passed on by each producer, one after another")
    compute: Seconds = Field(0, description="By the producer, before each file")


_PAIRS = {
    "that": "ranks % 2 == 0",
    "otherwise": "producers and consumers need an even number of ranks",
}
# A rank's seat counts node by node, so both hold however the launcher deals out the ranks.
_LAYOUTS = {
    "same-node": (
        "seat % 2 == 0",
        "seat // 2",
        {
            "that": "ranks_per_node % 2 == 0 and ranks == nodes * ranks_per_node",
            "otherwise": "pairs that share a node need the same even number of ranks on each node",
        },
    ),
    "other-node": (
        "seat < ranks // 2",
        "seat % (ranks // 2)",
        {
            "that": "ranks_per_node <= ranks // 2",
            "otherwise": "pairs on different nodes need two nodes or more, none with over half "
            "of the ranks; use an allocation and --ranks-per-node",
        },
    ),
}


def build(given: ProducerConsumer, request: Request) -> dict[str, Any]:
    content, file = Content(given.api), "file[pair*files + k]"
    write = {"phase": "produce"} | content.write(file, fsync=given.fsync)
    wait = {"phase": "wait", "await": file, "wait": "wait"}
    roles: dict[str, list[Step]] = {
        "producer": [{"compute": "compute"}, write, {"publish": file}],
        "consumer": [wait, {"phase": "consume"} | content.read(file)],
    }
    family = {"path": "file.{i}", "api": given.api}
    workload: dict[str, Any] = {"params": given.workload_params("size", "files", "compute", "wait")}
    if given.role == "both":
        produces, pair, requirement = _LAYOUTS[given.placement]
        workload["require"] = [_PAIRS, requirement]
        teams = {"producer": {"where": produces}, "consumer": {"where": f"not ({produces})"}}
    elif "placement" in given.model_fields_set:
        raise InputError("'placement' needs role=both; each launch is placed by its own launcher")
    else:
        pair, teams = "rank", {given.role: {}}
        family |= {"origin": "external"} if given.role == "consumer" else {}
    return workload | {
        "teams": {role: keys | {"size": 1} for role, keys in teams.items()},
        "files": {"file": family},
        "steps": [
            {"by": role, "let": {"pair": pair}, "for": {"k": "files"}, "do": roles[role]}
            for role in teams
        ],
    }
