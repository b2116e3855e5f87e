"""A study's phases that move no data."""

from collections.abc import Sequence

import polars as pl

from iotwin.page.blocks import Page, Section, Table, Toned
from iotwin.page.words import per_second
from iotwin.support.units import counted, format_seconds


def metadata_page(title: str, summary: pl.DataFrame, cautions: Sequence[str]) -> Page:
    rows = [
        (
            row["setting"],
            row["phase"],
            f"{row['instances']:,}",
            format_seconds(row["seconds"]),
            " to ".join(format_seconds(row[f"seconds_{q}_quartile"]) for q in ("lower", "upper")),
            "-" if row["metadata_calls"] is None else f"{row['metadata_calls']:,}",
            per_second(row["metadata_per_second"]),
        )
        for row in summary.iter_rows(named=True)
    ]
    table = Table(("Setting", "Phase", "Instances", "Time", "Quartiles", "Calls", "Rate"), rows, 40)
    note = "Times are medians. Calls are opens, definitions and 'meta' steps, of all ranks."
    phases = counted(summary["phase"].n_unique(), "phase")
    settings = counted(summary["setting"].n_unique(), "setting")
    return Page(
        title,
        Toned(f"No data moved; {phases} timed in {settings}"),
        [Section("Phases that move no data", [table, note] if rows else [])],
        cautions,
        {"metadata": summary.to_dicts()},
    )
