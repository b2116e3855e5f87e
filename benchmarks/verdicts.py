"""How often the verdicts are right on simulated studies, beside a naive guess.

    python benchmarks/verdicts.py [STUDIES [FIRST_SEED]]

The naive guess accuses whatever has a median bandwidth below 80% of the median of its kind.
The method was not developed on the default seeds.
"""

import sys
from collections import Counter
from pathlib import Path

import polars as pl

from iotwin.running.results.bandwidth import pair_scores
from iotwin.running.results.verdicts import judge_components

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulated_pairs import FAULTS, study

CASES = [
    *(
        (design, fault, unequal)
        for design in ("balanced", "unbalanced")
        for fault, unequal in (*((fault, False) for fault in FAULTS), (None, True), (None, False))
    ),
    ("tied", "target", False),
    ("tied", "node", False),
]


def naive_guess(scored):
    speed = pl.col("bytes_per_second")
    return {
        (kind, name)
        for kind in {*FAULTS} & {*scored.columns}
        for name in scored.group_by(kind)
        .agg(speed.median())
        .filter(speed < 0.8 * speed.median())[kind]
    }


def outcome(seed, design, fault, unequal):
    pairs, culprit = study(seed, design, fault, unequal_bytes=unequal)
    scored, planted = pair_scores(pairs), (fault, culprit)
    verdicts = {
        (kind, name): verdict
        for kind, table in judge_components(scored).items()
        for name, verdict in table.select("id", "verdict").rows()
    }
    accused = {one for one, verdict in verdicts.items() if verdict in ("slow", "transient")}
    guessed = naive_guess(scored)
    return {
        "Called slow": verdicts.get(planted) == "slow",
        "Transient": verdicts.get(planted) == "transient",
        "Undecided": verdicts.get(planted) == "undecided",
        "Normal": verdicts.get(planted) == "normal",
        "Healthy accused": bool(accused - {planted}),
        "Naive: found": planted in guessed,
        "Naive: healthy accused": bool(guessed - {planted}),
    }


def main(studies=200, first_seed=30_000):
    for number, (design, fault, unequal) in enumerate(CASES):
        counts = Counter()
        for seed in range(first_seed, first_seed + studies):
            counts.update(
                {name: int(hit) for name, hit in outcome(seed, design, fault, unequal).items()}
            )
        if not number:
            print(
                "| Design | Planted |", " | ".join(counts), "|\n" + "|---" * (len(counts) + 2) + "|"
            )
        planted = f"slow {fault}" if fault else "unequal bytes" if unequal else "nothing"
        cells = (
            f"{n / studies:.1%}" if fault or "accused" in name else "" for name, n in counts.items()
        )
        print(f"| {design} | {planted} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
