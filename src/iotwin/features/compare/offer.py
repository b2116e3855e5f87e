"""For other features: how well a run matches what it stands for."""

from dataclasses import replace

from iotwin.features.compare.command import Side, compare
from iotwin.features.compare.page import (
    comparison_cautions,
    comparison_json,
    comparison_page,
    comparison_sections,
)
from iotwin.features.compare.verdict import ORIGINAL_AND_TWIN, Titles, comparison_verdict
from iotwin.page.blocks import Page, Toned
from iotwin.page.lacks import lacks_section


def fidelity_page(original: Side, run: Side) -> tuple[bool, Page]:
    """Whether the two match, and the page that shows it."""
    comparison = compare(original, run)
    return comparison.outcome == "match", comparison_page(comparison, ORIGINAL_AND_TWIN)


def beside_original(
    page: Page, original: Side, run: Side, titles: Titles = ORIGINAL_AND_TWIN
) -> Page:
    """A run's page, led by how well the run matches what it stands for."""
    comparison = compare(original, run)
    # A Workload beside its own run tells nothing new about storage or time.
    is_recorded = comparison.a.source != "workload"
    fidelity = comparison_verdict(comparison, titles, of_storage=is_recorded)
    position = next((n for n, s in enumerate(page.sections) if s.title == "Phases"), -1) + 1
    return replace(
        page,
        verdict=Toned(
            f"{fidelity.text}{'' if fidelity.text.endswith('.') else '.'} {page.verdict.text}",
            fidelity.tone,
        ),
        sections=[
            lacks_section(comparison.lacks),
            *page.sections[:position],
            *comparison_sections(comparison, titles, of_storage=is_recorded),
            *page.sections[position:],
        ],
        cautions=[*comparison_cautions(comparison), *page.cautions],
        data=page.data | {"comparison": comparison_json(comparison)},
    )
