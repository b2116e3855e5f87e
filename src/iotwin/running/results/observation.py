"""What one repeat showed about how far its figures can be believed."""

import polars as pl
from pydantic import BaseModel

from iotwin.running.platform import Platform
from iotwin.running.results.bandwidth import METADATA_CALLS

# In the engine's order; records.h explains them.
TALLIES = ("unsynced", "reread", "fetched", "stored")


class Traffic(BaseModel):
    """Of one phase, over all its ranks and visits. All but calls and pages are bytes."""

    read: int = 0
    written: int = 0
    reads: int = 0
    writes: int = 0
    # Opens, definitions and `meta` steps.
    requests: int = 0
    sampled_pages: int = 0
    cached_pages: int = 0
    unsynced: int = 0
    reread: int = 0
    fetched: int = 0
    stored: int = 0


class Observation(BaseModel):
    """All that the rules need of a repeat. It is small, and is stored beside the repeat's times."""

    seconds: float
    durable: bool = False
    null: bool = False
    # None if the engine that ran recorded neither this nor the tallies.
    platform: Platform | None = None
    node_of: list[int] = []
    phases: dict[str, Traffic] = {}


def traffic_by_phase(rows: pl.DataFrame, tallies: pl.DataFrame | None) -> dict[str, Traffic]:
    """Without the engine's tallies, any sync in a phase is taken to cover all its writes."""
    has_sync = pl.col("sync_seconds").sum() > 0
    sums = (
        rows.sort("start")
        .group_by("phase", maintain_order=True)
        .agg(
            pl.col("reads", "writes", "sampled_pages", "cached_pages").sum(),
            read=pl.col("bytes_read").sum(),
            written=pl.col("bytes_written").sum(),
            requests=METADATA_CALLS.sum(),
            unsynced=pl.col("bytes_written").sum() * (~has_sync if tallies is None else 0),
        )
    )
    phases = {row["phase"]: row for row in sums.iter_rows(named=True)}
    for phase, tally, amount in () if tallies is None else tallies.iter_rows():
        phases.setdefault(phase, {})[TALLIES[tally]] = amount
    return {name: Traffic.model_validate(row) for name, row in phases.items()}
