"""How often the verdicts are right, on simulated pair tables. Usage: verdicts.py [SEEDS]"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from iotwin.running.results.bandwidth import pair_scores
from iotwin.running.results.verdicts import judge_components

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulated_pairs import simulate, titan_blocks

FOUR = {"targets": 4, "noise": 0.04, "tail": 0.02}
# Name, planted speed, the targets that it affects, and the table's shape.
CASES = [
    ("336, blocks, 40 measures", titan_blocks, lambda t: t // 48 % 2 == 0, {}),
    ("336, blocks, 100 measures", titan_blocks, lambda t: t // 48 % 2 == 0, {"instances": 100}),
    (
        "336, blocks, 50 at a time",
        titan_blocks,
        lambda t: t // 48 % 2 == 0,
        {"instances": 600, "width": 50, "nodes": 2000},
    ),
    ("336, healthy", None, lambda t: False, {}),
    ("336, healthy, wild", None, lambda t: False, {"noise": 0.3, "tail": 0.1}),
    ("336, healthy, 8 at a time", None, lambda t: False, {"instances": 600, "width": 8}),
    (
        "4, one at half, 12 measures",
        lambda t, i, n: np.where(t == 2, 0.5, 1),
        lambda t: t == 2,
        FOUR | {"instances": 12},
    ),
    ("4, healthy, 12 measures", None, lambda t: False, FOUR | {"instances": 12}),
    (
        "4, moving, 24 measures",
        lambda t, i, n: np.where(t == i // 6, 0.5, 1),
        lambda t: True,
        FOUR | {"instances": 24},
    ),
    (
        "4, between two, 24 measures",
        lambda t, i, n: np.where(t == i // 6 % 2, 0.5, 1),
        lambda t: t < 2,
        FOUR | {"instances": 24},
    ),
]

if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    for name, speed, is_planted, shape in CASES:
        counts = {"planted": Counter(), "others": Counter(), "nodes": Counter()}
        for seed in range(seeds):
            judged = judge_components(pair_scores(simulate(seed, speed, **shape)))
            for target, verdict in judged["target"].select("id", "verdict").rows():
                counts["planted" if is_planted(int(target)) else "others"][verdict] += 1
            counts["nodes"].update(judged["node"]["verdict"])
        print(name, *(f"{kind} {dict(found)}" for kind, found in counts.items() if found), sep="; ")
