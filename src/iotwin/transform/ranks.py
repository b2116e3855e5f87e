"""Gives a Workload another number of ranks."""

from typing import Literal

import numpy as np

from iotwin.plan.declarations import Binding, parameters
from iotwin.plan.plan import Plan
from iotwin.transform.concealing import is_concealed
from iotwin.transform.datasets import check_slabs
from iotwin.transform.draft import Draft
from iotwin.transform.inputs import fold_sparse_reads
from iotwin.transform.kinds import lost_kinds
from iotwin.transform.recasting import bytes_of_ranks, recast
from iotwin.workload.backends import apis_with, can
from iotwin.workload.expressions import BUILT_INS, variable, variables_in
from iotwin.workload.model import Training
from iotwin.workload.totals import moved_bytes
from iotwin.workload.visitor import values_in

Scaling = Literal["weak", "strong"]

# A difference of less than this share is rounding, or a header, and is left alone.
_TOLERANCE = 0.02
_ALIKE = 0.25


def scale_ranks(draft: Draft, ranks: int, scaling: Scaling) -> float:
    """Returns the factor by which volumes must then change for this kind of scaling."""
    before = draft.plan
    if ranks == before.ranks:
        return 1
    ratio = ranks / before.ranks
    if draft.is_graph:
        _rebind(draft, ranks)
        return ratio if scaling == "weak" else 1
    if draft.training and not is_concealed(draft.base):
        _scale_accelerators(draft, draft.training, ranks, scaling)
        return 1

    restore = draft.checkpoint()
    is_rebound = (
        draft.attempt(lambda: _rebind(draft, ranks))
        and _is_alike(before, draft.plan)
        and (ranks == 1 or ranks > before.ranks or not lost_kinds(before, draft.plan))
        and draft.attempt(lambda: check_slabs(draft.plan))
    )
    if not is_rebound:
        restore()
        recast(draft, ranks)
    if ranks < before.ranks:
        fold_sparse_reads(draft)

    old, new = moved_bytes(before.totals), moved_bytes(draft.plan.totals)
    if not old or not new:
        return 1
    if scaling == "strong":
        return old / new
    # A fixed amount that the ranks divide among them must grow with their number.
    busiest = bytes_of_ranks(draft.plan).max() / bytes_of_ranks(before).max()
    # Where sizes on disk are fixed, more files hold more structure and so even less data.
    is_fixed = abs(new / old - 1) < _TOLERANCE or (new - old) * (ratio - 1) < 0
    if is_rebound and is_fixed and abs(busiest - 1) > _TOLERANCE:
        return ratio * old / new
    if abs((drift := new / (old * ratio)) - 1) > _TOLERANCE:
        draft.lose(
            f"The ranks' loads differ, so the mean load is now {drift:.3g} times what it was"
        )
    return 1


def _scale_accelerators(draft: Draft, training: Training, ranks: int, scaling: Scaling) -> None:
    """An accelerator asks for the same samples at the same rate, however many there are."""
    scope, before = parameters(draft.plan.workload, Binding())
    for name, one in training.passes.items() if scaling == "weak" else ():
        if one.grows is None:
            draft.lose(f"The data set to {name} on does not grow with the accelerators")
        else:
            draft.params[one.grows] = -(
                -scope.fixed(variable(one.grows), "'grows'") * ranks // before
            )
    _rebind(draft, ranks)


def _rebind(draft: Draft, ranks: int) -> None:
    draft.ranks = ranks
    draft.lower()


def _is_alike(before: Plan, after: Plan) -> bool:
    """Whether a Workload, given another number of ranks, still describes the same kind of job."""
    ratio = after.ranks / before.ranks
    loads, new_loads = bytes_of_ranks(before), bytes_of_ranks(after)
    shares = [(int(np.count_nonzero(loads)), int(np.count_nonzero(new_loads)))]
    shares += [
        (len(old.selected), len(new.selected))
        for old, new in zip(before.program.teams, after.program.teams, strict=True)
    ]
    for old, new in shares:
        is_one_rank = old == new == 1 < before.ranks
        is_all_but_one = before.ranks - old == after.ranks - new == 1
        if not (is_one_rank or is_all_but_one or abs(new - old * ratio) < 1) or (old and not new):
            return False
    growth = max(int(new_loads.sum()), 1) / max(int(loads.sum()), 1)
    if before.workload.tables and min(abs(growth - 1), abs(growth / ratio - 1)) > _ALIKE:
        return False
    faults = zip(_holes_and_overlap(before), _holes_and_overlap(after), strict=True)
    if any(new > old * (1 + _ALIKE) + _TOLERANCE for old, new in faults):
        return False
    if after.totals.keys().isdisjoint(apis_with("arrays")):
        return True
    # Ranks that all write one place in a dataset would stay inside it.
    return not BUILT_INS.isdisjoint(variables_in(*values_in(before.workload.steps)))


def _holes_and_overlap(plan: Plan) -> tuple[float, float, bool]:
    """The shares of bytes that are skipped and overwritten, and whether some are read again."""
    holes = overlap = reread = 0.0
    for files in (files for files in plan.files if can(files.family.api, "bytes")):
        use = files.use
        skipped = files.final_size - use.bytes_written - use.bytes_read
        holes += np.maximum(skipped, 0).sum(dtype=float)
        overlap += np.maximum(use.bytes_written - use.write_end, 0).sum(dtype=float)
        reread += np.maximum(use.bytes_read - use.read_end, 0).sum(dtype=float)
    moved = max(moved_bytes(plan.totals), 1)
    return holes / moved, overlap / moved, reread / moved > _TOLERANCE
