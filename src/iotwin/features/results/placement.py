"""The layouts that a run's files were found to have."""

from dataclasses import replace

import polars as pl

from iotwin.page.blocks import Page, Section, Table
from iotwin.page.words import listed
from iotwin.support.units import format_bytes


def with_placement(page: Page, placement: pl.DataFrame | None) -> Page:
    """Adds a line for each stripe count and size; placement.parquet has one for each file."""
    if placement is None or placement.is_empty():
        return page
    layouts = (
        placement.group_by("stripe_count", "stripe_size", maintain_order=True)
        .agg(
            files=pl.col("path").n_unique(),
            targets=pl.col("targets").explode().drop_nulls().unique(maintain_order=True),
        )
        .to_dicts()
    )
    rows = [
        (
            f"{layout['files']:,}",
            str(layout["stripe_count"]),
            format_bytes(layout["stripe_size"]) if layout["stripe_size"] else "-",
            listed(layout["targets"]),
        )
        for layout in layouts
    ]
    table = Table(("Files", "Stripes", "Stripe size", "Targets"), rows)
    return replace(
        page,
        sections=[*page.sections, Section("Placement, as read back", [table])],
        data=page.data | {"placement": layouts},
    )
