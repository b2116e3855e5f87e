"""Several traces in one report, to compare rank counts and storage."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from iotwin.features.trace.pages.charts import LATENCY_KEY, draw_latencies
from iotwin.features.trace.pages.page import storage_of, trace_figures
from iotwin.features.trace.tables import operation_table
from iotwin.page.blocks import Block, Chart, Page, Section, Table, Toned
from iotwin.page.words import shortened
from iotwin.recording.readers.hdf5.summary import Summary
from iotwin.support.text import legible
from iotwin.support.units import format_bytes, format_seconds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_OPERATIONS = 8


def traces_page(summaries: Sequence[Summary]) -> Page:
    ordered = sorted(summaries, key=lambda summary: (storage_of(summary), summary.ranks))
    traces: list[dict[str, Any]] = [
        {"trace": legible(str(summary.trace.path)), "storage": storage_of(summary)}
        | trace_figures(summary)
        for summary in ordered
    ]
    operations = pl.concat(
        operation_table(summary).with_columns(
            trace=pl.lit(trace["trace"]),
            label=pl.lit(
                shortened(trace["trace"], 24, head=0)
                + f" ({trace['ranks']:,} on {trace['storage']})"
            ),
        )
        for summary, trace in zip(ordered, traces, strict=True)
    )
    costliest = operations.group_by("operation").agg(pl.col("seconds").sum())
    names = costliest.sort("seconds", descending=True)["operation"].to_list()
    timed = operations.filter(pl.col("median").is_not_null())
    blocks: list[Block] = [_operation_table(traces, names)]
    if charted := [name for name in names if name in timed["operation"]][:_MOST_OPERATIONS]:
        blocks.insert(0, _latency_chart(timed, charted, len(traces)))

    quickest, *_, slowest = sorted(traces, key=lambda trace: trace["io_seconds"])
    verdict = Toned(
        f"{len(traces)} traces: the slowest rank's time in HDF5 runs from "
        f"{format_seconds(quickest['io_seconds'])} in {quickest['trace']} to "
        f"{format_seconds(slowest['io_seconds'])} in {slowest['trace']}"
    )
    cautions = [f"{trace['trace']}: {text}" for trace in traces for text in trace["cautions"]]
    overview = Table.of(list(map(_overview, traces)))
    sections = [Section("Traces", [overview]), Section("Operations", blocks)]
    return Page("HDF5 traces side by side", verdict, sections, cautions, {"traces": traces})


def _overview(trace: dict[str, Any]) -> dict[str, str]:
    return {
        "Trace": trace["trace"],
        "Storage": trace["storage"],
        "Ranks": f"{trace['ranks']:,}",
        "Calls": f"{trace['events']:,}",
        "Read": format_bytes(trace["totals"]["hdf5"]["bytes_read"]),
        "Written": format_bytes(trace["totals"]["hdf5"]["bytes_written"]),
        "Data": format_seconds(trace["data_seconds"]),
        "Metadata": format_seconds(trace["metadata_seconds"]),
        "Slowest rank": format_seconds(trace["io_seconds"]),
        "Tracer's time": format_seconds(trace["tracer"]["seconds"]),
        "Trace size": format_bytes(trace["tracer"]["bytes"]),
    }


def _operation_table(traces: list[dict[str, Any]], names: list[str]) -> Table:
    def cell(found: dict[str, Any] | None) -> str:
        if found is None:
            return "-"
        return f"{found['count']:,} × {format_seconds(found['seconds'] / found['count'])}"

    return Table(
        ("Calls × mean time", *(trace["trace"] for trace in traces)),
        [(name, *(cell(trace["operations"].get(name)) for trace in traces)) for name in names],
        terminal_rows=12,
    )


def _latency_chart(operations: pl.DataFrame, names: list[str], traces: int) -> Chart:
    panel_rows = (len(names) + 1) // 2

    def draw(figure: "Figure") -> None:
        for number, name in enumerate(names, start=1):
            axes = figure.add_subplot(panel_rows, 2, number)
            rows = operations.filter(pl.col("operation") == name)
            draw_latencies(axes, rows, rows["label"].to_list())
            axes.set_title(name, loc="left")

    caption = f"Latency by trace, with its ranks and storage. {LATENCY_KEY}"
    return Chart(caption, draw, height=panel_rows * (0.95 + 0.22 * traces))
