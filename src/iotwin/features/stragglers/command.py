"""Surveys of synchronised bursts, from pair tables and from studies."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

import polars as pl

from iotwin.features.stragglers.pair_table import read_pair_table
from iotwin.features.stragglers.survey import Survey
from iotwin.running.machine_map import read_machine_map
from iotwin.running.results.bandwidth import join_runs
from iotwin.running.studies.tables import StudyTables, join_studies
from iotwin.support.paths import distinct


def survey_pair_tables(
    paths: Sequence[Path], machine_map: Path | None = None
) -> tuple[Survey, list[str]]:
    """The survey, and cautions about its input."""
    machine = read_machine_map(machine_map) if machine_map else None
    tables = [read_pair_table(path) for path in distinct(paths)]
    survey = Survey(join_runs([table.pairs for table in tables]), machine)
    cautions = [caution for table in tables for caution in table.cautions]
    if merged := len(survey.pairs) - len(survey.scored):
        cautions.append(
            f"Rows that repeat a node and target within an instance ({merged:,}) are taken as "
            "ranks that wrote at the same time, and their bytes are added."
        )
    return survey, cautions


def survey_studies(studies: Sequence[StudyTables], machine_map: Path | None = None) -> Survey:
    instances = join_studies(studies, attrgetter("bursts"))
    reads = None
    if instances["bytes_written"].sum():
        reads = instances.filter(bytes_written=0)
        reads = reads.with_columns(_setting_by_phase(reads))
        instances = instances.filter(pl.col("bytes_written") > 0)
    ranks = join_studies(studies, attrgetter("ranks")).join(
        instances, on=["run", "instance", "phase"], how="semi"
    )
    setting = _setting_by_phase(instances)
    path = machine_map or next(filter(None, (one.study.map_path for one in studies)), None)
    return Survey(
        join_studies(studies, attrgetter("pairs")),
        read_machine_map(path) if path else None,
        instances.select(
            "run",
            "instance",
            setting,
            "nodes",
            "bytes",
            "seconds",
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
