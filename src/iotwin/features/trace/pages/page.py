"""The report of one trace."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl

from iotwin.features.trace import tables
from iotwin.features.trace.compression import compression_table
from iotwin.features.trace.findings import find_problems
from iotwin.features.trace.pages import charts
from iotwin.features.trace.traffic import traffic_of
from iotwin.page.blocks import Block, Facts, Page, Section, Table, Toned
from iotwin.page.findings import finding_sections
from iotwin.page.words import listed, short_path
from iotwin.recording.readers.hdf5.model import Array, Process
from iotwin.recording.readers.hdf5.recording import recording_of
from iotwin.recording.readers.hdf5.summary import Summary
from iotwin.support.units import counted, format_bytes, format_seconds
from iotwin.workload.totals import calls_json, totals_json

_MOST_OBJECTS = 1000
_MOST_RANKS = 10
_UPPER_BOUND = "All times are the slowest rank's. Findings may overlap, so do not add them up."
_ONLY_SUMS = (
    "This trace holds only summaries, so chunks, columns, read amplification and compression "
    "ratios were not examined. Trace again with --level events to see them."
)


def storage_of(summary: Summary) -> str:
    return listed(sorted(set(filter(None, summary.trace.file_systems.values()))), 4) or "unknown"


def trace_figures(summary: Summary) -> dict[str, Any]:
    """The JSON of a trace, apart from its objects and findings."""
    totals = {"hdf5": recording_of(summary).usage.totals()}
    operations = tables.operation_table(summary)
    ranks = tables.rank_table(summary)
    return {
        "complete": summary.trace.is_complete,
        "ranks": summary.ranks,
        "processes": len(summary.trace.processes),
        "events": summary.events,
        "seconds": summary.seconds,
        "io_seconds": ranks["seconds"].max(),
        "data_seconds": ranks["data_seconds"].sum(),
        "metadata_seconds": ranks["metadata_seconds"].sum(),
        "totals": totals_json(totals),
        "calls": calls_json(totals),
        "operations": operations.rows_by_key("operation", named=True, unique=True),
        "by_rank": ranks.drop("process").to_dicts(),
        "tracer": {
            "seconds": int(summary.uses["overhead"].sum()) / 1e9,
            "bytes": summary.trace.size,
        },
        "cautions": _cautions(summary, operations),
    }


def _cautions(summary: Summary, operations: pl.DataFrame) -> list[str]:
    trace = summary.trace
    cautions = [f"Not traced: {reason}." for reason in trace.declined]
    cut_off = [process for process in trace.processes if not process.is_complete]
    if not trace.is_complete:
        count = counted(len(cut_off) + trace.empty_files, "process", "processes")
        was_idle = not trace.empty_files and not any(process.open_files for process in cut_off)
        cautions.append(
            f"Incomplete: {count} did not end the trace, as after a kill, _exit, a full disk "
            "or a lost file. "
            + ("No file was open at the last flush." if was_idle else "Later calls are missing.")
        )
    if unsized := operations.filter(pl.col("operation").str.contains("_chunk_"))["count"].sum():
        cautions.append(f"The bytes of {unsized:,} direct chunk reads and writes are not known.")
    return cautions


def trace_page(summary: Summary) -> Page:
    figures = trace_figures(summary)
    traffic = traffic_of(summary.trace) if summary.trace.has_every_event else None
    compression = compression_table(summary, traffic)
    findings = find_problems(summary, traffic, compression)
    objects = tables.object_table(summary)
    moved = figures["totals"]["hdf5"]
    verdict = Toned(
        f"{counted(figures['processes'], 'process', 'processes')} made "
        f"{counted(summary.events, 'HDF5 call')}: {format_bytes(moved['bytes_written'])} written "
        f"and {format_bytes(moved['bytes_read'])} read, with {counted(len(findings), 'finding')}",
        "caution" if findings or not figures["complete"] else "good",
    )
    sections = [
        *finding_sections(findings, _UPPER_BOUND),
        Section("Not examined", [] if traffic else [_ONLY_SUMS]),
        Section("Compression", _compression_blocks(compression)),
        Section("Operations", _operation_blocks(summary, figures)),
        Section("Ranks", _rank_blocks(summary)),
        Section("Objects", _object_blocks(summary, objects)),
        Section("The tracer", [_tracer_facts(summary, figures)]),
        Section("Setting", [_setting(summary)], in_terminal=False),
    ]
    data = figures | {
        "objects": objects.drop("object", "array").to_dicts(),
        "compression": compression.drop("object", "array").to_dicts(),
        "findings": [
            {
                "kind": one.kind,
                "seconds": one.seconds_lost,
                "least_seconds": one.least_seconds,
                "most_seconds": one.most_seconds,
                "calls": one.calls,
                "objects": one.files,
            }
            | {"evidence": one.evidence, "remedy": one.remedy}
            for one in findings
        ],
    }
    shown = [section for section in sections if section.blocks]
    return Page(f"HDF5 calls in {summary.trace.path}", verdict, shown, figures["cautions"], data)


def _compression_blocks(compression: pl.DataFrame) -> list[Block]:
    rows = [
        {
            "Dataset": f"{short_path(row['file'])}:{row['name']}",
            "Filters": ", ".join(row["filters"]),
            "Data": format_bytes(row["data_bytes"]) if row["ratio"] else "-",
            "Stored": format_bytes(row["stored_bytes"]) if row["ratio"] else "-",
            "Ratio": f"{row['ratio']:,.2f}" if row["ratio"] else "unknown",
            "Time": format_seconds(row["seconds"]),
        }
        for row in compression.head(_MOST_OBJECTS).iter_rows(named=True)
    ]
    if not rows:
        return []
    data, stored = (int(compression[name].sum()) for name in ("data_bytes", "stored_bytes"))
    text = f"The job used {counted(compression.height, 'compressed dataset')}."
    if stored:
        text += (
            f" Of those, {format_bytes(data)} were measured and took {format_bytes(stored)}: "
            f"a compression ratio of {data / stored:,.2f}."
        )
    return [text, Table.of(rows, 5)]


def _operation_blocks(summary: Summary, figures: dict[str, Any]) -> list[Block]:
    operations = tables.operation_table(summary)
    data, metadata = figures["data_seconds"], figures["metadata_seconds"]
    total = max(data + metadata, 1e-12)
    rows = [
        {
            "Operation": row["operation"],
            "Calls": f"{row['count']:,}",
            "Failed": f"{row['failures']:,}" if row["failures"] else "-",
            "Bytes": format_bytes(row["bytes"]) if row["bytes"] else "-",
            "Time": format_seconds(row["seconds"]),
            "Share": f"{row['seconds'] / total:.1%}",
            "Median": format_seconds(row["median"]),
            "99%": format_seconds(row["p99"]),
            "Slowest": format_seconds(row["longest"]),
        }
        for row in operations.iter_rows(named=True)
    ]
    table = Table.of(rows, charts.MOST_OPERATIONS)
    split = (
        f"Data took {format_seconds(data)} ({data / total:.0%}) and metadata "
        f"{format_seconds(metadata)} ({metadata / total:.0%}), summed over processes."
    )
    latencies = [charts.latencies(operations)] if summary.trace.has_every_event else []
    return [split, charts.hot_operations(operations), *latencies, table]


def _rank_blocks(summary: Summary) -> list[Block]:
    ranks = tables.rank_table(summary)
    if ranks.height < 2:
        return []
    processes = summary.trace.processes
    slowest = ranks.sort("seconds", descending=True).head(_MOST_RANKS)
    rows = [
        {
            "Slowest first": processes[row["process"]].label,
            "Host": processes[row["process"]].host,
            "Calls": f"{row['calls']:,}",
            "Read": format_bytes(row["bytes_read"]),
            "Written": format_bytes(row["bytes_written"]),
            "Data": format_seconds(row["data_seconds"]),
            "Metadata": format_seconds(row["metadata_seconds"]),
        }
        for row in slowest.iter_rows(named=True)
    ]
    has_ranks = any(process.rank is not None for process in processes)
    return [charts.rank_times(ranks, "Rank" if has_ranks else "Process"), Table.of(rows, 4)]


def _who(processes: Sequence[Process]) -> str:
    ranks = sorted({process.rank for process in processes if process.rank is not None})
    known = set(ranks)
    firsts = [rank for rank in ranks if rank - 1 not in known]
    lasts = [rank for rank in ranks if rank + 1 not in known]
    runs = [str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
    parts = [f"rank{'s' * (len(ranks) > 1)} {listed(runs, 3)}"] if ranks else []
    parts += [process.label for process in processes if process.rank is None]
    return listed(parts, 2)


def _array_text(array: Array, shape: Sequence[int] | None) -> str:
    if not array.element_size:
        return ""
    chunks = f", chunks {'×'.join(map(str, array.chunks))}" if array.chunks else ""
    extent = "(resized)" if shape is None else "×".join(map(str, shape))
    return f"{array.type_name} {extent}".strip() + chunks


def _object_blocks(summary: Summary, objects: pl.DataFrame) -> list[Block]:
    trace = summary.trace
    is_root = (pl.col("kind") == "group") & (pl.col("name") == "/")
    shown = objects.filter(~is_root).head(_MOST_OBJECTS)
    shown = shown.join(
        tables.users_of(summary, shown["object"]), on="object", maintain_order="left"
    )
    rows = []
    entered: set[tuple[str, str]] = set()
    for row in shown.iter_rows(named=True):
        found = trace.objects[row["object"]]
        parts = found.name.split("/")[1:] if found.name != "/" else []
        # Groups that were only passed through have no events of their own.
        for depth in range(1, len(parts) + (found.kind == "attribute")):
            if (found.file, "/".join(parts[:depth])) not in entered:
                entered.add((found.file, "/".join(parts[:depth])))
                rows.append((_indented(parts[depth - 1], depth), *[""] * 6))
        entered.add((found.file, "/".join(parts)))
        if found.kind == "attribute":
            name = _indented(f"@{found.attribute}", len(parts) + 1)
        else:
            name = _indented(parts[-1], len(parts)) if parts else found.file
        rows.append(
            (
                name,
                _array_text(trace.arrays[row["array"]], row["shape"]),
                f"{row['opens']:,}",
                format_bytes(row["bytes_written"]) if row["writes"] else "-",
                _who([trace.processes[number] for number in row["writers"]]),
                format_bytes(row["bytes_read"]) if row["reads"] else "-",
                _who([trace.processes[number] for number in row["readers"]]),
            )
        )
    columns = ("Object", "Type and shape", "Opens", "Written", "By", "Read", "By")
    blocks: list[Block] = [Table(columns, rows[:_MOST_OBJECTS], terminal_rows=15)] if rows else []
    if objects.height > _MOST_OBJECTS:
        blocks.append(f"There are {objects.height:,} objects in all; --json lists every one.")
    return blocks


def _indented(name: str, depth: int) -> str:
    # Spaces that do not break, which a browser keeps.
    return "\u00a0" * 3 * depth + name


def _tracer_facts(summary: Summary, figures: dict[str, Any]) -> Facts:
    seconds, size, events = figures["tracer"]["seconds"], summary.trace.size, summary.events
    return Facts(
        [
            ("Time", f"{format_seconds(seconds)}, or {seconds / events * 1e9:,.0f} ns a call"),
            ("Space", f"{format_bytes(size)}, or {size / events:,.1f} B a call"),
        ]
    )


def _setting(summary: Summary) -> Facts:
    trace = summary.trace

    def distinct(field: str) -> str:
        return listed(list(dict.fromkeys(getattr(one, field) for one in trace.processes)), 4)

    started = datetime.fromtimestamp(trace.epoch / 1e9, UTC)
    return Facts(
        [
            ("Started", f"{started:%Y-%m-%d %H:%M:%S} UTC"),
            ("First to last call", format_seconds(summary.seconds)),
            ("Command", distinct("command")),
            ("User", distinct("user")),
            ("Hosts", distinct("host")),
            ("Storage", storage_of(summary)),
            ("Level", distinct("level")),
        ]
    )
