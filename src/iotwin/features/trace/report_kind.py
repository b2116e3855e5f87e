"""Reports on traces of HDF5 programs, and their exports."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportKind, ReportOptions
from iotwin.recording.readers.hdf5 import is_trace
from iotwin.support.errors import InputError
from iotwin.support.output import output_file

if TYPE_CHECKING:
    from iotwin.recording.readers.hdf5.summary import Summary

_FORMATS = {
    ".parquet": "parquet",
    ".prov.json": "prov",
    ".json": "perfetto",
    ".json.gz": "perfetto",
}


def _format_of(path: Path) -> str:
    name = f".{path.name.lower()}"
    for ending, kind in _FORMATS.items():
        if name.endswith(ending):
            return kind
    raise InputError(
        "the name's ending picks no format",
        place=path,
        remedy="Use .parquet for events, .json or .json.gz for Perfetto, .prov.json for lineage.",
    )


def _export(summary: "Summary", path: Path, force: bool) -> None:
    from iotwin.features.trace.exports import write_parquet, write_perfetto
    from iotwin.features.trace.lineage import lineage

    kind = _format_of(path)
    with output_file(path, force=force) as draft:
        if kind == "parquet":
            write_parquet(summary.trace, draft)
        elif kind == "perfetto":
            write_perfetto(summary.trace, draft, compressed=path.suffix.lower() == ".gz")
        else:
            draft.write_text(json.dumps(lineage(summary), indent=1) + "\n")


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.features.trace.pages.page import trace_page
    from iotwin.features.trace.pages.side_by_side import traces_page
    from iotwin.recording.readers.hdf5.reader import Trace
    from iotwin.recording.readers.hdf5.summary import summarise

    formats = list(map(_format_of, options.export))
    if len(inputs) > 1:
        if formats:
            raise InputError("takes one trace at a time", place="--export")
        return traces_page([summarise(Trace(path)) for path in inputs])
    trace = Trace(inputs[0])
    if "perfetto" in formats:
        trace.require_every_event("a Perfetto trace")
    summary = summarise(trace)
    for path in options.export:
        _export(summary, path, options.force)
    return trace_page(summary)


KINDS = [ReportKind("an HDF5 trace", is_trace, _page, options=("export",))]
