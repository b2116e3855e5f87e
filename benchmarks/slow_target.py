"""How often `slow-targets` finds a planted slow target, through Slurm on the test bed.

    python tests/bed run --slurm -- python benchmarks/slow_target.py DIR [TRIES]

The studies stay in DIR; those that are there already are only judged again.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bed.fixtures import RATE, target_paths, throttled

IOTWIN = [sys.executable, "-m", "iotwin"]
INSTANCES_ON_ONE_TARGET = 6


def measure(study, seed, slow_target):
    """`slow_target` gives the target at half speed, or None, from the instances finished."""
    command = [*IOTWIN, "study", "run", "slow-targets", "-o", study, "--seed", str(seed)]
    command += ["--slurm", "--nodes", "4", "--set", "burst=8MiB", "--dir", study.parent]
    command += ["--runs", "1", "--rounds", "24"]
    command += [f"--target={path}" for path in target_paths()]

    def due():
        return slow_target(len(list(study.glob("runs/*/[0-9]*.json"))))

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            name = due()
            with throttled(name or "t0", RATE // 2 if name else RATE):
                while process.poll() is None and due() == name:
                    time.sleep(0.1)


def verdicts(study):
    report = subprocess.run([*IOTWIN, "report", study, "--json"], capture_output=True, check=True)
    return {Path(one["id"]).name: one["verdict"] for one in json.loads(report.stdout)["targets"]}


def main(directory, tries):
    cases = {}
    for n in range(tries):
        cases["fixed", n] = lambda done, n=n: f"t{n % 4}"
        cases["none", n] = lambda done: None
        if n < 3:
            cases["moving", n] = lambda done, n=n: f"t{(n + done // INSTANCES_ON_ONE_TARGET) % 4}"
    directory.mkdir(exist_ok=True)
    for seed, ((kind, n), slow_target) in enumerate(cases.items()):
        if not (study := directory / f"{kind}-{n}").exists():
            measure(study, seed, slow_target)

    outcomes = {"fixed": [], "none": [], "moving": []}
    for kind, n in cases:
        found = verdicts(directory / f"{kind}-{n}")
        slow = [name for name, verdict in found.items() if verdict == "slow"]
        is_right = slow == ([f"t{n % 4}"] if kind == "fixed" else [])
        outcomes[kind].append(is_right and (kind != "moving" or "transient" in found.values()))
        print(kind, n, found)
    for kind, right in outcomes.items():
        print(f"{kind} throttle: right in {sum(right)} of {len(right)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if len(sys.argv) > 2 else 10)
