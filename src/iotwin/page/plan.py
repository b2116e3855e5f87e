"""What a Workload will do."""

from dataclasses import asdict

from iotwin.page.blocks import Facts, Page, Section, Table, Toned
from iotwin.page.lacks import lacks_json, lacks_section
from iotwin.page.totals import totals_table
from iotwin.plan.plan import Plan
from iotwin.support.units import counted, format_bytes, format_seconds
from iotwin.workload.totals import calls_json, moved_bytes, totals_json


def plan_page(plan: Plan) -> Page:
    workload = plan.workload
    files = sum(layer.files for layer in plan.totals.values())
    verdict = (
        f"{workload.source}: {format_bytes(moved_bytes(plan.totals))} moved "
        f"by {counted(plan.ranks, 'rank')} in {counted(files, 'file')}"
        if plan.totals
        else f"{workload.source}: no I/O, on {counted(plan.ranks, 'rank')}"
    )
    phases = [
        {
            "Phase": name,
            "Read": format_bytes(phase.bytes_read),
            "Reads": f"{phase.reads:,}",
            "Written": format_bytes(phase.bytes_written),
            "Writes": f"{phase.writes:,}",
        }
        for name, phase in plan.phases.items()
    ]
    of_threads = ", summed over threads" if plan.program.threads else ""
    held = plan.program.hold_memory
    amount = f"{held.percent}% of a node's memory" if held.percent else format_bytes(held.bytes)
    holder = "by each rank" if held.per_rank else "on each node"
    needs = Facts(
        [
            ("Disk space", format_bytes(plan.disk_bytes)),
            ("Largest transfer", format_bytes(plan.largest_transfer)),
            ("Compute time", format_seconds(plan.compute_seconds) + of_threads),
            *([("Memory held", f"{amount} {holder}")] if held.bytes or held.percent else []),
        ]
    )
    fit = Table(
        ("Quantity", "Known as", "Note"), [(f.quantity, f.basis, f.note) for f in workload.fit]
    )
    sections = [
        Section("About", list(filter(None, (workload.description, *workload.notes)))),
        lacks_section(workload.lacks, said=workload.notes),
        Section("Totals", [totals_table(plan.totals)] if plan.totals else []),
        Section("Phases", [Table.of(phases)] if phases else []),
        Section("Needs", [needs]),
        Section("Fit", [fit] if workload.fit else []),
    ]
    data = {
        "ranks": plan.ranks,
        "totals": totals_json(plan.totals),
        "calls": calls_json(plan.totals),
        "exact": not plan.uncertain,
        "phases": [
            {"name": name, "bytes": phase.bytes_read + phase.bytes_written, **asdict(phase)}
            for name, phase in plan.phases.items()
        ],
        "disk_bytes": plan.disk_bytes,
        "compute_seconds": plan.compute_seconds,
        "notes": workload.notes,
        "lacks": lacks_json(workload.lacks),
        "fit": [entry.model_dump() for entry in workload.fit],
    }
    cautions = [f"The totals are an estimate: {reason}." for reason in plan.uncertain]
    return Page(workload.source, Toned(verdict), sections, cautions, data)
