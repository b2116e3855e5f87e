"""The report of one run."""

from dataclasses import asdict
from statistics import fmean

from iotwin.analysis.phases import PhaseSummary, summarise_phases
from iotwin.formats.results import Manifest, Results
from iotwin.model.totals import calls_json, moved_bytes, totals_json
from iotwin.model.units import format_bytes, format_rate, format_seconds
from iotwin.report.page import Facts, Page, Section, Table, Toned
from iotwin.report.totals import totals_table


def run_page(results: Results) -> Page:
    manifest = results.manifest
    phases = summarise_phases(results.rows, results.latency)
    totals = manifest.repeats[0].totals if manifest.repeats else {}
    seconds = fmean(repeat.seconds for repeat in manifest.repeats) if manifest.repeats else None
    verdict = Toned(
        f"{manifest.ranks:,} ranks moved {format_bytes(moved_bytes(totals))} "
        f"in {format_seconds(seconds)}",
        "good",
    )
    if not results.is_complete:
        verdict = Toned(f"Incomplete: {manifest.failure}", "bad")
    cautions = run_cautions(manifest, phases)
    sections = [
        Section("Phases", [_phase_table(phases)] if phases else []),
        Section("Totals", [totals_table(totals)] if totals else []),
        Section("Setting", [_setting(manifest)], in_terminal=False),
    ]
    data = {
        "complete": results.is_complete,
        "ranks": manifest.ranks,
        "seconds": seconds,
        "totals": totals_json(totals),
        "calls": calls_json(totals),
        "phases": [asdict(phase) for phase in phases],
        "repeats": len(manifest.repeats),
        "verified_bytes": sum(repeat.verified_bytes for repeat in manifest.repeats),
        "kept": manifest.kept,
        "cautions": cautions,
    }
    return Page(f"Run of {manifest.workload}", verdict, sections, cautions, data)


def run_cautions(manifest: Manifest, phases: list[PhaseSummary]) -> list[str]:
    cautions = list(manifest.warnings)
    if manifest.null:
        cautions.append("The null back end moved no data: these times say nothing of storage.")
    if manifest.oversubscribed:
        cautions.append("There were more ranks than cores, so times include waiting for a core.")
    if cached := [phase.name for phase in phases if phase.has_cached_reads]:
        names = ", ".join(cached[:5]) + (", ..." if len(cached) > 5 else "")
        cautions.append(f"Reads came from the page cache, not from storage, in: {names}.")
    return cautions


def _phase_table(phases: list[PhaseSummary]) -> Table:
    def bandwidth(phase: PhaseSummary) -> str:
        error = "" if phase.standard_error is None else f" ± {format_rate(phase.standard_error)}"
        return format_rate(phase.bytes_per_second) + error

    return Table(
        ("Phase", "Read", "Written", "Time", "Bandwidth"),
        [
            (
                p.name,
                format_bytes(p.bytes_read),
                format_bytes(p.bytes_written),
                format_seconds(p.seconds),
                bandwidth(p),
            )
            for p in phases
        ],
    )


def _setting(manifest: Manifest) -> Facts:
    hosts = ", ".join(manifest.hosts[:8]) + (", ..." if len(manifest.hosts) > 8 else "")
    storage = (f"{system.path} ({system.type})" for system in manifest.file_systems.values())
    return Facts(
        [
            ("Started", manifest.started),
            ("Nodes", f"{len(manifest.hosts):,}: {hosts}"),
            ("Storage", ", ".join(storage)),
            ("MPI", manifest.mpi),
            ("Seed", str(manifest.seed)),
            ("Time scale", f"{manifest.time_scale:g}"),
        ]
    )
