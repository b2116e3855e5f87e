"""A Workload that does what one run of Wemul would."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.generate import DEFAULT_RANKS
from iotwin.generate.presets.patterns import app, checkpoints, producer_consumer, training
from iotwin.generate.presets.preset import P, Request
from iotwin.generate.workflows import wemul_app
from iotwin.generate.workflows.application import Application, add_application
from iotwin.generate.workflows.wemul_flags import IOR_LAUNCHERS, Flags
from iotwin.generate.workflows.wemul_graph import read_wemul_graph
from iotwin.generate.workflows.wemul_staged import (
    BLOCK_SIZE,
    SEGMENT_COUNT,
    is_wemul_staged,
    read_wemul_staged,
)
from iotwin.plan.scope import located
from iotwin.support.errors import InputError
from iotwin.support.text import read_text
from iotwin.support.units import counted, parse_seconds
from iotwin.workload.backends import Api
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    RANKS,
    duration,
    quantity,
    size,
)
from iotwin.workload.validation import building, validate

# `--set` values that choose the form of an application's steps, and so are no parameters of it.
APP_CHOICES = ("inputs", "last")
_MOST_CHECKPOINTS = 1_000_000
_PATIENCE = quantity("10min")


@dataclass
class _Run:
    flags: Flags
    ranks: int | None
    seed: int
    choices: Mapping[str, str]
    api: Api
    notes: list[str] = field(default_factory=list)

    @property
    def block_size(self) -> int:
        return self.flags.size("block_size", BLOCK_SIZE)

    @property
    def segment_count(self) -> int:
        return self.flags.size("segment_count", SEGMENT_COUNT)

    def sizes(self, key: str = "size") -> dict[str, object]:
        return {key: self.block_size * self.segment_count, "transfer": self.block_size}

    def seconds(self, name: str, default: str) -> float:
        with located(self.flags.place(name)):
            return parse_seconds(self.flags.text(name, default))

    def preset(
        self,
        model: type[P],
        build: Callable[[P, Request], Builder],
        values: Mapping[str, object],
        default_ranks: int = DEFAULT_RANKS,
    ) -> Builder:
        ranks = self.ranks or default_ranks
        parameters = validate(model, {"api": self.api, **values}, "wemul")
        builder = build(parameters, Request(ranks, self.seed, lambda _: {}))
        builder.ranks = ranks
        return builder


def convert_wemul(
    flags: Flags, ranks: int | None, seed: int, choices: Mapping[str, str]
) -> Builder:
    flags.choice("type", ("data",), "data")
    mode = flags.choice("subtype", tuple(_MODES))
    uses_posix = flags.choice("io_api", ("posixio", "posix", "mpiio"), "mpiio") != "mpiio"
    run = _Run(flags, ranks, seed, choices, "posix" if uses_posix else "mpiio")
    with building("wemul"):
        builder = _MODES[mode](run)
    if mode != "dl" and (directory := flags.text("input_dir")):
        run.notes.append(f"Wemul's --input_dir was {directory}; give 'run' that as --dir.")
    if unused := flags.unused():
        listed = ", ".join(f"--{name}" for name in unused)
        run.notes.append(f"These change no I/O of this run, in Wemul or here: {listed}.")
    builder.description = builder.description or f"Wemul's {mode} mode."
    builder.notes += run.notes
    return builder


def _training(run: _Run) -> Builder:
    if run.flags.switch("use_ior"):
        run.notes.append("The files are read directly, not through IOR.")
    values = {
        "dataset": run.flags.text("input_dir", "."),
        "epochs": run.flags.count("num_epochs", 1),
        "compute": run.seconds("comp_time_per_epoch", "2"),
        # Wemul reads each file in one call, of a 32-bit size.
        "transfer": "1GiB",
    }
    return run.preset(training.Training, training.build, values)


def _producer_consumer(run: _Run) -> Builder:
    flags, values = run.flags, run.sizes()
    roles = [role for role in ("producer", "consumer") if flags.switch(f"{role}_only")]
    if len(roles) > 1:
        raise InputError("contradicts --consumer_only", place=flags.place("producer_only"))
    if roles:
        values["role"] = roles[0]
        run.notes.append("Run the producer and the consumer with the same --token.")
    else:
        values["placement"] = "other-node" if flags.switch("inter_node") else "same-node"
        if flags.text("ranks_per_node"):
            count = flags.count("ranks_per_node", 1)
            run.notes.append(f"Pairs follow the real nodes; run with --ranks-per-node {count}.")
    return run.preset(producer_consumer.ProducerConsumer, producer_consumer.build, values)


def _checkpoint_restart(run: _Run) -> Builder:
    flags = run.flags
    writers = flags.count("num_ck_ranks", 1)
    values = run.sizes() | {
        "writers": writers,
        "files_per_rank": flags.count("num_ck_files_per_rank", 1),
        "interval": run.seconds("checkpointing_interval", "0.5"),
        "checkpoints": _checkpoints_before_crash(run),
        "error_rate": 0,
        "final_restart": True,
    }
    stagers = 0
    if flags.switch("enable_staging"):
        fast = flags.text("stage_dir", "PATH")
        run.notes.append(f"Run with --dir fast={fast} for the staging directory.")
        if flags.switch("use_axl"):
            stagers = 1
            values |= {"stagers": 1, "stage_every": flags.count("stage_out_steps", 10)}
            flags.text("axl_xfer_type")
            run.notes.append(
                "In AXL's place the last rank copies the newest checkpoint in the background."
            )
    ranks = max(DEFAULT_RANKS, writers + stagers)
    return run.preset(checkpoints.CheckpointRestart, checkpoints.build, values, ranks)


def _checkpoints_before_crash(run: _Run) -> int:
    """Wemul stops at its first crash, and allows one checkpoint more than --num_ck_iter.

    It may also crash before the first, but a Workload made from that would never do any I/O.
    """
    flags = run.flags
    given = {"error_rate": flags.text("ck_error_rate", "20")}
    rate = validate(checkpoints.CheckpointRestart, given, flags.place("ck_error_rate")).error_rate
    unlimited = flags.text("num_ck_iter", "-1") == "-1"
    if unlimited and rate == 0:
        raise InputError(
            "without crashes the run would never end",
            place=flags.place("ck_error_rate"),
            remedy="Add --num_ck_iter.",
        )
    most = _MOST_CHECKPOINTS if unlimited else flags.count("num_ck_iter", 0, least=0) + 1
    draw = random.Random(run.seed)
    crashes = (n for n in range(1, min(most, _MOST_CHECKPOINTS)) if draw.random() * 100 < rate)
    count = next(crashes, most)
    run.notes.append(
        f"With seed {run.seed}, the job ends after {counted(count, 'checkpoint')} and restarts."
    )
    return count


def _application(run: _Run) -> Builder:
    ranks = run.ranks or wemul_app.ranks_named(run.flags) or DEFAULT_RANKS
    if not run.ranks and any(run.flags.values.get(f"file_per_process_{w}") for w in _WAYS):
        ranks = max(ranks, DEFAULT_RANKS)
    reads, writes = (
        wemul_app.file_uses(run.flags, way, run.api, run.block_size, run.segment_count, ranks)
        for way in _WAYS
    )
    choices = validate(app.App, dict(run.choices), "--set")
    prepared = choices.inputs == "prepared"
    builder = Builder()
    builder.ranks, builder.params = ranks, {"scale": 1, "compute": duration(0), "wait": _PATIENCE}
    add_application(builder, Application(reads, writes, prepared, not choices.last))
    if reads and not prepared:
        run.notes.append(
            "Its inputs come from a launch with the same --token. To run it alone, import it "
            "with --set inputs=prepared."
        )
    if roots := sorted({use.directory for use in (*reads, *writes)} - {""}):
        run.notes.append(f"--dir NAME=PATH binds these directories: {', '.join(roots)}.")
    return builder


def _graph(run: _Run) -> Builder:
    if any(map(run.flags.switch, IOR_LAUNCHERS)):
        return _ior_launcher(run)
    if not (name := run.flags.text("dag_file")):
        raise InputError("is missing", place="--dag_file")
    path = Path(name) if Path(name).exists() else run.flags.folder / name
    text = read_text(path)
    if is_wemul_staged(text):
        builder = read_wemul_staged(text, str(path), run.block_size, run.segment_count)
    elif run.flags.values.keys() & {"block_size", "segment_count"}:
        builder = read_wemul_graph(text, str(path), run.block_size * run.segment_count)
        builder.param("transfer", size(run.block_size))
    else:
        builder = read_wemul_graph(text, str(path))
    builder.graph = builder.graph and builder.graph.but(api=run.api)
    return builder


def _ior_launcher(run: _Run) -> Builder:
    """Wemul starts IOR with its defaults on one shared file: 1 MiB a rank, in calls of 256 KiB."""
    for name in IOR_LAUNCHERS:
        if name.endswith("multi_data") and run.flags.switch(name):
            raise InputError("does no I/O in Wemul", place=run.flags.place(name))
    run.flags.switch("use_ior")
    reads = run.flags.switch("dag_read")
    if reads == run.flags.switch("dag_write"):
        raise InputError("give either --dag_read or --dag_write")
    name, way = run.flags.text("filename", "testFile"), "read" if reads else "write"
    values = {"api": "mpiio", "write": "", way: name, "transfer": "256k", "fsync": False}
    single = run.flags.switch("single_task_single_data")
    builder = run.preset(
        app.App, app.build, values | dict(run.choices), 1 if single else DEFAULT_RANKS
    )
    builder.param(f"{way}_size", RANKS * size(2**20))
    return builder


_WAYS = ("read", "write")
_MODES = {
    "app": _application,
    "cr": _checkpoint_restart,
    "dag": _graph,
    "dl": _training,
    "pc": _producer_consumer,
}
