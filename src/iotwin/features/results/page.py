"""The report of one run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import polars as pl

from iotwin.features.results import charts as run_charts
from iotwin.features.results.placement import with_placement
from iotwin.features.results.training import training_cautions, training_sections
from iotwin.features.workflow.offer import workflow_report
from iotwin.page.blocks import Block, Facts, Page, Section, Table, Toned
from iotwin.page.totals import totals_table
from iotwin.page.words import listed, per_second, with_error
from iotwin.running.platform import Platform
from iotwin.running.results.cache import hidden_caches
from iotwin.running.results.doubts import IN_MEMORY, MEMORY_FILE_SYSTEMS, OVERSUBSCRIBED
from iotwin.running.results.phases import PERCENTILES, PhaseSummary, run_seconds, summarise_phases
from iotwin.running.results.stored import Manifest, Results
from iotwin.running.results.timeline import phase_instances
from iotwin.running.results.training import summarise_training
from iotwin.support.units import counted, format_bytes, format_rate, format_seconds
from iotwin.workload.expressions import constant
from iotwin.workload.totals import calls_json, moved_bytes, totals_json

_MOST_INSTANCE_CHARTS = 4
_MOST_INSTANCES = 1000


def run_page(results: Results) -> Page:
    manifest, rows = results.manifest, results.rows
    phases = summarise_phases(results)
    data = run_data(results, phases)
    verdict = Toned(f"Incomplete: {manifest.failure}", "bad")
    count = len(manifest.repeats)
    if results.is_complete:
        moved = format_bytes(sum(moved_bytes(one.totals) for one in manifest.repeats) // count)
        text = f"{counted(manifest.ranks, 'rank')} moved {moved} in "
        text += with_error(data["seconds"], data["seconds_standard_error"], format_seconds)
        if count > 1:
            text += f" per repeat, the mean of {count:,}"
        if data["verified_bytes"]:
            text += f"; {format_bytes(data['verified_bytes'])} verified" + " in all" * (count > 1)
        verdict = Toned(text, "caution" if data["broken_rules"] else "good")

    workflow_sections, workflow_data = workflow_report(results)
    passes = summarise_training(results)
    sections = [_totals_section(manifest)]
    if phases:
        first = rows.filter(pl.col("repeat") == 0)
        columns = {"read": "bytes_read", "write": "bytes_written"}
        curves = {name: (first, column) for name, column in columns.items() if first[column].sum()}
        over_time: list[Block] = [run_charts.timeline_chart(first, manifest.ranks)]
        by_phase: list[Block] = [_phase_table(phases)]
        if any(phase.bytes_per_second for phase in phases):
            over_time.append(run_charts.cumulative_chart(curves))
            by_phase = [run_charts.bandwidth_chart({"": phases}), *by_phase]
        sections = [
            *workflow_sections,
            *training_sections(passes),
            Section("Timeline" + which_repeat([manifest]), over_time),
            Section("Phases" + f", as means of {count:,} repeats" * (count > 1), by_phase),
            Section("Repeated phases", [] if workflow_data else instance_charts({"": results})),
            *sections,
            Section("Latency of one call", _latency_table(phases), in_terminal=False),
        ]
    sections.append(Section("Validity", validity(data["broken_rules"])))
    sections.append(Section("Setting", [Facts(setting(manifest))], in_terminal=False))
    title = f"Run of {manifest.workload}"
    page = Page(title, verdict, sections, data["cautions"], data | workflow_data)
    return with_placement(page, results.placement)


def _totals_section(manifest: Manifest) -> Section:
    each = [repeat.totals for repeat in manifest.repeats]
    blocks: list[Block] = [totals_table(each[0])] if each and each[0] else []
    if len(each) < 2 or not blocks:
        return Section("Totals", blocks)
    moved = format_bytes(sum(map(moved_bytes, each)))
    is_alike = all(totals == each[0] for totals in each)
    blocks.append(
        f"All {len(each):,} repeats together moved {moved}."
        + " They differ, and the table shows the first." * (not is_alike)
    )
    return Section("Totals of one repeat", blocks)


def run_data(results: Results, phases: list[PhaseSummary]) -> dict[str, Any]:
    manifest = results.manifest
    totals = manifest.repeats[0].totals if manifest.repeats else {}
    passes = summarise_training(results)
    seconds, error = run_seconds([repeat.seconds for repeat in manifest.repeats])
    broken, platform = results.broken_rules, platform_of(manifest)
    return {
        "complete": results.is_complete,
        "ranks": manifest.ranks,
        "seconds": seconds,
        "seconds_standard_error": error,
        "totals": totals_json(totals),
        "calls": calls_json(totals),
        "phases": [asdict(phase) for phase in phases],
        "repeats": len(manifest.repeats),
        "verified_bytes": sum(repeat.verified_bytes for repeat in manifest.repeats),
        "kept": manifest.kept,
        "cautions": page_cautions(results),
        "durable": any(repeat.durable for repeat in results.observations),
        "validity": "invalid" if broken else "valid",
        "broken_rules": broken,
        "platform": platform and platform.model_dump(mode="json"),
    } | ({"training": {name: asdict(one) for name, one in passes.items()}} if passes else {})


def validity(broken: list[str]) -> list[Block]:
    if not broken:
        return [Toned("valid: the run broke no rule.", "good")]
    return [Toned(f"invalid, by the rule {sentence}", "bad") for sentence in broken]


def platform_of(manifest: Manifest) -> Platform | None:
    first = manifest.repeats[0].observation if manifest.repeats else None
    return first.platform if first else None


def bandwidth_text(phase: PhaseSummary) -> str:
    return with_error(phase.bytes_per_second, phase.bytes_per_second_standard_error, format_rate)


def metadata_text(phase: PhaseSummary) -> str:
    """A phase that moves data spends its time on that, so its rate of other calls says nothing."""
    return per_second(None if phase.bytes else phase.metadata_per_second)


def instance_charts(runs: Mapping[str, Results]) -> list[Block]:
    """For the largest of the phases that happen several times, but not so often as to be noise."""
    visits = pl.col("instance").n_unique().over("phase")
    instances = {
        name: phase_instances(results.rows.filter(visits.is_between(2, _MOST_INSTANCES)))
        for name, results in runs.items()
    }
    volumes = pl.concat(instances.values()).group_by("phase").agg(pl.col("bytes").sum())
    largest = volumes.sort("bytes", "phase", descending=[True, False])["phase"]
    return [
        run_charts.instances_chart(
            phase, {n: f.filter(phase=pl.lit(phase)) for n, f in instances.items()}
        )
        for phase in largest[:_MOST_INSTANCE_CHARTS]
    ]


def which_repeat(manifests: Iterable[Manifest]) -> str:
    """For the titles of charts over time, which stand beside means of all repeats."""
    return ", in the first repeat" if any(len(m.repeats) > 1 for m in manifests) else ""


def setting(manifest: Manifest) -> list[tuple[str, str]]:
    storage = (f"{system.path} ({system.type})" for system in manifest.file_systems.values())
    params = ", ".join(f"{name}={value}" for name, value in manifest.params.items())
    return [
        ("Workload", f"{manifest.workload} {params}".strip()),
        ("Started", manifest.started),
        ("Ranks", f"{manifest.ranks:,}"),
        ("Nodes", f"{len(manifest.hosts):,} ({listed(manifest.hosts)})"),
        ("Storage", ", ".join(storage)),
        ("MPI", manifest.mpi),
        ("Seed", str(manifest.seed)),
        ("Time scale", f"{manifest.time_scale:g}"),
        ("Repeats", str(len(manifest.repeats))),
        *_platform_facts(platform_of(manifest)),
    ]


def _platform_facts(platform: Platform | None) -> list[tuple[str, str]]:
    if platform is None:
        return []
    kinds = Counter(
        f"{counted(node.cores, 'core')}, {format_bytes(node.memory)}, Linux {node.kernel}"
        for node in platform.nodes
    )
    mounts = [
        f"{m.point} ({m.type} from {m.source}: {', '.join(m.options)})" for m in platform.mounts
    ]
    return [
        (
            "Kinds of node",
            listed([f"{n:,} with {kind}" for kind, n in kinds.items()], separator="; "),
        ),
        ("Mounts", listed(mounts, separator="; ")),
        ("Libraries", ", ".join(f"{k} {v}" for k, v in platform.libraries.items() if k != "mpi")),
    ]


def page_cautions(results: Results) -> list[str]:
    return _run_cautions(results) + training_cautions(results, summarise_training(results))


def _run_cautions(results: Results) -> list[str]:
    manifest = results.manifest
    cautions = list(manifest.warnings)
    if results.workload.is_twin_of_other_ranks(manifest.ranks):
        fitted = constant(results.workload.ranks) or 0
        cautions.append(
            f"This twin of {counted(fitted, 'rank')} ran on {manifest.ranks:,}, which is another "
            "job. 'iotwin transform --ranks' rescales a twin, and says what that loses."
        )
    if manifest.null:
        return [*cautions, "The null back end moved no data: these times say nothing of storage."]
    if manifest.oversubscribed:
        cautions.append(OVERSUBSCRIBED)
    in_memory = [system.type in MEMORY_FILE_SYSTEMS for system in manifest.file_systems.values()]
    if any(in_memory):
        cautions.append(IN_MEMORY)
        if all(in_memory):
            return cautions
    uses = results.cache_use
    if cached := [name for name, use in uses.items() if use.has_cached_reads]:
        cautions.append(f"Reads came from the page cache, not from storage, in: {listed(cached)}.")
    if unsynced := [name for name, use in uses.items() if use.has_unstored_writes]:
        cautions.append(f"Unsynced writes may show the page cache's speed in: {listed(unsynced)}.")
    if hidden := hidden_caches(results.observations, results.workload):
        cautions.append(f"Reads may have come unseen from the client's cache of {listed(hidden)}.")
    return cautions


def _phase_table(phases: list[PhaseSummary]) -> Table:
    columns = ["Phase", "Read", "Written", "Time", "Bandwidth", "Metadata calls"]
    rows = [
        [
            phase.name,
            format_bytes(phase.bytes_read),
            format_bytes(phase.bytes_written),
            format_seconds(phase.seconds),
            bandwidth_text(phase),
            metadata_text(phase),
        ]
        for phase in phases
    ]
    shown = len(columns) - all(row[-1] == "-" for row in rows)
    return Table(columns[:shown], [row[:shown] for row in rows])


def _latency_table(phases: list[PhaseSummary]) -> list[Block]:
    rows = [
        (phase.name, direction, *map(format_seconds, percentiles.values()))
        for phase in phases
        for direction, percentiles in phase.latency.items()
    ]
    titles = (f"{100 * level:g}%" for level in PERCENTILES.values())
    return [Table(("Phase", "Call", *titles), rows)] if rows else []
