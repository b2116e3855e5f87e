"""What this installation can do, found by trying it."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from iotwin.features.doctor.anonymity import anonymous
from iotwin.features.doctor.check import PATIENCE_SECONDS, Check, failed
from iotwin.features.doctor.site import check_site
from iotwin.plan.plan import lower
from iotwin.recording.reading import read_recording
from iotwin.running.engine import describe_engine, engine_path
from iotwin.running.execution import RunSettings, execute
from iotwin.running.installed import DEMO_LOG, connector_path, engine_source_directory
from iotwin.running.launcher import Launcher, matching_mpiexec
from iotwin.running.schedulers import SCHEDULERS, likeliest
from iotwin.support.errors import IotwinError
from iotwin.workload.backends import APIS, BACKENDS, OPTIONAL_APIS, Api, can
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import RANK, RANKS
from iotwin.workload.model import FileFamily, Workload
from iotwin.workload.shorthand import BARRIER, define
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import template

_REINSTALL = "Reinstall iotwin with pip."


def check_installation(launcher: Launcher, directory: Path | None = None) -> list[Check]:
    """Launches a few small jobs, which write and read a few KiB under `directory`."""
    checks = list(_engine(launcher, directory))
    if any(check.name == "mpi" and check.ok for check in checks):
        checks += check_site(launcher, directory or launcher.workspace())
    return anonymous([*checks, _darshan_reader(), *_optional_parts()], launcher)


def _engine(launcher: Launcher, directory: Path | None) -> Iterator[Check]:
    try:
        engine = describe_engine()
    except IotwinError as error:
        yield failed("engine", error, _REINSTALL)
        return
    yield Check("engine", True, f"{engine_path()}, {engine['mpi']}", required=True)
    always_built = [api for api in APIS if api not in OPTIONAL_APIS]
    try:
        _try(always_built, launcher, directory)
    except IotwinError as error:
        yield failed("mpi", error, "Give --launcher the command that starts MPI jobs here.")
        return
    detail = f"two ranks wrote and read their files, under {' '.join(launcher.words(2))}"
    yield Check("mpi", True, detail + _shadowing(), required=True)
    for api in always_built:
        yield Check(api, True, f"the {BACKENDS[api].title} back end works", required=True)

    for api in OPTIONAL_APIS:
        yield _optional_back_end(api, engine.get(api), launcher, directory)
    yield _optional(
        "io_uring",
        "queue depths above 1 work" * engine["io_uring"],
        "Queue depths above 1 need Linux 5.6 or later, with kernel.io_uring_disabled set to 0.",
    )


def _optional_back_end(
    api: Api, version: str | None, launcher: Launcher, directory: Path | None
) -> Check:
    title, library = BACKENDS[api].title, BACKENDS[api].library
    remedy = (
        f"For {title} workloads, install iotwin from source with your MPI's mpicc and the programs "
        f"of its {library} on the PATH, or in the conda environment of environment.yml."
    )
    if not version:
        return Check(api, False, f"the engine was built without {library}", remedy)
    try:
        _try([api], launcher, directory)
    except IotwinError as error:
        return failed(api, error, remedy, required=False)
    return Check(api, True, f"the back end works, with {library} {version}")


def _shadowing() -> str:
    """A user's own mpiexec commands would start the engine wrongly, though iotwin's do not."""
    try:
        first, matching = shutil.which("mpiexec"), matching_mpiexec()
    except IotwinError:
        return ""
    is_other = first is not None and not os.path.samefile(first, matching)
    return f" (the PATH has another, {first}, which iotwin does not use)" if is_other else ""


def _trial(apis: list[Api]) -> Workload:
    builder = Builder()
    builder.ranks = 2
    for api in apis:
        file = builder.family(api, FileFamily(path=template(f"trial.{api}"), api=api))
        access, first = Access(bytes=4096, start=RANK * 4096), []
        if can(api, "arrays"):
            access = Access(name=template("trial"), start=[RANK * 512], count=[512])
            first = [define(access, [RANKS * 512])]
        access = access.but(collective=can(api, "collective"))
        writing = Step(open=file, do=[*first, Step(write=access)])
        builder.add(writing, BARRIER, Step(open=file, do=[Step(read=access)]))
    return builder.build("trial run")


def _try(apis: list[Api], launcher: Launcher, directory: Path | None) -> None:
    base = launcher.workspace()
    settings = RunSettings(
        {"": directory or base}, launcher, verify=True, stall_seconds=PATIENCE_SECONDS
    )
    execute(lower(_trial(apis)), settings, base).checked()


def _darshan_reader() -> Check:
    try:
        read_recording(DEMO_LOG)
    except IotwinError as error:
        return failed("darshan", error, _REINSTALL)
    return Check("darshan", True, "the bundled log was read", required=True)


def _optional(name: str, found: object, remedy: str) -> Check:
    return Check(name, True, str(found)) if found else Check(name, False, "not found", remedy)


def _optional_parts() -> Iterator[Check]:
    try:
        yield Check("trace", True, str(connector_path()))
    except IotwinError as error:
        yield failed("trace", error, _REINSTALL, required=False)
    yield _optional(
        "kit", engine_source_directory(), f"Kits need the engine's sources. {_REINSTALL}"
    )
    scheduler = likeliest()
    yield _optional(
        next(name for name, kind in SCHEDULERS.items() if kind is scheduler),
        shutil.which(scheduler.telltale),
        "Only studies that submit jobs need a scheduler.",
    )
