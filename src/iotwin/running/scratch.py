"""The fresh directories in which one run works."""

import re
import secrets
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.plan.plan import Plan
from iotwin.running import run_directory
from iotwin.running.handover import Handover, external_files
from iotwin.support.errors import InputError, did_you_mean, os_errors_as
from iotwin.support.paths import local


@dataclass
class Scratch:
    """`roots` maps each bound root to the run's directory there; "" is the plain --dir."""

    roots: dict[str, Path]
    failed: bool = False
    # After the run: directories that still hold its files, and others' files found among them.
    kept: list[Path] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)

    def directory_of(self, root: str) -> Path:
        return self.roots.get(root, self.roots[""])

    def remove(self, directory: Path) -> None:
        """Files that will not go must not cost the run its results."""
        try:
            self.foreign += run_directory.remove(directory)
        except OSError:
            self.kept.append(directory)


def named_roots(plan: Plan) -> set[str]:
    every = plan.all_files + plan.sought
    return {root for files in every if files.family.root for root in files.roots}


def refuse_unused_roots(directories: Mapping[str, Path], used: set[str]) -> None:
    for name in directories.keys() - used - {""}:
        raise InputError(
            f"no file has the root '{name}'", place="--dir", remedy=did_you_mean(name, used)
        )


def check_roots(plan: Plan, directories: Mapping[str, Path]) -> None:
    """Refuse names that the Workload does not use, and paths that MPI-IO would misread."""
    if "" not in directories:
        raise InputError(
            "no plain directory is given",
            place="--dir",
            remedy="Add --dir PATH, or ./a=b for a path that looks like NAME=PATH.",
        )
    refuse_unused_roots(directories, named_roots(plan))
    for directory in directories.values():
        local(directory)

    if any(family.opens_collectively for family in plan.program.families):
        for directory in (path for path in directories.values() if ":" in str(path.resolve())):
            raise InputError(
                "MPI-IO takes what precedes a colon for a driver's name",
                place=directory,
                remedy="Choose a directory without a colon in its path.",
            )


def bytes_by_directory(plan: Plan, directories: Mapping[str, Path]) -> Counter[Path]:
    sizes: Counter[Path] = Counter()
    for root, size in plan.disk_bytes_by_root().items():
        sizes[directories.get(root, directories[""])] += size
    return sizes


@contextmanager
def scratch_for(
    plan: Plan, directories: Mapping[str, Path], *, keep: bool, token: str | None
) -> Iterator[Scratch]:
    """Makes the run's directories, and afterwards removes them.

    Launches with one `token` share their directories. The last to leave removes them, unless
    one has published files that no other has read yet.
    """
    for files in external_files(plan) if token is None else ():
        raise InputError(
            f"'{files.paths[0]}' is to come from another launch, but no --token names it",
            place=files.family.place,
            remedy="Give both launches the same --token and --dir.",
        )
    if token is not None and not re.fullmatch(r"[\w.-]{1,100}", token):
        raise InputError("use up to 100 letters, digits and . - _", place="--token")
    name = run_directory.PREFIX + (token or secrets.token_hex(4))
    scratch = Scratch({root: path.resolve() / name for root, path in directories.items()})
    paths: dict[Path, list[str]] = {directory: [] for directory in scratch.roots.values()}
    for root, path in (*plan.own_names, *plan.own_outlines):
        paths[scratch.directory_of(root)].append(path)
        # The command restarts itself in UTF-8, which a program that imports iotwin cannot.
        if not path.isascii() and sys.getfilesystemencoding() != "utf-8":
            remedy = "Start Python with -X utf8, or in a UTF-8 locale."
            raise InputError("this locale cannot spell the name", place=path, remedy=remedy)

    claims: dict[Path, run_directory.Claim] = {}
    handover = None
    finished = False
    try:
        for directory, own in paths.items():
            claims[directory] = _enter(directory, own, shared=token is not None)
        with _writing_to(scratch.roots[""]):
            if token is not None:
                handover = Handover(plan, [scratch.roots[""], *paths], secrets.token_hex(8))
                handover.begin()
            for root, path in plan.directories:
                (scratch.directory_of(root) / path).mkdir(parents=True, exist_ok=True)
        yield scratch
        finished = not scratch.failed
    finally:
        if handover is not None:
            handover.end(succeeded=finished)
        for claim in claims.values():
            claim.release(kept=keep)
        _leave(scratch, list(claims), handover, shared=token is not None)


def _leave(scratch: Scratch, own: list[Path], handover: Handover | None, *, shared: bool) -> None:
    directories = own
    if handover is not None:
        if run_directory.is_in_use(scratch.roots[""]) or handover.is_awaited():
            scratch.kept += own
            return
        directories = handover.close()
    elif shared:
        # The launch was refused on its way in; other launches' files stay.
        directories = [path for path in own if len(run_directory.claims(path)) == 1]
    for directory in directories:
        if run_directory.is_kept(directory):
            scratch.kept.append(directory)
        elif run_directory.claims(directory):
            scratch.remove(directory)


def _writing_to(directory: Path) -> AbstractContextManager[None]:
    remedy = "Give --dir a writable directory with free space."
    return os_errors_as(InputError, "cannot be written", directory.parent, remedy)


def _enter(directory: Path, paths: list[str], *, shared: bool) -> run_directory.Claim:
    with _writing_to(directory):
        directory.mkdir(parents=True, exist_ok=shared)
        if not run_directory.claims(directory) and any(directory.glob("[!.]*")):
            raise InputError("holds files that iotwin did not create", place=directory)
        try:
            return run_directory.claim(directory, paths)
        except OSError:
            if not shared:
                directory.rmdir()
            raise
