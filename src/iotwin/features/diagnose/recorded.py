"""What only a recording of single calls shows. Those causes are more exact than any that sums can
give, so the other findings get only the time that these leave."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from iotwin.features.diagnose import loaders, names
from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.findings import Estimate, worst_files
from iotwin.features.diagnose.single_calls import MOVES_DATA, by_row, calls_of
from iotwin.page.findings import Finding
from iotwin.recording.usage import Floats
from iotwin.support.units import counted, format_seconds

# Loading software is worth a word if it takes this long, and this share of the run.
_SOFTWARE_SECONDS, _SOFTWARE_SHARE = 1.0, 0.05
_NOTABLE_SHARE = 0.1
_HIDDEN = Finding("hidden_reads", "Reads behind compute", "The consumer computed meanwhile.")


def with_single_calls(
    activity: Activity, others: Sequence[Estimate]
) -> tuple[list[Estimate], Estimate, list[str]]:
    """All estimates; the I/O that held up nobody, as one that saves nothing; and notes."""
    calls = calls_of(activity)
    found = list(loaders.find_loaders(activity.recording.calls.threads, calls))
    exposed = {thread: loader.exposed for loader in found for thread in loader.threads}
    starving = [thread for loader in found if loader.starves for thread in loader.threads]
    calls = calls.with_columns(
        exposed=pl.col("thread").replace_strict(exposed, default=1.0, return_dtype=pl.Float64)
    )
    on_names = [*names.check_lookups(activity, calls), *names.check_churn(activity, calls)]

    def split(share: pl.Expr) -> dict[str, Floats]:
        seconds = pl.col("busy") * share
        return {
            "data": by_row(activity, calls, seconds * MOVES_DATA),
            "meta": by_row(activity, calls, seconds * ~MOVES_DATA),
        }

    hidden = split(1 - pl.col("exposed"))
    taken = split(1 - pl.col("exposed") * ~pl.col("thread").is_in(starving))
    taken["meta"] += sum(one.rows for one in on_names if one.rows is not None)
    # A slow target is the more exact cause of a slow loader.
    rest = [_less(activity, one, hidden if one.finding.targets else taken) for one in others]
    harmless = hidden["data"] + hidden["meta"]
    notes = [*loaders.loader_notes(found), *_software_notes(activity)]
    if not starving and harmless.sum() > _NOTABLE_SHARE * activity.seconds.sum():
        notes.append(
            f"Readers in the background made {harmless.sum() / activity.seconds.sum():.0%} of the "
            "I/O time while their consumer computed, so that part is not counted as lost."
        )
    return (
        [*on_names, *loaders.check_starvation(activity, calls, found), *rest],
        Estimate(_HIDDEN, np.zeros(activity.ranks), rows=harmless),
        notes,
    )


def _less(activity: Activity, estimate: Estimate, taken: dict[str, Floats]) -> Estimate:
    times = {"data": activity.data_seconds, "meta": activity.time["meta"]}
    parts = {part.removeprefix("mpiio_") for part in estimate.parts}
    whole, gone = (np.sum([table[part] for part in parts], axis=0) for table in (times, taken))
    if not gone.any():
        return estimate
    left, rows = np.maximum(whole - gone, 0), estimate.rows
    if rows is None:
        saved = np.minimum(estimate.saved, activity.by_rank(left))
        # Otherwise it would claim a share of the calls that a more exact finding explains.
        rows = left * ratio(saved, activity.by_rank(left))[activity.top.rank]
    else:
        before, rows = activity.by_rank(rows), rows * ratio(left, whole)
        saved = estimate.saved * ratio(activity.by_rank(rows), before)
    least = None if estimate.least is None else estimate.least * ratio(saved, estimate.saved)
    finding = estimate.finding
    if gone.sum() > _NOTABLE_SHARE * whole.sum():
        finding = replace(
            finding,
            evidence=f"{finding.evidence} Calls that have a more exact finding, or that ran "
            "behind compute, are not counted in this one.",
            files=finding.files if finding.targets else worst_files(activity, rows),
        )
    return replace(estimate, finding=finding, saved=saved, least=least, rows=rows)


def _software_notes(activity: Activity) -> list[str]:
    software, run = activity.recording.missed.software, activity.recording.job.run_time
    if not software or software.seconds < max(_SOFTWARE_SECONDS, _SOFTWARE_SHARE * run):
        return []
    return [
        f"One rank also spent {format_seconds(software.seconds)} in "
        f"{counted(software.calls, 'call')} on installed software, such as Python's packages, of "
        f"which {software.failed:,} failed. That time is not counted here. Put the software in a "
        "container image or on the node's own disk, and shorten its search paths."
    ]
