"""Writing results whole or not at all, and never over what is already there.

A command checks each output before its work, and writes it afterwards. What finds its place taken
by then is kept beside it, as NAME.new-*. A link is followed, and stays a link.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from iotwin.support.errors import InputError, RunError, os_errors_as
from iotwin.support.inventory import entries, refuse_others_files, write_inventory
from iotwin.support.overlaps import confirm_output, note_output
from iotwin.support.paths import local


def check_output(
    path: Path, *, force: bool, inputs: Iterable[Path] = (), role: str = "the output"
) -> None:
    """Refuse an output file before the work for it starts. No two roles may share a path."""
    note_output(path, role, is_directory=False, inputs=inputs)
    _check_file(path, force)


def write_output(path: Path, content: str | bytes, *, force: bool) -> None:
    if isinstance(content, str):
        content = content.encode(errors="surrogateescape")
    with output_file(path, force=force) as draft:
        draft.write_bytes(content)


@contextmanager
def output_file(path: Path, *, force: bool) -> Iterator[Path]:
    """Yield a draft's path, whose file takes the place of `path` if the block succeeds."""
    place = _real(local(path))
    draft = _draft_in(place.parent)
    try:
        with os_errors_as(RunError, "cannot be written", path):
            place.parent.mkdir(parents=True, exist_ok=True)
            # What replaces a private file is never readable by others.
            draft.touch(0o600 if place.is_file() else 0o666)
            yield draft
            _sync(draft)
            _publish_or_keep(_publish_file, draft, path, force)
    finally:
        with suppress(OSError):
            draft.unlink()


def check_output_directory(path: Path, *, force: bool) -> None:
    """Refuse an output directory that holds anything but, with `force`, iotwin's own output."""
    note_output(path, "the output directory", is_directory=True, inputs=())
    _check_directory(path, force)


@contextmanager
def output_directory(path: Path, *, force: bool) -> Iterator[Path]:
    """Yield a draft directory, whose files become those of `path` if the block succeeds."""
    place = _real(local(path))
    # One that exists may be a mount point, into which nothing can be renamed from outside.
    draft = _draft_in(place if place.is_dir() and _is_writable(place) else place.parent)
    with os_errors_as(InputError, "cannot be written", path):
        draft.mkdir(parents=True)
    try:
        with os_errors_as(RunError, "cannot be written", path):
            yield draft
            write_inventory(draft)
            _publish_or_keep(_publish_directory, draft, path, force)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def is_taken(path: Path) -> bool:
    """Whether anything but an empty directory is there."""
    return bool(entries(path)) if path.is_dir() else os.path.lexists(path)


def room_beside(path: Path) -> Path:
    """The directory that holds an output; or else the output itself, if only that is writable."""
    place = _real(path)
    return place if place.is_dir() and not _is_writable(place.parent) else place.parent


def spare_name(path: Path, role: str) -> Path:
    """NAME.role-*, for what must not be lost but cannot take the place of `path`."""
    stem = os.fsdecode(os.fsencode(_real(path).name)[:200])
    return room_beside(path) / f"{stem}.{role}-{secrets.token_hex(3)}"


def move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Renames each; or, if one fails or a signal comes, none."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.rename(source)
        raise


def _publish_or_keep(
    publish: Callable[[Path, Path, bool], None], draft: Path, path: Path, force: bool
) -> None:
    try:
        confirm_output(path)
        with os_errors_as(InputError, "cannot be written", path):
            publish(draft, path, force)
    except InputError as error:
        beside = shutil.move(draft, spare_name(path, "new"))
        error.remedy = f"Nothing is lost: the new output is in {beside} instead."
        raise


def _publish_file(draft: Path, path: Path, force: bool) -> None:
    _check_file(path, force)
    if (place := _real(path)).exists() and force:
        with suppress(OSError):
            os.chown(draft, -1, place.stat().st_gid)
        with suppress(OSError):
            shutil.copymode(place, draft)
        draft.replace(place)
        return
    try:
        # Unlike a rename, this fails if a rival has come since the check.
        place.hardlink_to(draft)
    except FileExistsError:
        raise
    except OSError:
        draft.replace(place)


def _publish_directory(draft: Path, path: Path, force: bool) -> None:
    """One that exists stays itself, with its mode, its striping and whoever works in it."""
    _check_directory(path, force)
    if not (place := _real(path)).exists():
        draft.rename(place)
        return
    earlier = entries(place)
    for file in filter(Path.is_file, draft.rglob("*")) if earlier else ():
        _sync(file)
    # Only one of two rivals can make this. A kill leaves the old files in it.
    (old := place / ".iotwin-old").mkdir()
    try:
        if entries(place) != sorted([*earlier, old]) or (earlier and not force):
            raise InputError("was written by something else while this command ran", place=path)
        # The files by which readers know a directory are JSON: they leave first, and arrive last.
        leaving = sorted(earlier, key=lambda one: one.suffix != ".json")
        coming = sorted(entries(draft), key=lambda one: one.suffix == ".json")
        move_all([(x, old / x.name) for x in leaving] + [(x, place / x.name) for x in coming])
        shutil.rmtree(old, ignore_errors=True)
    finally:
        with suppress(OSError):
            old.rmdir()


def _check_file(path: Path, force: bool) -> None:
    if path.exists() and not path.is_file():
        raise InputError("is not a regular file", place=path, remedy="Name a file to write.")
    _check_place(path, force)


def _check_directory(path: Path, force: bool) -> None:
    if os.path.exists(path) and not path.is_dir():
        raise InputError("is not a directory", place=path, remedy="Choose another output.")
    _check_place(path, force or not is_taken(path))
    if path.is_dir():
        refuse_others_files(path)


def _check_place(path: Path, force: bool) -> None:
    if os.path.lexists(local(path)) and not force:
        raise InputError(
            "already exists", place=path, remedy="Choose another name, or give --force."
        )
    place = _real(path)
    folders = [place] if place.is_dir() else place.parents
    if not _is_writable(folder := next(filter(os.path.lexists, folders))):
        raise InputError(f"cannot be written: {folder} is not a writable directory", place=path)


def _is_writable(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _draft_in(folder: Path) -> Path:
    return folder / f".iotwin-draft-{secrets.token_hex(4)}"


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
