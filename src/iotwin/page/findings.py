"""What a check finds, and how a page shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from iotwin.page.blocks import Block, Facts, Section
from iotwin.page.words import listed, short_path
from iotwin.support.units import format_seconds

Confidence = Literal["high", "medium", "low"]
Target = int | str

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


def finding_sections(findings: Sequence[Finding], *closing: Block) -> list[Section]:
    """A numbered section for each; `closing` ends the last."""
    return [
        Section(
            f"{number}. {found.title}: {format_seconds(found.seconds_lost)} ({found.kind})",
            [_facts(found), *(closing if number == len(findings) else ())],
        )
        for number, found in enumerate(findings, start=1)
    ]


def _facts(finding: Finding) -> Facts:
    facts = {
        "Evidence": finding.evidence,
        "Remedy": finding.remedy,
        "Confidence": finding.confidence and _SURENESS[finding.confidence],
        "Files": listed(list(map(short_path, finding.files)), 3),
    }
    return Facts([(name, text) for name, text in facts.items() if text])
