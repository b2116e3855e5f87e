"""`import`. Every module here that defines `IMPORTERS`, a list, adds formats or tools to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from iotwin.support.discovery import collect
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.text import read_text
from iotwin.workload.model import Workload


@dataclass(frozen=True)
class ImportOptions:
    """From -n, --set and --seed. An importer refuses a parameter that it does not know."""

    ranks: int | None
    params: Mapping[str, str]
    seed: int | None


@dataclass(frozen=True)
class ToolImporter:
    """Takes the arguments that follow the tool's name."""

    names: tuple[str, ...]
    convert: Callable[[Sequence[str], ImportOptions], Workload]


@dataclass(frozen=True)
class FileImporter:
    """Both functions get the file's text. Importers are asked in ascending `order`."""

    name: str
    recognises: Callable[[str], bool]
    convert: Callable[[Path, str, ImportOptions], Workload]
    order: int = 0


def _is_document(path: Path) -> bool:
    """A file that is no program, whatever its name and mode."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return not file.read(4).startswith((b"\x7fELF", b"#!"))
    except OSError:
        return False


def import_workload(words: Sequence[str], options: ImportOptions) -> Workload:
    """From one file, or from a tool's name and its arguments."""
    importers = collect(__name__, "IMPORTERS")
    tools = {name: i for i in importers if isinstance(i, ToolImporter) for name in i.names}
    path = Path(words[0])
    if path.name.lower() in tools and (len(words) > 1 or not _is_document(path)):
        return tools[path.name.lower()].convert(words[1:], options)
    if len(words) > 1 and _is_document(path):
        raise InputError(f"one file is imported at a time, but '{words[1]}' follows", place=path)
    if len(words) > 1:
        raise InputError(f"no importer for '{words[0]}'", remedy=did_you_mean(path.name, tools))
    if not (text := read_text(path)).strip():
        raise InputError("is empty", place=path)
    formats = sorted((i for i in importers if isinstance(i, FileImporter)), key=lambda i: i.order)
    for importer in formats:
        if importer.recognises(text):
            return importer.convert(path, text, options)
    raise InputError(f"is none of: {'; '.join(i.name for i in formats)}", place=path)
