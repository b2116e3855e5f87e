"""Where the programs come from: conda-forge, the peers' folder or the system."""

import fcntl
import os
import shutil
from pathlib import Path

from bed.host import BedError, call

HOME = Path(os.environ.get("IOTWIN_PROGRAMS", Path(__file__).parents[2] / "build" / "programs"))
HOME = HOME.resolve()

SPECS = {
    "lammps": "lammps=2025.07.22=cpu_*_mpi_openmpi_* openmpi=5.0",
    "espresso": "qe=7.5 openmpi=5.0",
    "fenics": "fenics-dolfinx=0.11.0 libadios2=2.12 hdf5=1.14.6 mpich=5.0 python=3.12",
    "arrays": "netcdf4=1.7.4=mpi_mpich_* hdf5=2.1 libpnetcdf=1.14.1 zarr=3.4.1 mpi4py=4.1 "
    "numpy=2.5 mpich=5.0 python=3.12",
    "fortran": "gfortran=14",
    "torch": "pytorch-cpu=2.13 numpy python=3.12",
}

# For programs and twins alike: ranks that wait must leave a core to the storage.
SETTINGS = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "UCX_MEM_EVENTS": "no",
}


class Unavailable(Exception):
    """This machine lacks something, which is no fault of a twin."""


def _created(name):
    prefix, spec = HOME / name, SPECS[name]
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / f"{name}.spec").open("a+") as installed:
        fcntl.flock(installed, fcntl.LOCK_EX)  # Its holder's installation has a deadline.
        installed.seek(0)
        if installed.read() != spec or not prefix.is_dir():
            verb = "install" if (prefix / "conda-meta").is_dir() else "create"
            options = ("-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge")
            try:
                call("micromamba", verb, *options, *spec.split(), seconds=1800)
            except BedError as error:
                raise Unavailable(error) from None
            installed.truncate(0)
            installed.write(spec)
    return prefix


def variables(name):
    """The process environment for a program, after installing what it needs."""
    found = os.environ | SETTINGS | {"XDG_CACHE_HOME": str(HOME / "cache")}
    if name in SPECS:
        found["PATH"] = f"{_created(name)}/bin:{found['PATH']}"
    elif name == "peers" and "IOTWIN_PEERS" in found:
        found["PATH"] = f"{found['IOTWIN_PEERS']}/bin:{found['PATH']}"
    return found


def require(command, environment):
    if not shutil.which(command, path=environment["PATH"]):
        raise Unavailable(f"{command} is neither on PATH nor in IOTWIN_PEERS/bin")


def darshan_preload(name):
    """Darshan for the environment's MPI, and the libraries whose calls it must pass on."""
    variable = "IOTWIN_PEERS_OPENMPI" if "openmpi" in SPECS.get(name, "") else "IOTWIN_PEERS"
    runtime = Path(os.environ.get(variable, "/nonexistent"), "lib", "libdarshan.so")
    if not runtime.exists():
        raise Unavailable(f"no lib/libdarshan.so in {variable}")
    # Python loads them privately, where Darshan would not find them.
    own = (HOME / name / "lib" / library for library in ("libmpi.so", "libhdf5.so"))
    return ":".join(str(path) for path in (runtime, *own) if path.exists())
