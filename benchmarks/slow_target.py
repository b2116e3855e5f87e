"""How often the verdicts are right on real throttled disks, through Slurm on the test bed.

    python tests/bed run --slurm -- python benchmarks/slow_target.py DIR [TRIES]

It runs TRIES studies with one target at half speed, a tenth as many with none, one in which the
fault moves, and two scaling studies of `mphys-e` on healthy storage. The studies stay in DIR;
those that are there already are only judged again.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
from verdicts import naive_guess

from iotwin.running.results.bandwidth import pair_scores
from iotwin.running.results.verdicts import judge_components
from iotwin.running.studies.tables import read_tables

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from bed.fixtures import RATE, target_paths, throttled

INSTANCES_ON_ONE_TARGET = 6
BURSTS = {"template": "slow-targets", "nodes": 4, "params": {"burst": "8MiB"}, "rounds": 24}
MPHYS = {"workload": "mphys-e", "time_scale": 0}
SCALING = [
    MPHYS
    | {"params": {"scale": 0.004}, "ranks_per_node": 2, "vary": {"nodes": [2, 4]}, "rounds": 4},
    MPHYS | {"params": {"scale": 0.004, "files": 2}, "vary": {"nodes": [2, 3, 4]}, "rounds": 5},
]


def measure(study, design, slow_target):
    """`slow_target` gives the target at half speed, or None, from the instances finished."""
    (file := study.with_suffix(".yaml")).write_text(json.dumps(design | {"runs": 1}))
    command = [sys.executable, "-m", "iotwin", "study", "run", file, "-o", study, "--slurm"]
    command += ["--dir", study.parent, *(f"--target={path}" for path in target_paths())]

    def due():
        return slow_target(len(list(study.glob("runs/*/[0-9]*.json"))))

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            name = due()
            with throttled(name or "t0", RATE // 2 if name else RATE):
                while process.poll() is None and due() == name:
                    time.sleep(0.1)


def cases(tries):
    """The name, design and throttle of each study, and the verdicts that are planted in it."""
    for n in range(tries):
        name = f"t{n % 4}"
        yield f"fixed-{n}", BURSTS | {"seed": n}, lambda _, name=name: name, {name: "slow"}
    for n, design in enumerate(SCALING):
        yield f"scaling-{n}", design, lambda _: None, {}
    for n in range(tries // 10):
        yield f"none-{n}", BURSTS | {"seed": tries + n}, lambda _: None, {}
    moving = {f"t{n}": "transient" for n in range(4)}
    yield "moving-0", BURSTS, lambda done: f"t{done // INSTANCES_ON_ONE_TARGET % 4}", moving


def outcome(study, planted):
    scored = pair_scores(read_tables(study).pairs)
    accused = {
        Path(name).name: verdict
        for table in judge_components(scored).values()
        for name, verdict in table.select("id", "verdict").rows()
        if verdict in ("slow", "transient")
    }
    guessed = {Path(name).name for _, name in naive_guess(scored)}
    print(study.name, accused, flush=True)
    return {
        "kind": study.name.partition("-")[0],
        "studies": 1,
        "planted": len(planted),
        "found": len(planted.items() & accused.items()),
        "healthy accused": bool(accused.keys() - planted.keys()),
        "naive: found": len(planted.keys() & guessed),
        "naive: healthy accused": bool(guessed - planted.keys()),
    }


def main(directory, tries):
    directory.mkdir(exist_ok=True)
    outcomes = []
    for name, design, slow_target, planted in cases(tries):
        if not (study := directory / name).exists():
            measure(study, design, slow_target)
        outcomes.append(outcome(study, planted))
    print(pl.DataFrame(outcomes).group_by("kind", maintain_order=True).sum().write_csv())


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if len(sys.argv) > 2 else 20)
