"""The preset producer-consumer."""

from typing import Literal

from pydantic import Field

from iotwin.generate.presets.patterns.common import Positive, WaitingParameters
from iotwin.generate.presets.preset import ByteSize, Request, Seconds
from iotwin.generate.workflows.file_steps import COMPUTE, WAIT, Content
from iotwin.support.errors import InputError
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    NODES,
    RANK,
    RANKS,
    RANKS_PER_NODE,
    SEAT,
    Value,
    all_of,
    compared,
    variable,
)
from iotwin.workload.model import FileFamily, Team
from iotwin.workload.shorthand import (
    loop,
    meta,
    named,
)
from iotwin.workload.steps import Step
from iotwin.workload.templates import template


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
    evict: bool = Field(False, description="Drop each file from its producer's page cache")


def _pairs(builder: Builder, placement: str) -> tuple[Value, Value]:
    """A rank's side, which is 0 for a producer and 1 for a consumer, and the number of its pair.

    A rank's seat counts node by node, so both hold however the launcher deals out the ranks.
    """
    builder.require(
        compared(RANKS % 2, "==", 0), "producers and consumers need an even number of ranks"
    )
    if placement == "same-node":
        builder.require(
            all_of(
                compared(RANKS_PER_NODE % 2, "==", 0), compared(RANKS, "==", NODES * RANKS_PER_NODE)
            ),
            "pairs that share a node need the same even number of ranks on each node",
        )
        return SEAT % 2, SEAT // 2
    builder.require(
        compared(RANKS_PER_NODE, "<=", RANKS // 2),
        "pairs on different nodes need two nodes or more, none with over half of the ranks; "
        "use an allocation and --ranks-per-node",
    )
    return SEAT // (RANKS // 2), SEAT % (RANKS // 2)


def build(given: ProducerConsumer, request: Request) -> Builder:
    builder, content = given.builder("size", "files", "compute", "wait"), Content(given.api)
    pair, files, number = map(variable, ("pair", "files", "k"))
    family = FileFamily(path=template("file.", INDEX), api=given.api)
    family = family.but(origin="external") if given.role == "consumer" else family
    file = builder.family("file", family)[pair * files + number]
    write = content.write(file, fsync=given.fsync, phase="produce")
    wait = Step(phase="wait", await_=file, wait=WAIT)
    roles = {
        "producer": [
            Step(compute=COMPUTE),
            write,
            *[meta("evict", file, phase="evict")] * given.evict,
            Step(publish=file),
        ],
        "consumer": [wait, content.read(file, phase="consume")],
    }
    if given.role == "both":
        side, own = _pairs(builder, given.placement)
        teams = {role: Team(where=compared(side, "==", n), size=1) for n, role in enumerate(roles)}
    elif "placement" in given.model_fields_set:
        raise InputError("'placement' needs role=both; each launch is placed by its own launcher")
    else:
        own, teams = RANK, {given.role: Team(size=1)}
    for role, team in teams.items():
        by = builder.team(role, team)
        builder.add(loop(number, files, *roles[role], by=by, let=named({pair: own})))
    return builder
