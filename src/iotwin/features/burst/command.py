"""`burst`: what periodic output costs an application."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from iotwin.features.burst.model import Bursts
from iotwin.features.burst.page import burst_page
from iotwin.page.blocks import Page
from iotwin.support.errors import InputError

# The share of the writing phases' time that may go to other work without a caution.
_OTHER_WORK = 0.1


def burst(
    size: int,
    bandwidth: float | Path,
    *,
    interval: float | None = None,
    buffer: int = 0,
    efficiency: float = 0.9,
) -> Page:
    """`bandwidth` is in bytes per second, or is a measurement to take it from."""
    if not 0 < efficiency <= 1:
        raise InputError("must be above 0 and at most 1 (100%)", place="--efficiency")
    if interval is not None and interval <= 0:
        raise InputError("must be above zero", place="--interval")
    cautions: list[str] = []
    source = "as given"
    if isinstance(bandwidth, Path):
        speeds, cautions = _measured(bandwidth)
        if not speeds:
            raise InputError("holds no measured write", place=bandwidth)
        name, best = max(speeds.items(), key=lambda item: median(item[1]))
        if len(speeds) > 1:
            cautions.append(f"This is the fastest of {len(speeds):,} settings: {name}.")
        source, bandwidth = f"the median of {len(best):,} in {bandwidth}", median(best)
    return burst_page(Bursts(size, bandwidth, buffer), interval, efficiency, source, cautions)


def _measured(path: Path) -> tuple[dict[str, Sequence[float]], list[str]]:
    """Write bandwidths by setting, and cautions."""
    import polars as pl

    from iotwin.features.results.offer import run_page
    from iotwin.features.stragglers.offer import pair_table_speeds
    from iotwin.features.tune.offer import sweep_speeds
    from iotwin.running.results.bandwidth import DURATION, bandwidths, rate_of
    from iotwin.running.results.stored import is_results, read_results

    if is_results(path):
        results = read_results(path)
        if not results.is_complete or results.manifest.null:
            raise InputError("is incomplete, or moved no data", place=path)
        rows = results.rows.filter((pl.col("bytes_written") > 0) | (pl.col("sync_seconds") > 0))
        cautions = list(run_page(results).cautions)
        otherwise = pl.sum_horizontal("read_seconds", "compute_seconds", "wait_seconds").sum()
        if rows.select(otherwise > _OTHER_WORK * DURATION.sum()).item():
            cautions.append(
                "The phases that write also read or compute, so storage is understated."
            )
        absorbed = rate_of(pl.col("bytes_written"), pl.col("seconds"))
        speeds = bandwidths(rows, ["repeat"]).select(absorbed).to_series().drop_nulls().to_list()
        return {"": speeds} if speeds else {}, cautions
    return pair_table_speeds(path) or sweep_speeds(path)
