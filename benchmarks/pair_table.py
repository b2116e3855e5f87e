"""Time and memory of `iotwin report` on a large pair table. Usage: pair_table.py [MEASURES]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
# In a process of its own, so that the measured child does not inherit its memory.
WRITE = """
import sys, polars as pl, simulated_pairs as s
table = s.simulate(1, s.titan_blocks, instances=int(sys.argv[2]) // 336 + 1, nodes=18000)
table.with_columns(server=pl.col("target").cast(int) % 48).write_csv(sys.argv[1])
"""

if __name__ == "__main__":
    measures = sys.argv[1] if len(sys.argv) > 1 else "2000000"
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "pairs.csv")
        subprocess.run([sys.executable, "-c", WRITE, table, measures], cwd=TESTS, check=True)
        command = [sys.executable, "-m", "iotwin", "report", table, "-o", Path(scratch, "r.html")]
        began = time.perf_counter()
        with Path(scratch, "summary").open("w+") as summary:
            child = subprocess.Popen(command, stdout=summary)
            _, status, used = os.wait4(child.pid, 0)
            summary.seek(0)
            print(summary.readline(), end="")
    print(
        f"status {status}: {time.perf_counter() - began:.1f} s, "
        f"{used.ru_utime + used.ru_stime:.1f} CPU-s, {used.ru_maxrss * 1024 / 1e9:.2f} GB"
    )
