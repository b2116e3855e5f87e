"""What the tests of twins share."""

import json
import os

import pytest
from support import ROOT, SHARED_DATA, shared

from iotwin.features.record.command import record_environment
from iotwin.fit import fit_twin
from iotwin.plan.declarations import Binding
from iotwin.recording.reading import read_recording
from iotwin.running.execution import RunSettings
from iotwin.running.storing import run_and_store
from iotwin.workload.file import format_workload, parse_workload

DEMO_LOG = ROOT / "src" / "iotwin" / "data" / "demo.darshan"
_TOTALS = SHARED_DATA / "darshan" / "totals.jsonl"
PUBLIC = {
    entry["log"]: entry
    for entry in (map(json.loads, _TOTALS.read_text().splitlines()) if _TOTALS.exists() else ())
}


def moved(entry):
    return sum(layer["bytes_read"] + layer["bytes_written"] for layer in entry["totals"].values())


def public_path(part):
    """The first public log with this in its name."""
    folder = shared("darshan")
    return folder / next(name for name in PUBLIC if part in name)


def public_logs(names, quick):
    """Parameters, of which only those with one of `quick` in their names run by default."""
    return [
        pytest.param(name, marks=[] if any(part in name for part in quick) else [pytest.mark.slow])
        for name in names
    ]


def twin_text(*recordings):
    return format_workload(fit_twin(recordings).workload)


def twin_of(path):
    """As a user gets it: through its file."""
    return parse_workload(twin_text(read_recording(path, single_calls=True)))


def run(workload, directory, **settings):
    settings = RunSettings({"": directory}, time_scale=0, **settings)
    return run_and_store(workload, Binding(), settings, None)


def calls_made_by(workload, folder):
    """The Recording of its measured launch."""
    (directory := folder / "storage").mkdir()
    variables = record_environment(folder / "recording of the twin", os.environ)
    run(workload, directory, wrap=["env", *map("=".join, variables.items())])
    return read_recording(folder / "recording of the twin", only=[directory])
