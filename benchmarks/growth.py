"""CPU seconds and peak memory of commands on large inputs, at one size and at ten times that.

python benchmarks/growth.py [--sizes 1 10] [PART...]

Parts: logs, script, children, ranks, jobs and refusals; all by default. Refusals have one size.
A command that grows no faster than its job takes at most ten times as much at size 10.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

IOTWIN = Path(sys.executable).with_name("iotwin")
Case = tuple[str, str]
"""What is measured, and the command's arguments."""

CHILDREN = """
import os, sys
for child in range(int(sys.argv[1])):
    if not os.fork():
        os.write(os.open(f"f{child}", os.O_CREAT | os.O_WRONLY), bytes(4096))
        os._exit(0)
    os.wait()
"""
MACSIO = {
    "one HDF5 file": "--interface hdf5 --parallel_file_mode SIF 1",
    "32 HDF5 files": "--interface hdf5 --parallel_file_mode MIF 32",
    "TyphonIO": "--interface typhonio --parallel_file_mode SIF 1",
    "JSON": "",
}
_OPEN = '{open: "f[%s]", do: [write: 1]}'
_WRITE = '{open: "f[0]", do: [write: {bytes: 1, start: %s}]}'
_GRAPH = "graph:\n  data: |\n    id size\n%s  tasks: |\n    id ranks reads\n    t %d %s\n"
_INPUTS = [f"d{number}" for number in range(21)]
TOO_LARGE = {
    "20,000,001 files in a loop": f"steps: [{{for: {{t: 20000001}}, do: [{_OPEN % 't'}]}}]",
    "20,001 files on each of 1,000 ranks": "ranks: 1000\n"
    f"steps: [{{for: {{t: 20001}}, do: [{_OPEN % 't*ranks + rank'}]}}]",
    "600 million iterations": "steps: [{for: {t: 10000000}, do: "
    f"[{{for: {{k: 60}}, do: [{_WRITE % 't + k'}]}}]}}]",
    "16,777,217 ranks": "ranks: 16777217\nsteps: [{barrier: all}]",
    "over 10^15 calls": 'steps: [{open: "f[0]", do: [write: {sizes: [[1, 1000000000000001]]}]}]',
    "a table of 50,000,001 rows": "tables: {a: '1*50000001'}\nsteps: [{barrier: all}]",
    "groups of 2,000,002 entries": "tables: {a: '(1 2)*1000001'}\nsteps: [{barrier: all}]",
    "2,000,001 tasks": _GRAPH % ("    d 1\n", 2_000_001, "d"),
    "21 million edges": _GRAPH
    % ("".join(f"    {d} 1\n" for d in _INPUTS), 10**6, ",".join(_INPUTS)),
}


def _made(call: str) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    code = f"import sys; sys.path = {sys.path}; from made_logs import *; {call}"
    subprocess.run([sys.executable, "-c", code], check=True)


def logs(size: float) -> Iterator[Case]:
    count = round(8000 * size)
    _made(f"write_process_logs(Path('logs'), {count}, {count})")
    yield f"replicate {count:,} logs, side by side", "replicate logs -o twin.yaml"
    yield "transform their twin", "transform twin.yaml --volume 2 -o variant.yaml"
    yield "show it", "show twin.yaml"
    yield "make its kit", "kit twin.yaml -o kit"


def script(size: float) -> Iterator[Case]:
    count = round(2000 * size)
    _made(f"write_process_logs(Path('logs'), {count}, 1)")
    yield f"replicate {count:,} logs, one after another", "replicate logs -o twin.yaml"
    yield "compare them with the twin", "compare logs twin.yaml"
    yield "diagnose them", "diagnose logs"


def children(size: float) -> Iterator[Case]:
    count = round(2000 * size)
    Path("job").mkdir()
    record = [IOTWIN, "record", "-o", "../recording", "--", sys.executable, "-Sc", CHILDREN]
    subprocess.run([*record, str(count)], cwd="job", check=True, capture_output=True)
    yield f"replicate {count:,} recorded children", "replicate recording --only job -o twin.yaml"


def ranks(size: float) -> Iterator[Case]:
    count = round(32768 * size)
    importing = f"import -n {count} -o imported.yaml --force --"
    for name, flags in MACSIO.items():
        yield f"MACSio on {count:,} ranks, {name}", f"{importing} macsio {flags}"
    yield f"IOR on {count:,} ranks", f"{importing} ior -a MPIIO -c -s 100 -i 3"
    yield f"mdtest on {count:,} ranks", f"{importing} mdtest -n 10"


def jobs(size: float) -> Iterator[Case]:
    count = round(100 * size)
    _made(f"write_job_logs(Path('logs'), {count})")
    yield f"join a chain of {count:,} jobs", "replicate --workflow logs -o workflow.yaml"


def refusals(size: float) -> Iterator[Case]:
    values = {"5,000,001 YAML values": f"tables: {{a: [{'1, ' * 5_000_000}1]}}"}
    for name, text in (TOO_LARGE | values).items():
        files = "" if text.startswith("graph") else 'files: {f: {path: "f{i}"}}\n'
        Path("large.yaml").write_text(f"iotwin: 1\n{files}{text}\n")
        yield f"refuse {name}", "show large.yaml"
    os.truncate("large.yaml", 2**29 + 1)
    yield "refuse a Workload of over 512 MiB", "show large.yaml"
    yield "refuse a data set of 20,000,001 files", "show dl-training --set files=20000001"
    yield "refuse cmp2 on 1,025 nodes", "show cmp2 --set nodes=1025"
    _made("write_job_logs(Path('jobs'), 1001)")
    yield "refuse 1,001 jobs", "replicate --workflow jobs -o workflow.yaml"
    Path("logs").mkdir()
    for number in range(100_001):
        Path("logs", f"{number}.darshan").touch()
    yield "refuse 100,001 logs", "replicate logs -o twin.yaml"


def measure(label: str, arguments: str, status: int) -> None:
    with open("printed", "w") as printed:
        process = subprocess.Popen([IOTWIN, *arguments.split()], stdout=printed, stderr=printed)
        _, ended, usage = os.wait4(process.pid, 0)
    remark = ""
    if os.waitstatus_to_exitcode(ended) != status:
        remark = f" UNEXPECTED: {Path('printed').read_text()[-300:]}"
    elif arguments.endswith("-o twin.yaml") and not status:
        lines = (twin := Path("twin.yaml").read_text()).splitlines()
        remark = f" {next(one for one in lines if one.startswith('ranks'))}, {len(twin):,} bytes"
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"| {label} | {seconds:.1f} s | {megabytes:,.0f} MB |{remark}", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (logs, script, children, ranks, jobs, refusals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sizes", type=float, nargs="+", default=[1, 10])
    given = parser.parse_args()
    for part in map(parts.__getitem__, given.parts):
        for size in [1] if part is refusals else given.sizes:
            with tempfile.TemporaryDirectory(prefix="iotwin-benchmark-") as folder:
                os.chdir(folder)
                for label, arguments in part(size):
                    measure(label, arguments, 2 if part is refusals else 0)


if __name__ == "__main__":
    main()
