"""`report`: finds the feature whose kind of input is given, and asks it for the page."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportKind, ReportOptions
from iotwin.recording.reading import sees_bytes
from iotwin.support.discovery import collect
from iotwin.support.errors import InputError
from iotwin.support.output import check_output
from iotwin.support.paths import distinct
from iotwin.support.text import refuse_packed


def report_page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    inputs, options = distinct(inputs), replace(options, export=distinct(options.export))
    for path in options.export:
        check_output(
            path, force=options.force, inputs=[*inputs, *options.original], role="--export"
        )
    logs = [path for path in inputs if sees_bytes(path)]
    if 0 < len(logs) < len(inputs):
        inputs = [path for path in inputs if path not in logs]
        options = replace(options, original=[*options.original, *logs])
    offered: list[ReportKind] = collect("iotwin.features", "KINDS", "report_kind")
    kinds = sorted(offered, key=lambda kind: kind.order)
    found = {path: _kind_of(path, kinds) for path in inputs}
    if not found:
        raise InputError("no input is given")
    first = found[inputs[0]]
    for path, kind in found.items():
        if kind is not first:
            raise InputError(
                f"is {kind.name}, but {inputs[0]} is {first.name}",
                place=path,
                remedy="Report one kind of input at a time.",
            )
    for option in fields(options):
        if getattr(options, option.name) and option.name not in (*first.options, "force"):
            flag = "--" + option.name.replace("_", "-")
            raise InputError(f"does not apply to {first.name}", place=flag)
    return first.page(inputs, options)


def _kind_of(path: Path, kinds: list[ReportKind]) -> ReportKind:
    if not path.exists():
        raise InputError("does not exist", place=path)
    for kind in kinds:
        if kind.recognises(path):
            return kind
    refuse_packed(path)
    if path.is_file() and not path.stat().st_size:
        raise InputError("is empty", place=path)
    raise InputError(
        f"is none of: {'; '.join(kind.name for kind in kinds)}",
        place=path,
        remedy="For a recording or a Darshan log use 'iotwin diagnose', and for a "
        "Workload 'iotwin show'.",
    )
