"""IOR's command line and scripts, read as IOR 3 and 4 read them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from iotwin.generate.ior.conventions import GPFS_HINTS, Grammar, compresses, gpfs_lack, whole_number
from iotwin.generate.ior.settings import spelt
from iotwin.generate.presets.preset import FILE_APIS
from iotwin.support.errors import InputError
from iotwin.support.text import legible, read_text
from iotwin.support.units import size_literal
from iotwin.workload.lacks import Lack

MAX_TESTS = 1000

# By IOR's name in a script: the short flag, if any, and the setting of IorTest.
_SWITCHES = {
    "filePerProc": ("F", "file_per_process"),
    "collective": ("c", "collective"),
    "writeFile": ("w", "write"),
    "readFile": ("r", "read"),
    "checkWrite": ("W", "check_write"),
    "checkRead": ("R", "check_read"),
    "fsync": ("e", "fsync"),
    "fsyncPerWrite": ("Y", "fsync_per_write"),
    "intraTestBarriers": ("g", "barriers"),
    "uniqueDir": ("u", "unique_directory"),
    "multiFile": ("m", "multi_file"),
    "keepFile": ("k", "keep"),
    "useExistingTestFile": ("E", "overwrite"),
    "stoneWallingWearOut": ("", "wear_out"),
    "posix.odirect": ("B", "direct"),
    "hdf5.collectiveMetadata": ("", "collective_metadata"),
    "reorderTasksConstant": ("C", "constant"),
    "reorderTasksRandom": ("Z", "reorder"),
    "randomOffset": ("z", "random"),
}
_NUMBERS = {
    "blockSize": ("b", "block"),
    "transferSize": ("t", "transfer"),
    "segmentCount": ("s", "segments"),
    "repetitions": ("i", "repetitions"),
    "interTestDelay": ("d", "delay"),
    "interIODelay": ("", "pause"),
    "deadlineForStonewalling": ("D", "deadline"),
    "stoneWallingWearOutIterations": ("", "transfers"),
    "maxTimeDuration": ("T", "time_limit"),
    "numTasks": ("N", "tasks"),
    "taskPerNodeOffset": ("Q", "reorder_nodes"),
    "reorderTasksRandomSeed": ("X", "reorder_seed"),
    "setTimeStampSignature": ("G", "seed"),
    "random-offset-seed": ("", "seed"),
    "posix.lustre.stripecount": ("", "stripes"),
    "posix.lustre.stripesize": ("", "stripe_size"),
    "posix.lustre.startost": ("", "target"),
    "hdf5.setAlignment": ("J", "alignment"),
    "hdf5.chunkSize": ("", "chunk"),
}
_TEXTS = {
    "api": ("a", "api"),
    "testFile": ("o", "name"),
    "dataPacketType": ("l", "packets"),
    "hintsFileName": ("U", "hints_file"),
    "stoneWallingStatusFile": ("", "status_file"),
    "memoryPerNode": ("M", "memory"),
    "memoryPerTask": ("", "memory"),
}
# These change only what IOR prints, or ask for what the engine does anyway.
_HARMLESS_SWITCHES = {
    "verbose": "v",
    "keepFileWithError": "K",
    "showHints": "H",
    "hdf5.noFill": "n",
    "quitOnError": "q",
    "warningAsErrors": "",
    "summaryAlways": "",
    "showHelp": "",
}
_HARMLESS_VALUES = {"refNum": "A", "outlierThreshold": "j"} | dict.fromkeys(
    (
        "summaryFile",
        "summaryFormat",
        "saveRankPerformanceDetailsCSV",
        "savePerOpDataCSV",
        "debug",
        "platform",
        # Of an interface that is refused.
        "aio.max-pending",
        "aio.granularity",
    ),
    "",
)
# Accepted only when set to 0, as scripts often do.
_REFUSED_SWITCHES = {
    "singleXferAttempt": "x",
    "dualMount": "y",
    "mpiio.preallocate": "p",
    "mpiio.useFileView": "V",
    "mpiio.useStridedDatatype": "S",
    "useSharedFilePointer": "P",
    "hdf5.individualDataSets": "I",
} | dict.fromkeys(
    (
        "dryRun",
        "gpuDirect",
        "storeFileOffset",
        "posix.rangelocks",
        "posix.lustre.ignorelocks",
    ),
    "",
)
_REFUSED_VALUES = dict.fromkeys(
    (
        "minTimeDuration",
        "randomPrefill",
        "allocateBufferOnGPU",
        "GPUid",
        "numNodes",
        "numTasksOnNode0",
        "posix.lustre.pool",
        "posix.beegfs.NumTargets",
        "posix.beegfs.ChunkSize",
        "posix.gpfs.releasetoken",
    ),
    "",
)
_ALIASES = {
    "reorderTasks": "reorderTasksConstant",
    "useO_DIRECT": "posix.odirect",
    "lustreStripeCount": "posix.lustre.stripecount",
    "lustreStripeSize": "posix.lustre.stripesize",
    "lustreStartOST": "posix.lustre.startost",
    "lustreIgnoreLocks": "posix.lustre.ignorelocks",
} | {f"{api}.{name}": name for api in ("mpiio", "hdf5") for name in ("hintsFileName", "showHints")}

_SETTINGS = _SWITCHES | _NUMBERS | _TEXTS
_FLAGS = (
    {name: flag for name, (flag, _) in _SETTINGS.items()}
    | _HARMLESS_SWITCHES
    | _HARMLESS_VALUES
    | _REFUSED_SWITCHES
    | _REFUSED_VALUES
    | dict.fromkeys(GPFS_HINTS, "")
    | {"scriptFile": "f", "directives": "O"}
)
# IOR 3 had the back ends' options without their prefix.
_BY_NAME = (
    {name.partition(".")[2].lower(): name for name in _FLAGS if name.startswith(("mpiio", "hdf5"))}
    | {name.lower(): name for name in _FLAGS}
    | {alias.lower(): name for alias, name in _ALIASES.items()}
)
_GRAMMAR = Grammar(
    "ior", _FLAGS, _BY_NAME, {*_SWITCHES, *_HARMLESS_SWITCHES, *_REFUSED_SWITCHES, *GPFS_HINTS}
)


@dataclass
class Request:
    """The settings of one test as given, and remarks on options that change no I/O."""

    place: str
    values: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    lacks: list[Lack] = field(default_factory=list)

    def set(self, name: str, value: str | None, spelling: str, place: str) -> None:
        """Without a value, a switch counts up, as in IOR."""
        if name in _REFUSED_SWITCHES or name in _REFUSED_VALUES:
            if value != "0":
                label = spelling if name.lower() in spelling.lower() else f"{spelling} ({name})"
                raise InputError(f"{label} cannot be honoured", place=place, remedy="Leave it out.")
        elif name in GPFS_HINTS:
            self.lacks += [gpfs_lack(name)] * (value != "0")
        elif name in ("memoryPerNode", "memoryPerTask"):
            amount = str(value).replace(" ", "")
            held = whole_number(amount.removesuffix("%"), spelling, place)
            self.values["memory"] = f"{held}%" if held and "%" in amount else size_literal(held)
            self.values["memory_per_rank"] = name == "memoryPerTask"
        elif name in _SWITCHES and str(value).lower() in ("true", "false"):
            self.notes.append(f"IOR reads {spelling}={value} as 0, so it is off.")
            self.values[_SWITCHES[name][1]] = 0
        elif name not in _SETTINGS:
            self.notes.append(f"{spelling} changes no I/O here.")
        elif name in _TEXTS:
            self.values[_TEXTS[name][1]] = value
        else:
            setting = _SETTINGS[name][1]
            count = self.values.get(setting, 0) + 1
            self.values[setting] = count if value is None else whole_number(value, spelling, place)

    def direct(self, line: str, place: str) -> None:
        """Applies directives: key=value,key=value."""
        for directive in line.partition("#")[0].split(","):
            key, equals, value = (part.strip() for part in directive.partition("="))
            if not (key and equals and value):
                raise InputError(f"'{directive.strip()[:60]}' is not key=value", place=place)
            name = _GRAMMAR.known(key.removeprefix("--"), key, place)
            if name in ("scriptFile", "directives"):
                raise InputError(f"{key} cannot be a directive", place=place)
            self.set(name, value, key, place)

    def settings(self) -> dict[str, Any]:
        """Values for IorTest, and `seed` if one was given."""
        values = dict(self.values)
        actions = ("write", "read", "check_write", "check_read")
        default = not any(values.get(action) for action in actions)
        values |= {action: bool(values.get(action, 0) or default) for action in actions[:2]}
        shuffles, constant = values.pop("reorder", 0), values.pop("constant", 0)
        if shuffles and constant:
            raise InputError("-C and -Z exclude each other", place=self.place)
        values["overlap"] = values.get("random", 0) > 1
        values |= {name: bool(values[name]) for _, name in _SWITCHES.values() if name in values}
        values["reorder"] = (
            "constant" if constant else ("none", "random", "shuffle")[max(0, min(shuffles, 2))]
        )
        values["api"] = values.get("api", "posix").lower()
        if values["api"] not in FILE_APIS:
            cause = f"-a {self.values['api'][:60]} cannot be honoured"
            raise InputError(cause, place=self.place, remedy=f"Choose {spelt(FILE_APIS)}.")
        values["compressible"] = compresses(values.pop("packets", None), self.notes, self.place)
        if values["api"] != "posix" and values.pop("direct", False):
            self.notes.append("As in IOR, O_DIRECT does nothing for an interface other than POSIX.")
        if not values.get("deadline") and values.pop("wear_out", False):
            self.notes.append("As in IOR 3, stoneWallingWearOut does nothing without -D.")
        if hints_file := values.pop("hints_file", None):
            values["hints"] = _read_hints(Path(hints_file))
        if "name" in values:
            values["name"] = legible(self._file_name(values["name"]))
        values["pause"] = f"{values.get('pause', 0)}us"
        values["time_limit"] = f"{values.get('time_limit', 0)}min"
        if values.get("tasks") == -1:
            del values["tasks"]
        if values.get("keep"):
            self.notes.append("Files outlast the run only with 'iotwin run --keep'.")
        return values

    def _file_name(self, given: str) -> str:
        if "@" in given:
            raise InputError("-o with several files (@) cannot be honoured", place=self.place)
        name = PurePosixPath(given).name
        if name != given:
            self.notes.append("The directory of -o is left out: 'iotwin run --dir' chooses it.")
        return name


def _read_hints(path: Path) -> str:
    hints = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if line.startswith("IOR_HINT"):
            hint = re.fullmatch(r"IOR_HINT__(?:MPI|GPFS)__([^\s=,]+)[ =]+([^\s,]+)\s*", line)
            if hint is None:
                cause = "expected IOR_HINT__MPI__key=value, without a comma"
                raise InputError(cause, place=f"{path}:{number}")
            hints.append(f"{hint[1]}={hint[2]}")
    return ",".join(hints)


def read_command_line(words: Sequence[str]) -> list[Request]:
    request, script = Request("ior"), None
    for name, value, spelling in _GRAMMAR.options(words):
        if name == "scriptFile":
            script = Path(str(value))
        elif name == "directives":
            request.direct(str(value), "ior -O")
        else:
            request.set(name, value, spelling, "ior")
    return [request] if script is None else read_script(read_text(script), str(script), request)


def is_script(text: str) -> bool:
    return any(_keyword(line) == "ior start" for line in text.splitlines())


def _keyword(line: str) -> str:
    return " ".join(line.partition("#")[0].lower().split())


def read_script(text: str, source: str, defaults: Request | None = None) -> list[Request]:
    """Settings carry forward. As in IOR, those after the last RUN make one more test."""
    if not is_script(text):
        raise InputError("has no line 'IOR START'", place=source)
    current = defaults or Request(source)
    tests: list[Request] = []
    started, pending = False, True
    for number, line in enumerate(text.splitlines(), start=1):
        keyword, place = _keyword(line), f"{source}:{number}"
        if not started or not keyword:
            started = started or keyword == "ior start"
        elif keyword == "ior stop":
            break
        elif keyword == "run":
            tests.append(Request(place, dict(current.values), current.notes, current.lacks))
            pending = False
        else:
            current.direct(line, place)
            pending = True
        if len(tests) + pending > MAX_TESTS:
            raise InputError(f"more than {MAX_TESTS:,} tests", place=place)
    return tests + [Request(source, current.values, current.notes, current.lacks)] * pending
