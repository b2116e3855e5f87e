"""Whether a scorecard ranks storage as the real programs do. docs/scorecard.md has the method.

    python benchmarks/ranking.py [PROGRAM...] [--keep DIR]

Needs root, for FUSE, and micromamba. Exits with 1 if the twins, run as their programs ran, get a
pair wrong. Durable twins are shown too, but make syncs that their programs do not.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bed.priced import PRICE_LISTS, priced_storage
from programs.environments import SETTINGS
from programs.trials import IOTWIN, Trial, execute

PROGRAMS = ("lammps", "fenics-adios2", "netcdf-collective", "loader", "fortran")
SYSTEMS = ("narrow", "distant", "crowded")
REPEATS = 3
WAYS = {"as it ran": {"uncached": False}, "durable": {"durable": True}}
# Real times that are nearer than this need not be told apart.
APART = 1.1


def real_times(trial):
    """Records the program, and returns its times and the naive guess's, by price list."""
    with priced_storage(PRICE_LISTS["free"]) as storage:
        trial.run(storage)
        free = trial.run(storage)
        trial.replicate("record", storage)
    real, naive = {}, {}
    for system in SYSTEMS:
        with priced_storage(prices := PRICE_LISTS[system]) as storage:
            real[system] = median(trial.run(storage).seconds for _ in range(REPEATS))
        moving = free.counts.quantities()["bytes"] / (prices.bytes_per_second or float("inf"))
        naive[system] = free.seconds + moving
    return real, naive


def scorecard(trials, folder):
    """As a vendor would: from the kit's own sources, and without Python."""
    entries = [
        {"name": f"{name}, {way}", "workload": str(trial.twin("record")), "rules": rules}
        for way, rules in WAYS.items()
        for name, trial in trials.items()
    ]
    suite = {"suite": 1, "name": "five programs", "repeats": REPEATS, "workloads": entries}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    environment = os.environ | SETTINGS
    execute([IOTWIN, "kit", "suite.yaml", "-o", "kit"], folder, environment)
    for words in (["-S", ".", "-B", "build"], ["--build", "build", "-j", "2"]):
        execute(["cmake", *words], folder / "kit", environment)
    for system in SYSTEMS:
        with priced_storage(PRICE_LISTS[system]) as storage:
            words = ["--dir", storage.path, "-o", folder / system, "--label", system]
            execute(["./run.sh", *words], folder / "kit", environment)
    words = [IOTWIN, "report", *SYSTEMS, "-o", "scorecard.html", "--json"]
    done = subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, timeout=120)
    return {row["entry"]: row["results"] for row in json.loads(done.stdout)["workloads"]}


def judge(real, naive, results):
    """For each pair that the program tells apart, whether the scorecard and the guess agree."""
    times = {system: one["figures"].get("seconds") for system, one in results.items()}
    for pair in combinations(SYSTEMS, 2):
        fast, slow = sorted(pair, key=real.get)
        if real[slow] > APART * real[fast]:
            is_valid = bool(times[fast] and times[slow])
            yield (
                is_valid and times[fast]["value"] < times[slow]["value"],
                is_valid and times[fast]["high"] < times[slow]["low"],
                naive[fast] < naive[slow],
            )


def is_ranked_right(measured, card, way):
    pairs = []
    print(f"\nSeconds of the program / its twin {way}, on {', '.join(SYSTEMS)}")
    for name, (real, naive) in measured.items():
        results = card[f"{name}, {way}"]
        twin = (results[system]["figures"].get("seconds") for system in SYSTEMS)
        cells = zip(
            real.values(), (f"{t['value']:.2f}" if t else "invalid" for t in twin), strict=True
        )
        print(f"{name:20}", *(f"{seconds:6.2f} / {text:7}" for seconds, text in cells))
        pairs += judge(real, naive, results)
    right, called, guessed = map(sum, zip(*pairs, strict=True))
    print(f"Of {len(pairs)} pairs over {APART - 1:.0%} apart, the scorecard has {right} in the")
    print(f"right order, {called} of them beyond its intervals; the naive guess has {guessed}.")
    return right == len(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", default=PROGRAMS)
    parser.add_argument("--keep", type=Path, help="a new folder for the kit, results and page")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="iotwin-ranking-") as scratch:
        folder = (given.keep or Path(scratch, "all")).resolve()
        folder.mkdir()
        trials = {name: Trial(name, 1, folder / name) for name in given.programs}
        measured = {name: real_times(trial) for name, trial in trials.items()}
        card = scorecard(trials, folder)
    is_right = {way: is_ranked_right(measured, card, way) for way in WAYS}
    return int(not is_right["as it ran"])


if __name__ == "__main__":
    sys.exit(main())
