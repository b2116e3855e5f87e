"""Importers of workflows: WfFormat, and Wemul's graphs, configuration and command line."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from iotwin.features.importing import FileImporter, ImportOptions, ToolImporter
from iotwin.generate.workflows.wemul import APP_CHOICES, convert_wemul
from iotwin.generate.workflows.wemul_flags import (
    Flags,
    add_configuration,
    is_wemul_configuration,
    parse_flags,
)
from iotwin.generate.workflows.wemul_graph import is_wemul_graph, read_wemul_graph
from iotwin.generate.workflows.wemul_staged import is_wemul_staged, read_wemul_staged
from iotwin.generate.workflows.wfformat import is_wfformat, read_wfformat
from iotwin.plan.declarations import Binding, parameters
from iotwin.workload.builder import Builder
from iotwin.workload.model import Workload
from iotwin.workload.parsing import parse


def _finished(builder: Builder, source: str, options: ImportOptions) -> Workload:
    """-n, --seed and --set become the Workload's own values."""
    builder.ranks = builder.ranks if options.ranks is None else options.ranks
    builder.seed = builder.seed if options.seed is None else options.seed
    parameters(builder.build(source), Binding(params=options.params))
    builder.params |= {name: parse(text) for name, text in options.params.items()}
    return builder.build(source)


def _from_flags(flags: Flags, source: str, options: ImportOptions) -> Workload:
    is_app = flags.values.get("subtype", "").lower() == "app" or "dag_read" in flags.values
    choices = {name: v for name, v in options.params.items() if is_app and name in APP_CHOICES}
    made = convert_wemul(flags, options.ranks, 1 if options.seed is None else options.seed, choices)
    others = {name: value for name, value in options.params.items() if name not in choices}
    return _finished(made, source, replace(options, params=others))


def _command_line(words: Sequence[str], options: ImportOptions) -> Workload:
    return _from_flags(parse_flags(words), "wemul", options)


def _configuration(path: Path, text: str, options: ImportOptions) -> Workload:
    add_configuration(flags := Flags(), text, path)
    return _from_flags(flags, str(path), options)


def _wfformat(path: Path, text: str, options: ImportOptions) -> Workload:
    return _finished(read_wfformat(text, str(path)), str(path), options)


def _staged(path: Path, text: str, options: ImportOptions) -> Workload:
    return _finished(read_wemul_staged(text, str(path)), str(path), options)


def _graph(path: Path, text: str, options: ImportOptions) -> Workload:
    return _finished(read_wemul_graph(text, str(path)), str(path), options)


IMPORTERS = [
    ToolImporter(("wemul",), _command_line),
    FileImporter("a WfFormat workflow", is_wfformat, _wfformat, order=10),
    FileImporter("a Wemul configuration", is_wemul_configuration, _configuration, order=11),
    FileImporter("a staged Wemul workflow", is_wemul_staged, _staged, order=12),
    FileImporter("a Wemul graph", is_wemul_graph, _graph, order=13),
]
