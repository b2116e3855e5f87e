"""Shrinks the twin of every Darshan log in a folder to 4 ranks, 200 MB and 1 s, and runs it.

python benchmarks/transform_logs.py FOLDER --dir SCRATCH [--blur] [--plan-only]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from iotwin.features.replicate.command import replicate
from iotwin.recording.reading import find_recordings
from iotwin.running.execution import RunSettings, execute
from iotwin.support.errors import IotwinError
from iotwin.transform.blurring import Blur
from iotwin.transform.variant import Change, transform
from iotwin.workload.totals import moved_bytes, totals_json

RANKS, MOST_BYTES = 4, 200 * 10**6


def trial(log, options):
    """A line of the table, or None for a log without I/O. Raises if the variant does not do."""
    replica = replicate([log])
    if not (original := moved_bytes(replica.plan.totals)):
        return None
    start = time.perf_counter()
    blur = Blur(0.1, seed=1) if options.blur else None
    change = Change(min(RANKS, replica.plan.ranks), max_bytes=MOST_BYTES, max_seconds=1, blur=blur)
    variant = transform(replica.workload, change, conceal=True)
    plan = variant.plan
    if variant.cautions:
        raise IotwinError(" ".join(variant.cautions))
    planned = time.perf_counter()
    if not 0 < (moved := moved_bytes(plan.totals)) <= MOST_BYTES:
        raise IotwinError(f"moves {moved:,} bytes")
    if not options.plan_only:
        with tempfile.TemporaryDirectory() as records:
            run = execute(plan, RunSettings({"": options.dir}, time_scale=0), Path(records))
        if run.failure is not None:
            raise run.failure
        if totals_json(run.measurement.totals) != totals_json(plan.totals):
            raise IotwinError("the run counted other totals than the plan")
    calls = sum(t.reads + t.writes + t.opens + t.seeks + t.syncs for t in plan.totals.values())
    return (
        f"{replica.plan.ranks:6} {original / 1e6:12.1f} {moved / 1e6:8.1f} "
        f"{plan.disk_bytes / 1e6:8.1f} {calls:9} {planned - start:6.1f} "
        f"{time.perf_counter() - planned:6.1f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--dir", type=Path, required=True)
    parser.add_argument("--blur", action="store_true", help="by 10%%")
    parser.add_argument("--plan-only", action="store_true")
    options = parser.parse_args()
    print(" ranks  original MB       MB  disk MB     calls plan s  run s")
    passed = failed = 0
    for log in find_recordings(options.logs):
        try:
            if (line := trial(log, options)) is not None:
                print(line, log.name[:60], flush=True)
                passed += 1
        except IotwinError as error:
            print(f"FAILED {log}: {error}", flush=True)
            failed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
