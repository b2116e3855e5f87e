"""A study's phases that move no data: their times, and their rates of metadata calls."""

from collections.abc import Sequence

import polars as pl

from iotwin.features.study.metadata_calls import planned_metadata_calls
from iotwin.page.blocks import Page, Section, Table, Toned
from iotwin.page.words import per_second
from iotwin.plan.plan import lower
from iotwin.running.results.bandwidth import rate_of
from iotwin.running.results.verdicts import natural_key
from iotwin.running.studies.store import Condition, Study
from iotwin.running.studies.tables import RUN_NUMBER, StudyTables
from iotwin.support.errors import InputError
from iotwin.support.units import counted, format_seconds


def metadata_instances(tables: StudyTables) -> pl.DataFrame:
    """Those rows of `instances`, with `metadata_calls` and `metadata_per_second`. Beside phases
    that move data, those that only wait or compute are of no interest."""
    study = tables.study
    rows = tables.instances.filter(~pl.col("left_out"), bytes=0)
    phases = rows["phase"].unique().to_list()
    plans = {number: study.run(number).plan() for number in study.runs()}
    counts: dict[tuple[object, ...], dict[str, int | None]] = {}
    calls = []
    for run, instance, phase in rows.select(RUN_NUMBER, "instance", "phase").iter_rows():
        one = plans[run].conditions[plans[run].instances[int(instance) - 1].condition]
        key = (one.digest, *one.params.items(), one.shape.nodes, one.shape.ranks_per_node)
        if key not in counts:
            counts[key] = _calls_by_phase(study, one, phases)
        calls.append(counts[key].get(phase))
    rows = rows.with_columns(metadata_calls=pl.Series(calls, dtype=pl.Int64)).with_columns(
        metadata_per_second=rate_of(pl.col("metadata_calls"), pl.col("seconds"))
    )
    return rows if tables.bursts.is_empty() else rows.filter(pl.col("metadata_calls") > 0)


def _calls_by_phase(study: Study, condition: Condition, phases: list[str]) -> dict[str, int | None]:
    workload = study.workload(condition)
    try:
        plan = lower(workload, condition.shape.binding(condition.open_params))
    except InputError:
        # A directory that the Workload scans may be gone; the times still stand.
        return {}
    return {phase: planned_metadata_calls(plan, phase) for phase in phases}


def metadata_summary(instances: pl.DataFrame) -> pl.DataFrame:
    """For each setting and phase, the median time with its quartiles, and the rate at that time."""
    seconds = pl.col("seconds")
    settings = pl.Enum(sorted(instances["setting"].unique(), key=natural_key))
    return (
        instances.group_by("setting", "phase", maintain_order=True)
        .agg(
            instances=pl.len(),
            seconds=seconds.median(),
            seconds_lower_quartile=seconds.quantile(0.25, "linear"),
            seconds_upper_quartile=seconds.quantile(0.75, "linear"),
            metadata_calls=pl.col("metadata_calls").first(),
            metadata_per_second=rate_of(pl.col("metadata_calls").first(), seconds.median()),
        )
        .sort(pl.col("setting").cast(settings), maintain_order=True)
    )


def metadata_page(title: str, summary: pl.DataFrame, cautions: Sequence[str]) -> Page:
    rows = [
        (
            row["setting"],
            row["phase"],
            f"{row['instances']:,}",
            format_seconds(row["seconds"]),
            " to ".join(format_seconds(row[f"seconds_{q}_quartile"]) for q in ("lower", "upper")),
            "-" if row["metadata_calls"] is None else f"{row['metadata_calls']:,}",
            per_second(row["metadata_per_second"]),
        )
        for row in summary.iter_rows(named=True)
    ]
    table = Table(("Setting", "Phase", "Instances", "Time", "Quartiles", "Calls", "Rate"), rows, 40)
    note = "Times are medians. Calls are opens, definitions and 'meta' steps, of all ranks."
    phases = counted(summary["phase"].n_unique(), "phase")
    settings = counted(summary["setting"].n_unique(), "setting")
    return Page(
        title,
        Toned(f"No data moved; {phases} timed in {settings}"),
        [Section("Phases that move no data", [table, note] if rows else [])],
        cautions,
        {"metadata": summary.to_dicts()},
    )
