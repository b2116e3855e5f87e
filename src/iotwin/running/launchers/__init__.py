"""The launchers whose options iotwin knows."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.running.launchers.aprun import Aprun
from iotwin.running.launchers.flux import FluxRun
from iotwin.running.launchers.hydra import Hydra
from iotwin.running.launchers.interface import Dialect
from iotwin.running.launchers.jsrun import Jsrun
from iotwin.running.launchers.open_mpi import OpenMpi
from iotwin.running.launchers.srun import Srun

BY_PROGRAM: dict[str, Dialect] = {one.name: one for one in (Srun(), FluxRun(), Jsrun(), Aprun())}
HYDRA, OPEN_MPI = Hydra(), OpenMpi()


def dialect_of(command: Sequence[str], mpi: str) -> Dialect:
    """Behind a wrapper too, as in `env A=1 srun`. Any other is taken for the mpiexec of the MPI."""
    named = (BY_PROGRAM.get(Path(word).name) for word in command)
    return next(filter(None, named), OPEN_MPI if "Open MPI" in mpi else HYDRA)
