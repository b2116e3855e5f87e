"""For other features: the report on those phases of studies that move no data."""

from collections.abc import Sequence

import polars as pl

from iotwin.features.study.metadata import metadata_instances, metadata_page, metadata_summary
from iotwin.page.blocks import Page
from iotwin.running.studies.tables import StudyTables, join_studies


def metadata_report(
    title: str, studies: Sequence[StudyTables], cautions: Sequence[str]
) -> tuple[Page, pl.DataFrame]:
    """The page, and the instances that it sums up."""
    instances = join_studies(studies, metadata_instances)
    return metadata_page(title, metadata_summary(instances), cautions), instances
