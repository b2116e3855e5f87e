"""Accelerator utilisation of the training preset beside real loaders, on priced storage.

The loaders are a pool of threads, and PyTorch's DataLoader, whose workers are processes. The preset
gets their configuration, and nothing that was measured. The naive guess divides the accelerator's
time by that of reading a batch at the storage's rate for one large file. Other load on the machine
only ever starves an accelerator, so each figure is the highest of its rounds.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bed.priced import PRICE_LISTS, priced_storage
from programs import environments
from programs.catalogue import INPUTS
from programs.trials import IOTWIN

TOLERANCE = 0.05
_KEYS = ("files", "samples_per_file", "size", "batch", "workers", "prefetch", "compute")
CASES = {
    "small": (640, 1, 64_000, 16, 2, 2, 0.04),
    "packed": (8, 160, 32_000, 32, 3, 1, 0.05),
    "large": (120, 1, 400_000, 4, 1, 2, 0.04),
}


def _output(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def real(loader, case, storage):
    for number in range(case["files"]):
        (storage.backing / f"{number}").write_bytes(bytes(case["size"] * case["samples_per_file"]))
    words = "python", INPUTS / "batch_loader.py", loader, storage.path, json.dumps(case)
    return float(_output(*words, env=environments.variables("torch")))


def preset(case, storage):
    sets = [word for name, value in case.items() for word in ("--set", f"{name}={value}")]
    printed = _output(IOTWIN, "run", "training", "-n", "1", "--dir", storage.path, "--json", *sets)
    return json.loads(printed)["training"]["train"]["utilisation"]


def naive(case, storage):
    (storage.backing / "large").write_bytes(bytes(size := 2**23))
    began = time.monotonic()
    (storage.path / "large").read_bytes()
    rate = size / (time.monotonic() - began)
    return min(1, case["compute"] * rate / (case["batch"] * case["size"]))


def measured(measure, case, prices):
    with priced_storage(PRICE_LISTS[prices]) as storage:
        return measure(case, storage)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a pattern for rows, such as 'small narrow'")
    given = parser.parse_args()
    measures = partial(real, "threads"), partial(real, "torch"), preset, naive
    print(
        "| Case | Storage | Threads | PyTorch | Preset | Naive guess |", "|---" * 6 + "|", sep="\n"
    )
    worst = 0
    for name, prices in product(CASES, ("narrow", "distant", "crowded")):
        if not re.search(given.only, f"{name} {prices}"):
            continue
        case = dict(zip(_KEYS, CASES[name], strict=True), epochs=1, transfer=2**20)
        rounds = [[measured(one, case, prices) for one in measures] for _ in range(given.rounds)]
        threads, torch, ours, _ = found = list(map(max, zip(*rounds, strict=True)))
        worst = max(worst, abs(threads - ours), abs(torch - ours))
        print("|", name, "|", prices, *(f"| {one:.1%}" for one in found), "|", flush=True)
    print(f"\nThe preset is at most {100 * worst:.1f} points from a loader.")
    return worst > TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
