"""What a twin lacks."""

from collections.abc import Container, Sequence
from typing import Any

from iotwin.page.blocks import Block, Facts, Section
from iotwin.support.units import counted, format_bytes, format_seconds
from iotwin.workload.lacks import Lack

_SHOWN = 5


def lacks_section(lacks: Sequence[Lack], said: Container[str] = ()) -> Section:
    """Without the sentences that the page has `said` elsewhere."""
    pairs = [
        (lack.kind.replace("_", " "), lack.sentence + _stake(lack))
        for lack in lacks
        if lack.sentence not in said
    ]
    blocks: list[Block] = [Facts(pairs[:_SHOWN])] if pairs else []
    if rest := ", ".join(dict.fromkeys(kind for kind, _ in pairs[_SHOWN:])):
        blocks.append(f"The twin's file also lists: {rest}.")
    return Section("What the twin lacks", blocks)


def lacks_json(lacks: Sequence[Lack]) -> list[dict[str, Any]]:
    return [lack.model_dump() for lack in lacks]


def _stake(lack: Lack) -> str:
    amounts = [
        counted(lack.requests, "request") if lack.requests else "",
        format_bytes(lack.bytes) if lack.bytes else "",
        format_seconds(lack.seconds) if lack.seconds and (lack.share or 1) >= 0.01 else "",
        f"{lack.share:.0%} of the job's time" if (lack.share or 0) >= 0.01 else "",
    ]
    return f" At stake: {', '.join(filter(None, amounts))}." if any(amounts) else ""
