"""The report on mdtest's output and IO500's results."""

import os
from collections.abc import Sequence
from dataclasses import asdict

import polars as pl

from iotwin.features.report.scores import Phase, Run
from iotwin.page.blocks import Page, Section, Table, Toned
from iotwin.page.words import per_second, short_path
from iotwin.support.text import legible
from iotwin.support.units import counted, format_rate, format_seconds


def scores_table(runs: Sequence[Run]) -> pl.DataFrame:
    """A row for each phase."""
    rows = [
        vars(run) | {"faults": "; ".join(run.faults), "phases": phase.name} | vars(phase)
        for run in runs
        for phase in run.phases
    ]
    return (
        pl.DataFrame(legible(rows), infer_schema_length=None)
        .drop("name")
        .rename({"phases": "phase"})
    )


def scores_page(title: str, runs: Sequence[Run], cautions: Sequence[str]) -> Page:
    top = os.path.commonpath([os.path.dirname(os.path.abspath(run.source)) for run in runs])

    def named(run: Run) -> dict[str, str | Toned]:
        name = short_path(os.path.relpath(run.source, top))
        return {
            "Run": Toned(f"{name} (faulty)", "bad") if run.faults else name,
            "Ranks": f"{run.ranks:,}" if run.ranks else "-",
        }

    io500, mdtest = ([run for run in runs if run.tool == tool] for tool in ("io500", "mdtest"))
    tables = {
        "IO500 scores": [
            named(run) | {"Score": "-" if run.score is None else f"{run.score:,.2f}"}
            for run in sorted(io500, key=lambda run: -(run.score or 0))
        ],
        "IO500 phases": [
            named(run) | _cells(phase) | {"Time": format_seconds(phase.seconds)}
            for run in io500
            for phase in run.phases
        ],
        "mdtest": [named(run) | _cells(phase) for run in mdtest for phase in run.phases],
    }
    notes = [f"{run.source}: {'; '.join(run.faults)}." for run in runs if run.faults]
    if cached := sum(run.suspected_cache_hit for run in runs):
        notes.append(
            f"Suspected cache hits overstate stat and read in {counted(cached, 'run')} of mdtest: "
            "items were examined on the node that made them. Use -N on several nodes."
        )
    return Page(
        title,
        _headline(io500 or mdtest, sum(bool(run.faults) for run in runs), len(runs)),
        [Section(name, [Table.of(rows, 40)]) for name, rows in tables.items() if rows],
        [*notes, *cautions],
        {"runs": [asdict(run) for run in runs]},
    )


def _cells(phase: Phase) -> dict[str, str]:
    speed, rate = phase.bytes_per_second, phase.operations_per_second
    return {"Phase": phase.name, "Rate": per_second(rate) if speed is None else format_rate(speed)}


def _headline(runs: Sequence[Run], faulty: int, count: int) -> Toned:
    if faulty:
        return Toned(f"The figures of {faulty:,} of {counted(count, 'run')} are faulty", "bad")
    highest = " highest" * (len(runs) > 1)
    if scores := [run.score for run in runs if run.score]:
        return Toned(f"The{highest} IO500 score is {max(scores):,.2f}")
    names = {phase.name: None for run in runs for phase in run.phases}
    name = "file creation" if "file creation" in names else next(iter(names))
    rates = [p.operations_per_second or 0 for run in runs for p in run.phases if p.name == name]
    return Toned(f"The{highest} mean rate of {name} is {per_second(max(rates))}")
