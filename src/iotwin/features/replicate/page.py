"""What `replicate` made."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from iotwin.page.blocks import Page
from iotwin.page.plan import plan_page
from iotwin.plan.plan import Plan

if TYPE_CHECKING:
    from iotwin.features.workflow.offer import JoinedJobs


def replica_page(
    plan: Plan, output: Path, cautions: Sequence[str], joined: "JoinedJobs | None"
) -> Page:
    """The twin as `show` has it, led by what it lacks. Its notes are the gravest of that."""
    workload = plan.workload.located(str(output))
    page = plan_page(replace(plan, workload=workload))
    sections = [section for section in page.sections if section.title != "About"]
    data = page.data | {"twin": str(output)}
    if joined is not None:
        from iotwin.features.workflow.offer import links_section

        section, links = links_section(joined)
        sections, data = [sections[0], section, *sections[1:]], data | links
    return replace(
        page, sections=sections, cautions=[*workload.notes, *cautions, *page.cautions], data=data
    )
