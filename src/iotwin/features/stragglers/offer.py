"""For other features: the stragglers of studies, and the bandwidths in a pair table."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.features.stragglers.command import survey_pair_tables, survey_studies
from iotwin.features.stragglers.pages.survey import survey_page
from iotwin.features.stragglers.pair_table import is_pair_table
from iotwin.page.blocks import Page
from iotwin.running.studies.tables import StudyTables


def stragglers_page(
    title: str, studies: Sequence[StudyTables], machine_map: Path | None, cautions: Sequence[str]
) -> Page:
    return survey_page(title, survey_studies(studies, machine_map), cautions)


def pair_table_speeds(path: Path) -> tuple[dict[str, Sequence[float]], list[str]] | None:
    """The bursts' bandwidths by setting, and cautions; None for any other kind of file."""
    if not is_pair_table(path):
        return None
    survey, cautions = survey_pair_tables([path])
    return dict(survey.bursts.group_by("setting").agg("bytes_per_second").rows()), cautions
