"""The setting of an IOR test, from its command line, its Options and its hints."""

import re
from dataclasses import dataclass
from posixpath import dirname

from iotwin.features.tune.ior_results.scanner import IorTest, number
from iotwin.support.errors import InputError
from iotwin.support.units import parse_size, size_literal

# Options that change what is measured: our name, IOR's letter, and its names in -O and in JSON.
_SWITCHES = (
    ("collective", "c", ("collective",)),
    ("file_per_process", "F", ("fileperproc",)),
    ("fsync", "e", ("fsync",)),
    ("fsync_per_write", "Y", ("fsyncperwrite",)),
    ("reorder", "CZ", ("reordertasks", "reordertasksconstant", "reordertasksrandom")),
    ("random", "z", ("randomoffset",)),
    ("direct", "B", ("useo_direct", "posix.odirect")),
    ("unique_dir", "u", ("uniquedir",)),
    ("existing_file", "E", ("useexistingtestfile",)),
    ("check_read", "R", ("checkread",)),
    ("barriers", "g", ("intratestbarriers",)),
)
# These are named only when they are on.
_RARE_SWITCHES = (
    ("reorder_randomly", "Z", ("reordertasksrandom",)),
    ("file_view", "V", ("usefileview",)),
    ("preallocate", "p", ("preallocate",)),
    ("strided_type", "S", ("usestrideddatatype",)),
)
_VALUED_LETTERS = {"-l": "datapackettype", "-J": "setalignment", "-f": "script", "-s": "s"}
_VALUES = {"datapackettype": "data", "setalignment": "alignment"}
_PLAIN_LETTERS = "cCeEFgkKmpqrRSuvwWxyYzZBHV"
_STRIPING = {
    "stripe_count": ("striping_factor", "stripecount", "beegfsnumtargets", "beegfs.numtargets"),
    "stripe_size": ("striping_unit", "stripesize", "beegfschunksize", "beegfs.chunksize"),
}
_QUIET = (
    "showhints",
    "hintsfilename",
    "odirect",
    "stripecount",
    "stripesize",
    "numtargets",
    "chunksize",
)
_FAMILY_WORDS = (
    ("file_per_process", "access", "file-per-process"),
    ("collective", "access", "collective"),
    ("collective", "type", "collective"),
    ("random", "ordering in a file", "random"),
    ("reorder", "ordering inter file", "constant"),
    ("reorder", "ordering inter file", "random"),
    ("reorder_randomly", "ordering inter file", "random"),
)


@dataclass(frozen=True)
class IorSetting:
    """`counts` holds nodes, ranks, stripe_count and stripe_size where known."""

    counts: dict[str, int]
    options: dict[str, str]
    bytes_per_rank: int | None
    # Of the test file.
    directory: str
    is_scripted: bool


def setting_of(test: IorTest) -> IorSetting:
    given, first = test.options, test.results[0]
    letters, words = _command_line(test.command)
    stated = words | {key.lower(): value for key, value in given.items()}
    options = {
        name: "true"
        for name, flags, keys in _SWITCHES + _RARE_SWITCHES
        if letters & {*flags} or any(stated.get(key, "0") not in ("0", "") for key in keys)
    }
    options |= {name: "true" for name, key, word in _FAMILY_WORDS if word in given.get(key, "")}
    if test.is_unsynced:
        options = {name: on for name, on in options.items() if not name.startswith("fsync")}
    if given:
        options = {name: "false" for name, _, _ in _SWITCHES} | options
    options |= {name: words[key] for key, name in _VALUES.items() if words.get(key)}
    block, transfer = _kibibytes(first.get("block(KiB)")), _kibibytes(first.get("xfer(KiB)"))
    summary = next(iter(test.summary.values()), {})
    block = (
        _whole(given.get("blockSize") or summary.get("blksiz") or _exact(given, "blocksize"))
        or block
        or _printed_size(given, "blocksize")
    )
    transfer = _whole(given.get("transferSize") or _exact(given, "xfersize")) or transfer
    transfer = transfer or _printed_size(given, "xfersize")
    ranks = _whole(given.get("tasks") or given.get("clients") or first.get("numTasks"))
    segments = _whole(given.get("segments") or given.get("segmentCount") or summary.get("segcnt"))
    if not segments and "script" not in words:
        segments = _whole(words.get("s"))
    if not segments and block and ranks and (whole := _printed_size(given, "aggregate filesize")):
        segments = round(whole / block / ranks)
    deadlines = ("stonewallingTime", "deadlineForStonewall", "Using stonewalling")
    described = {
        "api": given.get("api", "").partition(" ")[0].lower(),
        "transfer": transfer and size_literal(transfer),
        "capacity": _capacity(given.get("Capacity") or given.get("FS", "")),
        "segments": segments,
        "deadline": _whole(next(filter(None, map(given.get, deadlines)), None)),
        "hints": ",".join(
            f"{key}={value}"
            for key, value in sorted(test.passed_hints.items())
            if key not in ("striping_factor", "striping_unit")
        ),
    }
    options |= {name: str(value) for name, value in described.items() if value}
    options |= {
        key: value for key, value in words.items() if "." in key and not key.endswith(_QUIET)
    }

    counts = {"ranks": ranks, "nodes": _whole(given.get("nodes"))}
    per_node = re.search(r"(\d+) per node", given.get("clients", ""))
    density = _whole(per_node[1] if per_node else given.get("clients per node"))
    if not counts["nodes"] and counts["ranks"] and density:
        counts["nodes"] = -(-counts["ranks"] // density)
    # Before 3.2, IOR prints the striping that it was told to set.
    printed = {"stripecount": "stripe count", "stripesize": "Lustre stripe size"}
    words = {name: given[key] for name, key in printed.items() if key in given} | words
    known = words | test.passed_hints | test.returned_hints
    if known.get("romio_filesystem_type", "").startswith(("UFS", "NFS")):
        # These drivers echo striping hints without applying them.
        known = words
    for name, endings in _STRIPING.items():
        values = [value for key, value in known.items() if key.endswith(endings)]
        counts[name] = _size(values[-1]) if values else None
    return IorSetting(
        {name: count for name, count in counts.items() if count},
        options,
        block * segments if block and segments else None,
        dirname(given.get("test filename") or given.get("testFileName", "")),
        "script" in words,
    )


def _command_line(command: str) -> tuple[set[str], dict[str, str]]:
    """The letters of switches, and `-O` directives and long options in lower case."""
    letters: set[str] = set()
    words: dict[str, str] = {}
    arguments = command.split()[1:]
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if previous == "-O" or argument.startswith(("--", "-O")):
            for directive in argument.removeprefix("-O").lstrip("-=").split(","):
                key, _, value = directive.partition("=")
                words[key.lower()] = value or "1"
        elif previous.startswith("--") and "=" not in previous and not argument.startswith("-"):
            words[previous[2:].lower()] = argument
        elif previous in _VALUED_LETTERS and not argument.startswith("-"):
            words[_VALUED_LETTERS[previous]] = argument
        elif argument[:2] in _VALUED_LETTERS:
            words[_VALUED_LETTERS[argument[:2]]] = argument[2:].lstrip("=")
        elif switches := re.match(rf"-([{_PLAIN_LETTERS}]+)", argument):
            letters |= {*switches[1]}
    return letters, words


def _whole(text: str | None) -> int | None:
    value = number((text or "").partition(" ")[0])
    return round(value) if value and value >= 1 else None


def _exact(options: dict[str, str], key: str) -> str:
    """Only a size in bytes is printed without rounding."""
    return options[key] if options.get(key, "").endswith("bytes") else ""


def _printed_size(options: dict[str, str], key: str) -> int | None:
    return _size(options.get(key, "").removesuffix("ytes"))


def _kibibytes(text: str | None) -> int | None:
    value = number(text)
    return round(value * 1024) if value else None


def _size(text: str) -> int | None:
    try:
        return parse_size(text)
    except InputError:
        return None


def _capacity(text: str) -> str:
    """IOR does not name the file system, but its rough size tells one from another."""
    amount, unit, *_ = *text.split(), "", ""
    value = number(amount)
    return f"{float(f'{value:.2g}'):g}{unit}" if value else ""
