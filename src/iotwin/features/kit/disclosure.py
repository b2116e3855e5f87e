"""The plain list of all that a kit tells its reader, for whoever must approve its release."""

import re
from collections.abc import Iterable, Iterator
from textwrap import fill
from typing import Any

from iotwin.plan.plan import Plan
from iotwin.support.units import counted, format_bytes, format_seconds
from iotwin.transform.concealing import is_concealed
from iotwin.workload.backends import LAYER_TITLES
from iotwin.workload.expressions import RANKS, variables_in
from iotwin.workload.totals import BIN_TITLES
from iotwin.workload.visitor import values_in

_WIDTH = 96
# A word, but not the unit of a number.
_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")

_PREFACE = """What this kit discloses

All that the kit knows about the workload is in workload.yaml, which is plain text. The files in
plan/ and kit.json are computed from it alone, and the rest is the same in every kit but for the
numbers below. The data that a run writes is pseudo-random. The kit records nothing about the
machine, the user or the time that it was made.
"""


def disclosure(plan: Plan) -> str:
    data = plan.workload.to_dict()
    free_text = [plan.workload.description, *plan.workload.notes]
    free_text += [lack.sentence for lack in plan.workload.lacks]
    free_text += [f"{fit.quantity} ({fit.basis}) {fit.note}" for fit in plan.workload.fit]
    data |= {"description": "", "notes": [], "fit": []}
    if data.get("lacks"):
        data["lacks"] = [lack | {"sentence": ""} for lack in data["lacks"]]
    words = sorted(set(_words(data)))
    sections = {
        "The job": [
            counted(plan.ranks, "rank"),
            f"{format_seconds(plan.compute_seconds)} of compute time on the rank with most",
            f"{format_bytes(plan.disk_bytes)} of files",
        ],
        "Its I/O": list(_totals(plan)),
        "Its pattern, in the steps and tables of workload.yaml": [
            "which ranks open which files, through which interface, and in which order",
            "the size, offset and number of calls, and which are collective",
            "opens, seeks, syncs and barriers, and the length of each compute gap",
            *["which threads run, and what they wait for"] * bool(plan.program.threads),
        ],
        "What it tells of other jobs than this one": list(_beyond(plan)),
        "File names, as patterns over the index i": [
            f"{family.path} ({LAYER_TITLES[family.api]})" for family in plan.workload.files.values()
        ],
        "Free text": list(filter(None, dict.fromkeys(free_text))),
        "Every other word in workload.yaml, those of its language included": [" ".join(words)],
    }
    return _PREFACE + "".join(_section(title, lines) for title, lines in sections.items())


def _beyond(plan: Plan) -> Iterator[str]:
    workload = plan.workload
    if is_concealed(workload):
        yield (
            "it was written anew from its own calls, and holds no formula, table or total of a "
            "larger job. It does show what its own ranks do: their numbers of files and passes, "
            "and any call whose size grew with that job, such as an index of all its ranks"
        )
        return
    if RANKS.name in variables_in(*values_in(workload)) or not workload.tables:
        yield "it may suit any number of ranks, so 'iotwin show -n' may print a larger job"
    yield "its formulas hold their original numbers, beside any factor by which they were scaled"
    yield from (f"parameter {name}: {value}" for name, value in workload.params.items())
    if workload.tables or workload.graph:
        yield "its tables are whole, with any rows for ranks, tasks or passes that this job lacks"
    for lack in (lack for lack in workload.lacks if lack.amounts() or lack.share is not None):
        yield f"of the original job: {lack.model_dump(exclude={'sentence'}, exclude_none=True)}"


def _totals(plan: Plan) -> Iterator[str]:
    for layer, counts in plan.totals.items():
        title = LAYER_TITLES[layer]
        yield (
            f"{title}: {counted(counts.files, 'file')}; "
            f"{counts.bytes_read:,} bytes in {counted(counts.reads, 'read')}; "
            f"{counts.bytes_written:,} bytes in {counted(counts.writes, 'write')}; "
            f"{counted(counts.opens, 'open')}, {counted(counts.seeks, 'seek')}, "
            f"{counted(counts.syncs, 'sync')}"
        )
        for kind, bins in (("read", counts.read_histogram), ("write", counts.write_histogram)):
            used = [f"{name}: {n:,}" for name, n in zip(BIN_TITLES, bins, strict=True) if n]
            if used:
                yield f"{title} {kind} sizes: {'; '.join(used)}"


def _words(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield from _WORD.findall(data)
    elif isinstance(data, dict):
        yield from _words([*data, *data.values()])
    elif isinstance(data, list):
        for item in data:
            yield from _words(item)


def _section(title: str, lines: Iterable[str]) -> str:
    items = [fill(line, _WIDTH, initial_indent="  - ", subsequent_indent="    ") for line in lines]
    return f"\n{title}\n" + "\n".join(items or ["  none"]) + "\n"
