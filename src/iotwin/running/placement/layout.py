"""The placement that a user asks for, and the layout that one file has."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from iotwin.support.errors import InputError
from iotwin.support.units import format_bytes

ALL_TARGETS = -1
MAX_TARGETS = 65_535
# Begins the name of a file that is made only to see which layout it gets.
PROBE = ".iotwin-layout-probe"


@dataclass(frozen=True)
class Placement:
    """For all the files of a run; it overrides a family's `place`.

    With `targets`, files take `target_count` of them in turn from position `start_target`.
    Without, `start_target` is the file system's own number of a target.
    """

    stripes: int | None = None
    stripe_size: int | None = None
    start_target: int | None = None
    targets: Sequence[str] = ()
    target_count: int | None = None
    # What relative directories among the targets are relative to.
    base: Path = Path()

    def directory_of(self, target: str) -> Path:
        return (self.base / Path(target).expanduser()).resolve()


@dataclass(frozen=True)
class Layout:
    """Wanted or observed. None and () leave the choice to the file system, or are unknown."""

    stripes: int | None = None
    stripe_size: int | None = None
    targets: tuple[str, ...] = ()
    # Observed on Lustre, where a pool is wanted by giving its name as the target.
    pool: str = ""

    def fulfils(self, wanted: "Layout") -> bool:
        return (
            wanted.stripes in (None, ALL_TARGETS, self.stripes)
            and wanted.stripe_size in (None, self.stripe_size)
            and wanted.targets[:1] in ((), self.targets[:1], (self.pool,))
        )

    def __str__(self) -> str:
        parts = [] if self.stripes is None else [f"stripe count {self.stripes}"]
        if self.stripe_size is not None:
            parts.append(f"stripe size {format_bytes(self.stripe_size)}")
        if self.targets:
            parts.append(f"first target {self.targets[0]}")
        return ", ".join(parts) or "the default layout"


class Striper(Protocol):
    """One kind of file system. A refusal by the file system is an OSError."""

    name: str
    # Layouts that a directory's default gave are read back for this many files.
    most_observed: int

    def is_target(self, text: str) -> bool:
        """Whether this names one of its own targets, rather than a directory."""

    def check(self, wanted: Layout) -> None:
        """Raises InputError for what is known to be impossible."""

    def set_default(self, directory: Path, wanted: Layout) -> None:
        """Of the files made there from now on; `wanted` names no target."""

    def create(self, path: Path, wanted: Layout) -> None:
        """Makes a new, empty file."""

    def read(self, path: Path) -> Layout: ...


def expand_targets(given: Iterable[str | int]) -> list[str]:
    """Numbers may come as lists and ranges, such as 0-47,96."""
    targets: list[str] = []
    for text in map(str, given):
        if not re.fullmatch(r" *[0-9]{1,9}(-[0-9]{1,9})?( *, *[0-9]{1,9}(-[0-9]{1,9})?)* *", text):
            if not text.strip() or "\0" in text:
                raise InputError("a target's name is empty or not text")
            # The slash of "t0/" stays, since it tells a directory from a pool.
            targets.append(text.rstrip("/") if "/" in text.rstrip("/") else text)
            continue
        for part in text.split(","):
            first, _, last = part.partition("-")
            numbers = range(int(first), int(last or first) + 1)
            if not 0 < len(numbers) <= MAX_TARGETS - len(targets):
                raise InputError(f"'{part}' must ascend, and give up to {MAX_TARGETS:,} targets")
            targets += map(str, numbers)
    for target, count in Counter(targets).most_common(1):
        if count > 1:
            raise InputError(f"the target '{target}' is listed twice")
    return targets
