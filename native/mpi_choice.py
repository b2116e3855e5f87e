"""Decides which MPI a build uses: the site's if there is one, else the `mpich` wheel.

scikit-build-core loads this file for the package's requirements, and CMake runs it for the paths,
so the two always agree.
"""

import os
import shutil
import sys
from collections.abc import Mapping
from importlib.metadata import files
from pathlib import Path
from typing import Any

MPI_WHEEL = "mpich>=5.0,<6"


def site_wrapper() -> Path | None:
    """The site's MPI compiler wrapper. IOTWIN_MPI names one, or is `wheel` to ask for none."""
    asked = os.environ.get("IOTWIN_MPI", "")
    if asked == "wheel":
        return None
    if asked:
        if (found := shutil.which(asked)) is None:
            sys.exit(f"IOTWIN_MPI: '{asked}' is neither 'wheel' nor a program such as mpicc")
        return Path(found).absolute()
    name = "cc" if "CRAYPE_VERSION" in os.environ else "mpicc"
    # pip puts its build environment, which may hold the wheel's wrapper, first on the PATH.
    for folder in [*os.get_exec_path(), os.path.join(sys.prefix, "bin")]:
        found = shutil.which(name, path=folder)
        if found and not _holds_mpi_wheel(Path(found).absolute().parents[1]):
            return Path(found).absolute()
    return None


def _holds_mpi_wheel(prefix: Path) -> bool:
    return any(prefix.glob("lib*/python*/*-packages/mpich-*.dist-info"))


def _launcher_of(wrapper: Path) -> str:
    """Debian keeps several MPIs in one directory, told apart by endings such as `.mpich`."""
    beside = [wrapper.with_name(name + wrapper.suffix) for name in ("mpiexec", "mpirun")]
    return next(filter(None, map(shutil.which, [*map(str, beside), "srun"])), "")


def _wheel_file(name: str) -> Path:
    return next(Path(str(f.locate())).resolve() for f in files("mpich") or () if f.name == name)


def get_requires_for_dynamic_metadata(settings: Mapping[str, Any]) -> list[str]:
    return [] if site_wrapper() else [MPI_WHEEL]


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    return {"dependencies": get_requires_for_dynamic_metadata(settings)}


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"dependencies": True}


if __name__ == "__main__":
    if wrapper := site_wrapper():
        print(f"site;{wrapper};{_launcher_of(wrapper)}")
    else:
        print(f"wheel;{_wheel_file('mpi.h').parent};{_wheel_file('libmpi.so.12')}")
