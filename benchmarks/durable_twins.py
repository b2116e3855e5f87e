"""Whether any twin of a small public log reports more than a throttled target can give.

    python tests/bed run --targets 10MB -- python benchmarks/durable_twins.py LOGS RATE [PART...]

LOGS holds the logs and totals.jsonl, RATE is the target's, and PART picks logs by name. A log is
small if it has up to 16 ranks, 300,000 calls and 160 MB. Compute gaps are dropped, since they could
only lower the figures.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import iotwin
from iotwin.support.units import format_bytes, format_rate, parse_rate

MOST_RANKS, MOST_CALLS, MOST_BYTES = 16, 300_000, 160e6
# The throttle hands out its allowance for this long at once, in each direction.
BURST_SECONDS = 0.1


def is_small(entry):
    layers = entry["totals"].values()
    volume = max((one["bytes_read"] + one["bytes_written"] for one in layers), default=0)
    calls = sum(one["reads"] + one["writes"] for one in layers)
    return entry["ranks"] <= MOST_RANKS and calls <= MOST_CALLS and 0 < volume <= MOST_BYTES


def busiest(summary, rate):
    """The phase and direction nearest to the target's limit: its share of that, and its rate."""
    return max(
        (volume / (rate * (phase["seconds"] + BURST_SECONDS)), volume / phase["seconds"], volume)
        for phase in summary["phases"]
        for volume in (phase["bytes_read"], phase["bytes_written"])
        if volume
    )


def main(directory, rate, *parts):
    rate, target = parse_rate(rate), Path(os.environ["IOTWIN_BED"], "t0")
    entries = map(json.loads, Path(directory, "totals.jsonl").read_text().splitlines())
    found = {False: [], True: []}
    with tempfile.TemporaryDirectory() as scratch:
        twin = Path(scratch, "twin.yaml")
        for entry in filter(is_small, entries):
            if parts and not any(part in entry["log"] for part in parts):
                continue
            iotwin.replicate(Path(directory, entry["log"]), twin, force=True)
            print(entry["log"])
            for durable, runs in found.items():
                summary = iotwin.run(twin, target, time_scale=0, durable=durable).summary
                share, speed, volume = busiest(summary, rate)
                runs.append((share, speed, summary["validity"] == "valid"))
                print(
                    f"  {'durable' if durable else 'plain':8}{format_bytes(volume):>10} at "
                    f"{format_rate(speed):>12}, {share:5.2f} of the limit, {summary['validity']}",
                    *summary["broken_rules"] * durable,
                    flush=True,
                )
    for durable, runs in found.items():
        over = [is_valid for share, _, is_valid in runs if share > 1]
        print(
            f"{'With' if durable else 'Without'} --durable: {len(over)} of {len(runs)} twins "
            f"exceed the target, {sum(over)} of them valid; the most is {max(runs)[0]:.2f} of its "
            f"limit, at {format_rate(max(runs)[1])}; {sum(run[2] for run in runs)} are valid"
        )
    return any(share > 1 for share, *_ in found[True])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[2:] else __doc__)
