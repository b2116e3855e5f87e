"""Measurements of sweeps, from IOR's output and from studies, and advice from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from iotwin.features.tune.advice import Limits, advise
from iotwin.features.tune.ior_results.reading import is_ior_output, read_ior_results
from iotwin.features.tune.logs import holds_logs, logged_job, read_log_measurements
from iotwin.features.tune.measurements import (
    Measurement,
    Series,
    from_ior,
    select_series,
    sort_into_series,
)
from iotwin.features.tune.pages.advice import advice_page
from iotwin.page.blocks import Page
from iotwin.recording.reading import sees_bytes
from iotwin.running.placement.directory_layout import read_directory_layout
from iotwin.running.studies.store import is_study
from iotwin.running.studies.tables import StudyTables, nothing_measured, read_tables
from iotwin.support.errors import InputError
from iotwin.support.paths import distinct
from iotwin.support.text import legible

_COORDINATES = ("nodes", "ranks", "stripe_count")
_FIGURES = (
    *("bytes", "seconds", "slowest_rank_seconds", "mean_rank_seconds"),
    *("bytes_per_second", "cached"),
)
# Columns of a study that are coordinates of a trend, bookkeeping or results, and so no options.
_NOT_OPTIONS = {
    *_COORDINATES,
    *_FIGURES,
    *("run", "instance", "round", "setting", "ranks_per_node", "stripes", "stripe_size_asked"),
    *("target_count", "phase", "start", "left_out", "bytes_read", "bytes_written"),
}
_UNSET = {("targets_asked", "all"), ("spread", "in-order")}


@dataclass
class Sweeps:
    measurements: list[Measurement] = field(default_factory=list)
    studies: list[StudyTables] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def series(self) -> list[Series]:
        return sort_into_series(self.measurements)

    def table(self) -> pl.DataFrame:
        """A row for each measurement, with the column names of a study's instances."""
        rows = []
        for one in self.measurements:
            row: dict[str, object] = {"source": one.source, "phase": one.operation}
            row |= {name: getattr(one, name) or None for name in _COORDINATES}
            row |= {name: getattr(one, name) for name in _FIGURES}
            row |= {"data_errors": one.data_errors} if one.data_errors else {}
            rows.append(row | {k: v for k, v in one.options.items() if k not in row})
        return pl.DataFrame(legible(rows), infer_schema_length=None)


def is_sweep(path: Path) -> bool:
    return is_study(path) or is_ior_output(path)


def read_sweeps(inputs: Sequence[Path], from_name: str | None = None) -> Sweeps:
    """Refuses inputs that have no bandwidth at all."""
    sweeps = read_measurements(inputs, from_name)
    if inputs and not sweeps.measurements:
        raise nothing_measured(inputs[0], "moved data and ")
    return sweeps


def read_measurements(inputs: Sequence[Path], from_name: str | None = None) -> Sweeps:
    sweeps, others = Sweeps(), []
    for path in distinct(inputs):
        if not path.exists():
            raise InputError("does not exist", place=path)
        if is_study(path):
            tables = read_tables(path)
            sweeps.studies.append(tables)
            sweeps.measurements += _from_study(str(path), tables)
            sweeps.cautions += tables.cautions
        elif is_ior_output(path):
            others.append(path)
        else:
            raise InputError("is neither a study nor IOR's output", place=path)
    if others:
        results = read_ior_results(others, from_name)
        sweeps.measurements += from_ior(results.iterations)
        sweeps.cautions += results.cautions
    elif from_name is not None:
        raise InputError("applies only to IOR's output", place="--from-name")
    return sweeps


def _from_study(source: str, tables: StudyTables) -> list[Measurement]:
    rows = tables.bursts
    phases = rows.group_by("workload", writes=pl.col("bytes_written") > 0).agg(
        pl.col("phase").n_unique()
    )
    several = {(workload, writes) for workload, writes, count in phases.rows() if count > 1}
    found = []
    for row in rows.iter_rows(named=True):
        writes = row["bytes_written"] > 0
        options = {
            name: str(value)
            for name, value in row.items()
            if name not in _NOT_OPTIONS and value is not None and (name, value) not in _UNSET
        }
        found.append(
            Measurement(
                source,
                "write" if writes else "read",
                options | ({"phase": row["phase"]} if (row["workload"], writes) in several else {}),
                row["nodes"],
                row["ranks"],
                row["stripe_count"] or 0,
                row["bytes"],
                row["seconds"],
                row["slowest_rank_seconds"],
                row["mean_rank_seconds"],
                cached=bool(row["cached"]),
            )
        )
    return found


def advise_page(
    inputs: Sequence[Path],
    limits: Limits,
    *,
    from_name: str | None = None,
    where: Mapping[str, str] | None = None,
    directory: Path | None = None,
    job: Path | None = None,
) -> Page:
    """`directory` is where the job will write: its layout is the default to beat. The log of the
    `job` supplies the limits that are not given."""
    given = limits
    operation = (where or {}).get("operation", "write").lower()
    logged = job and logged_job(job, given, operation)
    limits = logged.limits if logged else given
    layout = read_directory_layout(directory) if directory else None
    if layout is not None and layout.stripes:
        limits = replace(limits, default_stripes=layout.stripes)
    logs = [p for p in inputs if sees_bytes(p) or (not is_sweep(p) and holds_logs(p))]
    sweeps = read_sweeps([path for path in inputs if path not in logs], from_name)
    sweeps.cautions += [
        f"Only IOR's output is read in {path}. To use the Darshan logs there, name them."
        for path in inputs
        if path not in logs and not is_study(path) and holds_logs(path)
    ]
    if logs:
        measurements, cautions = read_log_measurements(logs, limits.ranks_per_node)
        sweeps.measurements += measurements
        sweeps.cautions += cautions
    # Without measurements, the operation has served to choose the job's part alone.
    series = select_series(sweeps.series(), where or {}) if inputs or not logged else []
    if logged:
        series, cautions = logged.narrowed(series)
        sweeps.cautions += cautions
        # Runs that end at a deadline have no size to compare with the log's.
        if not all(any(point.place.bytes for point in one.points) for one in series):
            limits = replace(limits, bytes=given.bytes)
    if given.collective and series:
        series = [one for one in series if one.is_collective]
        if not series:
            raise InputError("none of the measurements is collective", place="--collective")
    page = advice_page(
        advise(series, limits),
        layout,
        sweeps.cautions,
        collective=limits.collective,
        api=logged.options["api"] if logged else None,
        operation=operation,
    )
    return logged.on_page(page) if logged else page
