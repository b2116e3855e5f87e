"""What the launches that share a directory have offered to each other, and taken.

Each launch writes only files of its own, so this needs neither locks nor agreeing clocks.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iotwin.plan import program as nodes
from iotwin.plan.files import FileSet
from iotwin.plan.plan import Plan
from iotwin.plan.resolver import descendants

# The engine's own markers.
_PUBLISHED = ".iotwin-published"
_FAILED = ".iotwin-failed"
# Offered by a launch that publishes nothing; any launch that reads external files takes it.
_EVERYTHING = ""


def external_files(plan: Plan) -> list[FileSet]:
    return [files for files in plan.files if files.family.origin == "external" and files.paths]


@dataclass(frozen=True)
class Handover:
    """One launch's part. `directories` are all of its run directories, the plain one first."""

    plan: Plan
    directories: list[Path]
    name: str

    @property
    def _ledger(self) -> Path:
        return self.directories[0] / _PUBLISHED / "launches"

    def begin(self) -> None:
        """The offer stands before anything is published, so no consumer can finish unnoticed."""
        (self.directories[0] / _FAILED).unlink(missing_ok=True)
        published = self._published_for_others()
        for files in published:
            markers = self.directories[0] / _PUBLISHED / files.family.marker
            # Left by an earlier attempt, they would announce files that are being rewritten.
            for index in files.use.index[files.use.bytes_read == 0] if markers.exists() else ():
                (markers / str(index)).unlink(missing_ok=True)
        offered = [path for files in published for path in _paths(files, writing=True)]
        if not published and not external_files(self.plan):
            offered = [_EVERYTHING]
        self._record(offered=offered)

    def end(self, *, succeeded: bool) -> None:
        """Notes what was taken; or tells those who wait, and withdraws the offer."""
        with suppress(OSError):
            if not succeeded:
                # Unlike a record, this needs no space, and a full disk may be the failure.
                (self._ledger / f"{self.name}.json").unlink(missing_ok=True)
                (self.directories[0] / _FAILED).touch()
                self._record()
            elif external := external_files(self.plan):
                taken = [path for files in external for path in _paths(files, writing=False)]
                entries = self._entries()
                offered = entries.pop(self.name, {}).get("offered", [])
                self._record(offered=offered, taken=[_EVERYTHING, *taken], taken_from=list(entries))

    def is_awaited(self) -> bool:
        """Whether some launch's files have yet to be read."""
        entries = self._entries()
        left = {name: set(entry["offered"]) for name, entry in entries.items()}
        for entry in entries.values():
            for name in left.keys() & entry.get("taken_from", ()):
                left[name].difference_update(entry["taken"])
        return any(left.values())

    def close(self) -> list[Path]:
        """The directories of all the launches; none if another launch is closing already."""
        listed = (path for entry in self._entries().values() for path in entry["directories"])
        directories = dict.fromkeys([*map(Path, listed), *self.directories])
        try:
            self._ledger.rename(self._ledger.with_name(f"closed-by-{self.name}"))
        except FileNotFoundError:
            return []
        return [path for path in directories if path.name == self.directories[0].name]

    def _published_for_others(self) -> list[FileSet]:
        body = list(descendants(self.plan.program.body))
        spaces = {node.family.space for node in body if isinstance(node, nodes.Publish)}
        awaits = (node for node in body if isinstance(node, nodes.Await))
        spaces -= {node.family.space for node in awaits if node.family.origin != "external"}
        return [files for files in self.plan.files if files.family.space in spaces]

    def _record(self, **lists: list[str]) -> None:
        self._ledger.mkdir(parents=True, exist_ok=True)
        draft = self._ledger / f"{self.name}.draft"
        entry = {"directories": list(map(str, self.directories)), "offered": [], **lists}
        draft.write_text(json.dumps(entry))
        os.replace(draft, draft.with_suffix(".json"))

    def _entries(self) -> dict[str, Any]:
        entries = {}
        with suppress(OSError):
            for path in self._ledger.glob("*.json"):
                with suppress(OSError, ValueError):
                    entries[path.stem] = json.loads(path.read_text())
        return entries


def _paths(files: FileSet, *, writing: bool) -> list[str]:
    """A file that moves no data, such as one that is only awaited, counts on both sides."""
    use = files.use
    own, other = (
        (use.bytes_written, use.bytes_read) if writing else (use.bytes_read, use.bytes_written)
    )
    return [
        path for path, counts in zip(files.paths, (own > 0) | (other == 0), strict=True) if counts
    ]
