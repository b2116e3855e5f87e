"""IOR's command lines and scripts."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.features.importing import FileImporter, ImportOptions, ToolImporter
from iotwin.generate.ior.arguments import is_script, read_command_line, read_script
from iotwin.generate.ior.importing import ior_workload
from iotwin.workload.model import Workload


def _from_command_line(words: Sequence[str], options: ImportOptions) -> Workload:
    return ior_workload(read_command_line(words), "ior", **vars(options))


def _from_script(path: Path, text: str, options: ImportOptions) -> Workload:
    return ior_workload(read_script(text, str(path)), str(path), **vars(options))


IMPORTERS = [
    ToolImporter(("ior",), _from_command_line),
    FileImporter("an IOR script", is_script, _from_script, order=-1),
]
