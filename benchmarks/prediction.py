"""How well a twin, fitted on fast storage, predicts its program's time on slow storage.

    python tests/bed run --targets 0,0 -- python benchmarks/prediction.py [--runs 5] [PROGRAM...]

Needs root, for the test bed, and IOTWIN_PEERS with ior, h5bench_write and lib/libdarshan.so.
The program's time is the run time in its Darshan log; the twin's is what `iotwin run` reports.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from bed.fixtures import target_paths, throttled

from iotwin.features.replicate.command import replicate
from iotwin.plan.declarations import Binding
from iotwin.recording.readers.darshan import read_log
from iotwin.running.execution import RunSettings
from iotwin.running.storing import run_and_store

PEERS = Path(os.environ["IOTWIN_PEERS"])
RANKS = 2
ADDED_TIME = 1.25  # The throttle makes the writes alone take this many of the fast run's times.
H5BENCH = """\
IO_OPERATION=WRITE
MEM_PATTERN=CONTIG
FILE_PATTERN=CONTIG
TIMESTEPS=4
EMULATED_COMPUTE_TIME_PER_TIMESTEP=1 s
COLLECTIVE_DATA=YES
COLLECTIVE_METADATA=YES
NUM_DIMS=1
DIM_1=262144
DIM_2=1
DIM_3=1
"""


def commands(scratch):
    (scratch / "h5bench.cfg").write_text(H5BENCH)
    source = ROOT / "examples" / "simulation.c"
    subprocess.run(["mpicc", "-O2", source, "-o", scratch / "simulation"], check=True)
    return {
        "ior": [PEERS / "bin/ior", *"-w -r -e -b 16m -t 1m -i 2 -d 1".split()],  # noqa: SIM905
        "h5bench": [PEERS / "bin/h5bench_write", scratch / "h5bench.cfg", "particles.h5"],
        "simulation": [scratch / "simulation", "--gap", "0.6", "--checkpoint", "8m"],
    }


def launch(command, folder):
    launcher = ["mpiexec", "-n", str(RANKS)]
    subprocess.run([*launcher, *command], cwd=folder, check=True, capture_output=True, timeout=300)


def record(name, command, target, log, *, dxt=False):
    """Runs the program under Darshan in a new directory; returns its run time."""
    folder = Path(tempfile.mkdtemp(dir=target))
    try:
        if name == "simulation":
            launch([*command, "--prepare"], folder)
            with (folder / "input.dat").open("rb") as prepared:  # As cold as the twin's input.
                os.posix_fadvise(prepared.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        log.unlink(missing_ok=True)
        settings = [f"DARSHAN_LOGFILE={log}", *["DXT_ENABLE_IO_TRACE=1"] * dxt]
        launch(["env", *settings, f"LD_PRELOAD={PEERS}/lib/libdarshan.so", *command], folder)
    finally:
        shutil.rmtree(folder)
    return read_log(log).job.run_time


def predict(name, command, scratch, runs, dxt):
    fast, slow = target_paths()[:2]
    log = scratch / f"{name}.darshan"
    fast_time = record(name, command, fast, log, dxt=dxt)
    twin = replicate([log])
    written = sum(layer.bytes_written for layer in twin.plan.totals.values())
    rate = round(written / (ADDED_TIME * fast_time))
    program_times, twin_times = [], []
    with throttled(slow.name, rate):
        for _ in range(runs):
            program_times.append(record(name, command, slow, scratch / "slow.darshan"))
            results = run_and_store(twin.workload, Binding(), RunSettings({"": slow}), None)
            twin_times.append(results.manifest.repeats[0].seconds)
    actual, predicted = median(program_times), median(twin_times)
    error = predicted / actual - 1
    print(
        f"{name:11} fast {fast_time:5.2f} s; at {rate / 1e6:4.1f} MB/s: program {actual:5.2f} s "
        f"({actual / fast_time:.1f}x; {min(program_times):.2f} to {max(program_times):.2f}), "
        f"twin {predicted:5.2f} s ({min(twin_times):.2f} to {max(twin_times):.2f}), "
        f"error {error:+.1%}",
        flush=True,
    )
    return abs(error) <= 0.1 and actual >= 2 * fast_time


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", default=["ior", "h5bench", "simulation"])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--dxt", action="store_true", help="record with DXT")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        known = commands(scratch)
        met = [
            predict(name, known[name], scratch, given.runs, given.dxt) for name in given.programs
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
