"""`iotwin diagnose` beside Drishti and PyDarshan. Usage: diagnose_speed.py LOGS [PART...]

LOGS is the folder of public logs. PART is any of one, all, page and many; by default all four.
Drishti (`pip install drishti-io`, in an environment of its own) is found through $DRISHTI or PATH.
"""

import compileall
import os
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

from iotwin.recording.readers.darshan.container import check_container, inflate

IOTWIN = Path(sys.executable).with_name("iotwin")
MANY = 10_000
DEADLINE = 3600


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    failures: int

    def __str__(self):
        failed = f", {self.failures} failed" if self.failures else ""
        return (
            f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU-s, {self.megabytes:.0f} MB{failed}"
        )


def resident_megabytes(pid):
    """Of a process and all below it."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return 0
    below = sum(resident_megabytes(child) for text in lists for child in text.split())
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6 + below


def measure(command, directory):
    """Memory is the most that the process and its children were seen to hold together."""
    began, peaks, ended = time.monotonic(), [0], threading.Event()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=directory, stdin=subprocess.DEVNULL, **quiet)

    def watch():
        while not ended.wait(0.1):
            peaks.append(resident_megabytes(process.pid))
            if time.monotonic() - began > DEADLINE:
                process.kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    ended.set()
    watcher.join()
    if process.returncode and command[0] == IOTWIN:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    megabytes = max(*peaks, usage.ru_maxrss * 1024 / 1e6)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, megabytes, int(status != 0))


def combined(costs, times):
    return Cost(
        times([cost.seconds for cost in costs]),
        times([cost.cpu_seconds for cost in costs]),
        max(cost.megabytes for cost in costs),
        sum(cost.failures for cost in costs),
    )


def show(title, ours, peer, theirs):
    print(f"{title}\n  iotwin: {ours}\n  {peer}: {theirs}")
    print(
        f"  {peer} over iotwin: {theirs.seconds / ours.seconds:.1f} in time, "
        f"{theirs.cpu_seconds / ours.cpu_seconds:.1f} in CPU, "
        f"{theirs.megabytes / ours.megabytes:.1f} in memory",
        flush=True,
    )


def drishti():
    found = shutil.which(os.environ.get("DRISHTI", "drishti"))
    return os.path.abspath(found) if found else sys.exit("Drishti is missing: set DRISHTI.")


def one(logs, scratch):
    log = next(logs.rglob("sample-badost.darshan"))
    commands = ([IOTWIN, "diagnose", log], [drishti(), log])
    rounds = [[measure(command, scratch) for command in commands] for _ in range(5)]
    ours, theirs = (combined(side, statistics.median) for side in zip(*rounds, strict=True))
    show("sample-badost, median of 5", ours, "Drishti", theirs)


def all_logs(logs, scratch):
    each = [measure([drishti(), log], scratch) for log in sorted(logs.rglob("*.darshan"))]
    ours = measure([IOTWIN, "diagnose", logs], scratch)
    show(f"{len(each)} logs", ours, "Drishti", combined(each, sum))


def page(logs, scratch):
    log = next(logs.glob("openpmd_dxt/*.darshan"))
    ours = measure([IOTWIN, "diagnose", log, "-o", "page.html"], scratch)
    summary = [sys.executable, "-m", "darshan", "summary", "--enable_dxt_heatmap", log]
    show("The page of openpmd_dxt", ours, "PyDarshan", measure(summary, scratch))


def of_user(log, user):
    """The bytes of a log that zlib compressed, whose job record begins with its user."""
    box, data = check_container(log), log.read_bytes()
    (at, size), order = box.regions[0], box.byte_order
    with log.open("rb") as file:
        record = b"".join(inflate(box, file, (at, size)))
    job = zlib.compress(struct.pack(f"{order}q", user) + record[8:])
    head = bytearray(data[:at])
    for row, (offset, _) in enumerate(box.table):
        if offset:
            struct.pack_into(f"{order}Q", head, box.table_at + 16 * row, offset + len(job) - size)
    return head + job + data[at + size :]


def many(logs, scratch):
    (folder := scratch / "many").mkdir()
    for number, log in zip(range(MANY), cycle(sorted(logs.rglob("*.darshan")))):
        # With another user, a copy counts as another job.
        (folder / f"{number}.darshan").write_bytes(of_user(log, number // 20))
    command = [IOTWIN, "diagnose", folder, "-o", "many.html", "--export", "many.parquet"]
    print(f"{MANY:,} logs\n  iotwin: {measure(command, scratch)}", flush=True)


def main(logs, *names):
    parts = {"one": one, "all": all_logs, "page": page, "many": many}
    if not set(names) <= parts.keys():
        sys.exit(__doc__)
    # pip compiles the peers' sources as it installs them, but not those of a checkout.
    compileall.compile_dir(Path(find_spec("iotwin").origin).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or parts:
            parts[name](Path(logs).resolve(), Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
