"""What recording costs beside Darshan with DXT, and how long a large recording takes to fit.

    python benchmarks/record_overhead.py [loops] [fitting]

Runs take turns, and each figure is the least CPU time. `loops` needs Darshan in IOTWIN_PEERS.
`fidelity.py --overhead` measures real programs.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from iotwin.features.record.command import record_environment

TURNS = 7
CALLS = 500_000
KINDS = ("writes", "scattered", "alternating", "reopening", "creating", "loading")


def run_loop(folder: Path, kind: str, count: int, variables: dict[str, str]) -> float:
    shutil.rmtree(folder / "recording", ignore_errors=True)
    (folder / "log.darshan").unlink(missing_ok=True)
    command = [folder / "loop", kind, str(count), folder / "data"]
    return float(subprocess.check_output(command, env=os.environ | variables))


def loops(folder: Path) -> None:
    # With room for every call, since DXT stops at 2 MiB by default.
    (folder / "darshan.conf").write_text("MODMEM 256\nMAX_RECORDS 100000 DXT_POSIX\n")
    tools = {
        "native": {},
        "record": record_environment(folder / "recording", os.environ),
        "Darshan with DXT": {
            "LD_PRELOAD": f"{os.environ['IOTWIN_PEERS']}/lib/libdarshan.so",
            "DXT_ENABLE_IO_TRACE": "1",
            "DARSHAN_LOGFILE": str(folder / "log.darshan"),
        },
    }
    roomy = {"DARSHAN_CONFIG_PATH": str(folder / "darshan.conf")}
    tools["the same with room"] = tools["Darshan with DXT"] | roomy
    for kind in ("writes", "collectives"):
        turns = [[run_loop(folder, kind, CALLS, v) for v in tools.values()] for _ in range(TURNS)]
        times = zip(tools, map(min, zip(*turns, strict=True)), strict=True)
        print(f"{kind}:", ", ".join(f"{tool} {t / CALLS * 1e9:.0f} ns" for tool, t in times))


def fitting(folder: Path) -> None:
    for kind in KINDS:
        run_loop(folder, kind, 10_000_000, record_environment(folder / "recording", os.environ))
        size = sum(path.stat().st_size for path in folder.glob("recording/*/*"))
        twin = folder / f"{kind}.yaml"
        command = ["iotwin", "replicate", folder / "recording", "-o", twin]
        _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(
            f"{kind}, {size / 1e6:.0f} MB, fitted in {used.ru_utime + used.ru_stime:.1f} s of CPU "
            f"and {used.ru_maxrss / 1024:.0f} MiB, to {twin.stat().st_size / 1e3:.0f} kB",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["mpicc", "-O2", "-pthread", source, "-o", f"{name}/loop"], check=True)
        for part in sys.argv[1:] or ("loops", "fitting"):
            {"loops": loops, "fitting": fitting}[part](Path(name))
