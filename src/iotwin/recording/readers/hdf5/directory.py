"""A trace's directory: one file for each process, in numbered subdirectories."""

from collections.abc import Iterator
from pathlib import Path

TRACE_ENDING = ".h5trace"
DECLINED_ENDING = ".declined"


def _own_files(path: Path, ending: str) -> Iterator[Path]:
    yield from path.glob(f"[0-9][0-9]/*{ending}")
    yield from path.glob(f"*{ending}")


def is_trace(path: Path) -> bool:
    """Whether this is a trace's directory, or the file of one process."""
    if path.is_dir():
        return any(_own_files(path, TRACE_ENDING))
    return path.suffix == TRACE_ENDING and path.is_file()


def process_files(path: Path) -> list[Path]:
    return sorted(_own_files(path, TRACE_ENDING)) if path.is_dir() else [path]


def declined_reasons(path: Path) -> list[str]:
    """Why the connector could not trace some processes, each reason once."""
    notes = _own_files(path, DECLINED_ENDING)
    return sorted({note.read_text(errors="replace").strip()[:300] for note in notes})


def written_files(path: Path) -> list[Path]:
    """All that the connector put into a directory."""
    return [*_own_files(path, TRACE_ENDING), *_own_files(path, DECLINED_ENDING)]
