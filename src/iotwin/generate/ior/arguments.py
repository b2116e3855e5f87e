"""IOR's command line and scripts, read as IOR 3 and 4 read them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from iotwin.generate.ior.settings import spelt
from iotwin.generate.presets.preset import FILE_APIS
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.text import read_text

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
}
_HARMLESS_VALUES = {"refNum": "A", "outlierThreshold": "j"} | dict.fromkeys(
    (
        "summaryFile",
        "summaryFormat",
        "saveRankPerformanceDetailsCSV",
        "savePerOpDataCSV",
        "debug",
        "platform",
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
        "posix.gpfs.hintaccess",
        "posix.gpfs.finegrainwritesharing",
        "posix.gpfs.finegrainreadsharing",
        "posix.gpfs.createsharing",
    ),
    "",
)
_REFUSED_VALUES = {"memoryPerNode": "M"} | dict.fromkeys(
    (
        "memoryPerTask",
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
    | {"scriptFile": "f", "directives": "O"}
)
_BY_LETTER = {letter: name for name, letter in _FLAGS.items() if letter}
# IOR 3 had the back ends' options without their prefix.
_BY_NAME = (
    {name.partition(".")[2].lower(): name for name in _FLAGS if name.startswith(("mpiio", "hdf5"))}
    | {name.lower(): name for name in _FLAGS}
    | {alias.lower(): name for alias, name in _ALIASES.items()}
)
_WITHOUT_VALUE = {*_SWITCHES, *_HARMLESS_SWITCHES, *_REFUSED_SWITCHES}


@dataclass
class Request:
    """The settings of one test as given, and remarks on options that change no I/O."""

    place: str
    values: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def set(self, name: str, value: str | None, spelling: str, place: str) -> None:
        """Without a value, a switch counts up, as in IOR."""
        if name in _REFUSED_SWITCHES or name in _REFUSED_VALUES:
            if value != "0":
                label = spelling if name.lower() in spelling.lower() else f"{spelling} ({name})"
                raise InputError(f"{label} cannot be honoured", place=place, remedy="Leave it out.")
        elif name not in _SETTINGS:
            self.notes.append(f"{spelling} changes no I/O here.")
        elif name in _TEXTS:
            self.values[_TEXTS[name][1]] = value
        else:
            setting = _SETTINGS[name][1]
            count = self.values.get(setting, 0) + 1
            self.values[setting] = count if value is None else _number(value, spelling, place)

    def direct(self, line: str, place: str) -> None:
        """Applies directives: key=value,key=value."""
        for directive in line.partition("#")[0].split(","):
            key, equals, value = (part.strip() for part in directive.partition("="))
            if not (key and equals and value):
                raise InputError(f"'{directive.strip()[:60]}' is not key=value", place=place)
            name = _known(key.removeprefix("--"), key, place)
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
        if values.get("random", 0) > 1:
            raise InputError("-z twice (overlapping offsets) cannot be honoured", place=self.place)
        values |= {name: bool(values[name]) for _, name in _SWITCHES.values() if name in values}
        values["reorder"] = (
            "constant" if constant else ("none", "random", "shuffle")[max(0, min(shuffles, 2))]
        )
        values["api"] = values.get("api", "posix").lower()
        if values["api"] not in FILE_APIS:
            cause = f"-a {self.values['api'][:60]} cannot be honoured"
            raise InputError(cause, place=self.place, remedy=f"Choose {spelt(FILE_APIS)}.")
        if values.pop("packets", "i")[:1] not in ("i", "r"):
            cause = f"-l {self.values['packets'][:60]} (dataPacketType) cannot be honoured"
            raise InputError(cause, place=self.place, remedy="The data is always incompressible.")
        if values.pop("status_file", None) and not values["write"]:
            raise InputError(
                "stoneWallingStatusFile cannot be honoured without writing",
                place=self.place,
                remedy="Give -w and -r together, or stoneWallingWearOutIterations.",
            )
        if hints_file := values.pop("hints_file", None):
            values["hints"] = _read_hints(Path(hints_file))
        if "name" in values:
            values["name"] = self._file_name(values["name"])
        values["pause"] = f"{values.get('pause', 0)}us"
        values["time_limit"] = f"{values.get('time_limit', 0)}min"
        if values.get("tasks") == -1:
            del values["tasks"]
        if values.get("stripes", 0) < 0:
            cause = "a stripe count of -1 (posix.lustre.stripecount) cannot be honoured"
            raise InputError(cause, place=self.place, remedy="Give the number of targets.")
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


def _known(name: str, spelling: str, place: str) -> str:
    if name.lower() not in _BY_NAME:
        cause = f"unknown option '{spelling[:60]}'"
        raise InputError(cause, place=place, remedy=did_you_mean(name[:60], _FLAGS))
    return _BY_NAME[name.lower()]


def _number(text: str, spelling: str, place: str) -> int:
    """To IOR every suffix is binary, so 4KB is 4096."""
    match = re.fullmatch(r"\s*([-+]?[0-9]{1,19})\s*(?:([kmgtp])i?)?b?\s*", text.lower())
    if match is None:
        raise InputError(
            f"{spelling}: '{text[:60]}' is not a whole number",
            place=place,
            remedy="IOR takes whole numbers with k, m, g, t or p: write 1536m for 1.5g.",
        )
    return int(match[1]) << 10 * (" kmgtp".index(match[2] or " "))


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


def _options(words: Sequence[str]) -> Iterator[tuple[str, str | None, str]]:
    """Each option's name, value and spelling."""
    remaining = iter(words)
    for word in remaining:
        if not re.match(r"--?[^-=]", word):
            raise InputError(f"'{word[:60]}' is not an option", place="ior")
        if word.startswith("--"):
            spelling, equals, rest = word.partition("=")
            found = [(_known(spelling[2:], spelling, "ior"), rest if equals else None, spelling)]
        else:
            found = list(_grouped(word))
        for name, value, spelling in found:
            if value is None and name not in _WITHOUT_VALUE:
                value = next(remaining, "")
            if value == "":
                raise InputError(f"{spelling} needs a value", place="ior")
            yield name, value, spelling


def _grouped(word: str) -> Iterator[tuple[str, str | None, str]]:
    """The flags of a word such as -wr, -b4m or -t=1m."""
    for position, letter in enumerate(word[1:], start=2):
        if letter not in _BY_LETTER:
            raise InputError(f"unknown option '-{letter}'", place="ior")
        name, rest = _BY_LETTER[letter], word[position:]
        if rest and (rest[0] == "=" or name not in _WITHOUT_VALUE):
            yield name, rest.removeprefix("="), f"-{letter}"
            return
        yield name, None, f"-{letter}"


def read_command_line(words: Sequence[str]) -> list[Request]:
    request, script = Request("ior"), None
    for name, value, spelling in _options(words):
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
            tests.append(Request(place, dict(current.values), current.notes))
            pending = False
        else:
            current.direct(line, place)
            pending = True
        if len(tests) + pending > MAX_TESTS:
            raise InputError(f"more than {MAX_TESTS:,} tests", place=place)
    return tests + [Request(source, current.values, current.notes)] * pending
