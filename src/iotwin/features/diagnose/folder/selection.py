"""The filters that choose among a folder's jobs."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from iotwin.features.diagnose.folder.entries import Entry
from iotwin.features.diagnose.folder.file_systems import Part
from iotwin.support.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Filtered:
    """What one filter did to the jobs that the earlier ones had kept."""

    flag: str
    value: str
    left_out: int


@dataclass(frozen=True)
class Selection:
    """A job must pass every filter, and matches one through any of its patterns."""

    users: Sequence[str] = ()
    programs: Sequence[str] = ()
    file_systems: Sequence[str] = ()
    since: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        first, beyond = self._window()
        if first >= beyond:
            raise InputError(f"{self.since} is later than --until {self.until}", place="--since")

    def apply(self, entries: Sequence[Entry]) -> tuple[list[Entry], list[Filtered]]:
        kept, filtered = list(entries), []
        for flag, value, passes in self._filters():
            before, kept = len(kept), list(filter(passes, kept))
            filtered.append(Filtered(flag, value, before - len(kept)))
        return [replace(entry, counted=self._parts(entry)) for entry in kept], filtered

    def cautions(self, entries: Sequence[Entry]) -> Iterator[str]:
        """A misspelt name must not pass for a user or a program without faults."""
        for flag, patterns, names_of in self._by_name():
            names = {name for entry in entries for name in names_of(entry) if name}
            for pattern in patterns:
                if names and not _matches([pattern], *names):
                    yield f"No log matches {flag} {pattern}. {did_you_mean(pattern, names)}"

    def _by_name(self) -> list[tuple[str, Sequence[str], Callable[[Entry], Sequence[str]]]]:
        return [
            ("--user", self.users, lambda entry: (entry.user, str(entry.user_id))),
            ("--program", self.programs, lambda entry: (entry.job.program,)),
            (
                "--file-system",
                self._mounts(),
                lambda entry: [name for part in entry.parts for name in (part.mount, part.type)],
            ),
        ]

    def _filters(self) -> Iterator[tuple[str, str, Callable[[Entry], bool]]]:
        for flag, patterns, names_of in self._by_name():
            if patterns:
                yield flag, ", ".join(patterns), _named(patterns, names_of)
        first, beyond = self._window()
        if self.since is not None:
            yield "--since", self.since, lambda one: bool(one.started and one.started >= first)
        if self.until is not None:
            yield "--until", self.until, lambda one: bool(one.started and one.started < beyond)

    def _mounts(self) -> list[str]:
        return [pattern.rstrip("/") or pattern for pattern in self.file_systems]

    def _parts(self, entry: Entry) -> Sequence[Part]:
        mounts = self._mounts() or ["*"]
        return [part for part in entry.parts if _matches(mounts, part.mount, part.type)]

    def _window(self) -> tuple[datetime, datetime]:
        first = datetime.min if self.since is None else _span(self.since, "--since")[0]
        return first, datetime.max if self.until is None else _span(self.until, "--until")[1]


def _matches(patterns: Sequence[str], *names: str) -> bool:
    return any(name == one or fnmatchcase(name, one) for one in patterns for name in names)


def _named(
    patterns: Sequence[str], names_of: Callable[[Entry], Sequence[str]]
) -> Callable[[Entry], bool]:
    return lambda entry: _matches(patterns, *names_of(entry))


def _span(text: str, flag: str) -> tuple[datetime, datetime]:
    """The first moment of a year, month, day or second, and the first beyond it, in local time."""
    try:
        if re.fullmatch(r"\d{4}(-\d\d)?", text):
            first = datetime.fromisoformat(f"{text}-01-01"[:10])
            return first, (first + timedelta(366 if len(text) == 4 else 31)).replace(day=1)
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            first = datetime.fromisoformat(text)
            return first, first + timedelta(1)
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text):
            first = datetime.fromisoformat(text).astimezone().replace(tzinfo=None)
            return first, first + timedelta(seconds=1)
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"'{text}' is not a date with the year first",
        place=flag,
        remedy="Write a year, month, day or time: 2026, 2026-03, 2026-03-14 or 2026-03-14T09:30.",
    )
