"""`burst`: what periodic output costs an application."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from iotwin.features.burst.from_log import read_output
from iotwin.features.burst.model import Bursts
from iotwin.features.burst.page import burst_page
from iotwin.page.blocks import Page
from iotwin.recording.reading import read_recording
from iotwin.support.errors import InputError

# The share of the writing phases' time that may go to other work without a caution.
_OTHER_WORK = 0.1
_NO_BURSTS = (
    "does not tell this job's bursts apart: its writes are spread over more time than they took, "
    "and no trace or heat map shows clear pauses between them"
)
_TO_SEE_BURSTS = (
    "Give --size and --interval; the bandwidth still comes from the log. Or record the job again "
    "with DXT_ENABLE_IO_TRACE=1."
)
_UNSYNCED = (
    "The job never synced its output, so a cache may have absorbed some. The bandwidth is what the "
    "job saw, and may not hold for larger or more frequent bursts."
)


def burst(
    size: int | None,
    bandwidth: float | Path | None,
    *,
    log: Path | None = None,
    interval: float | None = None,
    buffer: int = 0,
    efficiency: float = 0.9,
) -> Page:
    """`bandwidth` is in bytes per second, or is a measurement to take it from. A job's `log`
    supplies the figures that are not given."""
    if not 0 < efficiency <= 1:
        raise InputError("must be above 0 and at most 1 (100%)", place="--efficiency")
    if interval is not None and interval <= 0:
        raise InputError("must be above zero", place="--interval")
    cautions: list[str] = []
    given = {"size": size, "bandwidth": bandwidth, "interval": interval}
    sources = {name: "as given" for name, value in given.items() if value is not None}
    if log is not None and None in given.values():
        output = read_output(read_recording(log, single_calls=True))
        if size is None and output.size:
            size, sources["size"] = output.size
        if bandwidth is None:
            bandwidth, sources["bandwidth"] = output.bytes_per_second
        if interval is None and output.interval:
            interval, sources["interval"] = output.interval
        if size is None:
            raise InputError(_NO_BURSTS, place=log, remedy=_TO_SEE_BURSTS)
        cautions += output.cautions + [_UNSYNCED] * (
            given["bandwidth"] is None and not output.is_synced
        )
        if interval is None:
            cautions.append(
                "The log shows no computation between two bursts, so bursts with short pauses "
                "count as one. For the job's efficiency, give --interval and, if needed, --size."
            )
    if size is None:
        raise InputError("give --size, or a job's log to take it from")
    if bandwidth is None:
        raise InputError("give either --bandwidth or a measurement to take it from")
    if isinstance(bandwidth, Path):
        speeds, measured = _measured(bandwidth)
        cautions += measured
        if not speeds:
            raise InputError("holds no measured write", place=bandwidth)
        name, best = max(speeds.items(), key=lambda item: median(item[1]))
        if len(speeds) > 1:
            cautions.append(f"This is the fastest of {len(speeds):,} settings: {name}.")
        sources["bandwidth"] = f"the median of {len(best):,} in {bandwidth}"
        bandwidth = median(best)
    return burst_page(Bursts(size, bandwidth, buffer), interval, efficiency, sources, cautions)


def _measured(path: Path) -> tuple[dict[str, Sequence[float]], list[str]]:
    """Write bandwidths by setting, and cautions."""
    import polars as pl

    from iotwin.features.results.offer import page_cautions
    from iotwin.features.stragglers.offer import pair_table_speeds
    from iotwin.features.tune.offer import sweep_speeds
    from iotwin.running.results.bandwidth import DURATION, bandwidths, rate_of
    from iotwin.running.results.stored import is_results, read_results

    if is_results(path):
        results = read_results(path)
        if not results.is_complete or results.manifest.null:
            raise InputError("is incomplete, or moved no data", place=path)
        rows = results.rows.filter((pl.col("bytes_written") > 0) | (pl.col("sync_seconds") > 0))
        cautions = page_cautions(results)
        otherwise = pl.sum_horizontal("read_seconds", "compute_seconds", "wait_seconds").sum()
        if rows.select(otherwise > _OTHER_WORK * DURATION.sum()).item():
            cautions.append(
                "The phases that write also read or compute, so storage is understated."
            )
        absorbed = rate_of(pl.col("bytes_written"), pl.col("seconds"))
        speeds = bandwidths(rows, ["repeat"]).select(absorbed).to_series().drop_nulls().to_list()
        return {"": speeds} if speeds else {}, cautions
    return pair_table_speeds(path) or sweep_speeds(path)
