"""The page of many jobs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from iotwin.features.diagnose.fleet import TargetScore
from iotwin.features.diagnose.job import Diagnosis
from iotwin.features.diagnose.pages.findings import job_json, share
from iotwin.page.blocks import (
    BAD_COLOUR,
    IDLE_COLOUR,
    READ_COLOUR,
    WRITE_COLOUR,
    Block,
    Chart,
    Page,
    Section,
    Table,
    Tone,
    Toned,
)
from iotwin.page.words import listed, shortened
from iotwin.support.grouping import grouped
from iotwin.support.units import counted, format_seconds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Unreadable = Sequence[tuple[Path, str]]

_LISTED_JOBS, _CHARTED_SYSTEMS, _LONGEST_NAME = 50, 6, 48
_STANDINGS: dict[str, tuple[Tone, str]] = {
    "slow_across_jobs": ("bad", BAD_COLOUR),
    "slow_in_some_jobs": ("caution", WRITE_COLOUR),
    "undecided": ("plain", IDLE_COLOUR),
    "normal": ("good", READ_COLOUR),
}


def folder_page(
    jobs: Sequence[Diagnosis], targets: Sequence[TargetScore], unreadable: Unreadable
) -> Page:
    """`jobs` are in order of their loss."""
    losing = [job for job in jobs if job.faults]
    sections = [
        Section("Jobs that lose most", _job_blocks(losing)),
        Section("By kind", [_kind_table(jobs)] if any(job.findings for job in jobs) else []),
        Section("Storage targets", _target_blocks(targets)),
        Section(
            "Unreadable logs",
            [Table(("Log", "Reason"), [(str(path), why) for path, why in unreadable])]
            * bool(unreadable),
        ),
    ]
    return Page(
        f"Diagnosis of {counted(len(jobs) + len(unreadable), 'log')}",
        _verdict(jobs, losing, targets),
        [section for section in sections if section.blocks],
        [f"{counted(len(unreadable), 'log')} could not be read."] * bool(unreadable),
        {
            "jobs": [job_json(job) for job in jobs],
            "targets": [vars(score) for score in targets],
            "unreadable": [{"log": str(path), "reason": why} for path, why in unreadable],
        },
    )


def _verdict(
    jobs: Sequence[Diagnosis], losing: Sequence[Diagnosis], targets: Sequence[TargetScore]
) -> Toned:
    if not jobs:
        return Toned("No log could be read", "bad")
    text = f"Nothing worth fixing in {counted(len(jobs), 'job')}"
    if losing:
        text = (
            f"{len(losing):,} of {counted(len(jobs), 'job')} could save I/O time, "
            f"{format_seconds(sum(job.seconds_lost for job in losing))} in all"
        )
    slow = [_target_name(score) for score in targets if score.verdict == "slow_across_jobs"]
    if slow:
        text += f"; slow across jobs: {listed(slow, 3)}"
    return Toned(text, "bad" if losing or slow else "good")


def _target_name(score: TargetScore) -> str:
    return f"OST {score.id} of {score.file_system}" if isinstance(score.id, int) else score.id


def _short_name(log: Path) -> str:
    """Darshan's names begin with the user, the program and the job, and end in a long hash."""
    return shortened(log.name, _LONGEST_NAME, head=1)


def _job_blocks(losing: Sequence[Diagnosis]) -> list[Block]:
    rows = [
        (
            _short_name(job.log),
            f"{job.ranks:,}",
            format_seconds(job.run_seconds),
            format_seconds(job.io_seconds),
            format_seconds(job.seconds_lost),
            share(job.seconds_lost, job.run_seconds),
            ", ".join(finding.kind for finding in job.faults[:2]),
        )
        for job in losing[:_LISTED_JOBS]
    ]
    table = Table(("Log", "Ranks", "Run", "I/O", "Lost", "Of run", "Findings"), rows, 10)
    hint = "Diagnose a log on its own for its evidence and remedies; --export lists every job."
    return [table, hint] if losing else []


def _kind_table(jobs: Sequence[Diagnosis]) -> Table:
    losses: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for job in jobs:
        for finding in job.findings:
            losses[finding.kind].append((finding.seconds_lost, job.ranks))
    totals = {kind: sum(lost for lost, _ in found) for kind, found in losses.items()}
    rows = [
        (
            kind,
            f"{len(losses[kind]):,}",
            format_seconds(total or None),
            f"{sum(lost * ranks for lost, ranks in losses[kind]) / 3600:,.1f}" if total else "-",
        )
        for kind, total in sorted(totals.items(), key=lambda item: -item[1])
    ]
    return Table(("Kind", "Jobs", "Lost", "Rank-hours"), rows)


def _target_blocks(targets: Sequence[TargetScore]) -> list[Block]:
    if not targets:
        return ["No job used like files on three or more targets, so none can be scored."]
    accused = [score for score in targets if score.verdict.startswith("slow")]
    rows = [
        (
            _target_name(score),
            f"{score.jobs:,}",
            f"{score.slow_in:,}",
            f"{score.leb['median']:.2f}",
            f"{score.peb['median']:.2f}",
            Toned(_standing(score), _STANDINGS[score.verdict][0]),
        )
        for score in accused
    ]
    normal = sum(score.verdict == "normal" for score in targets)
    systems = grouped(targets, lambda score: score.file_system)
    return [
        *[Table(("Target", "Jobs", "Slow in", "Median LEB", "Median PEB", "Verdict"), rows)]
        * bool(rows),
        f"{counted(len(targets), 'target')}: {len(accused):,} slow, {normal:,} normal, and "
        f"{len(targets) - len(accused) - normal:,} with too few or too varied measures to say. "
        "LEB is a target's rate over the best in the same job, and PEB over the best in any like "
        "job.",
        *(_score_chart(scores[0].file_system, scores) for scores in systems[:_CHARTED_SYSTEMS]),
    ]


def _standing(score: TargetScore) -> str:
    if score.verdict == "slow_in_some_jobs" and score.slow_in:
        return "slow in this job" if score.jobs == 1 else f"slow in {counted(score.slow_in, 'job')}"
    return score.verdict.replace("_", " ")


def _score_chart(system: str, scores: Sequence[TargetScore]) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for verdict, (_, colour) in _STANDINGS.items():
            if chosen := [score for score in scores if score.verdict == verdict]:
                places = [score.id for score in chosen]
                low, middle, high = ([s.leb[n] for s in chosen] for n in ("min", "median", "max"))
                axes.vlines(places, low, high, color=colour, linewidth=1, alpha=0.6)
                label = verdict.replace("_", " ")
                axes.plot(places, middle, "o", color=colour, markersize=4, label=label)
        is_lustre = isinstance(scores[0].id, int)
        axes.set(xlabel="OST" if is_lustre else "Mount", ylabel="LEB", ylim=(0, 1.05))
        axes.grid(axis="y")
        figure.legend(loc="outside upper right", ncols=4)

    return Chart(f"Each target of {system}: its median LEB, and its range over jobs.", draw, 2.6)
