"""The checkpoints of a model that is spread over accelerators, in the files that DLIO writes."""

from typing import Annotated

from pydantic import Field

from iotwin.generate.presets.patterns.common import Positive, PositiveSize
from iotwin.generate.presets.preset import ByteSize, Count, Factor, Parameters, Request, Seconds
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    RANK,
    RANKS,
    RANKS_PER_NODE,
    Value,
    compared,
    duration,
    fraction,
    greatest,
    least,
    size,
    variable,
)
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import BARRIER, FSYNC, let, loop, meta, move
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import template

Whole = Annotated[Count, Field(ge=0)]
Bytes = Annotated[ByteSize, Field(ge=0)]
# The checkpoint's number, and the rank whose files are meant.
NUMBER, _OWNER, _LAYER = map(variable, ("number", "owner", "layer"))


class Model(Parameters):
    layers: Annotated[Whole, Field(le=10**5)] = Field(0, description="Of the transformer")
    hidden: Positive = Field(2048, description="The width of a layer")
    feed_forward: Positive = Field(8192, description="The width of its feed-forward part")
    heads: Positive = Field(32, description="Attention heads")
    key_heads: Positive = Field(8, description="Heads of keys and values")
    vocabulary: Positive = Field(32000, description="Tokens")
    weight_bytes: Positive = Field(2, description="Of one weight")
    optimizer_bytes: Positive = Field(4, description="Of each of the optimizer's 3 values a weight")
    tensor: Positive = Field(1, description="Ranks that share a layer")
    pipeline: Positive = Field(1, description="Stages, over which the layers are spread")
    replicas: Whole = Field(0, description="Copies of the model; 0 is as many as the ranks hold")
    zero: int = Field(0, ge=0, le=3, description="ZeRO: 1 spreads the optimizer, 3 the weights too")
    state_size: Bytes = Field(0, description="Of a further file from each rank that writes")
    layer_size: Bytes = Field(0, description="Of one layer, if it is no transformer's")
    optimizer_size: Bytes = Field(0, description="Of a rank's optimizer, likewise")
    fsync: bool = Field(True, description="Sync each file to storage before closing it")
    transfer: PositiveSize = Field(2**24, description="The most that one call moves")
    scale: Factor = Field(1, description="Multiplies the size of every file")

    @property
    def ranks(self) -> int:
        return self.tensor * self.pipeline * max(1, self.replicas)

    def weights(self) -> list[int]:
        """Of the embedding, each layer, the output and the last norm."""
        keys = self.hidden // self.heads * self.key_heads
        layer = 2 * self.hidden * (self.hidden + keys + 1) + 3 * self.hidden * self.feed_forward
        embedding = self.vocabulary * self.hidden
        return [embedding, *[layer] * self.layers, embedding, self.hidden]


class Checkpoints(Model):
    writes: Whole = Field(10, description="Checkpoints that are written")
    reads: Whole = Field(10, description="Read afterwards; those not written are prepared")
    compute: Seconds = Field(5, description="Before each write and each read")
    shift: bool = Field(False, description="Read the files that the next node wrote")


def checkpoint_steps(builder: Builder, model: Model, verb: str, owner: Value = RANK) -> list[Step]:
    """They `write`, `read` or `evict` one rank's files of the checkpoint NUMBER."""
    together, scale = model.tensor * model.pipeline, builder.param("scale", fraction(model.scale))
    replicas = builder.param("replicas", model.replicas or greatest(1, RANKS // together))
    builder.require(
        compared(RANKS, "<=", replicas * together),
        f"the ranks must fit into 'replicas' copies of a model that takes {together:,}",
    )

    def file(stem: str, amount: Value, part: Value = 0, parts: int = 1) -> Step:
        name = [f"/{stem}", INDEX // parts % RANKS, *(("-", INDEX % parts) if parts > 1 else ())]
        path = template("checkpoint", INDEX // parts // RANKS, *name)
        one = builder.family(stem, FileFamily(path=path))[(NUMBER * RANKS + _OWNER) * parts + part]
        if verb == "evict":
            return meta("evict", one)
        access = Access(bytes=amount * scale, transfer=size(model.transfer))
        if verb == "read":
            return Step(open=one, do=[move("read", access)])
        return Step(open=one, do=[move("write", access), *[FSYNC] * model.fsync])

    in_first_copy = compared(_OWNER, "<", together)
    steps = [file("state", size(model.state_size))] if model.state_size else []
    optimizer: Value = size(model.optimizer_size)
    if model.layers:
        sizes = [count * model.weight_bytes for count in model.weights()]
        if model.layer_size:
            sizes = [0, *[model.layer_size] * model.layers, 0, 0]
        layers = builder.table("layer_bytes", [amount // model.tensor for amount in sizes])
        each, rest = divmod(model.layers, model.pipeline)
        ends = [1 + stage * each + min(stage, rest) for stage in range(1, model.pipeline + 1)]
        bounds = [1, *ends] if model.layer_size else [0, *ends[:-1], len(sizes)]
        table, stage = builder.table("first_layer", bounds), _OWNER // model.tensor % model.pipeline
        first, end = table[stage], table[stage + 1]
        sharers = replicas if model.zero == 3 and not model.layer_size else 1
        if model.zero in (1, 2) and model.pipeline > 1:
            one = file("layer", layers[first + _LAYER], first + _LAYER, len(sizes))
            weights = loop(_LAYER, end - first, one)
        else:
            weights = file("weights", (layers.before(end) - layers.before(first)) // sharers)
        steps.append(weights.but(if_=in_first_copy) if model.zero in (1, 2) else weights)
        own = sum(model.weights()) // together // (replicas if model.zero else 1)
        optimizer = optimizer or (3 * own + 15 * model.hidden) * model.optimizer_bytes
    steps += [file("optimizer", optimizer)] if optimizer else []
    return [Step(let={_OWNER.name: owner}, if_=None if model.zero else in_first_copy, do=steps)]


def build(given: Checkpoints, request: Request) -> Builder:
    builder = Builder()
    writes, reads = builder.param("writes", given.writes), builder.param("reads", given.reads)
    pause = Step(compute=builder.param("compute", duration(given.compute))), BARRIER
    write, evict = (checkpoint_steps(builder, given, verb) for verb in ("write", "evict"))
    reader = (RANK + RANKS_PER_NODE) % RANKS if given.shift else RANK
    read = checkpoint_steps(builder, given, "read", reader)
    if given.reads > given.writes:
        extra = variable("extra")
        making = let({NUMBER: writes + extra}), *write, *evict
        builder.prepare = [loop(extra, greatest(0, reads - writes), *making)]
    builder.add(
        loop(NUMBER, writes, *pause, Step(phase="checkpoint", instance=NUMBER, do=write)),
        loop(NUMBER, least(writes, reads), *evict),
        loop(NUMBER, reads, *pause, Step(phase="restart", instance=NUMBER, do=read)),
    )
    return builder
