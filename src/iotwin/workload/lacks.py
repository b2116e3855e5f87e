"""What a twin lacks of its job, and how much that could matter."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field

from iotwin.support.units import format_bytes, format_seconds
from iotwin.workload.fields import Identifier, Strict, Text

_Count = Annotated[int, Field(ge=0)] | None
_Real = Annotated[float, Field(ge=0, allow_inf_nan=False)] | None
_SUMMED = ("files", "requests", "bytes", "seconds")
# A twin's `notes` repeat the sentences of these kinds, for those who read only that key.
_NOTED = (
    "partial",
    "unsupported",
    "untraced",
    "split",
    "selections",
    "filters",
    "left_out",
    "mended",
)
# What a source lost outright has no bound, so it comes first.
_UNBOUNDED = ("partial", "unsupported", "unseen")
# Slow storage, on which requests, bytes and seconds are weighed against each other.
_SECONDS_PER_REQUEST, _SECONDS_PER_NAME = 3e-3, 8e-3
_ON_NAMES = ("metadata", "renames", "flags")
_BYTES_PER_SECOND = 1e7
_RANKS_SERVED_AT_ONCE = 16


class Lack(Strict):
    """It leaves the site with the twin, so it holds numbers and our own words, never a name.

    The amounts are what could be at stake, as far as there is evidence: `seconds` of one rank,
    `share` of the job's time, and the others for the whole job. Until it is `settled`, the
    sentence may hold {files}, {requests}, {bytes} or {seconds}, and words such as <call|calls>,
    which agree with its requests or else its files.
    """

    kind: Identifier
    sentence: Text
    files: _Count = None
    requests: _Count = None
    bytes: _Count = None
    seconds: _Real = None
    share: _Real = None

    def amounts(self) -> dict[str, str]:
        """In words, of those that are known."""
        forms: dict[str, Any] = {"bytes": format_bytes, "seconds": format_seconds}
        known = {name: value for name in _SUMMED if (value := getattr(self, name)) is not None}
        return {name: forms.get(name, "{:,}".format)(value) for name, value in known.items()}


def settled(lacks: Iterable[Lack], job_seconds: float, ranks: int) -> list[Lack]:
    """As a twin stores them: those with one sentence added up, and the weightiest first."""
    alike: dict[tuple[str, str], list[Lack]] = {}
    for lack in lacks:
        alike.setdefault((lack.kind, lack.sentence), []).append(lack)
    added = (_added(own, job_seconds) for own in alike.values())
    return sorted(added, key=lambda lack: (lack.kind not in _UNBOUNDED, -weight(lack, ranks)))


def notes_of(lacks: Iterable[Lack]) -> list[str]:
    return [lack.sentence for lack in lacks if lack.kind in _NOTED]


def _added(lacks: list[Lack], job_seconds: float) -> Lack:
    fields: dict[str, Any] = {}
    for name in (*_SUMMED, "share"):
        if known := [value for lack in lacks if (value := getattr(lack, name)) is not None]:
            # Several recordings of one job mostly run side by side.
            fields[name] = (
                float(f"{max(known):.3g}") if name in ("seconds", "share") else sum(known)
            )
    if "seconds" in fields and job_seconds > 0:
        fields.setdefault("share", float(f"{min(fields['seconds'] / job_seconds, 1):.2g}"))
    whole = Lack(kind=lacks[0].kind, sentence=lacks[0].sentence, **fields)
    form = r"\1" if fields.get("requests", fields.get("files")) == 1 else r"\2"
    sentence = re.sub(r"<([^<>|]*)\|([^<>|]*)>", form, whole.sentence)
    return Lack(kind=whole.kind, sentence=sentence.format(**whole.amounts()), **fields)


def weight(lack: Lack, ranks: int) -> float:
    """The seconds that it could be worth on slow storage. That ranks it, and predicts nothing."""
    price = _SECONDS_PER_NAME if lack.kind in _ON_NAMES else _SECONDS_PER_REQUEST
    seconds = (lack.requests or 0) * price + (lack.bytes or 0) / _BYTES_PER_SECOND
    return max(lack.seconds or 0, seconds / min(ranks, _RANKS_SERVED_AT_ONCE))
