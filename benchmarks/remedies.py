"""Plants faults in real programs, and tries the remedies that `diagnose` gives for them.

Usage: remedies.py [--repeat N] [--keep DIRECTORY] [CASE...]

Each case runs on priced storage, with its fault and without. The planted finding must come first,
and the run must get shorter by an amount within the finding's range. It needs root, and Darshan
and IOR in IOTWIN_PEERS. --keep saves each case's first records, with and without its fault.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from bed.priced import PRICE_LISTS, PriceList, priced_storage

from iotwin.features.diagnose.job import Diagnosis, diagnose_recording
from iotwin.features.record.command import record_environment
from iotwin.features.trace.command import trace_environment
from iotwin.features.trace.compression import compression_table
from iotwin.features.trace.findings import find_problems
from iotwin.features.trace.tables import rank_table
from iotwin.features.trace.traffic import traffic_of
from iotwin.page.findings import Finding
from iotwin.recording.readers.hdf5.reader import Trace
from iotwin.recording.readers.hdf5.summary import summarise
from iotwin.recording.reading import read_recording

PEERS = Path(os.environ.get("IOTWIN_PEERS", "/nonexistent"))
# Ranks that wait would otherwise spin, and take the cores from those that work.
YIELDING = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
}
NARROW, DISTANT, CROWDED = (PRICE_LISTS[name] for name in ("narrow", "distant", "crowded"))

# Takes the directories of the storage, and whether the remedy is applied.
Command = Callable[[Sequence[Path], bool], Sequence[object]]


@dataclass(frozen=True)
class Case:
    kind: str
    command: Command
    prices: PriceList
    # 0 for a program without MPI.
    ranks: int = 4
    mounts: int = 1
    # Makes the job's input, unrecorded and free of charge.
    prepare: Command | None = None
    # ROMIO's hints, with the fault and with the remedy.
    hints: tuple[str, str] = ("", "")
    # "darshan", "record" for iotwin's own recorder, or "trace" for its HDF5 connector.
    recorders: Sequence[str] = ("darshan", "record")


class Traced(NamedTuple):
    """The report of a trace, in the words of a Diagnosis."""

    run_seconds: float
    io_seconds: float
    faults: Sequence[Finding]

    @classmethod
    def of(cls, path: Path) -> "Traced":
        summary = summarise(Trace(path))
        traffic = traffic_of(summary.trace)
        found = find_problems(summary, traffic, compression_table(summary, traffic))
        return cls(summary.seconds, rank_table(summary)["seconds"].max(), found)


@cache
def planted_jobs() -> Path:
    (built := ROOT / "build" / "planted_jobs").parent.mkdir(exist_ok=True)
    source = Path(__file__).with_name("planted_jobs.c")
    subprocess.run(["mpicc", source, "-o", built, "-lhdf5"], check=True, timeout=120)
    return built


def job(name: str) -> Command:
    return lambda places, fixed: [planted_jobs(), name, places[0], *["fixed"] * fixed]


def script(kind: str, name: str, prices: PriceList, recorder: str, has_input: bool = True) -> Case:
    def command(job_name: str) -> Command:
        program = [sys.executable, Path(__file__).with_name("planted_scripts.py"), job_name]
        return lambda places, fixed: [*program, places[0], *["fixed"] * fixed]

    prepare = command(f"make-{name}") if has_input else None
    return Case(kind, command(name), prices, ranks=0, prepare=prepare, recorders=[recorder])


def ior(options: str, mounts: tuple[str, str] = ("0", "0")) -> Command:
    """`mounts` has a digit for the mount of each file, with the fault and with the remedy."""

    def command(places: Sequence[Path], fixed: bool) -> list[object]:
        files = "@".join(f"{places[int(digit)]}/data" for digit in mounts[fixed])
        return [PEERS / "bin" / "ior", "-k", "-o", files, *options.split()]

    return command


CASES = {
    "sieved-writes": Case("data_sieving", job("write-columns"), NARROW),
    "sieved-reads": Case("data_sieving", job("read-columns"), NARROW, prepare=job("write-columns")),
    "holes": Case("amplification", job("records"), NARROW),
    "whole-chunks": Case(
        "read_amplification",
        job("read-film"),
        NARROW,
        ranks=1,
        prepare=job("make-film"),
        recorders=["darshan"],
    ),
    "one-aggregator": Case(
        "few_aggregators",
        # It reads, since the kernel lets only one write to a FUSE file proceed at a time.
        ior("-r -a MPIIO -c -t 4m -b 4m -s 4"),
        PriceList(data=40_000),
        prepare=ior("-w -a MPIIO -t 4m -b 4m -s 4"),
        hints=("romio_cb_read enable", "romio_cb_read enable\ncb_config_list *:*\ncb_nodes 4"),
    ),
    "fill-values": Case("redundant_writes", job("write-filled"), NARROW, ranks=1),
    "late-rank": Case("collective_wait", job("steps"), DISTANT),
    "crowded": Case(
        "crowded_target",
        ior("-w -F -t 1m -b 4m", ("00000123", "01230123")),
        NARROW,
        ranks=8,
        mounts=4,
    ),
    "imports": script("missing_files", "imports", CROWDED, "record"),
    "labels": script("missing_files", "labels", CROWDED, "record"),
    "scratch": script("directory_churn", "scratch", CROWDED, "record", has_input=False),
    "loader": script("starved_consumer", "loader", PriceList(metadata=500, data=20_000), "record"),
    "h5py-columns": script("column_writes", "columns", DISTANT, "trace", has_input=False),
    "hdf5-columns": Case(
        "column_writes", job("write-table"), PriceList(data=500), ranks=2, recorders=["trace"]
    ),
    "h5py-chunks": script("read_amplification", "chunks", NARROW, "trace"),
    "h5py-sieve": script("read_amplification", "sieve", NARROW, "trace"),
    "h5py-noise": script("poor_compression", "noise", PriceList(data=500), "trace", False),
    # Findings whose seconds come from weights, which are the least certain.
    "small-writes": Case(
        "small_requests",
        lambda places, fixed: ior(f"-w -F -b 4m -t {'1m' if fixed else '8k'}")(places, fixed),
        PriceList(data=2000, bytes_per_second=20_000_000),
        ranks=2,
    ),
    "many-syncs": Case(
        "frequent_sync",
        lambda places, fixed: ior(f"-w -F -b 16m -t 256k {'-e' if fixed else '-Y'}")(places, fixed),
        DISTANT,
        ranks=2,
    ),
}


def _run(command: Sequence[object], ranks: int, variables: dict[str, str]) -> None:
    launcher = ["mpiexec", "-n", ranks] if ranks else []
    words = [*launcher, "env", *map("=".join, variables.items()), *command]
    done = subprocess.run(
        list(map(str, words)), env=os.environ | YIELDING, capture_output=True, timeout=300
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout.decode()}{done.stderr.decode()}")


def diagnosed(
    case: Case, recorder: str, fixed: bool, keep: Path | None = None
) -> Diagnosis | Traced:
    """Runs the case once, on new storage."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stores = [stack.enter_context(priced_storage(case.prices)) for _ in range(case.mounts)]
        if case.prepare:
            _run(case.prepare([store.backing for store in stores], fixed), case.ranks, {})
        (hints := scratch / "hints").write_text(case.hints[fixed] + "\n")
        variables = {"ROMIO_HINTS": str(hints)} if case.hints[fixed] else {}
        output = scratch / "record"
        if recorder == "darshan":
            library = PEERS / "lib" / "libdarshan.so"
            variables |= {"LD_PRELOAD": str(library), "DARSHAN_LOGFILE": str(output)}
            variables |= {} if case.ranks else {"DARSHAN_ENABLE_NONMPI": "1"}
        elif recorder == "trace":
            variables |= trace_environment(output)
        else:
            variables |= record_environment(output, os.environ)
        places = [store.path for store in stores]
        _run(case.command(places, fixed), case.ranks, variables)
        if keep and not (kept := keep.with_suffix(f".{recorder}")).exists():
            (shutil.copytree if output.is_dir() else shutil.copy)(output, kept)
        if recorder == "trace":
            return Traced.of(output)
        only = {} if recorder == "darshan" else {"only": places}
        return diagnose_recording(read_recording(output, **only))


def try_case(name: str, recorder: str, repeat: int, keep: Path | None = None) -> tuple[bool, str]:
    """Whether the diagnosis held, and a row of the table. The gain is in the job's run time, which
    owes nothing to the diagnosis. The naive guess is that all I/O time would go."""
    case = CASES[name]
    before, after = (
        [diagnosed(case, recorder, fixed, keep and keep / stem) for _ in range(repeat)]
        for fixed, stem in ((False, name), (True, f"{name}-fixed"))
    )
    typical = sorted(before, key=lambda one: one.run_seconds)[repeat // 2]
    gain = typical.run_seconds - median(one.run_seconds for one in after)
    firsts = [one.faults[0].kind if one.faults else "nothing" for one in before]
    if set(firsts) != {case.kind}:
        return False, f"| {name} | {recorder} | {', '.join(firsts)} | | | {gain:.2f} | | no |"
    found = typical.faults[0]
    is_gone = all(case.kind not in [f.kind for f in one.faults] for one in after)
    holds = max(found.least_seconds, typical.io_seconds / 10) <= gain <= found.most_seconds
    cells = (
        *(name, recorder, found.kind, f"{found.seconds_lost:.2f}"),
        f"{found.least_seconds:.2f} to {found.most_seconds:.2f}",
        *(f"{gain:.2f}", f"{typical.io_seconds:.2f}"),
        ("yes" if holds else "no") + ", but still reported" * (not is_gone),
    )
    return holds, f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    if unknown := set(given.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    print("| Case | Recorder | First finding | Estimate | Range | Gain | Naive guess | Holds |")
    print("|---" * 8 + "|")
    missed = 0
    for name in given.cases or CASES:
        for recorder in CASES[name].recorders:
            holds, row = try_case(name, recorder, given.repeat, given.keep)
            missed += not holds
            print(row, flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
