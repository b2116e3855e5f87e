"""Several runs, of different machines or settings, in one report."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from iotwin.features.results import charts as run_charts
from iotwin.features.results.page import (
    bandwidth_text,
    instance_charts,
    metadata_text,
    run_data,
    setting,
    which_repeat,
)
from iotwin.features.results.training import HEADLINES, training_cells
from iotwin.page.blocks import Block, Page, Section, Table, Toned
from iotwin.page.words import with_error
from iotwin.running.results.phases import differ_clearly, summarise_phases
from iotwin.running.results.stored import Results
from iotwin.running.results.training import summarise_training
from iotwin.support.units import format_seconds


def side_by_side_page(runs: Mapping[str, Results]) -> Page:
    phases = {name: summarise_phases(run) for name, run in runs.items()}
    data = {name: run_data(run, phases[name]) for name, run in runs.items()}
    texts = [
        {p.name: bandwidth_text(p) if p.bytes else metadata_text(p) for p in found}
        for found in phases.values()
    ]
    names = dict.fromkeys(name for by_name in texts for name in by_name)
    times = [
        with_error(d["seconds"], d["seconds_standard_error"], format_seconds) for d in data.values()
    ]
    rows = [
        ["Run time" + " per repeat" * any(d["repeats"] > 1 for d in data.values()), *times],
        ["Validity", *(d["validity"] for d in data.values())],
        *([n, *(by_name.get(n, "-") for by_name in texts)] for n in names),
    ]

    trained = [summarise_training(run).get("train") for run in runs.values()]
    if any(trained):
        cells = [training_cells(one) if one else {} for one in trained]
        rows += [[name, *(of_run.get(name, "-") for of_run in cells)] for name in HEADLINES]

    overview: list[Block] = [Table(["", *runs], rows)]
    if any(phase.bytes_per_second for found in phases.values() for phase in found):
        overview.append(run_charts.bandwidth_chart(phases))
    output = {
        name: (first, "bytes_written")
        for name, run in runs.items()
        if (first := run.rows.filter(pl.col("repeat") == 0))["bytes_written"].sum()
    }
    settings = Table.side_by_side({name: dict(setting(r.manifest)) for name, r in runs.items()})
    repeat = which_repeat(run.manifest for run in runs.values())
    sections = [
        Section("Time and bandwidth, with standard errors", overview),
        Section(
            f"Output over time{repeat}", [run_charts.cumulative_chart(output)] if output else []
        ),
        Section(
            "Broken rules",
            [
                Toned(f"{name} is invalid, by the rule {rule}", "bad")
                for name, d in data.items()
                for rule in d["broken_rules"]
            ],
        ),
        Section("Repeated phases", instance_charts(runs)),
        Section("Settings", [settings], in_terminal=False),
    ]
    cautions = [f"{name}: {caution}" for name, d in data.items() for caution in d["cautions"]]
    document = {"runs": [{"name": name, **d} for name, d in data.items()]}
    return Page("Runs side by side", _verdict(runs, data), sections, cautions, document)


def _work(data: dict[str, Any]) -> str:
    """Totals say nothing of a run that only opens, examines and removes files."""
    metadata = [phase["metadata_calls"] for phase in data["phases"] if not phase["bytes"]]
    return repr((data["totals"], sum(metadata)))


def _verdict(runs: Mapping[str, Results], data: Mapping[str, dict[str, Any]]) -> Toned:
    if failed := [name for name, run in runs.items() if not run.is_complete]:
        return Toned(f"{failed[0]} is incomplete, so the runs cannot be ranked", "bad")
    if counted_only := [name for name, run in runs.items() if run.manifest.null]:
        return Toned(f"{counted_only[0]} moved no data, so the runs cannot be ranked", "caution")
    if len({_work(data[name]) for name in runs}) > 1:
        return Toned("The runs did different work: compare rates, not run times", "caution")
    if len({run.manifest.time_scale for run in runs.values()}) > 1:
        return Toned("The runs differ in --time-scale: compare rates, not run times", "caution")
    best, second = sorted(runs, key=lambda name: data[name]["seconds"])[:2]
    times = [[repeat.seconds for repeat in runs[name].manifest.repeats] for name in (best, second)]
    saving = 1 - data[best]["seconds"] / max(data[second]["seconds"], 1e-9)
    lead = f"{best} took {saving:.0%} less time than {second}"
    if min(map(len, times)) < 2:
        return Toned(
            f"{lead}, in a single run; --repeat would show whether that is noise", "caution"
        )
    if differ_clearly(*times):
        return Toned(f"{lead}, which is beyond the noise between repeats", "good")
    return Toned(f"{lead}, which is within the noise between repeats", "caution")
