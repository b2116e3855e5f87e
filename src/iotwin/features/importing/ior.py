"""IOR's command lines and scripts, mdtest's command lines, and the ini files of IO500."""

import re
from collections.abc import Sequence
from pathlib import Path

from iotwin.features.importing import FileImporter, ImportOptions, ToolImporter
from iotwin.generate.io500 import io500_workload
from iotwin.generate.ior.arguments import is_script, read_command_line, read_script
from iotwin.generate.ior.importing import ior_workload
from iotwin.generate.mdtest.importing import mdtest_workload
from iotwin.workload.model import Workload


def _from_command_line(words: Sequence[str], options: ImportOptions) -> Workload:
    return ior_workload(read_command_line(words), "ior", **vars(options))


def _from_script(path: Path, text: str, options: ImportOptions) -> Workload:
    return ior_workload(read_script(text, str(path)), str(path), **vars(options))


def _from_mdtest(words: Sequence[str], options: ImportOptions) -> Workload:
    return mdtest_workload(words, **vars(options))


def _is_ini(text: str) -> bool:
    return bool(re.search(r"(?im)^[ \t]*\[(global|(ior|mdtest)-(easy|hard))\]", text))


def _from_ini(path: Path, text: str, options: ImportOptions) -> Workload:
    return io500_workload(text, str(path), **vars(options))


IMPORTERS = [
    ToolImporter(("mdtest",), _from_mdtest),
    FileImporter("an IO500 ini file", _is_ini, _from_ini, order=-1),
    ToolImporter(("ior",), _from_command_line),
    FileImporter("an IOR script", is_script, _from_script, order=-1),
]
