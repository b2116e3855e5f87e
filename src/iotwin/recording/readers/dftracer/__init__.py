"""DFTracer's traces: a file of JSON lines for each process, often compressed."""

from pathlib import Path

_ENDINGS = (".pfw", ".pfw.gz")


def trace_files(path: Path) -> list[Path]:
    """The file, or those in the directory, which are one job's."""
    if path.is_dir():
        found = (one for ending in _ENDINGS for one in path.glob(f"*{ending}"))
        # An unpacked copy may lie beside its original.
        return sorted({one.name.removesuffix(".gz"): one for one in found}.values())
    return [path] * path.name.lower().endswith(_ENDINGS)
