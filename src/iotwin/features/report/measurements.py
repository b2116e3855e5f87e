"""One page for studies and IOR's output: stragglers where pairs were timed, trends where swept."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from iotwin.features.report.scores import read_runs
from iotwin.features.report.scores_page import scores_page, scores_table
from iotwin.features.stragglers.offer import stragglers_page
from iotwin.features.study.offer import metadata_report
from iotwin.features.tune.offer import (
    Sweeps,
    finished_tuning,
    is_sweep,
    read_measurements,
    trends_page,
)
from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportOptions
from iotwin.page.words import listed
from iotwin.running.studies.store import is_study
from iotwin.running.studies.tables import nothing_measured
from iotwin.support.errors import InputError
from iotwin.support.table_export import check_exports, export_table


def _exported(sweeps: Sweeps) -> pl.DataFrame:
    """Studies' measurements come first, in the order of their instances."""
    keys = pl.concat(
        study.bursts.select("run", "instance", "round", "setting", "start")
        for study in sweeps.studies
    )
    table, keys = (part.with_row_index("#") for part in (sweeps.table(), keys))
    return table.join(keys, "#", "left", maintain_order="left").drop("#")


def measurements_page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    check_exports(options.export)
    runs, cautions = read_runs([path for path in inputs if not is_study(path)])
    title = f"Benchmark results: {listed([path.name for path in inputs], 3)}"
    if swept := [path for path in inputs if is_sweep(path)]:
        page = _sweeps_page(swept, options)
        if not runs:
            return replace(page, cautions=[*page.cautions, *cautions])
        if options.export:
            cautions.append("--export leaves out mdtest and IO500, unless they are given alone.")
        scores = scores_page(title, runs, cautions)
        return _merged(page, scores) if page.verdict.tone == "bad" else _merged(scores, page)
    if not runs:
        raise InputError("holds no rates", place=inputs[0], remedy="Did the run finish?")
    if options.map or options.from_name:
        flag = "--map" if options.map else "--from-name"
        raise InputError("does not apply to mdtest and IO500", place=flag)
    export_table(scores_table(runs), options.export, force=options.force)
    return scores_page(title, runs, cautions)


def _sweeps_page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    sweeps = read_measurements(inputs, options.from_name)
    names = listed([path.name for path in inputs], 3)
    if not sweeps.studies:
        if options.map:
            raise InputError("does not apply to IOR's output", place="--map")
        page = trends_page(f"IOR results: {names}", sweeps.series(), sweeps.cautions)
        export_table(sweeps.table(), options.export, force=options.force)
        return page

    page, without_data = metadata_report(f"Study {names}", sweeps.studies, sweeps.cautions)
    if without_data.is_empty() and not sweeps.measurements:
        raise nothing_measured(inputs[0])
    if sweeps.measurements:
        has_ior = len(sweeps.studies) < len(inputs)
        page = _merged(_bandwidth_page(page.title, sweeps, options.map, has_ior=has_ior), page)
    if len(inputs) == 1 and (tuned := finished_tuning(inputs[0])):
        page = _merged(replace(tuned, title=page.title, data={"tuning": tuned.data}), page)
    table = _exported(sweeps) if sweeps.measurements else without_data
    export_table(table, options.export, force=options.force)
    return page


def _bandwidth_page(title: str, sweeps: Sweeps, machine_map: Path | None, *, has_ior: bool) -> Page:
    series = sweeps.series()
    if all(study.bursts.is_empty() for study in sweeps.studies):
        return trends_page(title, series, sweeps.cautions)
    page = stragglers_page(title, sweeps.studies, machine_map, sweeps.cautions)
    if not has_ior and all(len(one.stripe_counts()) < 2 for one in series):
        return page
    trends = trends_page(title, series, sweeps.cautions)
    return _merged(page, trends) if page.verdict.tone == "bad" else _merged(trends, page)


def _merged(leading: Page, following: Page) -> Page:
    return replace(
        leading,
        sections=[*leading.sections, *following.sections],
        cautions=list(dict.fromkeys([*leading.cautions, *following.cautions])),
        data=following.data | leading.data,
    )
