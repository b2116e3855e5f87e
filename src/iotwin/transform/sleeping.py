"""Bounds the time for which a Workload sleeps."""

from collections.abc import Callable
from functools import partial

from iotwin.support.units import format_seconds
from iotwin.transform.accesses import on_access
from iotwin.transform.draft import KEEP_CONTENTS, Draft
from iotwin.workload.expressions import Value, duration, least, scaled

_CUTS = 4


def cap_sleep(draft: Draft, most: float) -> None:
    """Cuts the longest gaps, so that short ones still pace a burst, and then scales them all."""
    if (before := draft.plan.compute_seconds) <= most:
        return
    restore, longest = draft.checkpoint(), most
    for _ in range(_CUTS):
        restore()
        _change_gaps(draft, partial(least, duration(longest)))
        if draft.plan.compute_seconds <= most:
            break
        longest *= most / draft.plan.compute_seconds
    if draft.plan.compute_seconds > most:
        # Rounded down, since a fraction is stored to the nearest billionth.
        factor = int(most / draft.plan.compute_seconds * 1e6) / 1e6
        _change_gaps(draft, lambda gap: scaled(gap, factor))
    old, new, gap = map(format_seconds, (before, draft.plan.compute_seconds, longest))
    draft.lose(
        f"Compute time falls from {old} to {new}, with no gap above {gap}. Storage has less time "
        "to drain its caches between bursts, and less I/O hides behind compute"
    )


def _change_gaps(draft: Draft, change: Callable[[Value], Value]) -> None:
    paced = on_access(lambda access, _: access.but(pause=access.pause and change(access.pause)))
    draft.rewrite(
        {
            **KEEP_CONTENTS,
            "bytes": paced,
            "compute": lambda site: site.step.but(compute=change(site.step.compute or 0)),
        }
    )
    draft.lower()
