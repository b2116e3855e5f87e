"""The engine beside a bare system-call loop, IOR, mdtest and fio.

The tools take turns, in a seeded order, with the same pattern and the same span timed. Each
figure is a tool's speed over the reference's in the same round, as a median with quartiles.
Neighbours of a virtual machine only ever slow a run, so the fastest rounds are compared too.
Peers are found on PATH or in IOTWIN_PEERS/bin, and left out if absent.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from iotwin.running.engine import describe_engine
from iotwin.running.execution import RunSettings
from iotwin.running.launcher import Launcher
from iotwin.running.results.phases import summarise_phases
from iotwin.running.storing import run_and_store
from iotwin.running.workloads import load_workload
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import duration, variable
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import loop, move
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import template

MIB = 2**20
SEED = 1
FASTEST_ROUNDS = 3
QUEUED_BYTES, QUEUED_SECONDS = 64 * MIB, 3
# Seconds by operation, in all or for each byte, given an empty directory.
Tool = Callable[[Path], dict[str, float]]


@dataclass(frozen=True)
class Case:
    """The first tool is the reference."""

    name: str
    tools: dict[str, Tool | None]
    on_disk: bool = False


def output_of(*command):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, timeout=300
    ).stdout


def with_peer(name, tool, *arguments):
    peers = Path(os.environ.get("IOTWIN_PEERS", "/nonexistent"), "bin")
    program = shutil.which(name, path=f"{peers}{os.pathsep}{os.environ['PATH']}")
    return partial(tool, program, *arguments) if program else None


def iotwin(source, ranks, params, directory):
    workload, binding = load_workload(source, ranks=ranks, params=params)
    results = run_and_store(workload, binding, RunSettings({"": directory}), None)
    return {p.name: p.seconds for p in summarise_phases(results)}


def iotwin_like_ior(api, ranks, transfer, volume, collective=False):
    params = {"api": api, "transfer": transfer, "block": volume, "collective": collective}
    return partial(iotwin, "ior", ranks, params)


def bare(program, transfer, volume, directory, mode=()):
    times = output_of(program, directory / "f", transfer, volume // transfer, *mode).split()
    return dict(zip(("write", "read"), map(float, times), strict=True))


def ior(program, api, ranks, transfer, volume, collective, directory):
    summary = directory / "summary.json"
    options = ["-a", api.upper(), "-t", transfer, "-b", volume, "-o", directory / "f"]
    options += ["-O", "summaryFormat=JSON", "-O", f"summaryFile={summary}"] + ["-c"] * collective
    output_of(*Launcher().words(ranks), program, *options)
    found = re.findall(r'"operation": "(\w+)".*?"bwMeanMIB": *([\d.]+)', summary.read_text(), re.S)
    return {operation: ranks * volume / MIB / float(rate) for operation, rate in found}


def fio(program, transfer, volume, directory):
    """fio's span leaves out open and close, which take microseconds here."""
    seconds = {}
    for operation in ("write", "read"):
        command = [program, "--name=f", f"--directory={directory}", f"--rw={operation}"]
        command += [f"--bs={transfer}", f"--size={volume}", "--output-format=json"]
        report = output_of(*command, "--fallocate=none", "--invalidate=0", "--ioengine=psync")
        rate = json.loads(report[report.index("{") :])["jobs"][0][operation]["bw_bytes"]
        seconds[operation] = volume / rate
    return seconds


def mdtest(program, files, directory):
    report = output_of(*Launcher().words(1), program, "-F", "-n", files, "-d", directory / "d")
    names = {"create": "creation", "stat": "stat", "remove": "removal"}
    return {
        operation: files / float(re.search(rf"File {name}\s*:?\s+([\d.]+)", report)[1])
        for operation, name in names.items()
    }


def queued_iotwin(timer, way, directory):
    """Like fio, goes over a file that is already laid out, in random order."""
    builder, access = (
        Builder(),
        Access(start=0, bytes=QUEUED_BYTES, transfer=4096, order="shuffled"),
    )
    family = FileFamily(path=template("f"), direct=True, depth=16, origin="prepared")
    file = builder.family("f", family.but(size=QUEUED_BYTES))
    passes = loop(variable("k"), 10**4, move(way, access), deadline=duration(QUEUED_SECONDS))
    builder.add(Step(phase=way, open=file, do=[passes]))
    workload, binding = load_workload(builder.build(), ranks=1, params={})
    wrap = [timer, "-f", "%U %S", "-o", str(directory / "cpu")]
    results = run_and_store(workload, binding, RunSettings({"": directory}, wrap=wrap), None)
    (phase,), moved = (
        summarise_phases(results),
        results.rows["bytes_read", "bytes_written"].to_numpy().sum(),
    )
    cpu = sum(map(float, (directory / "cpu").read_text().split()))
    return {way: phase.seconds / moved, "CPU": cpu / moved}


def queued_fio(program, way, directory):
    flags = f"--name=f --rw=rand{way} --bs=4k --size={QUEUED_BYTES} --ioengine=io_uring "
    flags += "--iodepth=16 --direct=1 --overwrite=1 --fallocate=none --output-format=json "
    flags += f"--time_based --runtime={QUEUED_SECONDS}"
    report = output_of(program, f"--directory={directory}", *flags.split())
    job = json.loads(report[report.index("{") :])["jobs"][0]
    seconds = 1 / job[way]["bw_bytes"]
    return {way: seconds, "CPU": seconds * (job["usr_cpu"] + job["sys_cpu"]) / 100}


def cases(bare_program):
    for label, transfer, volume in (("256 B", 256, 64), ("4 KiB", 4096, 256), ("1 MiB", MIB, 512)):
        volume *= MIB
        tools = {
            "bare loop": partial(bare, bare_program, transfer, volume),
            "threaded": partial(bare, bare_program, transfer, volume, mode=["threaded"]),
            "iotwin": iotwin_like_ior("posix", 1, transfer, volume),
            "IOR": with_peer("ior", ior, "posix", 1, transfer, volume, False),
            "fio": with_peer("fio", fio, transfer, volume),
        }
        yield Case(f"POSIX {label}", tools)
    for title, api in (("MPI-IO", "mpiio"), ("HDF5", "hdf5")):
        for label, transfer, volume, collective in (
            ("4 KiB independent", 4096, 64 * MIB, False),
            ("1 MiB collective", MIB, 256 * MIB, True),
        ):
            tools = {
                "IOR": with_peer("ior", ior, api, 2, transfer, volume, collective),
                "iotwin": iotwin_like_ior(api, 2, transfer, volume, collective),
            }
            if api != "hdf5" or describe_engine()["hdf5"]:
                yield Case(f"{title} {label}", tools)
    ours = partial(iotwin, "mdtest", 1, {"files": 50_000})
    yield Case("metadata", {"mdtest": with_peer("mdtest", mdtest, 50_000), "iotwin": ours})
    for way in ("write", "read") if describe_engine()["io_uring"] else ():
        tools = {
            "fio": with_peer("fio", queued_fio, way),
            "iotwin": with_peer("time", queued_iotwin, way),
        }
        yield Case(f"queued {way}s", tools, on_disk=True)


def warm_memory(directory, mebibytes=640):
    """A virtual machine's first touch of a page is slow, and would fall on whichever tool came."""
    with (directory / "warm").open("wb") as file:
        for _ in range(mebibytes):
            file.write(bytes(MIB))
    (directory / "warm").unlink()


def measure(case, rounds, place):
    tools = [(name, tool) for name, tool in case.tools.items() if tool]
    seconds = {name: [] for name, _ in tools}
    order = random.Random(SEED)
    for _ in range(rounds):
        for name, tool in order.sample(tools, len(tools)):
            with tempfile.TemporaryDirectory(dir=place) as directory:
                if not case.on_disk:
                    warm_memory(Path(directory))
                seconds[name].append(tool(Path(directory)))
    reference, *others = seconds
    for name in others:
        for operation in seconds[reference][0]:
            pairs = zip(seconds[reference], seconds[name], strict=True)
            ratios = [theirs[operation] / own[operation] for theirs, own in pairs]
            low, median, high = np.percentile(ratios, (25, 50, 75))
            theirs, own = (
                sum(sorted(run[operation] for run in seconds[tool])[:FASTEST_ROUNDS])
                for tool in (reference, name)
            )
            yield {
                "case": case.name,
                "operation": operation,
                "tool": name,
                "reference": reference,
                "median": median,
                "quartiles": [low, high],
                "fastest": theirs / own,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--only", default="", help="cases whose name matches this pattern")
    parser.add_argument("--memory", type=Path, default=Path("/dev/shm"), help="a tmpfs")
    parser.add_argument("--build", type=Path, default=Path("build/bench"), help="on a disk")
    arguments = parser.parse_args()
    arguments.build.mkdir(parents=True, exist_ok=True)
    program = arguments.build.absolute() / "bare_loop"
    output_of("cc", "-O2", "-pthread", Path(__file__).with_name("bare_loop.c"), "-o", program)

    figures = []
    for case in (case for case in cases(program) if re.search(arguments.only, case.name)):
        for absent in (name for name, tool in case.tools.items() if tool is None):
            print(f"{case.name}: {absent} is not on PATH, and is left out")
        if next(iter(case.tools.values())) is None:
            continue
        place = arguments.build.absolute() if case.on_disk else arguments.memory
        for figure in measure(case, arguments.rounds, place):
            figures.append(figure)
            print(
                "{case:26}{operation:7}{tool:9}{median:5.2f} of {reference} "
                "({quartiles[0]:.2f} to {quartiles[1]:.2f}), fastest {fastest:.2f}".format(
                    **figure
                ),
                flush=True,
            )
    (arguments.build / "engine_speed.json").write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
