"""Where a launch keeps its records, with a list of the directories that it made elsewhere, so
that a later launch can clear up after one that was killed."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from iotwin.running import run_directory
from iotwin.support.errors import RunError, os_errors_as

_PREFIX = ".iotwin-records-"
_MADE = "directories.jsonl"


@contextmanager
def records_directory(workspace: Path) -> Iterator[Path]:
    """Claimed while it is in use, so that `iotwin clean` can tell it from an abandoned one."""
    with ExitStack() as stack:
        with _writing_to(workspace):
            records = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=workspace)).absolute()
            stack.callback(shutil.rmtree, records, ignore_errors=True)
            stack.callback(run_directory.claim(records, ()).release, kept=False)
        yield records


def records_in(workspace: Path) -> list[Path]:
    return sorted(workspace.glob(f"{_PREFIX}*"))


def is_records(directory: Path) -> bool:
    return directory.name.startswith(_PREFIX)


def _writing_to(workspace: Path) -> AbstractContextManager[None]:
    remedy = "Give -o a place that is writable and has free space."
    return os_errors_as(RunError, "the run's records cannot be written", workspace, remedy)


def note_directory(records: Path, made: Path) -> None:
    with _writing_to(records.parent), (records / _MADE).open("a") as listing:
        listing.write(json.dumps(str(made)) + "\n")


def remove_abandoned(workspace: Path) -> None:
    """Only for a workspace in which no launch is under way."""
    for records in records_in(workspace):
        with suppress(OSError, ValueError):
            for line in (records / _MADE).read_text().splitlines():
                made = Path(json.loads(line))
                if made.name.startswith(run_directory.PREFIX) and made.is_dir():
                    run_directory.remove(made)
        shutil.rmtree(records, ignore_errors=True)
