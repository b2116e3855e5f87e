"""Why a job's I/O took longer or less long than before."""

from collections.abc import Callable, Sequence
from typing import Any

from iotwin.features.diagnose.change import Change, Habits
from iotwin.page.blocks import Block, Section, Table, Toned
from iotwin.support.units import format_bytes, format_rate, format_seconds

_HABITS: Sequence[tuple[str, str, Callable[[Any], str]]] = (
    ("Slowest rank reads for", "read_seconds", format_seconds),
    ("Slowest rank writes for", "write_seconds", format_seconds),
    ("Slowest rank opens and closes for", "metadata_seconds", format_seconds),
    ("Bytes over the slowest rank's time", "bytes_per_second", format_rate),
    ("Calls that reach the file system", "calls", "{:,}".format),
    ("Mean size of file system calls", "mean_size", format_bytes),
    ("Collective share of MPI-IO calls", "collective_share", "{:.0%}".format),
    ("Syncs", "syncs", "{:,}".format),
    ("Stripes of the busiest file", "stripes", "{:,}".format),
)


def change_sentence(change: Change) -> Toned:
    before, after = change.before.io_seconds, change.after.io_seconds
    times = f"from {format_seconds(before)} to {format_seconds(after)}"
    if not change.direction:
        return Toned(f"The slowest rank's I/O time is about the same: {times}.")
    fell = change.direction < 0
    text = f"The slowest rank's I/O time {'fell' if fell else 'rose'} {times}"
    if change.cause is None:
        text += ". No finding explains it: look to the amounts below, or to the storage's load."
    else:
        text += f", chiefly as this {'eased' if fell else 'set in'}: "
        text += f"{change.cause.title} ({change.cause.kind}). In {'A' if fell else 'B'}: "
        text += change.cause.evidence
    return Toned(text, "good" if fell else "bad")


def change_section(change: Change) -> Section:
    blocks: list[Block] = [change_sentence(change)]
    if change.losses:
        rows = [
            (kind, format_seconds(before or None), format_seconds(after or None))
            for kind, (before, after) in change.losses.items()
        ]
        blocks.append(Table(("Seconds lost to", "A", "B"), rows))
    habits = [(title, *_shown(change.habits, name, show)) for title, name, show in _HABITS]
    if differing := [row for row in habits if row[1] != row[2]]:
        blocks.append(Table(("What differs", "A", "B"), differing))
    return Section("Before and after", blocks)


def _shown(sides: Sequence[Habits], name: str, show: Callable[[Any], str]) -> list[str]:
    return ["-" if (value := getattr(side, name)) is None else show(value) for side in sides]


def change_json(change: Change) -> dict[str, Any]:
    return {
        "cause": None if change.cause is None else change.cause.kind,
        "seconds_lost": [
            {"kind": kind, "a": before, "b": after}
            for kind, (before, after) in change.losses.items()
        ],
    }
