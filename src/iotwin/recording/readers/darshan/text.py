"""The text of darshan-parser and darshan-dxt-parser, as the raw records of a binary log."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from iotwin.recording.files import id_of
from iotwin.recording.readers.darshan.counters import BINS
from iotwin.recording.readers.darshan.decoding import decode
from iotwin.recording.readers.darshan.log import SEGMENT, STANDARD_STREAMS, Log
from iotwin.recording.readers.darshan.mending import mended
from iotwin.recording.readers.darshan.modules import ADDED, COUNTERS, OF_ARRAYS
from iotwin.support.errors import InputError
from iotwin.support.text import read_text
from iotwin.workload.totals import BIN_LIMITS

_COUNTER = re.compile(r"(\S+)\s+(-?\d+)\s+(\S+)\s+(?:PNETCDF_)?[A-Z0-9]+_(\w+)\s+(\S+)\s*(.*)")
_KEPT = (*COUNTERS, "LUSTRE", "HEATMAP")
_RENAMED = {
    "F_OPEN_TIMESTAMP": "F_OPEN_START_TIMESTAMP",
    "F_CLOSE_TIMESTAMP": "F_CLOSE_END_TIMESTAMP",
}
_NEEDED = {
    module: set(names) - set(" ".join(ADDED[module].values()).split())
    for module, names in COUNTERS.items()
}
_STREAMS = dict(zip(("<STDIN>", "<STDOUT>", "<STDERR>"), STANDARD_STREAMS, strict=True))
_TRACED = {"DXT_POSIX": "POSIX", "DXT_MPIIO": "MPI-IO"}
_SECOND_LOG = "here is a second log, which needs a file of its own"
_PRINT = "Print the log again: darshan-parser --show-incomplete LOG"
_ONLY_TRACES = (
    "The text holds only DXT traces. It lacks stdio, stats, seeks, syncs and which calls were "
    "collective, and each rank is taken to open a file once. Add darshan-parser's text to it."
)

Values = dict[str, Any]


class _Text:
    def __init__(self) -> None:
        self.header: dict[str, str] = {}
        self.metadata: list[str] = []
        self.mounts: dict[tuple[str, ...], None] = {}
        self.names: dict[int, str] = {}
        self.modules: dict[str, bool] = {}  # Whether each is partial.
        # The module whose part is being read, and all whose parts have begun.
        self.section, self.sections = "", set[str]()
        self.records: dict[str, list[Any]] = defaultdict(list)
        # The record being read: its module, rank and id as printed; its id; and what it holds.
        self.key: tuple[str, ...] = ()
        self.id, self.values = 0, Values()
        self.segments: dict[str, list[tuple[int, int, float, float]]] = {}
        self.widths: dict[str, int] = {}

    def add(self, line: str) -> None:
        if line.startswith("#"):
            self._comment(line[1:].strip())
        elif line.startswith(("X_POSIX", "X_MPIIO")):
            module, _, way, _, offset, length, start, end = line.split()[:8]
            self.values["module"] = "DXT" + module[1:]
            self.segments[way].append((int(offset), int(length), float(start), float(end)))
        elif (found := _COUNTER.match(line)) and found[1].replace("HDF5", "H5F") in _KEPT:
            key, name = found.groups()[:3], _RENAMED.get(found[4], found[4])
            if key != self.key or name in self.values:
                file, *mount = (
                    found[6].split("\t") if "\t" in line else found[6].rsplit(None, 2) or [""]
                )
                self._begin(key, file)
                if len(mount) == 2 and mount[0] != "UNKNOWN":
                    self.mounts.setdefault(tuple(mount))
            self.values[name] = found[5]
        elif re.match(r"(POSIX|MPI-IO|STDIO)\s+-?\d+\s", line):
            raise InputError(
                "this counter's line cannot be read",
                remedy="A record's id may be replaced by one word, but not removed.",
            )

    def _comment(self, text: str) -> None:
        name, _, value = text.partition(":")
        if found := re.match(r"DXT, file_id: (\S+), file_name:\s*(.*)", text):
            self._begin(("DXT", "", found[1]), found[2])
            self.segments = {"write": [], "read": []}
        elif name.startswith("DXT, "):
            self.values |= dict(re.findall(r"(\w+): ([^,]*)", text))
        elif name == "mount entry" and len(parts := value.strip().rsplit(None, 1)) == 2:
            self.mounts.setdefault(tuple(parts))
        elif name == "metadata":
            self.metadata.append(value.strip().replace(" = ", "=", 1))
        elif name.endswith(" module") and "bytes" in value and not name.startswith("NULL"):
            self.modules.setdefault(name.removesuffix(" module").replace("HDF5", "H5F"), False)
        elif found := re.search(r"The (\S+) module contains incomplete data", text):
            self.modules[found[1]] = True
        elif text.endswith(" module data"):
            self.end()
            self.section = text.split()[0].replace("HDF5", "H5F")
            if self.section in self.records:
                raise InputError(_SECOND_LOG)
            self.sections.add(self.section)
        elif name in ("nprocs", "start_time", "run time") and self.header.get(name, value) != value:
            raise InputError(_SECOND_LOG)
        else:
            self.header.setdefault(name, value)

    def _begin(self, key: tuple[str, ...], name: str) -> None:
        self.end()
        self.key = key
        self.id = (
            int(key[2]) % 2**64
            if key[2].lstrip("-").isdecimal()
            else _STREAMS.get(name, id_of(key[2] + name))
        )
        if name not in ("", "(null)"):
            self.names.setdefault(self.id, name)

    def end(self) -> None:
        if not (key := self.key):
            return
        module, values, self.key, self.values = key[0].replace("HDF5", "H5F"), self.values, (), {}
        if module == "DXT":
            writes, reads = self.segments.pop("write"), self.segments.pop("read")
            if [len(writes), len(reads)] != [int(values[f"{n}_count"]) for n in ("write", "read")]:
                raise InputError("the trace before this line has not as many calls as it says")
            raw = np.array(writes + reads, SEGMENT).tobytes()
            record = self.id, int(values["rank"]), values.get("hostname", ""), len(writes), raw
            self.records[values.get("module", self.section)].append(record)
        elif module == "LUSTRE":
            self.records[module].append(_layout(self.id, int(key[1]), values))
        elif module == "HEATMAP":
            written, read = (_listed(values, f"{way}_BIN_") for way in ("WRITE", "READ"))
            if len(written) != len(read):
                raise InputError("the heat map before this line lacks bins")
            grids = (np.array(bins, np.int64).tobytes() for bins in (written, read))
            self.records[module].append(
                (self.id, int(key[1]), float(values["F_BIN_WIDTH_SECONDS"]), *grids)
            )
        elif (
            len(values) != self.widths.setdefault(module, len(values))
            or _NEEDED[module] - values.keys()
        ):
            raise InputError(f"the {module} record before this line lacks counters", remedy=_PRINT)
        else:
            self.records[module].append(_words(module, self.id, int(key[1]), values))


def read_text_log(path: Path, traces: bool) -> Log:
    text, number = _Text(), 0
    lines = read_text(path).split("\n")
    try:
        for number, line in enumerate(lines, 1):  # noqa: B007
            text.add(line.strip())
        text.end()
    except InputError as error:
        raise InputError(error.cause, place=f"{path}:{number}", remedy=error.remedy) from None
    except (ValueError, KeyError, OverflowError) as error:
        cause = f"lacks {error}" if isinstance(error, KeyError) else "has a value that is no number"
        raise InputError(
            f"this line, or the record that ends before it, {cause}", place=f"{path}:{number}"
        ) from None
    records, modules = text.records, text.modules
    version = text.header.get("darshan log version", "").strip()
    has_counters = not COUNTERS.keys().isdisjoint([*text.sections, *records])
    for module in () if has_counters else _TRACED.keys() & records.keys():
        records[_TRACED[module]] = [_counted(_TRACED[module], *one) for one in records[module]]
        modules[_TRACED[module]] = modules.get(module, False)
    is_derived = not has_counters and bool(records)
    for module in () if is_derived else COUNTERS:
        if modules.get(module) is False and module not in records:
            raise InputError(f"lacks the {module} records of its log", place=path, remedy=_PRINT)
    if not (records or modules or text.mounts):
        raise InputError("ends within its header", place=path, remedy=_PRINT)
    reply: Values = {
        module: own for module, own in records.items() if traces or module not in _TRACED
    }
    reply |= {module: b"".join(records.get(module, ())) for module in COUNTERS}
    reply |= {
        "job": _job(path, version, text.header),
        "metadata": "\n".join(dict.fromkeys(text.metadata)),
        "command": text.header.get("exe", ""),
        "mounts": sorted(text.mounts, key=lambda mount: -len(mount[0])),
        "names": text.names,
        "counter_names": COUNTERS,
        "modules": dict.fromkeys(records, False) | modules,
    }
    log = decode(path, version, reply)
    return mended(replace(log, notes=(_ONLY_TRACES,), has_stdio=False) if is_derived else log)


def _job(path: Path, version: str, header: dict[str, str]) -> list[int]:
    """Whose job it was and when it ran may be blacked out."""
    known = {n: float(v) for n, v in header.items() if re.fullmatch(r"\s*-?\d{1,15}(\.\d+)?", v)}
    if not version.startswith("3."):
        raise InputError("is the text of a log that is not of Darshan 3", place=path)
    if "nprocs" not in known or not (
        "run time" in known or known.keys() >= {"start_time", "end_time"}
    ):
        raise InputError("its header lacks a number for 'nprocs' or 'run time'", place=path)
    start = int(known.get("start_time", 0))
    seconds = (
        known["run time"] - (version != "3.41")
        if "run time" in known
        else known["end_time"] - start
    )
    end, fraction = divmod(round(seconds * 1e9), 10**9)
    user, ranks, job = (int(known.get(name, 0)) for name in ("uid", "nprocs", "jobid"))
    return [user, start, 0, start + end, fraction, ranks, job]


def _words(module: str, record: int, rank: int, values: Values) -> bytes:
    """What an older Darshan did not count is -1, as its library gives it."""
    names = COUNTERS[module]
    ids = [record, rank, *[int(values.get("FILE_REC_ID", record))] * (module in OF_ARRAYS)]
    counts = [int(values.get(name, -1)) for name in names if not name.startswith("F_")]
    times = np.array([values.get(name, -1) for name in names[len(counts) :]], np.float64)
    return (
        np.array([n + 2**64 * (n < 0) for n in ids + counts], np.uint64).tobytes() + times.tobytes()
    )


def _listed(values: Values, prefix: str) -> list[int]:
    return [int(value) for name, value in values.items() if name.startswith(prefix)]


def _layout(record: int, rank: int, values: Values) -> tuple[Any, ...]:
    """Before Darshan 3.4.6 a layout had one component, and other names."""
    targets = tuple(int(value) for name, value in values.items() if "OST_ID_" in name)
    if "STRIPE_WIDTH" in values:
        return (
            record,
            rank,
            [(int(values["STRIPE_SIZE"]), len(targets), 0, 0, 0, -1, 0, "")],
            targets,
        )
    parts = []
    for n in range(1, int(values["NUM_COMPONENTS"]) + 1):
        size, count, start, end = (
            int(values[f"COMP{n}_{name}"])
            for name in ("STRIPE_SIZE", "STRIPE_COUNT", "EXT_START", "EXT_END")
        )
        parts.append(
            (size, count, 0, 0, start, end, 0, values[f"COMP{n}_POOL_NAME"].replace("N/A", ""))
        )
    return record, rank, parts, targets


def _counted(module: str, record: int, rank: int, _: str, writes: int, raw: bytes) -> bytes:
    """The counters that one trace implies."""
    calls = np.frombuffer(raw, SEGMENT)
    kind, infix = ("", "") if module == "POSIX" else ("INDEP_", "AGG_")
    values: Values = {f"{kind}OPENS": 1, "MODE": 0o644 * bool(writes)}
    for way, done, own in (("WRITE", "WRITTEN", calls[:writes]), ("READ", "READ", calls[writes:])):
        sizes, seconds = own["length"], own["end"] - own["start"]
        ends = own["offset"] + sizes
        histogram = np.bincount(np.searchsorted(BIN_LIMITS, sizes), minlength=len(BINS))
        values |= {f"SIZE_{way}_{infix}{name}": n for name, n in zip(BINS, histogram, strict=True)}
        values |= {
            f"{kind}{way}S": len(own),
            f"BYTES_{done}": sizes.sum(),
            f"MAX_BYTE_{done}": ends.max(initial=1) - 1,
            f"SEQ_{way}S": (own["offset"] >= np.append(1, ends[:-1])).sum(),
            f"CONSEC_{way}S": (own["offset"][1:] == ends[:-1]).sum(),
            f"F_{way}_TIME": seconds.sum(),
            f"F_MAX_{way}_TIME": seconds.max(initial=0),
            f"F_{way}_START_TIMESTAMP": own["start"].min() if len(own) else 0,
            f"F_{way}_END_TIMESTAMP": own["end"].max(initial=0),
        }
    values["F_OPEN_START_TIMESTAMP"] = calls["start"].min() if len(calls) else 0
    values["F_CLOSE_END_TIMESTAMP"] = calls["end"].max(initial=0)
    return _words(module, record, rank, values)
