"""The files that come with iotwin."""

import sys
from pathlib import Path

from iotwin.support.errors import RunError

DEMO_LOG = Path(__file__).parents[1] / "data" / "demo.darshan"


def installed_file(relative: str) -> Path | None:
    """A file that the build put into the package, which an editable install keeps apart."""
    folders = [Path(__file__).parents[1], *(Path(entry) / "iotwin" for entry in sys.path)]
    return next((folder / relative for folder in folders if (folder / relative).exists()), None)


def _library(name: str, title: str) -> Path:
    if (path := installed_file(f"lib/libiotwin_{name}.so")) is None:
        raise RunError(f"the {title} is missing", remedy="Reinstall iotwin with pip.")
    return path.absolute()


def connector_path() -> Path:
    return _library("vol", "HDF5 connector")


def recorder_path() -> Path:
    return _library("recorder", "recorder")


def engine_source_directory() -> Path | None:
    """Of the checkout if iotwin runs from one, since a Plan fits only the engine of its day."""
    checkout = Path(__file__).parents[3] / "native" / "engine"
    return checkout if (checkout / "main.cpp").is_file() else installed_file("share/engine")
