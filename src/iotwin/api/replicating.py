"""Fitting a twin to what was recorded of a job."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from iotwin.formats.darshan import Log, find_logs, read_log
from iotwin.launch.workloads import measure_files
from iotwin.lowering.plan import Plan, lower
from iotwin.model.errors import InputError
from iotwin.model.workload import Workload
from iotwin.sources.twin import fit_twin

Level = Literal["bytes", "hdf5"]
MOST_LOGS = 10_000


@dataclass(frozen=True)
class Replica:
    workload: Workload
    plan: Plan  # The twin has been lowered, so it is known to be runnable.
    inputs: list[Path]  # With directories replaced by their logs.


def replicate(inputs: Sequence[Path | str], *, level: Level | None = None) -> Replica:
    """The twin of one job's Darshan logs, given as files or directories."""
    if not inputs:
        raise InputError("give at least one Darshan log")
    paths = find_logs(map(Path, inputs))
    if len(paths) > MOST_LOGS:
        raise InputError(f"{len(paths):,} logs are more than the limit of {MOST_LOGS:,}")
    if level == "hdf5" and len(paths) > 1:
        raise InputError("--level hdf5 takes one log", remedy="Use --level bytes for several.")
    logs = [read_log(path, traces=True) for path in paths]
    workload = _mesh(logs[0]) if level == "hdf5" else fit_twin(logs).workload
    return Replica(workload, lower(workload), paths)


def _mesh(log: Log) -> Workload:
    from iotwin.sources.mesh.fit import fit_mesh

    return fit_mesh(log, measure_files)
