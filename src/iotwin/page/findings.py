"""What a check finds, and how a page shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from iotwin.page.blocks import Block, Facts, Section
from iotwin.page.words import listed, short_path
from iotwin.support.units import format_seconds

Confidence = Literal["high", "medium", "low"]
Target = int | str

# The most that a remedy gains, over the time of the calls that it does away with. It also saves the
# program's own work around them, and no two runs take the same time.
MARGIN = 1.25

_SURENESS = {
    "high": "High: the log measures it.",
    "medium": "Medium: the log shows the cause, and the seconds are an estimate.",
    "low": "Low: the seconds depend on what the log cannot show.",
}


@dataclass(frozen=True)
class Finding:
    """`kind` is the word for programs, and `title` the words for people."""

    kind: str
    title: str
    evidence: str
    remedy: str = ""
    confidence: Confidence | None = None
    # What the remedy would save the slowest rank. A caution costs none.
    seconds_lost: float = 0.0
    targets: Sequence[Target] = ()
    # Those that lose most.
    files: Sequence[str] = ()
    calls: int | None = None
    # The range in which the real gain should lie. None where the check gives none.
    least_seconds: float | None = None
    most_seconds: float | None = None
    # Its part of the job's I/O time. Unlike `seconds_lost`, no two findings share a second of it.
    seconds_explained: float | None = None


def finding_sections(findings: Sequence[Finding], *closing: Block) -> list[Section]:
    """A numbered section for each; `closing` ends the last."""
    return [
        Section(
            f"{number}. {found.title}: {format_seconds(found.seconds_lost)} ({found.kind})",
            [_facts(found), *(closing if number == len(findings) else ())],
        )
        for number, found in enumerate(findings, start=1)
    ]


def gain_range(finding: Finding) -> str:
    """Such as "2 s to 9 s"; empty for a finding without a range."""
    if finding.least_seconds is None or finding.most_seconds is None:
        return ""
    return f"{format_seconds(finding.least_seconds)} to {format_seconds(finding.most_seconds)}"


def _facts(finding: Finding) -> Facts:
    facts = {
        "Evidence": finding.evidence,
        "Remedy": finding.remedy,
        "Expected gain": gain_range(finding),
        "Confidence": finding.confidence and _SURENESS[finding.confidence],
        "Files": listed(list(map(short_path, finding.files)), 3),
    }
    return Facts([(name, text) for name, text in facts.items() if text])
