"""What tracing costs, as CPU time over native, and how long a large trace takes to report.

    python benchmarks/trace_overhead.py [loops] [vpic] [report]

Native and traced runs take turns, and each ratio is the median over those pairs.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from engine_speed import warm_memory
from scipy.stats import quantile_test

from iotwin.features.trace.command import trace_environment
from iotwin.recording.readers.hdf5.reader import Trace
from iotwin.recording.readers.hdf5.summary import summarise

PAIRS = 9
# A difference of 1% needs many more.
VPIC_PAIRS = 41
IOTWIN = Path(sys.executable).with_name("iotwin")
LOOPS = {
    "200,000 tiny writes": ("writes", 200_000, 0),
    "20,000 create-write-close cycles": ("cycles", 20_000, 0),
    "the same with 4,000 datasets open": ("cycles", 20_000, 4000),
}
PASS_THROUGH = {"HDF5_VOL_CONNECTOR": "pass_through under_vol=0;under_info={}"}
# Runs a rank, and appends its CPU seconds to a file.
TIMER = (
    "import os, sys; child = os.spawnvp(os.P_NOWAIT, sys.argv[2], sys.argv[2:]);"
    "_, status, used = os.wait4(child, 0);"
    "print(used.ru_utime + used.ru_stime, file=open(sys.argv[1], 'a')); sys.exit(bool(status))"
)


def run_loop(folder: Path, arguments: tuple[str, int, int], variables: dict[str, str]) -> float:
    shutil.rmtree(folder / "trace", ignore_errors=True)
    (folder / "loop.h5").unlink(missing_ok=True)
    command = [folder / "loop", *map(str, arguments), folder / "loop.h5"]
    return float(subprocess.check_output(command, env=os.environ | variables))


def loops(folder: Path) -> None:
    tracing = trace_environment(folder / "trace")
    for title, arguments in LOOPS.items():
        runs = [
            [run_loop(folder, arguments, variables) for variables in ({}, PASS_THROUGH, tracing)]
            for _ in range(PAIRS)
        ]
        summary = summarise(Trace(folder / "trace"))
        print(
            f"{title}: traced {median(run[2] / run[0] for run in runs):.2f}, "
            f"HDF5's pass-through {median(run[1] / run[0] for run in runs):.2f}, "
            f"native {median(run[0] for run in runs) / arguments[1] * 1e6:.1f} us each, "
            f"{summary.trace.size / summary.events:.1f} bytes an event"
        )


def vpic(folder: Path) -> None:
    """On one rank, since ranks that wait for each other burn CPU time, and on tmpfs."""

    def cpu_seconds(variables: dict[str, str]) -> float:
        shutil.rmtree(folder / "trace", ignore_errors=True)
        times = folder / "times"
        times.unlink(missing_ok=True)
        assignments = (f"{name}={value}" for name, value in variables.items())
        wrap = shlex.join(["env", *assignments, sys.executable, "-c", TIMER, str(times)])
        run = ["run", "vpic", "-n", "1", "--set", "compute=0", "--set", "fsync=false"]
        run += ["-o", str(folder / "results"), "--force", "--wrap", wrap]
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            warm_memory(Path(memory), 1500)
            subprocess.run([IOTWIN, *run, "--dir", memory], check=True, capture_output=True)
        return sum(map(float, times.read_text().split()))

    tracing = trace_environment(folder / "trace")
    pairs = []
    for number in range(VPIC_PAIRS):
        # Each goes first in every other pair, and the last run leaves its trace.
        turn = -1 if number % 2 else 1
        pairs.append([cpu_seconds(variables) for variables in ({}, tracing)[::turn]][::turn])
    ratios = sorted(traced / native for native, traced in pairs)
    low, high = quantile_test(ratios).confidence_interval(0.9)
    native = median(pair[0] for pair in pairs)
    own = summarise(Trace(folder / "trace")).uses["overhead"].sum() / 1e9
    print(
        f"vpic: traced {median(ratios):.3f} (90% interval {low:.3f} to {high:.3f}), "
        f"native {native:.2f} s; the tracer's own timers show {own / native:.3%}"
    )


def report(folder: Path) -> None:
    run_loop(folder, ("writes", 10_000_000, 0), trace_environment(folder / "trace"))
    began = time.monotonic()
    command = [IOTWIN, "report", folder / "trace", "-o", folder / "report.html"]
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    print(
        f"report on 10 million events: {time.monotonic() - began:.1f} s, "
        f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MiB"
    )


def main() -> None:
    parts = {part.__name__: part for part in (loops, vpic, report)}
    # UCX's memory hooks would slow every allocation, and so flatter the ratios.
    os.environ["UCX_MEM_EVENTS"] = "no"
    with tempfile.TemporaryDirectory() as name:
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["mpicc", "-O2", source, "-lhdf5", "-o", f"{name}/loop"], check=True)
        for part in sys.argv[1:] or parts:
            parts[part](Path(name))


if __name__ == "__main__":
    main()
