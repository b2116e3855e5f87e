"""How well `tune --replay` and `advise` choose. Usage: tuning.py tune|advise [SEEDS] [WORD]

The recorded sweeps are read from ior/ in the folder that IOTWIN_TEST_DATA names. WORD keeps the
sweeps that have it in their names.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from iotwin.features.tune.advice import Limits, advise
from iotwin.features.tune.ior_results.reading import read_ior_results
from iotwin.features.tune.measurements import from_ior, select_series, sort_into_series
from iotwin.features.tune.replay import replay
from iotwin.features.tune.search import Budget, usual_settings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulated_sweeps import SHAPES, STRIPES, sweep
from support import SHARED_DATA

GRID_NODES = (4, 8, 16, 32, 64, 128)
PEAKS = (2, 8, 128)
TIANHE_NAMES = "{nodes}_{ranks}_{size}_{stripe_count}"


def recorded(*patterns, names=None, further=()):
    paths = [path for pattern in patterns for path in sorted((SHARED_DATA / "ior").glob(pattern))]
    series = sort_into_series(
        from_ior(read_ior_results([*paths, *map(Path, further)], names).iterations)
    )
    return select_series(series, {})[0]


def with_means(series):
    return lambda seed: (series, np.array([point.mean for point in series.points]))


def sweeps():
    """By name, functions of a seed that give a series and its true means."""
    found = {}
    if (SHARED_DATA / "ior").exists():
        for name in ("32nodes.o451423", "64nodes.o451107", "32nodes.o449961"):
            found[f"Polaris {name}"] = with_means(recorded(f"polaris/ior-{name}"))
        for size in (8, 16, 32):
            series = recorded(f"tianhe/osts/8_128_{size}_*", names=TIANHE_NAMES)
            found[f"Tianhe {size} GiB"] = with_means(series)
    for kind, nodes in (("sweep", (16,)), ("grid", GRID_NODES)):
        for shape in SHAPES:
            for peak in PEAKS:
                found[f"{kind} {shape} {peak}"] = lambda seed, a=(shape, peak, nodes): sweep(
                    seed, *a
                )
    return found


def random_search(series, budget, seed):
    """The default and randomly chosen others, each with all repeats that the budget allows."""
    random = np.random.default_rng(seed)
    tried = [0, *1 + random.permutation(len(series.points) - 1)[: budget.settings - 1]]
    return max(tried, key=lambda index: series.points[index].mean)


def tune(seeds, word):
    rows = {}
    for name, make in sweeps().items():
        if word not in name:
            continue
        hits, lucky, runs, tried, repeats = [], [], [], 0, 0
        for seed in range(seeds):
            series, truth = make(seed)
            budget = Budget(usual_settings([point.place for point in series.points]))
            outcome = replay(series.points, 0, budget, seed)
            counts = np.bincount([trial.setting for trial in outcome.trials])
            tried, repeats = max(tried, np.count_nonzero(counts)), max(repeats, counts.max())
            runs.append(counts.sum())
            hits.append(truth[outcome.choice] >= 0.9 * truth.max())
            lucky.append(truth[random_search(series, budget, seed)] >= 0.9 * truth.max())
        # A fixed guess takes the most nodes, and the stripe count nearest to it.
        last = [
            i for i, p in enumerate(series.points) if p.place.nodes == series.points[-1].place.nodes
        ]
        stripes = np.log([series.points[i].place.stripe_count for i in last])
        rows[name] = {
            guess: truth[last[np.abs(stripes - np.log(guess)).argmin()]] / truth.max()
            for guess in STRIPES
        }
        print(
            f"{name:24} tried {tried}/{len(truth)}, repeats {repeats}, runs {np.mean(runs):.0f}: "
            f"tune {np.mean(hits):.0%}, random {np.mean(lucky):.0%}",
            flush=True,
        )
    guess = max(STRIPES, key=lambda guess: sum(row[guess] >= 0.9 for row in rows.values()))
    print(f"The best fixed guess, {guess} stripes, gets this share of the best:")
    print(", ".join(f"{name} {row[guess]:.0%}" for name, row in rows.items()))


def left_out(series, truth, is_hidden, limits):
    """The share of the best that advice reaches on hidden points, and which intervals held."""
    hidden = {
        p.place.stripe_count: t
        for p, t in zip(series.points, truth, strict=True)
        if is_hidden(p.place)
    }
    seen = [point for point in series.points if not is_hidden(point.place)]
    advice = advise([replace(series, points=seen)], limits)
    held = {
        choice.place.stripe_count: choice.bytes_per_second.low
        <= hidden[choice.place.stripe_count]
        <= choice.bytes_per_second.high
        for choice in advice.curve
    }
    stripes = advice.best.place.stripe_count
    return stripes, hidden[stripes] / max(hidden.values()), held[stripes], list(held.values())


def advice_cases(seeds):
    if (SHARED_DATA / "ior").exists():
        polaris = with_means(recorded("polaris/*.o451423", "polaris/*.o451107"))(0)
        for nodes in (32, 64):
            yield (
                f"Polaris without {nodes} nodes",
                [left_out(*polaris, lambda place, n=nodes: place.nodes == n, Limits(nodes))],
            )
        for name, patterns in (("8-32", ("8", "16", "32")), ("1-32", ("*",))):
            files = (f"tianhe/osts/8_128_{size}_*" for size in patterns)
            tianhe = with_means(recorded(*files, names=TIANHE_NAMES))(0)
            for size in (8 << 30, 16 << 30, 32 << 30):
                yield (
                    f"Tianhe {name} GiB without {size >> 30}",
                    [
                        left_out(
                            *tianhe, lambda place, s=size: place.bytes == s, Limits(8, bytes=size)
                        )
                    ],
                )
    for shape in SHAPES:
        for peak in PEAKS:
            yield (
                f"grid {shape} {peak}",
                [
                    left_out(
                        *sweep(seed, shape, peak, GRID_NODES),
                        lambda place, n=nodes: place.nodes == n,
                        Limits(nodes),
                    )
                    for seed in range(seeds)
                    for nodes in GRID_NODES
                ],
            )


def advice(seeds, word):
    for name, cases in advice_cases(seeds):
        stripes, shares, held, all_held = zip(*cases, strict=True)
        if word in name:
            print(
                f"{name:28} stripes {sorted(set(stripes))}, worst {min(shares):.0%}, within 15% "
                f"{sum(share >= 0.85 for share in shares)}/{len(cases)}; intervals held "
                f"{sum(held)}/{len(held)}, of all stripe counts "
                f"{np.sum(all_held)}/{np.size(all_held)}",
                flush=True,
            )


if __name__ == "__main__":
    _, task, seeds, word = sys.argv + ["", "tune", "100", ""][len(sys.argv) :]
    {"tune": tune, "advise": advice}[task](int(seeds), word)
