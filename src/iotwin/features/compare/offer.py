"""For other features: how well a run matches what it stands for."""

from dataclasses import replace

from iotwin.features.compare.command import Side, compare
from iotwin.features.compare.page import (
    ORIGINAL_AND_TWIN,
    Titles,
    comparison_cautions,
    comparison_json,
    comparison_page,
    comparison_sections,
    comparison_verdict,
)
from iotwin.page.blocks import Page, Toned


def fidelity_page(original: Side, run: Side) -> tuple[bool, Page]:
    """Whether the two match, and the page that shows it."""
    comparison = compare(original, run)
    return comparison.outcome == "match", comparison_page(comparison, ORIGINAL_AND_TWIN)


def beside_original(
    page: Page, original: Side, run: Side, titles: Titles = ORIGINAL_AND_TWIN
) -> Page:
    """A run's page, led by how well the run matches what it stands for."""
    comparison = compare(original, run)
    fidelity = comparison_verdict(comparison, titles)
    position = next((n for n, s in enumerate(page.sections) if s.title == "Phases"), -1) + 1
    return replace(
        page,
        verdict=Toned(
            f"{fidelity.text}{'' if fidelity.text.endswith('.') else '.'} {page.verdict.text}",
            fidelity.tone,
        ),
        sections=[
            *page.sections[:position],
            *comparison_sections(comparison, titles),
            *page.sections[position:],
        ],
        cautions=[*comparison_cautions(comparison), *page.cautions],
        data=page.data | {"comparison": comparison_json(comparison)},
    )
