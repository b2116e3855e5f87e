"""Whether storage can tell a twin from its program. docs/fidelity.md describes the method.

    python benchmarks/fidelity.py --json fidelity.json
    python benchmarks/fidelity.py --counts-only --kinds record --keep kept lammps

Needs root, for FUSE, and micromamba. Exits with 1 if a program, a recording or a twin failed.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from bed import ceph
from bed.host import BedError, Host
from bed.priced import PRICE_LISTS, Storage, priced_storage
from programs import tables
from programs.catalogue import PROGRAMS
from programs.environments import Unavailable, variables
from programs.trials import KINDS, Failed, Trial

LONGER = 10


def cephfs():
    if "IOTWIN_BED" in os.environ:
        point = ceph.mount_point(Host(os.environ["IOTWIN_BED"]))
        if point.is_dir():
            return point
    return None


def mounted(name):
    if name == "cephfs":
        return nullcontext(Storage(cephfs(), cephfs(), None))
    return priced_storage(PRICE_LISTS[name])


def bandwidth(name):
    """CephFS has no price list, so the naive guess gets the rate of a large synced write."""
    if name != "cephfs":
        return PRICE_LISTS[name].bytes_per_second
    with tempfile.NamedTemporaryFile(dir=cephfs(), buffering=0) as file:
        began = time.monotonic()
        size = file.write(bytes(32 * 2**20))
        os.fsync(file.fileno())
        return size / (time.monotonic() - began)


class Benchmark:
    def __init__(self, given, folder):
        self.given, self.folder = given, folder
        self.measured = json.loads(given.json.read_text())["measured"] if given.resume else {}
        self.rows, self.unavailable, self.failed = [], {}, {}
        self.trial = cache(self._warm_trial)

    def _warm_trial(self, name, length):
        trial = Trial(name, length, self.folder / (name if length == 1 else f"{name}-x{length}"))
        with mounted("free") as storage:
            trial.run(storage)
        return trial

    def save(self):
        if path := self.given.json:
            parts = ("rows", "unavailable", "failed", "measured")
            fresh = path.with_name(f"{path.name}.partial")
            fresh.write_text(json.dumps({part: vars(self)[part] for part in parts}, indent=1))
            fresh.replace(path)

    def once(self, key, measure):
        if key not in self.measured:
            self.measured[key] = measure()
            self.save()
        return self.measured[key]

    def attempt(self, label, action):
        try:
            action()
        except Unavailable as reason:
            self.unavailable[label] = str(reason)
            print(f"  {label} is unavailable: {reason}")
        except (Failed, BedError) as reason:
            self.failed[label] = str(reason)
            print(f"  {label} FAILED: {reason}")

    def twin(self, name, kind, length):
        def fit():
            trial = self.trial(name, length)
            with mounted("free") as storage:
                facts = trial.replicate(kind, storage)
            return facts | {"text": trial.twin(kind).read_text()}

        return self.once(f"{name} x{length} {kind}", fit)

    def launches(self, name, kind, storage_name):
        """Of the twin of that kind, or with "program" of the program, each on new storage."""
        length = self.given.length

        def launch():
            trial = self.trial(name, length)
            with mounted(storage_name) as storage:
                if kind == "program":
                    done = trial.run(storage)
                else:
                    trial.twin(kind).write_text(self.twin(name, kind, length)["text"])
                    done = trial.run_twin(kind, storage)
            return done._asdict() | {"counts": done.counts and done.counts._asdict()}

        key = f"{name} x{length} {kind} {storage_name}"
        return [self.once(f"{key} {n}", launch) for n in range(self.given.repeats)]

    def compare(self, name):
        free = self.launches(name, "program", "free")
        requests = {"program": free}

        def compare_kind(kind):
            twin = self.twin(name, kind, self.given.length)
            print(f"  {kind}: a twin of {twin['size']:,} bytes; cells are program/twin")
            for lack in twin["lacks"] or ():
                print(f"    lacks {json.dumps(lack)}")
            for storage in self.given.storage:
                runs = [self.launches(name, who, storage) for who in ("program", kind)]
                rate = self.once(f"{storage} bandwidth", partial(bandwidth, storage))
                row = {"program": name, "kind": kind, "storage": storage, "size": twin["size"]}
                verdict = tables.judge(*runs, free, rate, from_log=kind != "record")
                self.rows.append(row | {"lacks": twin["lacks"]} | verdict)
                tables.print_row(storage, self.rows[-1], not self.given.counts_only)
                requests.update(zip(("program", kind), runs, strict=True))

        for kind in self.given.kinds:
            self.attempt(f"{name} {kind}", partial(compare_kind, kind))
        if self.given.counts_only:
            tables.print_requests(requests)

    def growth(self, name):
        def grow(kind):
            lengths = (self.given.length, self.given.length * LONGER)
            short, long = (self.twin(name, kind, length)["size"] for length in lengths)
            verdict = "ok" if long < 2 * short else "FAIL"
            print(f"  {kind}: {short:,} bytes, and {long:,} for {LONGER} times as long: {verdict}")
            self.rows.append({"program": name, "kind": kind, "size": short, "longer_size": long})

        for kind in self.given.kinds:
            self.attempt(f"{name} {kind}", partial(grow, kind))

    def install(self, name):
        variables(PROGRAMS[name].environment)

    def overhead(self, name):
        def pair():
            trial, seconds = self.trial(name, self.given.length), {}
            for way, before in (("plain", ()), ("recorded", trial.recorder()[0])):
                with mounted("free") as storage:
                    began = time.monotonic()
                    seconds[way] = trial.run(storage, before).seconds
                    seconds[f"{way}_command"] = time.monotonic() - began
            return seconds

        key = f"{name} x{self.given.length} overhead"
        pairs = [self.once(f"{key} {n}", pair) for n in range(self.given.repeats)]
        row = {way: median(one[way] for one in pairs) for way in pairs[0]}
        print(
            f"  ranks {row['plain']:.3f} s, recorded {row['recorded'] / row['plain'] - 1:+.1%};"
            f" the whole command {row['recorded_command'] - row['plain_command']:+.2f} s"
        )
        self.rows.append({"program": name} | row)


def names(known):
    def parse(text):
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(known)}")
        return text.split(",")

    return parse


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    storages = [*PRICE_LISTS, *["cephfs"] * bool(cephfs())]
    add("programs", nargs="*", type=names(PROGRAMS), help=f"of {', '.join(PROGRAMS)}")
    add("--kinds", type=names(KINDS), default=KINDS, help=f"of {','.join(KINDS)}")
    add("--storage", type=names(storages), help=f"of {','.join(storages)}; all but free by default")
    add("--repeats", type=positive, help="launches for each median: 3, or 1 with --counts-only")
    add("--length", type=positive, default=1, help="run the programs this many times as long")
    mode("--counts-only", action="store_true", help="every kind of request, on free storage")
    mode("--overhead", action="store_true", help="the time that iotwin record adds")
    mode("--growth", action="store_true", help=f"the size of a twin of {LONGER} times the length")
    mode("--install", action="store_true", help="only install the programs; a bed has no network")
    add("--keep", type=Path, metavar="DIR", help="leave recordings, twins and results here")
    add("--json", type=Path, metavar="FILE", help="write every measurement as it is made")
    add("--resume", action="store_true", help="measure only what the --json file lacks")
    given = parser.parse_args()
    if given.resume and not (given.json and given.json.exists()):
        parser.error("--resume needs the --json file of an earlier run")
    if given.counts_only and given.storage and (given.storage[1:] or "cephfs" in given.storage):
        parser.error("--counts-only takes one price list")
    given.programs = [name for some in given.programs for name in some] or list(PROGRAMS)
    given.storage = given.storage or (storages[:1] if given.counts_only else storages[1:])
    given.repeats = given.repeats or (1 if given.counts_only else 3)
    return given


def main():
    given = arguments()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="iotwin-fidelity-") as scratch:
        benchmark = Benchmark(given, (given.keep or Path(scratch)).resolve())
        mode = next((m for m in ("overhead", "growth", "install") if vars(given)[m]), "compare")
        for name in given.programs:
            print(name)
            benchmark.attempt(name, partial(getattr(benchmark, mode), name))
        benchmark.save()
    if mode == "compare":
        tables.print_summary(benchmark.rows, not given.counts_only)
    for label, left in (("Unavailable", benchmark.unavailable), ("Failed", benchmark.failed)):
        if left:
            print(f"{label}, and in no figure above: {', '.join(left)}")
    return bool(benchmark.failed)


if __name__ == "__main__":
    sys.exit(main())
