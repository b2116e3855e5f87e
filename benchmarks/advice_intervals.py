"""How often the 90% intervals of `advise` hold on settings that they were not fitted to.

Usage: advice_intervals.py simulated FIRST_SEED COUNT | measured [FURTHER_POLARIS_OUTPUT...]

The naive interval is Student's, of the measured setting nearest to the one asked for. A width is
the median of high over low. The measured sweeps are read from the folder in IOTWIN_TEST_DATA.
"""

import sys
from collections import defaultdict
from dataclasses import astuple
from pathlib import Path

import numpy as np
from tuning import TIANHE_NAMES, recorded

from iotwin.features.tune.advice import Limits, advise
from iotwin.features.tune.model import Trend, estimate_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulated_sweeps import random_question


def naive(points, place):
    def logs(one):
        return np.log(np.maximum(astuple(one)[:4], 1))

    nearest = min(points, key=lambda p: np.abs(logs(p.place) - logs(place)) @ (1, 1, 9, 0.1))
    return nearest.interval() or (nearest.mean, nearest.mean)


def judged(truth, *intervals):
    return [x for low, high in intervals for x in (low <= truth <= high, high / max(low, 1))]


def simulated(first, count):
    rows = defaultdict(list)
    for seed in range(int(first), int(first) + int(count)):
        series, nodes, truth, traits = random_question(seed)
        advice = advise([series], Limits(nodes))
        for choice in advice.curve:
            speed, stripes = choice.bytes_per_second, choice.place.stripe_count
            row = judged(
                truth[stripes], (speed.low, speed.high), naive(series.points, choice.place)
            )
            rows["every stripe count"].append(row)
            if choice.place == advice.best.place:
                gain = truth[stripes] / truth[1]
                for name in ("advised setting", *traits):
                    rows[name].append(row)
                if stripes > 1:
                    held = advice.gain.low <= gain <= advice.gain.high
                    rows["gain"].append([held, advice.gain.high / advice.gain.low, np.nan, np.nan])
    return rows


def held_out(points, coordinate):
    """Hides each value of the coordinate in turn. A hidden mean is itself noisy, so the first
    interval has its standard error added, and the last, which `advise` prints, has not."""
    random = np.random.default_rng(0)
    for value in sorted({getattr(point.place, coordinate) for point in points}):
        hidden = [point for point in points if getattr(point.place, coordinate) == value]
        seen = [point for point in points if point not in hidden]
        trend = Trend({p.place: p.speeds for p in seen})
        for point, draws in zip(hidden, trend.draws([p.place for p in hidden]).T, strict=True):
            error = np.std(point.speeds, ddof=1) / point.mean / len(point.speeds) ** 0.5
            noisy, bare = (
                estimate_of(draws * random.lognormal(0, error, len(draws))),
                estimate_of(draws),
            )
            intervals = (noisy.low, noisy.high), naive(seen, point.place), (bare.low, bare.high)
            yield value, judged(point.mean, *intervals)


def measured(*further):
    def tianhe(folder, names):
        # Smaller volumes met only the cache.
        series = recorded(f"tianhe/{folder}/*", names=names)
        return [point for point in series.points if point.place.bytes >= 8 << 30]

    polaris = recorded("polaris/*.o451423", "polaris/*.o451107", further=further).points
    sweeps = {
        "Polaris": (polaris, "nodes", "stripe_count"),
        "Polaris, other options": (recorded("polaris/*.o449961").points, "stripe_count"),
        "Tianhe stripes": (tianhe("osts", TIANHE_NAMES), "bytes", "stripe_count"),
    }
    if further:
        names = "{nodes}_{ranks}_{size}"
        sweeps["Tianhe nodes"] = tianhe("nodes", names), "nodes", "bytes"
        sweeps["Tianhe ranks"] = tianhe("processes", names), "ranks_per_node", "bytes"
    rows = defaultdict(list)
    for name, (points, *coordinates) in sweeps.items():
        for coordinate in coordinates:
            for value, row in held_out(points, coordinate):
                which = f" {value}" if (name, coordinate) == ("Polaris", "nodes") else ""
                rows[f"{name}, {coordinate}{which} hidden"].append(row)
                rows["all"].append(row)
    return rows


if __name__ == "__main__":
    print(f"{'':46}{'cases':>6}   held  width  naive  width")
    for name, rows in sorted(
        {"simulated": simulated, "measured": measured}[sys.argv[1]](*sys.argv[2:]).items()
    ):
        table = np.array(rows, float)
        pairs = zip(table[:, ::2].mean(axis=0), np.median(table[:, 1::2], axis=0), strict=True)
        print(f"{name:46}{len(rows):6}", *(f"{held:6.1%} {width:6.2f}" for held, width in pairs))
