"""Gives a run's files their layouts, and reads back what they got."""

import secrets
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import islice
from pathlib import Path

import polars as pl

from iotwin.plan.plan import Plan
from iotwin.running import run_directory
from iotwin.running.placement.assignment import Assignment, File, own_files, striper_for
from iotwin.running.placement.layout import PROBE, Layout, Placement, Striper
from iotwin.running.scratch import Scratch
from iotwin.support.errors import InputError, os_errors_as
from iotwin.support.grouping import grouped
from iotwin.support.text import legible

_COLUMNS: dict[str, pl.DataType] = {
    "family": pl.String(),
    "file_index": pl.Int64(),
    "path": pl.String(),
    "stripe_count": pl.Int64(),
    "stripe_size": pl.Int64(),
    "targets": pl.List(pl.String),
}


def can_stripe(directory: Path) -> bool:
    return striper_for(directory) is not None


def bytes_by_target(assignment: Assignment, placement: Placement) -> dict[Path, int]:
    sizes: Counter[str] = Counter()
    for file in assignment.files:
        sizes[file.wanted.targets[0]] += file.size
    return {placement.directory_of(target): size for target, size in sizes.items()}


class Placer(ExitStack):
    """Leaving the context removes what it made in directories that serve as targets."""

    def __init__(self, plan: Plan, scratch: Scratch, *, keep: bool) -> None:
        super().__init__()
        self._plan, self._scratch, self._keep = plan, scratch, keep
        self._stripers = {path: striper_for(path) for path in scratch.roots.values()}
        self._layouts: dict[tuple[str, str], Layout] = {}

    def place(
        self, assignment: Assignment, placement: Placement, on_made: Callable[[Path], None]
    ) -> None:
        """`on_made` hears of each directory outside the scratch, before it exists."""
        if assignment.default is not None:
            self._set_defaults(assignment.default)
        elif assignment.in_directories:
            for files in grouped(assignment.files, lambda file: file.wanted.targets[0]):
                target = files[0].wanted.targets[0]
                home = placement.directory_of(target)
                on_made(directory := home / (run_directory.PREFIX + secrets.token_hex(4)))
                self._link(files, target, directory)
        else:
            for file in assignment.files:
                directory = self._scratch.directory_of(file.root)
                striper = self._stripers[directory]
                assert striper is not None
                with _asking(striper, file.wanted, directory):
                    striper.create(directory / file.path, file.wanted)
                    found = _confirm(striper, directory / file.path, file.wanted)
                self._layouts[file.root, file.path] = found

    def _set_defaults(self, wanted: Layout) -> None:
        roots = {root for files in own_files(self._plan) for root in files.roots}
        for directory in set(map(self._scratch.directory_of, roots)):
            striper = self._stripers[directory]
            assert striper is not None
            # On Lustre and BeeGFS a directory inherits a default only as it is made.
            folders = {directory} | {
                directory / folder
                for root, path in self._plan.directories
                if self._scratch.directory_of(root) == directory
                for folder in (Path(path), *Path(path).parents)
            }
            probe = directory / f"{PROBE}-{secrets.token_hex(4)}"
            with _asking(striper, wanted, directory):
                for folder in sorted(folders):
                    striper.set_default(folder, wanted)
                probe.touch(exist_ok=False)
                try:
                    _confirm(striper, probe, wanted)
                finally:
                    probe.unlink()

    def _link(self, files: list[File], target: str, directory: Path) -> None:
        with os_errors_as(InputError, "cannot be written", directory.parent):
            directory.mkdir()
            self.callback(self._leave, directory)
            claim = run_directory.claim(directory, (file.path for file in files))
            self.callback(claim.release, kept=self._keep)
            for file in files:
                (real := directory / file.path).parent.mkdir(parents=True, exist_ok=True)
                real.touch(exist_ok=False)
                (self._scratch.directory_of(file.root) / file.path).symlink_to(real)
                self._layouts[file.root, file.path] = Layout(1, None, (target,))

    def _leave(self, directory: Path) -> None:
        if self._keep:
            self._scratch.kept.append(directory)
        else:
            self._scratch.remove(directory)

    def observe(self) -> pl.DataFrame | None:
        """After the run: a row for each file whose layout is known."""
        stripers = list(filter(None, self._stripers.values()))
        if not stripers and not self._layouts:
            return None
        named = [
            (files, index, root, path)
            for files in own_files(self._plan)
            for index, root, path in zip(
                files.use.index.tolist(), files.roots, files.paths, strict=True
            )
        ]
        unread = (file[2:] for file in named if file[2:] not in self._layouts)
        for root, path in islice(unread, min((s.most_observed for s in stripers), default=0)):
            directory = self._scratch.directory_of(root)
            if (striper := self._stripers[directory]) is not None:
                # The steps may have removed the file.
                with suppress(OSError):
                    self._layouts[root, path] = striper.read(directory / path)
        rows = {
            (family.name, index): (path, found.stripes, found.stripe_size, list(found.targets))
            for files, index, root, path in named
            if (found := self._layouts.get((root, path))) is not None
            for family in files.families
        }
        listed = legible([key + row for key, row in rows.items()])
        return pl.DataFrame(listed, _COLUMNS, orient="row")


def _asking(striper: Striper, wanted: Layout, directory: Path) -> AbstractContextManager[None]:
    remedy = "Check that the targets exist, and that the site lets users set layouts."
    return os_errors_as(InputError, f"{striper.name} refused {wanted}", directory.parent, remedy)


def _confirm(striper: Striper, path: Path, wanted: Layout) -> Layout:
    """Several ways of setting a layout report success and do nothing."""
    found = striper.read(path)
    if not found.fulfils(wanted):
        raise InputError(
            f"{striper.name} was asked for {wanted}, but gave {found}",
            place=path.parent.parent,
            remedy="It may have fewer targets than that, or some that are full or offline.",
        )
    return found
