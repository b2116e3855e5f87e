"""What `replicate` made."""

from dataclasses import replace
from pathlib import Path

from iotwin.lowering.plan import Plan
from iotwin.report.page import Page
from iotwin.report.plan import plan_page


def replica_page(plan: Plan, output: Path) -> Page:
    """The twin as `show` has it. Its notes say what it lacks, so here they are cautions."""
    workload = plan.workload.located(str(output))
    page = plan_page(replace(plan, workload=workload))
    return replace(
        page,
        sections=[section for section in page.sections if section.title != "About"],
        cautions=[*workload.notes, *page.cautions],
        data=page.data | {"twin": str(output)},
    )
