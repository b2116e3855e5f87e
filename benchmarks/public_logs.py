"""Time, memory, size and exactness of `iotwin replicate`. Usage: public_logs.py DIRECTORY [PART...]

DIRECTORY holds the logs and totals.jsonl, with each log's expected totals. PART picks logs by name.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

IOTWIN = Path(sys.executable).with_name("iotwin")


def measure(log, twin):
    began = time.monotonic()
    command = [IOTWIN, "replicate", log, "-o", twin, "--force"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"replicate failed on {log}")
    return {
        "seconds": time.monotonic() - began,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "MB of memory": usage.ru_maxrss * 1024 / 1e6,
        "kB of twin": twin.stat().st_size / 1e3,
    }


def main(directory, *parts):
    entries = map(json.loads, Path(directory, "totals.jsonl").read_text().splitlines())
    figures, wrong = {}, []
    with tempfile.TemporaryDirectory() as scratch:
        twin = Path(scratch, "twin.yaml")
        for entry in entries:
            if parts and not any(part in entry["log"] for part in parts):
                continue
            figures[entry["log"]] = measure(Path(directory, entry["log"]), twin)
            shown = json.loads(subprocess.check_output([IOTWIN, "show", twin, "--json"]))
            if (shown["ranks"], shown["totals"]) != (entry["ranks"], entry["totals"]):
                wrong.append(entry["log"])
    print(f"{len(figures) - len(wrong)} of {len(figures)} twins are exact", *wrong, sep="\n")
    for name in next(iter(figures.values())):
        ranked = sorted((own[name], log) for log, own in figures.items())
        most = ", ".join(f"{value:.1f} ({Path(log).stem[:24]})" for value, log in ranked[:-4:-1])
        print(f"{name}: median {ranked[len(ranked) // 2][0]:.1f}; most {most}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
