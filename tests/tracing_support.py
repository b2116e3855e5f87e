"""Tracing small scripts, without starting iotwin itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import polars as pl

from iotwin.features.trace.command import trace_environment
from iotwin.features.trace.exports import event_tables
from iotwin.features.trace.pages.page import trace_page
from iotwin.features.trace.traffic import traffic_of
from iotwin.fit import fit_twin
from iotwin.recording.readers.hdf5.reader import Trace
from iotwin.recording.readers.hdf5.summary import summarise
from iotwin.recording.reading import read_recording

PROGRAMS = Path(__file__).parent / "features" / "trace" / "programs"
PRELUDE = "import os, sys, h5py, numpy as np\n"


def run_traced(command, folder, *, name="trace", level="events", status=0, **variables):
    environment = os.environ | trace_environment(folder / name, level=level) | variables
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stderr
    return done


def run_script(script, folder, **options):
    return run_traced([sys.executable, "-c", PRELUDE + script], folder, **options)


def run_varied(folder, **options):
    with h5py.File(folder / "input.h5", "w") as file:
        file["secret_mesh"] = np.zeros((10, 3))
    run_traced([sys.executable, PROGRAMS / "varied.py"], folder, **options)


def trace_events(path):
    return pl.concat(event_tables(Trace(path)))


def trace_report(path):
    return trace_page(summarise(Trace(path))).data


def modelled_and_counted(folder, seed, cases):
    """For each random case of traffic.py: the bytes `asked` for, those that the report takes
    to have `moved`, and those that the kernel `counted`."""
    done = run_traced([sys.executable, PROGRAMS / "traffic.py", str(seed), str(cases)], folder)
    trace = Trace(folder / "trace")
    sums = traffic_of(trace).accesses
    names = [trace.objects[number].name for number in sums["object"]]
    sums = sums.with_columns(name=pl.Series(names)).group_by("name")
    modelled = sums.agg(pl.col("moved").sum(), asked=pl.col("bytes").sum())
    return pl.DataFrame(json.loads(done.stdout)).join(modelled, on="name", maintain_order="left")


def trace_twin(path):
    return fit_twin([read_recording(path)]).workload


def events_of(path, *operations):
    return trace_events(path).filter(pl.col("operation").is_in(operations)).sort("start_seconds")
