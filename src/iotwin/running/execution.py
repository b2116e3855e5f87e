"""One run of a Plan: scratch directories, preparation, the measured launch, clean-up."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from iotwin.plan.plan import Plan
from iotwin.plan.plan_file import encode_program
from iotwin.plan.preparation import preparations
from iotwin.running import processes
from iotwin.running.darshan_setup import darshan_configuration
from iotwin.running.engine import describe_engine, engine_path
from iotwin.running.file_systems import check_space
from iotwin.running.launcher import Launcher, available_slots
from iotwin.running.placement.assignment import Assignment, assign
from iotwin.running.placement.layout import Placement
from iotwin.running.placement.placer import Placer, bytes_by_target
from iotwin.running.results.records import Measurement, read_measurement
from iotwin.running.rules import Rules
from iotwin.running.scratch import Scratch, bytes_by_directory, check_roots, scratch_for
from iotwin.running.supervisor import LOG, Supervisor
from iotwin.running.workspace import note_directory, records_directory
from iotwin.support.errors import InputError, RunError, os_errors_as
from iotwin.support.units import counted
from iotwin.workload.backends import BACKENDS
from iotwin.workload.totals import moved_bytes

# The stage's name, the bytes moved so far, and the bytes expected.
Progress = Callable[[str, int, int], None]


def ignore_progress(stage: str, done: int, expected: int) -> None:
    return


@dataclass(frozen=True)
class RunSettings:
    """`directories` maps root names to paths; "" is the plain --dir."""

    directories: Mapping[str, Path]
    launcher: Launcher = field(default_factory=Launcher)
    time_scale: float = 1
    keep: bool = False
    wrap: Sequence[str] = ()
    shows_wrapped_output: bool = True
    verify: bool = False
    durable: bool = False
    # What the result is held to. They do not change the run.
    rules: Rules = field(default_factory=Rules)
    null: bool = False
    token: str | None = None
    stall_seconds: float = 600
    placement: Placement = field(default_factory=Placement)
    # Where the measured launch waits for others; see together.py.
    gate: Path | None = None

    @property
    def homes(self) -> Mapping[str, Path]:
        """Where the data lies, by name: in the targets if they are directories, else the roots."""
        targets = {name: self.placement.directory_of(name) for name in self.placement.targets}
        are_directories = targets and all(map(Path.is_dir, targets.values()))
        return targets if are_directories else self.directories


@dataclass(frozen=True)
class Execution:
    """With a `failure`, `measurement` holds the rows that were finished before it."""

    measurement: Measurement
    failure: RunError | None
    scratch: Scratch
    # The layouts that were read back, where the file system has any.
    placement: pl.DataFrame | None = None

    def checked(self) -> "Execution":
        """For callers that have no use for part of a run."""
        if self.failure is not None:
            raise self.failure
        return self

    def crowding(self, ranks_per_node: int | None) -> str | None:
        """Some launchers follow an uneven allocation's counts, whatever they are told."""
        counts = self.measurement.rows.group_by("node").agg(pl.col("rank").n_unique())
        most = max(counts["rank"], default=0)
        if ranks_per_node is None or most <= ranks_per_node:
            return None
        return f"the launcher put {most} ranks on one node instead of {ranks_per_node}"


def check_runnable(plan: Plan, settings: RunSettings) -> Assignment:
    """Refuse what this engine, or this storage, cannot honour. Returns where the files will lie."""
    if not 0 <= settings.time_scale <= 1e9:
        raise InputError("must be a number from 0 to 1e9", place="--time-scale")
    if not 0 < settings.stall_seconds <= 1e9:
        raise InputError("must be above 0", place="--stall-timeout")
    engine = describe_engine()
    settings.launcher.words(plan.ranks)
    if settings.null:
        if settings.durable:
            raise InputError("moves no data, so it cannot be --durable", place="--null")
        if settings.placement != Placement():
            raise InputError("makes no files, so it cannot place them", place="--null")
        return Assignment()
    for family in plan.program.families:
        backend = BACKENDS[family.api]
        if backend.library and not engine.get(family.api):
            raise InputError(
                f"this needs {backend.title}, but the engine was built without a {backend.library} "
                "library",
                place=family.place,
                remedy="'iotwin doctor' says how to get one; 'iotwin transform --api' avoids it.",
            )
        if family.depth > 1 and not engine["io_uring"]:
            raise InputError(
                "a queue depth above 1 needs io_uring, which this kernel lacks or forbids",
                place=family.place,
            )
    if settings.verify and (obstacle := plan.obstacle_to_verifying):
        raise InputError(obstacle, place="--verify")
    is_plain = "" in settings.directories
    assignment = (
        assign(plan, settings.placement, settings.directories) if is_plain else Assignment()
    )
    if assignment.files and settings.token is not None:
        raise InputError("cannot be combined with placing files one by one", place="--token")
    if assignment.in_directories:
        sizes = bytes_by_target(assignment, settings.placement)
    else:
        check_roots(plan, settings.directories)
        sizes = bytes_by_directory(plan, settings.directories)
    if not plan.ends_at_deadline:
        check_space(sizes)
    return assignment


def execute(
    plan: Plan, settings: RunSettings, workspace: Path, progress: Progress = ignore_progress
) -> Execution:
    """Run a Plan once. `workspace` must be visible from all nodes, and lie outside the storage
    under test if that can be had; nothing is left in it."""
    settings.launcher.check_nodes(plan.ranks)
    assignment = check_runnable(plan, settings)
    failure = None
    with (
        records_directory(workspace) as base,
        scratch_for(
            plan, settings.directories, keep=settings.keep, token=settings.token
        ) as scratch,
        Placer(plan, scratch, keep=settings.keep) as placer,
    ):
        for directory in scratch.roots.values():
            note_directory(base, directory)
        placer.place(assignment, settings.placement, lambda made: note_directory(base, made))
        writers = min(plan.ranks, available_slots()) if settings.launcher.is_local() else plan.ranks
        try:
            for number, earlier in enumerate([] if settings.null else preparations(plan, writers)):
                _launch(earlier, settings, scratch, base / f"prepare{number}", progress, False)
            _launch(plan, settings, scratch, base / "run", progress, True)
        except RunError as error:
            failure = error
            scratch.failed = True
        families = [family.name for family in plan.program.families]
        measurement = read_measurement(base / "run", plan.program.phases, families)
        placement = None if failure or settings.null else placer.observe()
    return Execution(measurement, failure, scratch, placement)


def _launch(
    plan: Plan,
    settings: RunSettings,
    scratch: Scratch,
    records: Path,
    progress: Progress,
    measured: bool,
) -> None:
    environment = settings.launcher.environment(plan.ranks)
    with os_errors_as(RunError, "cannot be written", records):
        records.mkdir()
        (records / "plan").write_bytes(encode_program(plan.program))
        (records / "darshan.conf").write_text(darshan_configuration(plan, scratch.roots.values()))
    if measured:
        environment.setdefault("DARSHAN_CONFIG_PATH", str(records / "darshan.conf"))
    else:
        environment["DARSHAN_DISABLE"] = "1"

    command = [*settings.launcher.words(plan.ranks), *(settings.wrap if measured else ())]
    command += [str(engine_path()), "run", str(records / "plan"), "--records", str(records)]
    for root, directory in scratch.roots.items():
        command += ["--root", root, str(directory)] if root else ["--dir", str(directory)]
    command += ["--time-scale", repr(settings.time_scale)]
    command += ["--stall-timeout", repr(settings.stall_seconds)]
    command += ["--verify"] * settings.verify + ["--null"] * settings.null
    command += ["--durable"] * (settings.durable and measured)
    command += ["--gate", str(settings.gate)] * bool(settings.gate and measured)
    if settings.homes is not settings.directories:
        for home in settings.homes.values():
            command += ["--home", str(home.absolute())]

    stage, expected = "Running" if measured else "Preparing files", moved_bytes(plan.totals)
    progress(stage, 0, expected)
    supervisor = Supervisor(
        plan,
        records,
        stall_seconds=settings.stall_seconds,
        path_in=scratch.directory_of,
        on_progress=lambda done: progress(stage, done, expected),
    )
    supervisor.run(command, environment)
    progress(stage, expected, expected)
    if measured and settings.wrap and settings.shows_wrapped_output:
        sys.stderr.write(supervisor.log_text())


def probe_nodes(ranks: int, settings: RunSettings, workspace: Path) -> list[int]:
    """The node of each rank, as the launcher will lay them out."""
    settings.launcher.check_nodes(ranks)
    if settings.launcher.is_local():
        return [0] * ranks
    with records_directory(workspace) as records:
        answer, log = records / "layout.json", records / LOG
        command = [*settings.launcher.words(ranks), str(engine_path()), "layout", str(answer)]
        environment = settings.launcher.environment(ranks) | {"DARSHAN_DISABLE": "1"}
        process = processes.start(command, environment, log)
        try:
            process.wait(settings.stall_seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            processes.stop(process)
        nodes: list[int] = json.loads(answer.read_text())["node_of"] if answer.exists() else []
        if len(nodes) != ranks:
            raise RunError(
                f"the launcher started a job of {counted(len(nodes), 'rank')} instead of {ranks}",
                remedy=log.read_text(errors="replace").strip()[-600:]
                or "Use the launcher of the engine's MPI; srun may need --mpi=pmi2.",
            )
    return nodes
