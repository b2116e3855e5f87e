"""One page for studies and IOR's output: stragglers where pairs were timed, trends where swept."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import polars as pl

from iotwin.features.report.command import ReportOptions
from iotwin.features.stragglers.command import joined
from iotwin.features.stragglers.pages.page import survey_page
from iotwin.features.stragglers.survey import Survey
from iotwin.features.study.metadata import metadata_instances, metadata_summary
from iotwin.features.study.metadata_page import metadata_page
from iotwin.features.tune.as_study import is_tuning, read_state
from iotwin.features.tune.command import tuning_result
from iotwin.features.tune.pages.page import trends_page
from iotwin.features.tune.sweeps import Sweeps, nothing_measured, read_measurements
from iotwin.page.blocks import Page
from iotwin.page.words import listed
from iotwin.running.machine_map import read_machine_map
from iotwin.running.studies.tables import StudyTables
from iotwin.support.errors import InputError
from iotwin.support.table_export import check_exports, export_table


def _joined(
    studies: Sequence[StudyTables], of: Callable[[StudyTables], pl.DataFrame]
) -> pl.DataFrame:
    if len(studies) == 1:
        return of(studies[0])
    # Settings are named by what differs within a study, so two studies' never compare.
    return joined(
        [
            of(one).with_columns(setting=f"{n} {one.study.manifest.name}: " + pl.col("setting"))
            for n, one in enumerate(studies, start=1)
        ]
    )


def survey_studies(studies: Sequence[StudyTables], machine_map: Path | None = None) -> Survey:
    instances = _joined(studies, attrgetter("bursts"))
    reads = None
    if instances["bytes_written"].sum():
        reads = instances.filter(bytes_written=0)
        reads = reads.with_columns(_setting_by_phase(reads))
        instances = instances.filter(pl.col("bytes_written") > 0)
    ranks = _joined(studies, attrgetter("ranks")).join(
        instances, on=["run", "instance", "phase"], how="semi"
    )
    setting = _setting_by_phase(instances)
    path = machine_map or next(filter(None, (one.study.map_path for one in studies)), None)
    return Survey(
        _joined(studies, attrgetter("pairs")),
        read_machine_map(path) if path else None,
        instances.select(
            "run",
            "instance",
            setting,
            "nodes",
            "bytes_per_second",
            targets="target_count",
        ),
        ranks.with_columns(setting),
        reads,
    )


def _setting_by_phase(instances: pl.DataFrame) -> pl.Expr:
    if instances["phase"].n_unique() > 1:
        return pl.format("{} phase={}", "setting", "phase").alias("setting")
    return pl.col("setting")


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
    sweeps = read_measurements(inputs, options.from_name)
    names = listed([path.name for path in inputs], 3)
    if not sweeps.studies:
        if options.map:
            raise InputError("does not apply to IOR's output", place="--map")
        page = trends_page(f"IOR results: {names}", sweeps.series(), sweeps.cautions)
        export_table(sweeps.table(), options.export, force=options.force)
        return page

    without_data = _joined(sweeps.studies, metadata_instances)
    if without_data.is_empty() and not sweeps.measurements:
        raise nothing_measured(inputs[0])
    page = metadata_page(f"Study {names}", metadata_summary(without_data), sweeps.cautions)
    if sweeps.measurements:
        has_ior = len(sweeps.studies) < len(inputs)
        page = _merged(_bandwidth_page(page.title, sweeps, options.map, has_ior=has_ior), page)
    if len(inputs) == 1 and is_tuning(inputs[0]) and read_state(inputs[0]).is_finished:
        tuned = tuning_result(inputs[0])
        page = _merged(replace(tuned, title=page.title, data={"tuning": tuned.data}), page)
    table = _exported(sweeps) if sweeps.measurements else without_data
    export_table(table, options.export, force=options.force)
    return page


def _bandwidth_page(title: str, sweeps: Sweeps, machine_map: Path | None, *, has_ior: bool) -> Page:
    series = sweeps.series()
    if all(study.bursts.is_empty() for study in sweeps.studies):
        return trends_page(title, series, sweeps.cautions)
    page = survey_page(title, survey_studies(sweeps.studies, machine_map), sweeps.cautions)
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
