"""One run of a Plan: scratch directories, preparation, the measured launch, clean-up."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.formats.records import Measurement, read_measurement
from iotwin.launch import processes
from iotwin.launch.darshan_setup import darshan_configuration
from iotwin.launch.engine import describe_engine, engine_path
from iotwin.launch.launcher import Launcher, available_cores
from iotwin.launch.scratch import Scratch, check_roots, scratch_for
from iotwin.launch.supervisor import LOG, Supervisor
from iotwin.lowering.plan import Plan
from iotwin.lowering.plan_file import encode_program
from iotwin.lowering.preparation import preparations
from iotwin.model.errors import InputError, RunError
from iotwin.model.totals import moved_bytes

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
    verify: bool = False
    null: bool = False
    token: str | None = None
    stall_seconds: float = 600


@dataclass(frozen=True)
class Execution:
    """With a `failure`, `measurement` holds the rows that were finished before it."""

    measurement: Measurement
    failure: RunError | None
    scratch: Scratch


def check_runnable(plan: Plan, settings: RunSettings) -> None:
    """Refuse what this engine, or this machine, cannot honour."""
    if not 0 <= settings.time_scale <= 1e9:
        raise InputError("must be a number from 0 to 1e9", place="--time-scale")
    if not 0 < settings.stall_seconds <= 1e9:
        raise InputError("must be above 0", place="--stall-timeout")
    engine = describe_engine()
    settings.launcher.words(plan.ranks)
    if settings.null:
        return
    for family in plan.program.families:
        if family.api == "hdf5" and not engine["hdf5"]:
            raise InputError(
                "this needs HDF5, but the engine was built without a parallel HDF5 library",
                place=family.place,
                remedy="'iotwin doctor' says how to get one; 'iotwin transform --api' avoids it.",
            )
        if family.depth > 1 and not engine["io_uring"]:
            raise InputError(
                "a queue depth above 1 needs io_uring, which this kernel lacks or forbids",
                place=family.place,
            )
        if family.placement:
            raise InputError("placement cannot be honoured here", place=family.place)
    if settings.verify and plan.spaces_of("rename"):
        raise InputError("cannot follow a file that is renamed", place="--verify")
    check_roots(plan, settings.directories)


def execute(
    plan: Plan, settings: RunSettings, workspace: Path, progress: Progress = ignore_progress
) -> Execution:
    """Run a Plan once. `workspace` must be visible from all nodes, and lie outside the storage
    under test if that can be had; nothing is left in it."""
    check_runnable(plan, settings)
    failure = None
    with (
        tempfile.TemporaryDirectory(prefix=".iotwin-records-", dir=workspace) as temporary,
        scratch_for(
            plan, settings.directories, keep=settings.keep, token=settings.token
        ) as scratch,
    ):
        base = Path(temporary).absolute()
        writers = min(plan.ranks, available_cores()) if settings.launcher.is_local() else plan.ranks
        try:
            for number, earlier in enumerate([] if settings.null else preparations(plan, writers)):
                _launch(earlier, settings, scratch, base / f"prepare{number}", progress, False)
            _launch(plan, settings, scratch, base / "run", progress, True)
        except RunError as error:
            failure = error
            scratch.failed = True
        families = [family.name for family in plan.program.families]
        measurement = read_measurement(base / "run", plan.program.phases, families)
    return Execution(measurement, failure, scratch)


def _launch(
    plan: Plan,
    settings: RunSettings,
    scratch: Scratch,
    records: Path,
    progress: Progress,
    measured: bool,
) -> None:
    environment = settings.launcher.environment(plan.ranks)
    try:
        records.mkdir()
        (records / "plan").write_bytes(encode_program(plan.program))
        (records / "darshan.conf").write_text(darshan_configuration(plan, scratch.roots.values()))
    except OSError as error:
        raise RunError(f"cannot be written: {error.strerror}", place=records) from None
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
    if measured and settings.wrap:
        sys.stderr.write(supervisor.log_text())


def probe_nodes(ranks: int, settings: RunSettings, workspace: Path) -> list[int]:
    """The node of each rank, as the launcher will lay them out."""
    if settings.launcher.is_local():
        return [0] * ranks
    with tempfile.TemporaryDirectory(prefix=".iotwin-layout-", dir=workspace) as temporary:
        answer, log = Path(temporary, "layout.json").absolute(), Path(temporary, LOG)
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
                f"the launcher started a job of {len(nodes)} ranks instead of {ranks}",
                remedy=log.read_text(errors="replace").strip()[-600:]
                or "Use the launcher of the engine's MPI; srun may need --mpi=pmi2.",
            )
    return nodes
