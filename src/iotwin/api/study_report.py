"""One page for studies and IOR's output: stragglers where pairs were timed, trends where swept."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from iotwin.analysis.stragglers.survey import Survey
from iotwin.api.reports import ReportOptions
from iotwin.api.surveying import joined, survey_report
from iotwin.api.sweeps import Sweeps, read_sweeps
from iotwin.api.tuning import tuning_result
from iotwin.formats.machine_map import read_machine_map
from iotwin.formats.table_export import check_exports, export_table
from iotwin.model.errors import InputError
from iotwin.report.page import Page
from iotwin.report.trends.page import trends_page
from iotwin.studies.tables import StudyTables
from iotwin.studies.tuning import is_tuning, read_state


def survey_studies(studies: Sequence[StudyTables], machine_map: Path | None = None) -> Survey:
    def of_all(table: str) -> pl.DataFrame:
        tables: list[pl.DataFrame] = [getattr(study, table) for study in studies]
        if len(studies) > 1:
            # Settings are named by what differs within a study, so two studies' never compare.
            tables = [
                one.with_columns(setting=f"{number} {study.name}: " + pl.col("setting"))
                for number, (study, one) in enumerate(zip(studies, tables, strict=True), start=1)
            ]
        return joined(tables)

    instances = of_all("instances").filter(~pl.col("left_out")).drop_nulls("bytes_per_second")
    reads = None
    if instances["bytes_written"].sum():
        reads = instances.filter(bytes_written=0)
        reads = reads.with_columns(_setting_by_phase(reads))
        instances = instances.filter(pl.col("bytes_written") > 0)
    ranks = of_all("ranks").join(instances, on=["run", "instance", "phase"], how="semi")
    setting = _setting_by_phase(instances)
    path = machine_map or next((study.machine_map for study in studies if study.machine_map), None)
    return Survey(
        of_all("pairs"),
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
    if not sweeps.studies:
        return sweeps.table()
    keys = pl.concat(
        study.instances.filter(~pl.col("left_out"))
        .drop_nulls("bytes_per_second")
        .select("run", "instance", "round", "setting", "start")
        for study in sweeps.studies
    )
    table, keys = (part.with_row_index("#") for part in (sweeps.table(), keys))
    return table.join(keys, "#", "left", maintain_order="left").drop("#")


def measurements_page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    check_exports(options.export)
    sweeps = read_sweeps(inputs, options.from_name)
    names = ", ".join(path.name for path in inputs[:3]) + (", ..." if inputs[3:] else "")
    series = sweeps.series()
    if not sweeps.studies:
        if options.map:
            raise InputError("does not apply to IOR's output", place="--map")
        page = trends_page(f"IOR results: {names}", series, sweeps.cautions)
    else:
        survey = survey_studies(sweeps.studies, options.map)
        page = survey_report(f"Study {names}", survey, sweeps.cautions, ReportOptions())
        if any(len(one.stripe_counts()) > 1 for one in series) or len(sweeps.studies) < len(inputs):
            trends = trends_page(page.title, series, page.cautions)
            leads = page if page.verdict.tone == "bad" else trends
            follows = trends if leads is page else page
            sections = [*leads.sections, *follows.sections]
            page = replace(
                leads, sections=sections, cautions=trends.cautions, data=page.data | trends.data
            )
        if len(inputs) == 1 and is_tuning(inputs[0]) and read_state(inputs[0]).is_finished:
            tuned = tuning_result(inputs[0])
            sections = [*tuned.sections, *page.sections]
            page = replace(page, verdict=tuned.verdict, sections=sections)
            page.data["tuning"] = tuned.data
    export_table(_exported(sweeps), options.export, force=options.force)
    return page
