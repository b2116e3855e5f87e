"""The page of many jobs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from iotwin.features.diagnose.folder.entries import Entry
from iotwin.features.diagnose.folder.groups import losses_by_kind
from iotwin.features.diagnose.folder.survey import Survey
from iotwin.features.diagnose.pages.findings import job_json
from iotwin.features.diagnose.pages.groups import (
    group_json,
    group_sections,
    groups_json,
    hours_text,
    trend_section,
)
from iotwin.features.diagnose.pages.tables import PART_FIELDS
from iotwin.features.diagnose.pages.targets import target_blocks, target_name
from iotwin.page.blocks import Block, Page, Section, Table, Toned
from iotwin.page.words import listed, shortened
from iotwin.support.units import counted, format_seconds

_MARKS = {"log": "", "ranks_per_node": "~", "ranks": "<="}
_LISTED_JOBS, _LONGEST_NAME = 25, 30


def folder_page(survey: Survey) -> Page:
    unreadable = survey.unreadable
    sections = [
        Section("Filters", _filter_blocks(survey)),
        Section("Jobs that lose most node-hours", _job_blocks(survey.ranked)),
        Section("Jobs whose I/O time is mostly unexplained", _unexplained_blocks(survey.ranked)),
        *group_sections(survey),
        trend_section(survey),
        Section("By kind of finding", _kind_blocks(survey.ranked)),
        Section("Storage targets", target_blocks(survey.targets) if survey.entries else []),
        Section(
            "Unreadable logs",
            [Table(("Log", "Reason"), [(str(path), why) for path, why in unreadable])]
            * bool(unreadable),
        ),
    ]
    return Page(
        f"Diagnosis of {counted(len(survey.entries) + len(unreadable), 'log')}",
        _verdict(survey),
        [section for section in sections if section.blocks],
        list(_cautions(survey)),
        {
            "jobs": [job_json(entry.job) | entry_json(entry) for entry in survey.entries],
            "ranking": [str(entry.job.log) for entry in survey.ranked if entry.seconds_lost],
            "total": group_json(survey.total),
            "filters": [vars(one) for one in survey.filtered],
            "groups": groups_json(survey),
            "period": survey.period,
            "periods": [group_json(group) for group in survey.periods],
            "targets": [vars(score) for score in survey.targets],
            "unreadable": [{"log": str(path), "reason": why} for path, why in unreadable],
        },
    )


def entry_json(entry: Entry) -> dict[str, Any]:
    """The fields that a job has beside those of its diagnosis. A copy costs nothing more."""
    started = entry.started
    return {
        "user": entry.user,
        "user_id": entry.user_id,
        "started": started and started.astimezone().isoformat(timespec="seconds"),
        "nodes": entry.nodes.number,
        "nodes_from": entry.nodes.source,
        "node_hours": None if entry.copy_of else entry.nodes.hours(entry.job.run_seconds),
        "node_hours_lost": None if entry.copy_of else entry.node_hours_lost,
        "copy_of": entry.copy_of and str(entry.copy_of),
        "file_systems": [
            {name: getattr(part, name) for name in PART_FIELDS} for part in entry.parts
        ],
    }


def _verdict(survey: Survey) -> Toned:
    sums, jobs = survey.sums, counted(survey.sums.jobs, "job")
    if not survey.entries:
        is_filtered = any(one.left_out for one in survey.filtered)
        return Toned("No job passes the filters" if is_filtered else "No log could be read", "bad")
    said = []
    if sums.jobs_losing:
        is_bound = any(one.seconds_lost and one.nodes.source == "ranks" for one in survey.ranked)
        said.append(
            f"{sums.jobs_losing:,} of {jobs} could save I/O time, {'up to ' * is_bound}"
            f"{hours_text(sums.node_hours_lost)} node-hours ({format_seconds(sums.seconds_lost)}) "
            "in all"
        )
    if sums.jobs_unexplained:
        said.append(f"in {sums.jobs_unexplained:,} of {jobs}, most of the I/O time is unexplained")
    slow = [target_name(score) for score in survey.targets if score.verdict == "slow_across_jobs"]
    if slow:
        said.append(f"slow across jobs: {listed(slow, 3)}")
    if not said:
        is_whole = not survey.unreadable and not any(job.notes for job in survey.jobs)
        return Toned(f"Nothing worth fixing in {jobs}", "good" if is_whole else "caution")
    text = "; ".join(said)
    return Toned(text[0].upper() + text[1:], "bad" if sums.jobs_losing or slow else "caution")


def _cautions(survey: Survey) -> Iterator[str]:
    yield from survey.cautions
    if survey.unreadable:
        yield f"{counted(len(survey.unreadable), 'log')} could not be read."
    if copies := len(survey.entries) - len(survey.ranked):
        yield f"The sums leave out {counted(copies, 'copy', 'copies')} of other logs."
    if unseen := sum(bool(entry.job.notes) for entry in survey.ranked):
        yield (
            f"There are notes on {counted(unseen, 'log')}, such as on I/O that is not seen. "
            "Diagnose such a log on its own to read them, or see 'notes' in --json."
        )
    if assumed := survey.sums.jobs_with_assumed_nodes:
        density = survey.view.ranks_per_node
        yield (
            f"The number of nodes is not recorded for {assumed:,} of "
            f"{counted(survey.sums.jobs, 'job')}. "
        ) + (
            f"It is taken from --ranks-per-node {density}, and marked with ~."
            if density
            else "There each rank counts as a node, marked with <=, which overstates node-hours "
            "and can change the ranking. Give --ranks-per-node."
        )


def _filter_blocks(survey: Survey) -> list[Block]:
    kept = len(survey.entries) + sum(one.left_out for one in survey.filtered)
    rows = [
        (f"{one.flag[2:]} {one.value}", f"{one.left_out:,}", f"{(kept := kept - one.left_out):,}")
        for one in survey.filtered
    ]
    blocks: list[Block] = [Table(("Filter", "Jobs left out", "Jobs kept"), rows)] if rows else []
    if any(len(entry.counted) < len(entry.parts) for entry in survey.ranked):
        blocks.append("I/O and losses are only those on the chosen file systems.")
    return blocks


def _short_name(log: Path) -> str:
    """Darshan's names begin with the user, the program and the job, and end in a long hash."""
    return shortened(re.sub(r"(_id\d+(-\d+)?)_\d+-\d+-\d+-.*", r"\1…", log.name), _LONGEST_NAME)


def _job_cells(entry: Entry) -> dict[str, str]:
    nodes = entry.nodes
    count = f"{nodes.number:,.0f}" if nodes.number >= 1 else f"{nodes.number:.2g}"
    return {
        "Log": _short_name(entry.job.log),
        "User": entry.user,
        "Nodes": _MARKS[nodes.source] + count,
        "Run": format_seconds(entry.job.run_seconds),
        "I/O": format_seconds(entry.io_seconds),
    }


def _job_blocks(ranked: Sequence[Entry]) -> list[Block]:
    losing = [entry for entry in ranked if entry.seconds_lost]
    rows = [
        _job_cells(entry)
        | {
            "Lost": format_seconds(entry.seconds_lost) + "?" * (not entry.least_seconds),
            "Node-hours lost": hours_text(entry.node_hours_lost),
            "Findings": ", ".join(list(entry.faults)[:2]),
        }
        for entry in losing[:_LISTED_JOBS]
    ]
    hint = "Diagnose a log on its own for its evidence and remedies; --export lists every job."
    if len(losing) > len(rows):
        hint = f"{len(losing):,} jobs lose time. {hint}"
    least = sum(entry.nodes.hours(entry.least_seconds) for entry in losing)
    doubt = (
        f"The losses are estimates. At the lower ends of their ranges, they come to "
        f"{hours_text(least)} node-hours. A ? means that the remedy may gain nothing."
    )
    return [Table.of(rows, 10), doubt, hint] if losing else []


def _unexplained_blocks(ranked: Sequence[Entry]) -> list[Block]:
    found = [(e.nodes.hours(e.unexplained_seconds), e) for e in ranked if e.mostly_unexplained]
    rows = [
        _job_cells(entry)
        | {
            "Unexplained": format_seconds(entry.unexplained_seconds),
            "Node-hours unexplained": hours_text(hours),
        }
        for hours, entry in sorted(found, key=lambda one: -one[0])[:_LISTED_JOBS]
    ]
    hint = "I/O is over a tenth of these runs, and no finding accounts for most of it."
    return [Table.of(rows, 5), hint] if rows else []


def _kind_blocks(ranked: Sequence[Entry]) -> list[Block]:
    rows = [
        (
            kind,
            f"{len(losses):,}",
            format_seconds(sum(seconds for seconds, _ in losses)),
            hours_text(sum(hours for _, hours in losses)),
        )
        for kind, losses in losses_by_kind(ranked).items()
    ]
    cautions = Counter(f.kind for entry in ranked for f in entry.job.findings if not f.seconds_lost)
    rows += [(kind, f"{jobs:,}", "-", "-") for kind, jobs in cautions.most_common()]
    return [Table(("Kind", "Jobs", "Lost", "Node-hours lost"), rows)] if rows else []
