"""Holds the bytes that a trace's report says HDF5 moved to those that the kernel counted.

python benchmarks/trace_traffic.py [FIRST_SEED [SEEDS]]
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from tracing_support import modelled_and_counted

from iotwin.features.trace.waste import LEAST_AMPLIFICATION, LEAST_WASTED_BYTES

# The kernel's count includes HDF5's metadata and the trace's own writes.
SLACK_BYTES = 2**16
CASES_OF_A_SEED = 50


def is_amplified(moved: str) -> pl.Expr:
    wasted = pl.col(moved) - pl.col("asked")
    return (pl.col(moved) >= LEAST_AMPLIFICATION * pl.col("asked")) & (wasted >= LEAST_WASTED_BYTES)


def measured(seed: int) -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        return modelled_and_counted(Path(folder), seed, CASES_OF_A_SEED)


def main(first_seed: int = 10, seeds: int = 6) -> None:
    table = pl.concat(map(measured, range(first_seed, first_seed + seeds)))
    truth = is_amplified("counted")
    print(f"{table.height} cases, {table.select(truth.sum()).item()} of them amplified")
    for label, guess in (("The model", "moved"), ("The bytes asked for", "asked")):
        error = (pl.col(guess) - pl.col("counted")).abs()
        is_near = error <= 0.25 * pl.col("counted") + SLACK_BYTES
        near, found, false = table.select(
            near=is_near.mean(),
            found=(is_amplified(guess) & truth).sum(),
            false=(is_amplified(guess) & ~truth).sum(),
        ).row(0)
        print(f"{label}: within 25% in {near:.1%}; finds {found}, with {false} false alarms")
        if guess == "moved":
            for row in table.filter(~is_near).iter_rows():
                print("   ", *row[1:])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
