"""How closely the M-Phys presets hit their sizes, and how well an HDF5 twin recovers problem B.

python benchmarks/mesh_accuracy.py sizes DIR
python benchmarks/mesh_accuracy.py replicate DIR --darshan PATH/libdarshan.so [--without-hdf5]
"""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from iotwin.features.presets.command import new_workload
from iotwin.fit.series.fit import fit_mesh
from iotwin.plan.plan import lower
from iotwin.recording.reading import read_recording
from iotwin.running.execution import RunSettings, execute
from iotwin.running.workloads import measure_files
from iotwin.workload.model import Workload
from iotwin.workload.tables import parse_table_text

RANKS = 4


def targets(workload: Workload, output: str) -> list[int]:
    runs = parse_table_text(str(workload.tables[f"{output}_size"]))[""]
    return np.repeat(runs.values, runs.repeats).tolist()


def compute_before_checkpoints(workload: Workload) -> np.ndarray:
    """In seconds; unlike start times, it does not depend on how fast the storage happens to be."""
    step = parse_table_text(str(workload.tables["step"]))
    gaps, dumps = (np.repeat(step[key].values, step[key].repeats) for key in ("gap", "checkpoint"))
    return np.cumsum(gaps)[dumps == 1] / 1e9


def run(
    workload: Workload, directory: Path, time_scale: float, wrap: Sequence[str] = ()
) -> tuple[np.ndarray, int, np.ndarray, float]:
    """Sizes of the checkpoints and the plot file, the checkpoints' start times, the run time."""
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        settings = RunSettings({"": Path(scratch)}, time_scale=time_scale, keep=True, wrap=wrap)
        execution = execute(lower(workload), settings, Path(scratch))
        if execution.failure is not None:
            raise execution.failure
        root = execution.scratch.roots[""]
        for file in root.glob("*.h5"):
            subprocess.run(["h5dump", "-H", file], check=True, stdout=subprocess.DEVNULL)
        sizes = [file.stat().st_size for file in sorted(root.glob("*checkpoint*"))]
        (plots,) = (file.stat().st_size for file in root.glob("*visualisation*"))
    rows = execution.measurement.rows.filter(phase="checkpoint")
    starts = rows.group_by("instance").min().sort("instance")["start"].to_numpy()
    return np.array(sizes), plots, starts, execution.measurement.seconds


def errors(sizes: np.ndarray, wanted: Sequence[int], plots: int, wanted_plots: int) -> str:
    off = np.abs(sizes / np.array(wanted) - 1)
    return (
        f"{len(sizes)} checkpoints off by {off.mean():.4%} on average and {off.max():.4%} at "
        f"worst; visualisation file by {abs(plots / wanted_plots - 1):.4%}"
    )


def sizes(directory: Path, problems: str) -> None:
    for letter in problems:
        workload = new_workload(f"mphys-{letter}", {"scale": 0.1}, ranks=RANKS)
        found, plots, _, _ = run(workload, directory, 0)
        wanted_plots = sum(targets(workload, "visualisation"))
        summary = errors(found, targets(workload, "checkpoint"), plots, wanted_plots)
        print(f"mphys-{letter}: {summary}", flush=True)


def replicate(directory: Path, darshan: Path, *, with_hdf5: bool) -> None:
    original = new_workload("mphys-b", {"scale": 0.01, "duration": "2min"}, ranks=RANKS)
    with tempfile.TemporaryDirectory(dir=directory) as folder:
        log = Path(folder, "b.darshan")
        wrap = ["env", f"LD_PRELOAD={darshan}", f"DARSHAN_LOGFILE={log}"]
        wrap += ["DARSHAN_MOD_DISABLE=H5F,H5D"] * (not with_hdf5)
        wanted, wanted_plots, starts, seconds = run(original, directory, 1, wrap)
        recorded = read_recording(log, single_calls=True)
    twin = fit_mesh(recorded, measure_files)
    drift = np.abs(compute_before_checkpoints(twin) - compute_before_checkpoints(original)).max()
    print(f"compute before a checkpoint off by at most {drift / seconds:.2%} of the run time")
    found, plots, twin_starts, twin_seconds = run(twin, directory, 1)
    print(f"layers: {', '.join(recorded.layers)}; partial: {', '.join(recorded.missed.names())}")
    print(errors(found, wanted.tolist(), plots, wanted_plots))
    print(
        f"starts off by at most {np.abs(twin_starts - starts).max() / seconds:.2%} of the run "
        f"time; {seconds:.1f} s against the twin's {twin_seconds:.1f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=("sizes", "replicate"))
    parser.add_argument("directory", type=Path, help="with 7 GB free")
    parser.add_argument("--problems", default="abcde", help="their letters, for sizes")
    parser.add_argument("--darshan", type=Path, help="libdarshan.so, for replicate")
    parser.add_argument("--without-hdf5", action="store_true", help="turn H5F and H5D off")
    arguments = parser.parse_args()
    if arguments.check == "sizes":
        sizes(arguments.directory, arguments.problems)
    elif arguments.darshan is None:
        parser.error("replicate needs --darshan")
    else:
        replicate(arguments.directory, arguments.darshan, with_hdf5=not arguments.without_hdf5)
