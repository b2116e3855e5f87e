"""Writing results atomically, and never over what is already there."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from iotwin.support.errors import InputError, RunError, os_errors_as
from iotwin.support.paths import local

# Lists, one to a line, what iotwin put into an output directory.
INVENTORY = ".iotwin-files"


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output file before the work for it starts."""
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError("is also an input", place=path, remedy="Choose another output.")
    if path.exists() and not path.is_file():
        raise InputError("is not a regular file", place=path, remedy="Name a file to write.")
    _check_place(path, force)


def write_output(path: Path, content: str | bytes, *, force: bool) -> None:
    """Write a file whole or not at all."""
    with output_file(path, force=force) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def output_file(path: Path, *, force: bool) -> Iterator[Path]:
    """Yield a draft's path, whose file takes the place of `path` if the block succeeds."""
    check_output(path, force=force)
    draft = _sibling(path, "draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        _check_place(path, force)
        draft.replace(path)
    except OSError as error:
        raise RunError(f"cannot be written: {error.strerror or error}", place=path) from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def check_output_directory(path: Path, *, force: bool) -> None:
    """Refuse an output directory that holds anything but, with `force`, iotwin's own output."""
    if path.is_dir() and not any(path.iterdir()):
        _check_place(path, force=True)
        return
    _check_place(path, force)
    if not os.path.lexists(path):
        return
    inventory = path / INVENTORY
    own = {INVENTORY, *inventory.read_text().splitlines()} if inventory.is_file() else set()
    foreign = sorted(_contents(path) - own) if path.is_dir() else [path.name]
    if foreign:
        raise InputError(
            f"holds '{foreign[0]}', which iotwin did not create",
            place=path,
            remedy="Choose another output; --force replaces only iotwin's own.",
        )


@contextmanager
def output_directory(path: Path, *, force: bool) -> Iterator[Path]:
    """Yield a draft directory, which takes the place of `path` if the block succeeds."""
    check_output_directory(path, force=force)
    path = path.resolve()
    draft = _sibling(path, "draft")
    with os_errors_as(InputError, "cannot be written", path):
        draft.mkdir(parents=True)
    try:
        yield draft
        _publish_or_keep(draft, path, force)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _publish_or_keep(draft: Path, path: Path, force: bool) -> None:
    try:
        _publish(draft, path, force)
    except InputError as error:
        beside = draft.rename(path.with_name(f"{path.name[:200]}.new-{secrets.token_hex(2)}"))
        error.remedy = f"The output is in {beside} instead."
        raise


def _publish(draft: Path, path: Path, force: bool) -> None:
    """Move a finished directory into place."""
    (draft / INVENTORY).write_text("".join(f"{name}\n" for name in sorted(_contents(draft))))
    check_output_directory(path, force=force)
    if path.is_dir() and any(path.iterdir()):
        old = path.rename(_sibling(path, "old"))
        draft.rename(path)
        shutil.rmtree(old)
    else:
        draft.replace(path)


def _contents(directory: Path) -> set[str]:
    return {str(entry.relative_to(directory)) for entry in directory.rglob("*")}


def _sibling(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name[:100]}.{role}-{secrets.token_hex(4)}")


def _check_place(path: Path, force: bool) -> None:
    if os.path.lexists(local(path)) and not force:
        raise InputError(
            "already exists", place=path, remedy="Choose another name, or give --force."
        )
    parent = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise InputError(f"cannot be written: {parent} is not a writable directory", place=path)
