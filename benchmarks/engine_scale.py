"""Memory of a rank, and the Python side at scales that are simulated, not run."""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from iotwin.plan.plan import lower
from iotwin.plan.plan_file import encode_program
from iotwin.running.execution import RunSettings
from iotwin.running.results.stored import write_results
from iotwin.running.storing import run_and_store
from iotwin.running.workloads import load_workload

IOTWIN = Path(sys.executable).with_name("iotwin")
RANKS_REPORTED = 100_000
ROWS_A_RANK = 20


def run(preset, directory, **params):
    workload, binding = load_workload(preset, ranks=2, params=params)
    return run_and_store(workload, binding, RunSettings({"": directory}, time_scale=0), None)


def seconds_of(*arguments):
    began = time.perf_counter()
    subprocess.run([IOTWIN, *arguments], check=True, capture_output=True, timeout=600)
    return time.perf_counter() - began


def memory(directory):
    for label, preset, sizes in (
        ("4 KiB transfers", "ior", [{"transfer": "4k", "block": b} for b in ("40m", "400m")]),
        ("files", "mdtest", [{"files": count} for count in (10_000, 100_000)]),
    ):
        peaks = [run(preset, directory, **p).manifest.repeats[0].peak_memory for p in sizes]
        print(
            f"peak memory of a rank, {label} x1 and x10:", *(f"{p / 2**20:.1f} MiB" for p in peaks)
        )


def lowering():
    for params in ({"api": "mpiio", "collective": True}, {"file_per_process": True}):
        began = time.perf_counter()
        plan = lower(*load_workload("ior", ranks=1_000_000, params=params))
        size = len(encode_program(plan.program))
        print(f"lowering 1,000,000 ranks, {params}: {time.perf_counter() - began:.1f} s, {size} B")


def reporting(directory):
    """Copies one real rank's rows to every rank, with seeded noise on the times."""
    results = run("ior", directory, repetitions=ROWS_A_RANK // 2)
    own = results.rows.filter(
        pl.col("rank") == 0, pl.col("bytes_read") + pl.col("bytes_written") > 0
    )
    rows = own.drop("rank").join(pl.DataFrame({"rank": range(RANKS_REPORTED)}), how="cross")
    stretch = np.random.default_rng(1).lognormal(0, 0.3, len(rows))
    rows = rows.with_columns(end=pl.col("start") + (pl.col("end") - pl.col("start")) * stretch)
    manifest = results.manifest.model_copy(update={"ranks": RANKS_REPORTED})
    (directory / "results").mkdir()
    write_results(replace(results, manifest=manifest, rows=rows), directory / "results")
    seconds = seconds_of("report", directory / "results", "-o", directory / "report.html")
    print(f"report of {RANKS_REPORTED:,} simulated ranks, {len(rows):,} rows: {seconds:.1f} s")


def main():
    with tempfile.TemporaryDirectory() as directory:
        memory(Path(directory))
        lowering()
        reporting(Path(directory))
    print(f"iotwin --help, median of 9: {median(seconds_of('--help') for _ in range(9)):.2f} s")


if __name__ == "__main__":
    main()
