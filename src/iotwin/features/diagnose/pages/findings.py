"""Findings and trials in words and in JSON, as all of diagnose's pages give them."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

from iotwin.features.diagnose.gains import CONFIDENCE, Trial, Trials
from iotwin.features.diagnose.job import Diagnosis
from iotwin.features.diagnose.pages.account import place_of
from iotwin.page.blocks import Block, Section, Table, Tone, Toned
from iotwin.page.findings import finding_sections, gain_range
from iotwin.page.words import listed
from iotwin.support.units import counted, format_bytes, format_seconds

_FIELDS = (
    *("kind", "title", "evidence", "remedy", "confidence", "seconds_lost"),
    *("least_seconds", "most_seconds", "seconds_explained", "targets", "files"),
)
_TRIAL_TONES: dict[str, Tone] = {"gain": "good", "loss": "bad", "undecided": "caution"}


def share(part: float, whole: float) -> str:
    return f"{min(part / whole, 1):.0%}" if whole else "-"


def job_verdict(job: Diagnosis) -> Toned:
    spent = f"{format_seconds(job.io_seconds)} of I/O in a run of {format_seconds(job.run_seconds)}"
    rest = f"{format_seconds(job.unexplained_seconds)} of it has no known cause"
    if not job.faults and job.mostly_unexplained:
        place = place_of(max(job.layers, key=lambda layer: layer.unexplained))
        return Toned(f"The slowest rank has {spent}, and {rest}; look at {place}", "caution")
    if not job.faults:
        tone: Tone = "caution" if job.findings or job.notes else "good"
        return Toned(f"Nothing worth fixing: the slowest rank has {spent}", tone)
    worst = job.faults[0]
    targets = listed([f"OST {t}" if isinstance(t, int) else t for t in worst.targets], 4)
    return Toned(
        f"{worst.title}{f' ({targets})' * bool(targets)}: about "
        f"{format_seconds(worst.seconds_lost)} lost ({gain_range(worst)}), of the slowest "
        f"rank's {spent}"
        + "; the log cannot tell whether the remedy will help" * (not worst.least_seconds)
        + f"; {rest}" * job.mostly_unexplained,
        "bad" if any(fault.least_seconds for fault in job.faults) else "caution",
    )


def fault_sections(job: Diagnosis) -> list[Section]:
    overlap = (
        "These estimates may overlap, so do not add them up. With each rank credited only "
        f"with its best remedy, the job would gain {format_seconds(job.seconds_lost)}."
    )
    return finding_sections(job.faults, *[overlap] * (len(job.faults) > 1))


def job_cautions(job: Diagnosis) -> list[str]:
    cautions = [finding for finding in job.findings if not finding.seconds_lost]
    return [*(f"{f.title} ({f.kind}). {f.evidence} {f.remedy}" for f in cautions), *job.notes]


def job_json(job: Diagnosis) -> dict[str, Any]:
    names = ("program", "job_id", "ranks", "run_seconds", "io_seconds", "bytes_read")
    return {
        "log": str(job.log),
        **{name: getattr(job, name) for name in (*names, "bytes_written", "seconds_lost")},
        "streaming_seconds": sum(layer.streaming for layer in job.layers),
        "minor_seconds": sum(layer.minor for layer in job.layers),
        "unexplained_seconds": job.unexplained_seconds,
        "layers": list(map(asdict, job.layers)),
        "findings": [{name: getattr(one, name) for name in _FIELDS} for one in job.findings],
        "notes": job.notes,
    }


def trials_section(tried: Trials) -> Section:
    if not tried.trials:
        return Section("Remedies tried", ["There is no remedy to try."])
    measured = [trial for trial in tried.trials if trial.speedup]
    blocks: list[Block] = []
    if measured:
        interval = f"{CONFIDENCE:.0%} interval"
        blocks += [
            Table(
                ("Finding", "Change", "Before", "After", "Speed-up", interval, "Result"),
                [_trial_row(trial) for trial in measured],
            ),
            f"The twin ran on {counted(tried.ranks, 'rank')} with {format_bytes(tried.bytes)}, "
            f"{len(measured[0].seconds_before)} times each way, without compute time and with "
            "every file synced before it closed. The gain holds for this storage at this scale.",
            *(Toned(caution, "caution") for caution in tried.cautions),
        ]
    blocks += [f"{t.kind} was not tried: {t.change}" for t in tried.trials if not t.speedup]
    return Section("Remedies tried", blocks)


def _trial_row(trial: Trial) -> Sequence[str | Toned]:
    assert trial.speedup is not None
    return (
        trial.kind,
        trial.change,
        format_seconds(median(trial.seconds_before)),
        format_seconds(median(trial.seconds_after)),
        f"{trial.speedup.estimate:.2f}×",
        f"{trial.speedup.low:.2f} to {trial.speedup.high:.2f}",
        Toned(trial.verdict, _TRIAL_TONES[trial.verdict]),
    )
