"""The page of one job."""

from dataclasses import asdict

from iotwin.features.diagnose import detail
from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.gains import Trials
from iotwin.features.diagnose.job import Diagnosis
from iotwin.features.diagnose.pages import charts
from iotwin.features.diagnose.pages.account import account_section
from iotwin.features.diagnose.pages.findings import (
    fault_sections,
    job_cautions,
    job_json,
    job_verdict,
    share,
    trials_section,
)
from iotwin.page.blocks import Block, Facts, Page, Section, Table
from iotwin.page.words import short_path
from iotwin.support.units import counted, format_bytes, format_rate, format_seconds
from iotwin.workload.backends import LAYER_TITLES

_LISTED_FILES, _LISTED_TARGETS = 15, 4


def job_page(job: Diagnosis, activity: Activity, tried: Trials | None = None) -> Page:
    """The heat map comes from DXT only if the log was read with its traces."""
    sections = [*fault_sections(job), *([trials_section(tried)] if tried else [])]
    if job.layers:
        sections.append(account_section(job, activity))
    sections.append(Section("Job", [_facts(job)]))
    if len(activity.file):
        sections += [
            Section("Time by rank", [charts.rank_chart(activity)], in_terminal=False),
            Section("Slowest files", [_file_table(activity)]),
            Section("Storage targets", _target_map(job, activity), in_terminal=False),
            Section("Layers", _layers(activity)),
            Section("Over time", _heat(activity), in_terminal=False),
        ]
    data = job_json(job) | ({"try": asdict(tried)} if tried else {})
    return Page(
        f"Diagnosis of {job.log.name}",
        job_verdict(job),
        sections,
        job_cautions(job),
        {"jobs": [data], "targets": [], "unreadable": []},
    )


def _facts(job: Diagnosis) -> Facts:
    moved = job.bytes_read + job.bytes_written
    rate = f", {format_rate(moved / job.io_seconds)} over that time" if job.io_seconds else ""
    return Facts(
        [
            ("Program", f"{job.program or 'unknown'}, job {job.job_id}, ranks: {job.ranks:,}"),
            ("Time", f"I/O is {share(job.io_seconds, job.run_seconds)} of the slowest rank's run"),
            (
                "Data",
                f"{format_bytes(job.bytes_read)} read and "
                f"{format_bytes(job.bytes_written)} written{rate}",
            ),
        ]
    )


def _file_table(activity: Activity) -> Table:
    def placed(targets: tuple[int, ...]) -> str:
        if len(targets) > _LISTED_TARGETS:
            return counted(len(targets), "OST")
        return ", ".join(map(str, targets)) or "-"

    rows = [
        (
            short_path(cost.file.name),
            LAYER_TITLES[cost.layer],
            f"{cost.ranks:,}",
            format_bytes(cost.bytes_read),
            format_bytes(cost.bytes_written),
            f"{cost.calls:,}",
            placed(cost.file.targets),
            format_seconds(cost.seconds),
        )
        for cost in detail.slowest_files(activity, _LISTED_FILES)
    ]
    return Table(("File", "Layer", "Ranks", "Read", "Written", "Calls", "OST", "Time"), rows, 5)


def _target_map(job: Diagnosis, activity: Activity) -> list[Block]:
    rates = {one.system: one for one in job.rates if one.targets.dtype.kind == "i"}
    systems = detail.target_bytes(activity)
    maps = [charts.target_chart(name, loads, rates.get(name)) for name, loads in systems.items()]
    return [*maps] or ["The log has no Lustre layouts, so it does not say which OSTs were used."]


def _layers(activity: Activity) -> list[Block]:
    def mean(volume: int, calls: int) -> str:
        return format_bytes(volume / calls) if calls else "-"

    layers = detail.layer_costs(activity)
    columns = {
        LAYER_TITLES[cost.layer]: {
            "Files": f"{cost.totals.files:,}",
            "Read": format_bytes(cost.totals.bytes_read),
            "Reads": f"{cost.totals.reads:,}",
            "Mean read": mean(cost.totals.bytes_read, cost.totals.reads),
            "Written": format_bytes(cost.totals.bytes_written),
            "Writes": f"{cost.totals.writes:,}",
            "Mean write": mean(cost.totals.bytes_written, cost.totals.writes),
            "Slowest rank": format_seconds(cost.seconds),
        }
        for cost in layers
    }
    table = Table.side_by_side(columns)
    stacked = sum(layer.layer != "stdio" for layer in layers) > 1
    return [table, *["A layer passes its work to the next, so do not add them up."] * stacked]


def _heat(activity: Activity) -> list[Block]:
    maps = detail.heat_maps(activity.recording)
    if not maps:
        return [
            "The log has no record of I/O over time. Darshan 3.4 and later keep a coarse one, and "
            "DXT_ENABLE_IO_TRACE=1 records every call."
        ]
    seconds = max(heat.seconds for heat in maps)
    return [charts.heat_chart(heat, activity.ranks, seconds) for heat in maps]
