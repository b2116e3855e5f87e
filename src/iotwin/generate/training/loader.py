"""Training: each rank is an accelerator, whose loader threads read batches ahead of its steps."""

import random
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Literal

from pydantic import Field

from iotwin.generate.presets.patterns.common import Positive, PositiveSize
from iotwin.generate.presets.patterns.training import Text
from iotwin.generate.presets.preset import Parameters, Request, Seconds
from iotwin.generate.training.checkpoints import NUMBER, Bytes, Model, Whole, checkpoint_steps
from iotwin.plan.declarations import scan
from iotwin.support.errors import InputError
from iotwin.workload import expressions as e
from iotwin.workload import model
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import INDEX, RANK, RANKS, Value, compared, least, share_of
from iotwin.workload.shorthand import BARRIER, let, loop, meta
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import Field as Padded
from iotwin.workload.templates import Reference, template

_EPOCH, _STEP, _WORKER, _TURN, _BLOCK = map(e.variable, ("epoch", "step", "w", "turn", "block"))
_J, _SAMPLE, _FILE, _BEGIN, _END = map(e.variable, ("j", "sample", "f", "begin", "end"))
_QUANTILES, _PARTS, _DIRECT_BLOCK = 256, 10_000, 4096
OF_GENERATED_DATA = ("files", "size", "size_stdev", "folders", "least_steps", "direct")


class Training(Parameters):
    files: Positive = Field(2048, description="Of the data set")
    samples_per_file: Positive = Field(1, description="Samples that are packed into one file")
    size: PositiveSize = Field(2**17, description="Of a sample, on average")
    size_stdev: Bytes = Field(0, description="Its standard deviation from file to file")
    folders: Positive = Field(1, description="Over which the files are spread")
    dataset: Text = Field("", description="An existing directory tree, only read; else generated")
    least_steps: Whole = Field(0, description="Adds files until an epoch has this many steps")
    most_steps: Whole = Field(0, description="Ends an epoch after this many steps; 0 does not")
    batch: Positive = Field(8, description="Samples in one step of one accelerator")
    workers: Annotated[Whole, Field(le=256)] = Field(
        4, description="Loader threads of each accelerator; with 0 nothing is read ahead"
    )
    prefetch: Positive = Field(2, description="Batches ahead, for each worker; of a stream, in all")
    reading: Literal["sample", "kept_open", "whole_file", "stream"] = Field(
        "sample", description="sample, kept_open, whole_file or stream"
    )
    shuffle: Literal["each_epoch", "once", "never"] = Field(
        "each_epoch", description="each_epoch, once or never; a stream shuffles whole files"
    )
    transfer: PositiveSize = Field(2**18, description="The most that one read moves")
    direct: bool = Field(False, description="O_DIRECT, with samples rounded up to 4 KiB")
    preprocess: Seconds = Field(0, description="A worker's time for each sample after reading it")
    compute: Seconds = Field(0.02, description="The accelerator's time for a step")
    compute_stdev: Seconds = Field(0, description="Its standard deviation")
    epochs: Positive = Field(3, description="Each reads the data set once, in whole steps")
    floor: float = Field(0.9, gt=0, le=1, description="The least utilisation that is acceptable")
    eval_files: Whole = Field(0, description="Of a second data set, for evaluation")
    eval_batch: Positive = Field(1, description="Samples in a step of evaluation")
    eval_compute: Seconds = Field(0.01, description="The time for such a step")
    eval_after: Positive = Field(1, description="The first epoch after which to evaluate")
    eval_every: Positive = Field(1, description="Epochs from one evaluation to the next")
    checkpoint_size: Bytes = Field(0, description="Of a checkpoint, which rank 0 writes and syncs")
    checkpoint_after: Positive = Field(1, description="The first epoch after which to write one")
    checkpoint_every: Positive = Field(1, description="Epochs from one checkpoint to the next")
    checkpoint_steps: Whole = Field(0, description="Instead, one after every so many steps")


@dataclass(frozen=True)
class _Pass:
    """One way through a data set: the workers' steps, and the accelerator's."""

    given: Training
    builder: Builder
    name: str
    data: Reference
    files: Value
    # Of the samples in the file INDEX.
    sample_size: Value
    steps: Value
    batch: Value
    compute: Value

    @property
    def workers(self) -> int:
        return max(1, self.given.workers)

    @property
    def samples(self) -> Value:
        return self.files * self.given.samples_per_file

    def ordered(self, position: Value, count: Value) -> Value:
        key = _EPOCH if self.given.shuffle == "each_epoch" else 0
        return position if self.given.shuffle == "never" else e.shuffled(position, count, key)

    def queue(self, call: str, stem: str, worker: Value, capacity: int | None = None) -> list[Step]:
        """Each worker has its own, so that batches arrive in order, and a late one is awaited."""
        steps = []
        for number in range(self.workers):
            self.builder.queues[f"{stem}{number}"] = model.Queue(capacity=capacity)
            is_own = compared(worker, "==", number) if self.workers > 1 else None
            steps.append(Step.model_validate({"if": is_own, call: f"{stem}{number}"}))
        return steps

    def read(self, start: Value, amount: Value) -> list[Step]:
        transfer = e.variable("transfer")
        read = Access(file=self.data[_FILE], start=start, bytes=amount, transfer=transfer)
        preprocess = Step(compute=e.duration(self.given.preprocess))
        return [Step(read=read), *[preprocess] * bool(self.given.preprocess)]

    def by_index(self) -> list[Step]:
        """As PyTorch's DataLoader: the workers take whole batches in turn."""
        packed, size = self.given.samples_per_file, e.substituted(self.sample_size, {"i": _FILE})
        position = ((_TURN * self.workers + _WORKER) * self.batch + _J) * RANKS + RANK
        chosen = let({_SAMPLE: self.ordered(position, self.samples), _FILE: _SAMPLE // packed})
        is_whole = self.given.reading == "whole_file" or packed == 1
        read = self.read(0, size * packed) if is_whole else self.read(_SAMPLE % packed * size, size)
        opening = [loop(_FILE, self.files, Step(open=self.data[_FILE], mode="read"))]
        if self.given.reading != "kept_open":
            # Python's open() asks for the file's attributes, which may cost a request.
            opened = Step(open=self.data[_FILE], do=[meta("stat", self.data[_FILE]), read[0]])
            opening, read = [], [opened, *read[1:]]
        batch = loop(_J, self.batch, chosen, *read)
        turn = *self.room("put", _WORKER), batch, *self.queue("put", "ready", _WORKER)
        return [*opening, loop(_TURN, share_of(self.steps, self.workers, _WORKER), *turn)]

    def room(self, call: str, worker: Value) -> list[Step]:
        return self.queue(call, "ahead", worker, self.given.prefetch if self.given.workers else 1)

    def streamed(self) -> list[Step]:
        """As TensorFlow's TFRecordDataset: each worker reads a run of files through a buffer."""
        packed, size = self.given.samples_per_file, e.substituted(self.sample_size, {"i": _FILE})
        ahead = self.given.prefetch * self.batch + self.workers
        self.builder.queues[self.name] = model.Queue(capacity=ahead)
        own, transfer = self.samples // RANKS, e.variable("transfer")
        begin = RANK * own + _WORKER * (own // self.workers) + least(_WORKER, own % self.workers)
        end = _BEGIN + share_of(self.steps * self.batch, self.workers, _WORKER)
        position, count = _BEGIN // packed + _TURN, e.variable("count")
        first = e.greatest(0, _BEGIN - position * packed)

        def buffered(samples: Value) -> Value:
            return least(count * size, (samples * size + transfer - 1) // transfer * transfer)

        read = self.read(_SAMPLE * size + buffered(_J), buffered(_J + 1) - buffered(_J))
        part = {
            _FILE: self.ordered(position, self.files),
            _SAMPLE: first,
            count: least(packed, _END - position * packed) - _SAMPLE,
        }
        file = Step(open=self.data[_FILE], do=[loop(_J, count, *read, Step(put=self.name))])
        files = e.choice(
            compared(_END, ">", _BEGIN), (_END - 1) // packed + 1 - _BEGIN // packed, 0
        )
        return [let({_BEGIN: begin, _END: end}), loop(_TURN, files, let(part), file)]

    def phase(self, name: str, first: Value, end: Value) -> Step:
        """The accelerator's steps. In training all meet after each, as for an all-reduce."""
        work, worker = [Step(compute=self.compute)], _STEP % self.workers
        if self.given.reading == "stream":
            body = [loop(e.variable("taken"), self.batch, Step(take=self.name)), *work]
        else:
            room = self.room("take", worker)
            body = self.queue("take", "ready", worker)
            body += room + work if self.given.workers else work + room
        body += [BARRIER] * (self.name == "train")
        return loop(_J, end - first, let({_STEP: first + _J}), *body, phase=name, instance=_EPOCH)

    def whole(self, rest: Step | None = None) -> list[Step]:
        loading = self.streamed() if self.given.reading == "stream" else self.by_index()
        phase, spawned = f"{self.name}-load", loop(_WORKER, self.workers, *loading, spawn="loader")
        return [
            spawned.but(phase=phase, instance=_EPOCH),
            self.phase(f"{self.name}-start", 0, 1),
            rest or self.phase(self.name, 1, self.steps),
            Step(join="loader"),
            BARRIER,
        ]

    def declared(self) -> model.Pass:
        first, grows = f"{self.name}-start", next(iter(e.variables_in(self.files)), None)
        return model.Pass(
            first=first, rest=self.name, steps=self.steps, batch=self.batch, grows=grows
        )


def _varied(
    builder: Builder, mean: Value, ratio: float, position: Value, most: int, seed: int
) -> Value:
    """By a normal distribution, with both tails cut where one reaches 0, which keeps the mean."""
    count = min(most, _QUANTILES)
    if not ratio:
        return mean
    quantiles = (NormalDist(0, ratio).inv_cdf((n + 0.5) / count) for n in range(count))
    parts = [_PARTS + round(_PARTS * max(-0.99, min(0.99, one))) for one in quantiles]
    random.Random(seed).shuffle(parts)
    return mean * builder.table("spread", parts)[position % count] // _PARTS


def _pass(given: Training, builder: Builder, seed: int, name: str) -> _Pass:
    prefix, packed = "eval_" * (name != "train"), given.samples_per_file
    wanted, seconds = (getattr(given, prefix + key) for key in ("files", "compute"))
    batch = builder.param(f"{prefix}batch", getattr(given, f"{prefix}batch"))
    if given.dataset and not prefix:
        for key in given.model_fields_set.intersection(OF_GENERATED_DATA):
            raise InputError(f"'{key}' describes a generated data set, but 'dataset' names one")
        folder = Path(given.dataset).expanduser().absolute()
        files: Value = len(scan(folder)[0])
        sample: Value = e.Lookup("train_data").column("size")[INDEX] // packed
        family = model.FileFamily(path=template(str(folder)), origin="scanned")
    else:
        mean = builder.param("size", e.size(given.size))
        sample = _varied(builder, mean, given.size_stdev / given.size, INDEX, wanted, seed)
        if given.direct:
            sample = (sample + _DIRECT_BLOCK - 1) // _DIRECT_BLOCK * _DIRECT_BLOCK
        if given.least_steps and not prefix:
            wanted = e.greatest(wanted, (given.least_steps * batch * RANKS + packed - 1) // packed)
        files = builder.param(f"{prefix}files", wanted)
        folders = (INDEX % given.folders, "/") if given.folders > 1 else ()
        path = template(f"{name}/", *folders, Padded(INDEX, 7))
        family = model.FileFamily(
            path=path, origin="prepared", count=files, size=sample * packed, direct=given.direct
        )
    steps = files * packed // (batch * RANKS)
    if given.most_steps and not prefix:
        steps = least(steps, given.most_steps)
    steps = builder.param(f"{prefix}steps", steps)
    builder.require(
        compared(steps, ">=", 2),
        f"there are too few samples to {name} for two steps on each accelerator; "
        f"raise '{prefix}files', or use fewer ranks",
    )
    compute: Value = builder.param(f"{prefix}compute", e.duration(seconds))
    if seconds and not prefix:
        # A stride that is prime to the table's length lets every rank see all of it.
        position = _EPOCH * steps + _STEP + 37 * RANK
        compute = _varied(builder, compute, given.compute_stdev / seconds, position, 2**62, seed)
    data = builder.family(f"{name}_data", family)
    return _Pass(given, builder, name, data, files, sample, steps, batch, compute)


def _is_due(after: int, every: int) -> Value:
    since = _EPOCH + 1 - after
    return e.all_of(compared(since, ">=", 0), compared(since % every, "==", 0))


def build(given: Training, request: Request, saved: Model | None = None) -> Builder:
    """`saved` is the model of the checkpoints, unless `checkpoint_size` is given."""
    builder = Builder()
    builder.param("transfer", e.size(given.transfer))
    train = _pass(given, builder, request.seed, "train")
    if given.checkpoint_size:
        saved = Model.model_validate({"state_size": given.checkpoint_size})
    epoch = train.whole()
    if saved:
        writing = [*checkpoint_steps(builder, saved, "write"), BARRIER]
        checkpoint = Step(phase="checkpoint", do=writing)
        if every := given.checkpoint_steps:
            blocks, end = (train.steps + every - 1) // every, (_BLOCK + 1) * every
            steps = train.phase("train", e.greatest(1, _BLOCK * every), least(end, train.steps))
            number, is_due = _EPOCH * blocks + _BLOCK, compared(end, "<=", train.steps)
            checkpoint = checkpoint.but(let={NUMBER.name: number}, if_=is_due)
            epoch = train.whole(loop(_BLOCK, blocks, steps, checkpoint))
        else:
            is_due = _is_due(given.checkpoint_after, given.checkpoint_every)
            epoch.append(checkpoint.but(let={NUMBER.name: _EPOCH}, if_=is_due))
    builder.training = model.Training(train=train.declared(), floor=given.floor)
    if given.eval_files:
        evaluate = _pass(given, builder, request.seed, "evaluate")
        epoch.append(Step(if_=_is_due(given.eval_after, given.eval_every), do=evaluate.whole()))
        builder.training = builder.training.but(evaluate=evaluate.declared())
    builder.add(loop(_EPOCH, builder.param("epochs", given.epochs), *epoch))
    return builder
