"""Finding the engine, and asking it what needs no MPI job."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from iotwin.plan.plan import Plan
from iotwin.plan.plan_file import encode_program
from iotwin.running.installed import installed_file
from iotwin.support.errors import InputError, RunError
from iotwin.workload.backends import OPTIONAL_APIS

_ABOUT_SECONDS = 60
# UCX spends a third of a second at start-up on memory hooks that only RDMA networks need.
QUICK_START = {"UCX_MEM_EVENTS": "no"}


def engine_path() -> Path:
    given = os.environ.get("IOTWIN_ENGINE")
    path = Path(given) if given else installed_file("bin/iotwin-engine")
    if path is None or not path.is_file():
        raise RunError(
            "the engine is missing", place=given or "", remedy="Reinstall iotwin with pip."
        )
    return path.absolute()


@cache
def describe_engine() -> dict[str, Any]:
    """Its `mpi`, `io_uring`, `compiler`, matching `launcher`, and what `library_versions` gives."""
    try:
        answer = subprocess.run(
            [engine_path(), "about"],
            capture_output=True,
            text=True,
            timeout=_ABOUT_SECONDS,
            env=QUICK_START | dict(os.environ),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(f"the engine does not start: {error}", place=engine_path()) from None
    if answer.returncode != 0:
        raise RunError(
            f"the engine does not start: {answer.stderr.strip()}",
            place=engine_path(),
            remedy="Load the modules of the MPI and the libraries that it was built with.",
        )
    about: dict[str, Any] = json.loads(answer.stdout.splitlines()[-1])
    return about | library_versions(about) | {"mpi": mpi_version(about)}


def mpi_version(engine: dict[str, Any]) -> str:
    return " ".join(str(engine.get("mpi", "unknown")).replace("Version:", "").split())


def library_versions(engine: dict[str, Any]) -> dict[str, str]:
    """Of each optional back end, by its name; empty where the engine was built without."""
    return {api: engine.get(api, "") for api in OPTIONAL_APIS}


def list_operations(plan: Plan, rank: int) -> Iterator[dict[str, Any]]:
    """One rank's operations in order, from the null back end."""
    if not 0 <= rank < plan.ranks:
        raise InputError(f"there is no rank {rank}: the workload has ranks 0 to {plan.ranks - 1}")
    with tempfile.NamedTemporaryFile(prefix="iotwin-", suffix=".plan") as file:
        file.write(encode_program(plan.program))
        file.flush()
        command = [str(engine_path()), "list", file.name, "--rank", str(rank)]
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=QUICK_START | dict(os.environ),
        ) as process:
            assert process.stdout and process.stderr
            try:
                yield from map(json.loads, process.stdout)
                complaint = process.stderr.read()
                if process.wait(_ABOUT_SECONDS) != 0:
                    cause = complaint.strip().removeprefix("iotwin-engine: ")
                    raise InputError(f"rank {rank}: {cause}", place=plan.workload.source)
            finally:
                process.kill()
