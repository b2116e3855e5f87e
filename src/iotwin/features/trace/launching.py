"""Running a command with the HDF5 connector turned on."""

import mmap
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from iotwin.running.installed import connector_path

_OWN_NAMES = ("iotwin", "provenance")
_DEFAULT_PLUGINS = "/usr/local/hdf5/lib/plugin"
_PROBE_SECONDS = 20
_VERSION = re.compile(rb"HDF5 (?:library version|Version): (\d+)\.(\d+)\.(\d+)")
_NETCDF_PLUGINS = (
    "import importlib.util as u; s = u.find_spec('netCDF4'); "
    "print(s.submodule_search_locations[0] + '/plugins' if s else '')"
)


def tracing_variables(
    directory: Path, level: str, command: Sequence[str], environment: Mapping[str, str]
) -> dict[str, str]:
    """What to add to `environment`. A connector that it already selects goes below the tracer."""
    setting = environment.get("HDF5_VOL_CONNECTOR", "").strip()
    name, info = [*setting.split(maxsplit=1), "", ""][:2]
    if name in _OWN_NAMES:
        # Keep only what it stacks on: its own path and level would win over the ones asked for.
        below = re.findall(r"under_vol=[^;]*|under_info=\{.*\}", info)
        setting = f"iotwin {';'.join(below)}"
    else:
        setting = f"iotwin under_vol={name};under_info={{{info}}}" if name else "iotwin"
    plugins = environment.get("HDF5_PLUGIN_PATH", "").split(":")
    folders = [str(connector_path().parent), *filter(None, plugins)]
    if not any(plugins):
        folders += _usual_plugin_folders(command, environment)
    return {
        "HDF5_PLUGIN_PATH": ":".join(dict.fromkeys(folders)),
        "HDF5_VOL_CONNECTOR": setting.strip(),
        "IOTWIN_TRACE_DIR": str(directory.absolute()),
        "IOTWIN_TRACE_LEVEL": level,
    }


def _usual_plugin_folders(command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """Where the program would have found its filters. Setting HDF5_PLUGIN_PATH hides HDF5's
    default directory, and stops the netCDF4 wheel from choosing its own."""
    programs = _programs(command)
    pythons = [path for path in programs if re.fullmatch(r"python[\d.]*", path.name)]
    pythons += filter(None, map(_python_of_script, programs))
    if not pythons and (found := shutil.which("python3", path=environment.get("PATH"))):
        pythons.append(Path(found))
    folders = [_output_of([str(python), "-c", _NETCDF_PLUGINS]).strip() for python in pythons[:1]]
    prefixes = [environment.get("CONDA_PREFIX") or sys.prefix]
    prefixes += [str(path.parent.parent) for path in (*programs, *pythons)]
    folders += [f"{prefix}/lib/hdf5/plugin" for prefix in prefixes]
    return [folder for folder in (*folders, _DEFAULT_PLUGINS) if os.path.isdir(folder)]


def _python_of_script(program: Path) -> Path | None:
    with suppress(OSError), program.open("rb") as file:
        if found := re.match(rb"#!\s*(/\S*/python[\d.]*)\s", file.read(4096)):
            return Path(os.fsdecode(found[1]))
    return None


def _programs(command: Sequence[str]) -> list[Path]:
    """The words that name programs; behind a launcher, any of them may be the one that matters."""
    return [Path(found).absolute() for word in command[:64] if (found := shutil.which(word))]


def _output_of(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)


def _hdf5_inside(binary: Path) -> tuple[int, ...] | None:
    """The version of the HDF5 whose code this ELF file holds."""
    with suppress(OSError, ValueError), binary.open("rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            # Every HDF5 library holds this name, and a program that only calls one does not.
            if content[:4] != b"\x7fELF" or content.find(b"H5_init_library\0") < 0:
                return None
            found = _VERSION.search(content[:])
        return tuple(map(int, found.groups())) if found else None
    return None


def obstacle(command: Sequence[str]) -> str | None:
    """Why the command's HDF5 cannot take the connector, as far as its files tell."""
    for program in _programs(command):
        if version := _hdf5_inside(program):
            return f"{program.name} has HDF5 {'.'.join(map(str, version))} linked statically"
        for library in re.findall(r"libhdf5\S* => (/.*) \(0x", _output_of(["ldd", str(program)])):
            if (version := _hdf5_inside(Path(library))) and version < (1, 14):
                return f"{program.name} uses HDF5 {'.'.join(map(str, version))}, older than 1.14"
    return None
