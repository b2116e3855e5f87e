"""Multiplies a Workload's bytes. Calls keep their sizes, and change in number, while they can."""

from dataclasses import dataclass
from math import ceil, prod

from iotwin.plan.plan import Plan
from iotwin.support.errors import InputError
from iotwin.support.units import format_bytes
from iotwin.transform import survey
from iotwin.transform.accesses import (
    NO_CALLS,
    SECTOR,
    Run,
    axes,
    calls_of,
    number,
    on_access,
    on_seek,
    strides_of,
    with_pauses_of,
)
from iotwin.transform.datasets import reshaping
from iotwin.transform.draft import Draft
from iotwin.transform.inputs import allow_for_rounding, fold_sparse_reads, settle
from iotwin.workload.expressions import (
    ALL,
    POINT,
    Expression,
    Value,
    compared,
    constant,
    fraction,
    greatest,
    least,
    scaled,
    size,
    substituted,
    tree,
)
from iotwin.workload.steps import Access
from iotwin.workload.totals import moved_bytes
from iotwin.workload.visitor import Site

# One axis takes the whole factor if rounding its count then costs under 1%.
_FINE_COUNT = 100
_SMALLEST_FACTOR = 1e-9
_CAP_ROUNDS = 8


def scale_volume(draft: Draft, factor: float) -> None:
    """If an interface's reads or writes would all round to nothing, each of them keeps a byte."""
    if factor == 1:
        return
    restore, before = draft.checkpoint(), _directions(draft.plan)
    _scale_volume(draft, factor, set())
    if lost := before - _directions(draft.plan):
        restore()
        _scale_volume(draft, factor, lost)


def _directions(plan: Plan) -> set[tuple[str, str | None]]:
    return {
        (api, direction)
        for api, layer in plan.totals.items()
        for direction, moved in (("read", layer.bytes_read), ("write", layer.bytes_written))
        if moved
    }


def _scale_volume(draft: Draft, factor: float, spared: set[tuple[str, str | None]]) -> None:
    if factor < _SMALLEST_FACTOR:
        raise InputError(f"a volume cannot be multiplied by less than {_SMALLEST_FACTOR:g}")
    if draft.graph:
        # A graph's scale is a fraction, so the product must not be rounded.
        product = Expression("*", (tree(draft.graph.scale), tree(fraction(factor))))
        draft.graph = draft.graph.but(scale=product)
    grains: dict[str, int] = {}
    given = []
    for files in draft.plan.files:
        names = [family.name for family in files.families if family.name in draft.files]
        if files.family.origin in ("scanned", "external"):
            given += names
        else:
            grains |= dict.fromkeys(names, SECTOR if any(f.direct for f in files.families) else 1)
    draft.lose("Files that exist before the run are accessed as before", given)

    arrays = survey.arrays(draft.plan)
    space_of = {family.name: family.space for family in draft.plan.program.families}

    def scale(site: Site) -> _Scale:
        is_spared = (draft.files[str(site.family)].api, site.step.direction) in spared
        return _Scale(factor, grains[str(site.family)], is_spared)

    def kind(site: Site, extents: list[Value] | None) -> survey.Arrays:
        return arrays[space_of[str(site.family)], len(extents or ())]

    draft.rewrite(
        {
            "bytes": on_access(lambda access, site: scale(site).access(access)),
            "seek": on_seek(lambda offset, site: scale(site).of(offset)),
            "truncate": on_seek(lambda length, site: scale(site).of(length)),
            "array": on_access(lambda slab, site: _slab(slab, kind(site, slab.count), factor)),
            **reshaping(
                lambda shape, site: _shape(shape, kind(site, shape), factor),
                lambda chunks, site: _chunks(chunks, kind(site, chunks), factor),
            ),
        },
        grains,
    )
    for name, grain in grains.items():
        if (length := draft.files[name].size) is not None:
            draft.change_family(name, size=_Scale(factor, grain).of(length))
    if factor != int(factor):
        allow_for_rounding(draft)
    settle(draft)
    if factor < 1:
        fold_sparse_reads(draft)


def cap_volume(draft: Draft, most: int) -> None:
    """Shrinks the draft until neither the bytes moved nor the disk space exceed `most`."""
    if _demand(draft.plan) > most:
        fold_sparse_reads(draft)
    restore, factor = draft.checkpoint(), 1.0
    for attempt in range(_CAP_ROUNDS):
        if (demand := _demand(draft.plan)) <= most:
            return
        factor *= most / demand * (1 - attempt / 50)
        if factor < _SMALLEST_FACTOR:
            break
        restore()
        scale_volume(draft, factor)
    if (demand := _demand(draft.plan)) > most:
        raise InputError(
            f"the workload cannot shrink below {format_bytes(demand)}",
            place="--max-bytes",
            remedy="Files that exist beforehand keep their size; fewer --ranks may also help.",
        )


def _demand(plan: Plan) -> int:
    return max(moved_bytes(plan.totals), plan.disk_bytes)


@dataclass(frozen=True)
class _Scale:
    factor: float
    grain: int
    is_spared: bool = False

    def of(self, length: Value) -> Value:
        """Rounded down to a multiple of the grain."""
        product = scaled(length, self.factor)
        return product if self.grain == 1 else product // self.grain * self.grain

    def volume(self, old: Value) -> Value:
        return greatest(self.of(old), least(old, self.grain)) if self.is_spared else self.of(old)

    def access(self, access: Access) -> Access:
        if access.gather == ALL:
            return self.extents(access)
        factor, is_whole = self.factor, access.bytes == ALL
        calls = 0 if is_whole else calls_of(access)
        new: dict[str, Value] = {}
        if access.stride is not None and not is_whole:
            new |= self.strides(access)
        elif access.start:
            new["start"] = self.of(number(access.start))
        if access.skip is not None and factor < 1 and not is_whole:
            new["skip"] = least(access.skip, self.of(access.skip * calls))
        if access.wrap is not None:
            new["wrap"] = greatest(self.of(access.wrap), self.grain)
        is_in_step = access.collective and access.syncs is not None
        if access.bytes is not None and not is_whole:
            new["bytes"] = self.volume(access.bytes)
            if factor > 1 and access.transfer is None and not is_in_step:
                new["transfer"] = greatest(access.bytes, self.grain)
        new = {key: size(value) if isinstance(value, int) else value for key, value in new.items()}
        for key in ("seeks", "syncs"):
            if (count := getattr(access, key)) is not None:
                new[key] = greatest(scaled(count, factor), least(count, 1))
        runs = [run for old in access.sizes or () for run in self.runs(*old, is_in_step)]
        runs = [run for run in runs if constant(run[1]) != 0] or [*NO_CALLS]
        changed = access.but(**new, sizes=None if access.sizes is None else runs)
        if is_whole and access.pause:
            return changed.but(pause=scaled(access.pause, 1 / factor))
        return with_pauses_of(access, changed)

    def extents(self, access: Access) -> Access:
        """Of one call. Each length changes and no count does, so they still ascend."""
        if access.block is not None or access.transfer is not None:
            raise InputError("'gather: all' with 'block' or 'transfer' cannot follow a volume")
        lengths = ("bytes", "start", "stride", "skip")
        new = {key: self.of(value) for key, value in access.given().items() if key in lengths}
        return access.but(**new, sizes=access.sizes and [(self.of(s), n) for s, n in access.sizes])

    def strides(self, access: Access) -> dict[str, Value]:
        """Fewer or more strides of the same length; where less than one is left, a shorter one."""
        strides, stride, start = strides_of(access), number(access.stride), number(access.start)

        def within_a_stride(length: Value, shortest: int = 0) -> Value:
            known = constant(strides)
            if self.factor > 1 or (known is not None and known * self.factor >= 1):
                return length
            return greatest(least(length, self.of(length * strides)), shortest)

        new = {"stride": within_a_stride(stride)}
        if start:
            phase = start % greatest(stride, 1)
            new["start"] = self.of(start - phase) + within_a_stride(phase)
        if access.block is not None:
            new["block"] = within_a_stride(number(access.block), self.grain)
        return new

    def runs(self, length: Value, count: Value, in_step: bool) -> list[Run]:
        """Whole calls and a shorter one. Ranks `in_step` make equally many, so sizes give way."""
        calls, volume = scaled(count, self.factor), self.volume(length * count)
        known_length, known_count = constant(length), constant(count)
        if known_length == 0 or self.factor == int(self.factor):
            return [(length, calls)]
        if in_step:
            calls = greatest(calls, least(count, 1))
            return [(volume // greatest(calls, 1) // self.grain * self.grain, calls)]
        if known_count is not None and known_count * self.factor < 1:
            return [(volume, compared(volume, ">", 0))]
        rest = volume % (known_length or greatest(length, 1))
        return [(length, calls), (rest, compared(rest, ">", 0))]


def _axis_factors(kind: survey.Arrays, dimensions: int, factor: float) -> dict[int, float]:
    """Spreads a factor over the axes of a dataset, the longest first."""
    if not dimensions:
        return {}
    lengths = [
        count if axis in kind.strides else count * block
        for axis, (count, block) in enumerate(zip(kind.counts, kind.blocks, strict=True))
    ] or [1.0] * dimensions
    factors = {}
    order = sorted((a for a in range(dimensions) if lengths[a] > 1), key=lambda a: -lengths[a]) or [
        0
    ]
    for axis in order:
        wanted = lengths[axis] * factor
        if wanted >= _FINE_COUNT or axis == order[-1]:
            factors[axis] = max(factor, 1 / lengths[axis])
            break
        factors[axis] = ceil(wanted - 1e-9) / lengths[axis]
        factor /= factors[axis]
    return {axis: f for axis, f in factors.items() if abs(f - 1) >= 1e-9}


def _shape(extents: list[Value], kind: survey.Arrays, factor: float) -> list[Value]:
    shape = list(extents)
    for axis, own in _axis_factors(kind, len(shape), factor).items():
        # A strided selection is scaled by whole strides, and may end up to two further.
        shape[axis] = scaled(shape[axis], own) + 2 * kind.strides.get(axis, 0)
    return shape


def _chunks(extents: list[Value], kind: survey.Arrays, factor: float) -> list[Value]:
    chunks = list(extents)
    for axis, own in _axis_factors(kind, len(chunks), factor).items():
        if own < 1:
            chunks[axis] = greatest(scaled(chunks[axis], own), 1)
    return chunks


def _slab(access: Access, kind: survey.Arrays, factor: float) -> Access:
    """Rounding every start and length down keeps each hyperslab inside its dataset."""
    count = axes(access.count, [])
    start, block = axes(access.start, [0] * len(count)), axes(access.block, [1] * len(count))
    stride = axes(access.stride, block)
    for axis, own in _axis_factors(kind, len(count), factor).items():
        if axis in kind.strides and constant(count[axis]) != 1:
            whole = scaled(start[axis] // tree(stride[axis]), own) * stride[axis]
            start[axis] = whole + start[axis] % tree(stride[axis])
            count[axis] = scaled(count[axis], own)
        else:
            start[axis] = scaled(start[axis], own)
            count[axis] = scaled(count[axis] * block[axis], own)
            stride[axis] = block[axis] = 1
    new = {"count": count, "start": start, "stride": stride, "block": block}
    changed = access.but(**{key: new[key] for key in new.keys() & access.given().keys()})
    if access.points is None:
        return changed
    elements = prod([*count, *block])
    points = greatest(scaled(access.points, factor), least(access.points, 1))
    changed = changed.but(points=points * compared(elements, ">", 0))
    if access.at is None:
        return changed
    # Further points repeat the first ones, each time one element on.
    at = substituted(access.at, {POINT.name: POINT % access.points}) + POINT // access.points
    return changed.but(at=at % tree(elements))
