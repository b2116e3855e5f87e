"""The cost of `iotwin suite from`, and what its twins stand for. Usage: centre_suite.py LOGS [MANY]

LOGS is the folder of public logs. MANY (10,000) logs are made from them, by giving each round of
copies another user, so that they count as other jobs.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from diagnose_speed import IOTWIN, measure, of_user

SIZE = ["--max-ranks", "4", "--max-bytes", "200MB", "--max-time", "1s"]


def record_dd(folder, scratch):
    """Jobs on one file system, whose times can be compared: dd with seeded sizes and directions."""
    draw, data = random.Random(1), Path(scratch, "data")
    for number in range(60):
        ways = [f"if=/dev/zero of={data}", f"if=/dev/zero of={data} conv=fsync"]
        way = draw.choice([*ways, f"if={data} of=/dev/null"] if number else ways)
        size = int(2 ** draw.uniform(8, 22))
        words = f"dd {way} bs={size} count={int(2 ** draw.uniform(22, 24)) // size}".split()
        command = [IOTWIN, "record", "-o", folder / str(number), "--", *words]
        subprocess.run(command, capture_output=True, check=True)


def show_shares(command, weight):
    words = [*command, "--weight", weight, "--json"]
    data = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    print(f"  By {weight}, {len(data['twins'])} twins: {data['stands_for']}")
    print(f"    one twin for all: {data['one_twin_for_all']}", flush=True)


def main(folder, many="10000"):
    folder = Path(folder).resolve()
    logs = sorted(folder.rglob("*.darshan"))
    with tempfile.TemporaryDirectory() as scratch:
        command = [IOTWIN, "suite", "from", *SIZE, "-o", f"{scratch}/suite", "--force"]
        print(f"{len(logs)} logs: {measure([*command, folder], scratch)}", flush=True)
        for weight in ("bytes", "jobs"):
            show_shares([*command, folder], weight)
        record_dd(recordings := Path(scratch, "recordings"), scratch)
        print("60 runs of dd")
        show_shares([*command, recordings], "bytes")
        (copies := Path(scratch, "logs")).mkdir()
        for number in range(int(many)):
            user, which = divmod(number, len(logs))
            (copies / f"{number}.darshan").write_bytes(of_user(logs[which], user))
        print(f"{int(many):,} logs: {measure([*command, copies], scratch)}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
