"""Whether a mix of two twins predicts how their programs slow each other. See docs/mixes.md.

    python benchmarks/mix.py
    python benchmarks/mix.py narrow:ior,loader@2 --keep kept

A case is PRICE_LIST:FIRST,SECOND[@SECONDS]. Needs root, for FUSE, and micromamba. Exits with 1 if
a slowdown is missed by more than 15%.
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bed.priced import PRICE_LISTS, priced_storage
from programs.trials import IOTWIN, Trial, execute

CASES = (
    "narrow:ior,loader",
    "narrow:fortran,pnetcdf",
    "narrow:ior,mdtest@0.5",
    "narrow:zarr,netcdf-collective",
    "narrow:pipeline,fortran@1",
    "distant:ior,fortran",
    "crowded:mdtest,loader",
)
TOLERANCE = 0.15
# Linux may share cores out by session. Like each twin, each program gets one of its own, so that
# its computing does not hold up the storage's server.
OWN_SESSION = ("setsid", "--wait", "timeout", "290")


def launch(trials, starts, prices):
    """The seconds of each program, all on one new mount."""
    with priced_storage(prices) as storage, ThreadPoolExecutor() as pool:
        done = pool.map(lambda trial, start: trial.run(storage, OWN_SESSION, start), trials, starts)
        return [one.seconds for one in done]


def real(trials, starts, prices, repeats):
    """Each program's slowdown in each round, and its time alone."""
    alone, together = [], []
    for _ in range(repeats):
        alone.append([launch([trial], [0], prices)[0] for trial in trials])
        together.append(launch(trials, starts, prices))
    return (np.array(together) / alone).T, np.mean(alone, axis=0)


def predicted(trials, starts, prices, repeats):
    members = [f"{t.twin('record')}@{start}" for t, start in zip(trials, starts, strict=True)]
    with priced_storage(prices) as storage:
        words = [IOTWIN, "mix", *members, "--dir", storage.path, "--repeat", repeats, "--json"]
        answer = json.loads(execute(words, trials[0].folder, dict(os.environ)))
    found = answer["members"]
    return [one["slowdown"]["estimate"] for one in found], [one["seconds_alone"] for one in found]


def halved(alone, delay):
    """The naive guess that both run at half their speed while both run."""
    shared = max(min(alone[0] - delay, alone[1]), 0)
    return [1 + shared / seconds for seconds in alone]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="Leave the twins here, and reuse them.")
    given = parser.parse_args()
    errors = {"mix": [], "no slowdown": [], "half speed": []}
    with tempfile.TemporaryDirectory(prefix="iotwin-mix-") as scratch:

        @cache
        def recorded(name):
            trial = Trial(name, 1, (given.keep or Path(scratch)).resolve() / name)
            with priced_storage(PRICE_LISTS["free"]) as storage:
                trial.run(storage)
                if not trial.twin("record").exists():
                    trial.replicate("record", storage)
            return trial

        for case in given.cases:
            storage, _, pair = case.partition(":")
            pair, _, delay = pair.partition("@")
            names, starts = pair.split(","), [0, float(delay or 0)]
            setting = list(map(recorded, names)), starts, PRICE_LISTS[storage], given.repeats
            ratios, alone = real(*setting)
            mixed, twins_alone = predicted(*setting)
            guesses = mixed, [1, 1], halved(alone, starts[1])
            print(case)
            for name, seconds, twin, rounds, *own in zip(
                names, alone, twins_alone, ratios, *guesses, strict=True
            ):
                truth = geometric_mean(rounds)
                cells = [f"real {truth:.2f} ({min(rounds):.2f} to {max(rounds):.2f})"]
                for (kind, found), guess in zip(errors.items(), own, strict=True):
                    found.append(abs(guess / truth - 1))
                    cells.append(f"{kind} {guess:.2f} ({guess / truth - 1:+.0%})")
                times = f"alone {seconds:.1f} s, twin {twin:.1f} s"
                print(f"  {name:18}{times}", *cells, sep=", ", flush=True)
    for kind, found in errors.items():
        within = sum(error <= TOLERANCE for error in found)
        print(
            f"{kind}: mean error {fmean(found):.1%}, worst {max(found):.1%}, "
            f"{within} of {len(found)} within {TOLERANCE:.0%}"
        )
    return max(errors["mix"]) > TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
