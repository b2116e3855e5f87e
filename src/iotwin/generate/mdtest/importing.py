"""From mdtest's command line to a Workload."""

from collections.abc import Mapping, Sequence
from typing import Any

from iotwin.generate import DEFAULT_RANKS
from iotwin.generate.ior.conventions import (
    GPFS_HINTS,
    Grammar,
    compresses,
    gpfs_lack,
    stored_count,
    whole_number,
)
from iotwin.generate.mdtest.pattern import mdtest_pattern
from iotwin.generate.mdtest.settings import ACTIONS, Mdtest
from iotwin.support.errors import InputError
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Workload
from iotwin.workload.validation import building, validate

# By a setting of Mdtest, or else a name of our own or mdtest's: the short flag, if any.
_SWITCHES = dict(zip(ACTIONS, "CTEUr", strict=True)) | {
    "only_files": "F", "only_directories": "D", "leaf_only": "L", "unique_directory": "u",
    "shared": "S", "random": "R", "fsync": "y", "sync": "Y", "verify-read": "X",
    "posix.odirect": "",
}  # fmt: skip
_NUMBERS = {
    "files": "n", "per_directory": "I", "size": "w", "read_size": "e", "depth": "z",
    "branching": "b", "shift": "N", "repetitions": "i", "deadline": "W", "delay": "p",
    "seed": "G", "random-seed": "",
}  # fmt: skip
_TEXTS = {"api": "a", "directory": "d", "status_file": "x", "dataPacketType": ""}
_HARMLESS_SWITCHES = {
    "verbose": "v", "rate_and_time": "P", "time": "Z", "time_overhead": "t",
    "print-all-procs": "", "showRankStatistics": "", "warningAsErrors": "",
}  # fmt: skip
_HARMLESS_VALUES = {"verbosity": "V", "saveRankPerformanceDetails": "", "savePerOpDataCSV": ""}
_REFUSED_SWITCHES = {
    "collective creates": "c", "mknod": "k", "Lustre's directory layout": "g",
    "verify-write": "", "gpuDirect": "",
}  # fmt: skip
_REFUSED_VALUES = {
    "no barriers": "B", "first tasks": "f", "last tasks": "l", "stride of tasks": "s",
    "run-cmd-before-phase": "", "run-cmd-after-phase": "", "allocateBufferOnGPU": "", "GPUid": "",
}  # fmt: skip
_FLAGS = _SWITCHES | _HARMLESS_SWITCHES | _REFUSED_SWITCHES | dict.fromkeys(GPFS_HINTS, "")
_OPTIONS = _FLAGS | _NUMBERS | _TEXTS | _HARMLESS_VALUES | _REFUSED_VALUES
_LONG = {name.lower(): name for name, letter in _OPTIONS.items() if not letter or "-" in name}
_GRAMMAR = Grammar("mdtest", _OPTIONS, _LONG, _FLAGS)


def mdtest_settings(words: Sequence[str], notes: list[str], lacks: list[Lack]) -> dict[str, Any]:
    """Values for Mdtest, and `seed` and `status_file`."""
    values: dict[str, Any] = {"size": 0, "read_size": 0, "alike": True}
    for name, value, spelling in _GRAMMAR.options(words):
        if name in _REFUSED_SWITCHES or name in _REFUSED_VALUES:
            label = spelling if name in spelling else f"{spelling} ({name})"
            raise InputError(f"{label} cannot be honoured", place="mdtest", remedy="Leave it out.")
        if name in _NUMBERS:
            values[name] = whole_number(str(value), spelling, "mdtest")
        elif name in _SWITCHES:
            values[name] = value is None or whole_number(value, spelling, "mdtest") > 0
        elif name in _TEXTS:
            values[name] = value
        elif name in GPFS_HINTS:
            lacks.append(gpfs_lack(name))
        else:
            notes.append(f"{spelling} changes no I/O here.")
    if (api := values.pop("api", "posix")).lower() != "posix":
        raise InputError(
            f"-a {api[:60]} cannot be honoured", place="mdtest", remedy="Choose POSIX."
        )
    if "@" in (directory := values.pop("directory", "")):
        raise InputError("-d with several directories (@) cannot be honoured", place="mdtest")
    notes += ["-d is left out: 'iotwin run --dir' chooses the directory."] * bool(directory)
    phases = [action for action in ACTIONS if values.pop(action, False)] or ACTIONS
    files, directories = values.pop("only_files", False), values.pop("only_directories", False)
    items = "both" if files == directories else "files" if files else "directories"
    values["items"] = "files" if values.get("shared") else items
    if items == "directories":
        values |= {"size": 0, "read_size": 0}
    packets = values.pop("dataPacketType", None)
    values |= {
        "phases": ",".join(phases),
        "check_read": values.pop("verify-read", False),
        "direct": values.pop("posix.odirect", False),
        # mdtest syncs as a part of writing.
        "fsync": values.get("fsync", False) and values["size"] > 0,
        "compressible": bool(values["size"] or values["read_size"])
        and compresses(packets, notes, "mdtest"),
    }
    if seed := values.pop("random-seed", 0):
        values |= {"random": True, "seed": seed}
    return _counted(values)


def _counted(values: dict[str, Any]) -> dict[str, Any]:
    """With -I, `files` counts the items of a whole tree."""
    total, each = values.get("files", 0), values.pop("per_directory", 0)
    if not (total or each):
        raise InputError("makes no items", place="mdtest", remedy="Give -n or -I.")
    if not each:
        return values
    if total and (values.get("unique_directory") or total % each):
        raise InputError("-n with -I must be a multiple of it, and without -u", place="mdtest")
    shape = {key: values[key] for key in ("depth", "branching", "leaf_only") if key in values}
    holders = validate(Mdtest, shape | {"files": 2**62}, "mdtest").holders
    return values | {"files": each * holders, "trees": total // each or 1}


def mdtest_workload(
    words: Sequence[str], *, ranks: int | None, params: Mapping[str, str], seed: int | None
) -> Workload:
    """`params` are settings of the `mdtest` preset."""
    notes: list[str] = []
    lacks: list[Lack] = []
    settings = mdtest_settings(words, notes, lacks)
    status_file, given_seed = settings.pop("status_file", ""), abs(settings.pop("seed", 1))
    given = validate(Mdtest, settings | dict(params), "mdtest")
    is_told = status_file and "create" not in given.actions and "files" not in params
    if is_told and (count := stored_count(status_file, notes, "files")):
        told = (
            {"trees": count // given.files} if given.trees > 1 else {"files": count * given.holders}
        )
        given = validate(Mdtest, settings | told | dict(params), "mdtest")
    with building("mdtest"):
        builder = mdtest_pattern(given)
    builder.description, builder.lacks = "Imported from mdtest.", lacks
    builder.notes = list(dict.fromkeys(notes))
    builder.ranks = DEFAULT_RANKS if ranks is None else ranks
    builder.seed = given_seed if seed is None else seed
    return builder.build("mdtest")
