"""What-if variants of a Workload."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import Plan, lower_for_any_layout
from iotwin.support.errors import InputError
from iotwin.support.units import format_bytes
from iotwin.transform import kinds, survey
from iotwin.transform.blurring import Blur, blur
from iotwin.transform.concealing import is_concealed, rewrite_by_value, without_figures
from iotwin.transform.datasets import check_slabs
from iotwin.transform.draft import Draft
from iotwin.transform.interface import set_api, set_collective, set_hints
from iotwin.transform.layout import Layout, set_layout
from iotwin.transform.ranks import Scaling, scale_ranks
from iotwin.transform.sleeping import cap_sleep
from iotwin.transform.volume import cap_volume, scale_volume
from iotwin.workload.backends import Api
from iotwin.workload.model import MAX_RANKS, Workload
from iotwin.workload.totals import BIN_TITLES, moved_bytes

_NOTABLE = 0.02
_LARGEST_FACTOR = 1e9
_LARGEST_BLUR = 0.5
_GONE = "Kinds of I/O that are gone"
_TELLS = "The variant's formulas and tables still tell of the larger job"


@dataclass(frozen=True)
class Change:
    """What is None stays. `scaling` is weak by default, but strong for a workflow graph."""

    ranks: int | None = None
    scaling: Scaling | None = None
    volume: float | None = None
    max_bytes: int | None = None
    api: Api | None = None
    layout: Layout | None = None
    collective: bool | None = None
    hints: Mapping[str, str] = field(default_factory=dict)
    max_seconds: float | None = None
    blur: Blur | None = None


@dataclass(frozen=True)
class Variant:
    workload: Workload
    plan: Plan
    original: Plan
    losses: list[str]

    @property
    def cautions(self) -> list[str]:
        """The losses that shrinking ought not to have."""
        return [loss for loss in self.losses if loss.startswith((_GONE, _TELLS))]


def transform(
    workload: Workload, change: Change, binding: Binding | None = None, *, conceal: bool = False
) -> Variant:
    """The changed Workload, which has been lowered. Raises InputError if none can be had.

    With `conceal`, a twin that shrinks keeps nothing of the larger job."""
    check_change(change)
    binding = binding or Binding()
    original = lower_for_any_layout(workload, binding)
    draft = Draft(bound(workload, binding), original if binding.node_of is None else None)
    try:
        # A blur may add its share to what is bounded.
        room = 1 + (change.blur.share if change.blur else 0)
        most = change.max_bytes and math.ceil(change.max_bytes / room)
        _apply(draft, replace(change, max_bytes=most))
        is_secret = bool(change.blur) or (conceal and _holds_a_larger_job(draft, original, change))
        if draft.is_graph and (is_secret or change.max_seconds is not None):
            losses, draft = draft.losses, Draft(draft.lower().workload)
            draft.losses = losses
        if change.max_seconds is not None:
            cap_sleep(draft, change.max_seconds / room)
        if is_secret:
            _conceal(draft, original, change.blur)
        _note_kinds(draft, original, change)
    except InputError as error:
        if not error.place.startswith("--"):
            error.cause = f"cannot be transformed so: {error.cause}"
            error.place, error.remedy = workload.source, ""
        raise
    draft.notes += [f"Transformed: {loss}" for loss in draft.losses]
    if is_secret:
        without_figures(draft)
    if draft.plan is original or draft.is_graph:
        plan = draft.lower()
    else:
        plan = replace(draft.plan, workload=draft.build())
    return Variant(plan.workload.located(workload.source), plan, original, draft.losses)


def check_change(change: Change) -> None:
    if change.ranks is not None and not 1 <= change.ranks <= MAX_RANKS:
        raise InputError(f"must be from 1 to {MAX_RANKS:,}", place="--ranks")
    if change.scaling is not None and change.ranks is None:
        raise InputError("goes with --ranks", place="--scaling")
    if change.volume is not None and not 0 < change.volume <= _LARGEST_FACTOR:
        raise InputError("must be above 0 and at most 1e9", place="--volume")
    if change.max_bytes is not None and change.max_bytes < 1:
        raise InputError("must be at least 1 byte", place="--max-bytes")
    if change.max_seconds is not None and not 0 <= change.max_seconds <= _LARGEST_FACTOR:
        raise InputError("must be from 0 to 1e9 seconds", place="--max-time")
    if change.blur is not None and not 0 < change.blur.share <= _LARGEST_BLUR:
        raise InputError(f"must be above 0% and at most {_LARGEST_BLUR:.0%}", place="--blur")


def bound(workload: Workload, binding: Binding) -> Workload:
    """With what a command line set written into it."""
    given = {"ranks": binding.ranks, "seed": binding.seed}
    changes = {key: value for key, value in given.items() if value is not None}
    params = {**workload.params, **binding.params}
    return workload.but(params=params, **changes).located(workload.source)


def _apply(draft: Draft, change: Change) -> None:
    if draft.is_graph and (change.layout or change.collective or change.hints):
        raise InputError("a workflow graph fixes which tasks share each file, and how they meet")
    original, factor = draft.plan, change.volume or 1.0
    if not moved_bytes(original.totals) and (factor != 1 or change.scaling == "strong"):
        draft.lose("There are no bytes to scale; files and opens do not count as volume")
    if change.ranks is not None:
        factor *= scale_ranks(
            draft, change.ranks, change.scaling or ("strong" if draft.is_graph else "weak")
        )

    unscaled = draft.plan
    scale_volume(draft, factor)
    wanted, reached = moved_bytes(unscaled.totals) * factor, moved_bytes(draft.plan.totals)
    if not _is_near(wanted, reached):
        draft.lose(
            f"The volume comes to {format_bytes(reached)}, not {format_bytes(round(wanted))}"
        )
    if change.max_bytes is not None:
        cap_volume(draft, change.max_bytes)
    scaled, reached = draft.plan, moved_bytes(draft.plan.totals)
    if change.layout is not None:
        set_layout(draft, change.layout)
    if change.api is not None:
        set_api(draft, change.api)
    if change.collective is not None:
        set_collective(draft, change.collective)
    if change.hints:
        set_hints(draft, change.hints)
    if not _is_near(moved_bytes(draft.plan.totals), reached):
        draft.lose("Ranks that read whole files now read another amount")
    if change.max_bytes is not None:
        # Another layout may need more space.
        cap_volume(draft, change.max_bytes)
    _note_sizes(draft, original, scaled)
    if not _is_near(moved_bytes(unscaled.totals), reached) and not _is_near(
        moved_bytes(original.totals) / original.ranks, reached / scaled.ranks
    ):
        draft.lose(
            "Files, opens and compute gaps do not scale with the volume, so their weight changes"
        )


def _holds_a_larger_job(draft: Draft, original: Plan, change: Change) -> bool:
    """A Workload of parameters and formulas that is no twin stays as its author wrote it."""
    is_bound = draft.fit or is_concealed(draft.base) or (draft.base.tables and not draft.params)
    is_narrower = draft.plan.ranks < original.ranks and not draft.is_graph
    is_smaller = (
        moved_bytes(draft.plan.totals) < moved_bytes(original.totals)
        or draft.plan.disk_bytes < original.disk_bytes
    ) and (change.volume or change.max_bytes or change.ranks)
    return bool(is_bound and (is_narrower or is_smaller))


def _conceal(draft: Draft, original: Plan, asked: Blur | None) -> None:
    """The places that other ranks had in files and names would tell their number, and close up."""
    is_narrower = draft.plan.ranks < original.ranks
    spaces = survey.spaces(original) if is_narrower else []
    shared = {name for s in spaces if s.is_own and s.is_opened_by_several for name in s.names}
    if draft.graph:
        draft.lose(
            "The workflow's graph is left out, so results are reported by phase, not by task"
        )
    for name, family in draft.files.items():
        if (nodes := family.hints.get("cb_nodes", "")).isdecimal() and int(
            nodes
        ) > draft.plan.ranks:
            draft.change_family(name, hints=family.hints | {"cb_nodes": str(draft.plan.ranks)})
    restore = draft.checkpoint()
    try:
        rewrite_by_value(draft, lambda _: np.multiply, shared, renumber=is_narrower)
        check_slabs(draft.plan)
    except InputError as error:
        if asked:
            raise InputError(
                f"the workload cannot be blurred: {error.cause}", place="--blur"
            ) from None
        restore()
        draft.lose(f"{_TELLS}: {error.cause}")
    if asked:
        blur(draft, asked)


def _note_kinds(draft: Draft, original: Plan, change: Change) -> None:
    """All but those whose end was asked for, or that the new interface is said to lack."""
    asked = {kinds.SHARED, kinds.OWN} if change.layout else set()
    if change.api or change.collective is False:
        asked.add(kinds.COLLECTIVE)
    lost = kinds.lost_kinds(original, draft.plan, by_interface=change.api is None)
    if named := [f"{title} {what}".strip() for title, what in lost if what not in asked]:
        draft.lose(f"{_GONE}: {', '.join(named)}")


def _is_near(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_NOTABLE)


def _note_sizes(draft: Draft, before: Plan, after: Plan) -> None:
    old, new = _size_shares(before), _size_shares(after)
    if (shifted := sum(abs(a - b) for a, b in zip(old, new, strict=True)) / 2) > _NOTABLE:
        draft.lose(f"{shifted:.0%} of the calls fall into other size bins than before")


def _size_shares(plan: Plan) -> list[float]:
    layers = plan.totals.values()
    bins = [
        sum(layer.read_histogram[n] + layer.write_histogram[n] for layer in layers)
        for n in range(len(BIN_TITLES))
    ]
    return [calls / max(sum(bins), 1) for calls in bins]
