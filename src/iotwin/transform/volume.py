"""Multiplies a Workload's bytes. Calls keep their sizes, and change in number, while they can."""

from math import ceil

from iotwin.plan.plan import Plan
from iotwin.support.errors import InputError
from iotwin.support.units import format_bytes, size_literal
from iotwin.transform import survey
from iotwin.transform.accesses import SECTOR, calls_of, strides_of
from iotwin.transform.algebra import Value, constant, factor_literal, formula, scaled, times
from iotwin.transform.draft import Draft
from iotwin.transform.fields import Data
from iotwin.transform.inputs import fold_sparse_reads, settle
from iotwin.workload.totals import moved_bytes

# One axis takes the whole factor if rounding its count then costs under 1%.
_FINE_COUNT = 100
_SMALLEST_FACTOR = 1e-9
_CAP_ROUNDS = 8


def scale_volume(draft: Draft, factor: float) -> None:
    if factor == 1:
        return
    if factor < _SMALLEST_FACTOR:
        raise InputError(f"a volume cannot be multiplied by less than {_SMALLEST_FACTOR:g}")
    if "graph" in draft.data:
        graph = draft.data["graph"]
        graph["scale"] = f"{formula('{x}', x=graph.get('scale', 1))}*{factor_literal(factor)}"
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
    for site in draft.sites():
        if (grain := grains.get(site.family or "")) is None:
            continue
        array = site.access or site.step.get("define", {})
        if site.moves_bytes:
            _scale_bytes(site.access, factor, grain)
        elif "seek" in site.step.get("meta", {}):
            site.step["meta"]["seek"] = scaled(site.step["meta"]["seek"], factor, grain)
        elif (axes := array.get("count") or array.get("shape")) and "attribute" not in array:
            kind = arrays[space_of[str(site.family)], len(axes)]
            _scale_array(array, _axis_factors(kind, len(axes), factor), kind)
    for name, grain in grains.items():
        if "size" in draft.files[name]:
            draft.files[name]["size"] = scaled(draft.files[name]["size"], factor, grain)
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


def _scale_bytes(access: Data, factor: float, grain: int) -> None:
    def of(value: Value) -> Value:
        return scaled(value, factor, grain)

    is_whole = access.get("bytes") == "all"
    start, calls = access.get("start", 0), 0 if is_whole else calls_of(access)
    if "stride" in access and not is_whole:
        _scale_strides(access, factor, grain)
    elif start != 0:
        access["start"] = of(start)
    if "skip" in access and factor < 1 and not is_whole:
        shrunk = of(times(access["skip"], calls))
        access["skip"] = formula("min({x}, {y})", x=access["skip"], y=shrunk)
    if "wrap" in access:
        access["wrap"] = formula("max({x}, {y})", x=of(access["wrap"]), y=grain)
    is_in_step = access.get("collective", False) and "syncs" in access
    for key in access.keys() & {"seeks", "syncs"}:
        access[key] = formula("max({x}, min({n}, 1))", x=scaled(access[key], factor), n=access[key])

    if "sizes" in access:
        runs = [
            run for size, n in access["sizes"] for run in _runs(size, n, factor, grain, is_in_step)
        ]
        access["sizes"] = [run for run in runs if run[1] != 0] or [[0, 0]]
    elif not is_whole:
        if factor > 1 and "transfer" not in access and not is_in_step:
            access["transfer"] = formula("max({x}, {y})", x=access["bytes"], y=grain)
        access["bytes"] = of(access["bytes"])
    # The pauses between calls are compute time, which does not follow the volume.
    if "pause" in access and is_whole:
        access["pause"] = scaled(access["pause"], 1 / factor)
    elif "pause" in access:
        now = formula("max({n}, 1)", n=calls_of(access))
        access["pause"] = formula("{p}*{old}//{new}", p=access["pause"], old=calls, new=now)
    for key in access.keys() & {"start", "bytes", "stride", "block", "wrap", "transfer"}:
        if isinstance(access[key], int):
            access[key] = size_literal(access[key])


def _scale_strides(access: Data, factor: float, grain: int) -> None:
    """Fewer or more strides of the same length; where less than one is left, a shorter one."""
    strides, stride = strides_of(access), access["stride"]

    def within_a_stride(length: Value, least: int = 0) -> Value:
        known = constant(strides)
        if factor > 1 or (known is not None and known * factor >= 1):
            return length
        shrunk = scaled(times(length, strides), factor, grain)
        return formula("max(min({x}, {y}), {least})", x=length, y=shrunk, least=least)

    if (start := access.get("start", 0)) != 0:
        phase = formula("{x}%max({s}, 1)", x=start, s=stride)
        base = scaled(formula("{x} - {p}", x=start, p=phase), factor, grain)
        access["start"] = formula("{b} + {p}", b=base, p=within_a_stride(phase))
    access["stride"] = within_a_stride(stride)
    if "block" in access:
        access["block"] = within_a_stride(access["block"], grain)


def _runs(size: Value, count: Value, factor: float, grain: int, in_step: bool) -> list[list[Value]]:
    """Whole calls and a shorter one. Ranks `in_step` must make equally many, so sizes give way."""
    calls, volume = scaled(count, factor), scaled(times(size, count), factor, grain)
    known_size, known_count = constant(size), constant(count)
    if known_size == 0 or factor == int(factor):
        return [[size, calls]]
    if in_step:
        calls = formula("max({n}, min({c}, 1))", n=calls, c=count)
        return [[formula("{v}//max({n}, 1)//{g}*{g}", v=volume, n=calls, g=grain), calls]]
    if known_count is not None and known_count * factor < 1:
        return [[volume, formula("{v} > 0", v=volume)]]
    divisor = known_size or formula("max({s}, 1)", s=size)
    rest = formula("{v}%{s}", v=volume, s=divisor)
    return [[size, calls], [rest, formula("{r} > 0", r=rest)]]


def _axis_factors(kind: survey.Arrays, axes: int, factor: float) -> list[float]:
    """Spreads a factor over the axes of a dataset, the longest first."""
    lengths = [
        count if axis in kind.strides else count * block
        for axis, (count, block) in enumerate(zip(kind.counts, kind.blocks, strict=True))
    ] or [1.0] * axes
    factors = [1.0] * axes
    order = sorted((a for a in range(axes) if lengths[a] > 1), key=lambda a: -lengths[a]) or [0]
    for axis in order:
        wanted = lengths[axis] * factor
        if wanted >= _FINE_COUNT or axis == order[-1]:
            factors[axis] = max(factor, 1 / lengths[axis])
            break
        factors[axis] = ceil(wanted - 1e-9) / lengths[axis]
        factor /= factors[axis]
    return factors


def _scale_array(array: Data, factors: list[float], kind: survey.Arrays) -> None:
    """Rounding every start and length down keeps each hyperslab inside its dataset."""
    for axis, factor in enumerate(factors):
        if abs(factor - 1) < 1e-9:
            continue
        if "shape" in array:
            # A strided selection is scaled by whole strides, and may end up to two further.
            slack = 2 * kind.strides.get(axis, 0)
            length = scaled(array["shape"][axis], factor)
            array["shape"][axis] = formula("{n} + {s}", n=length, s=slack) if slack else length
            if "chunks" in array and factor < 1:
                array["chunks"][axis] = formula(
                    "max({n}, 1)", n=scaled(array["chunks"][axis], factor)
                )
            continue
        ones = [1] * len(factors)
        block = array.get("block", ones)[axis]
        stride, count = array["stride"][axis] if "stride" in array else block, array["count"][axis]
        start = array["start"][axis] if "start" in array else 0
        if axis in kind.strides and constant(count) != 1:
            phase = formula("{x}%{s}", x=start, s=stride)
            whole = times(scaled(formula("{x}//{s}", x=start, s=stride), factor), stride)
            start, count = formula("{w} + {p}", w=whole, p=phase), scaled(count, factor)
        else:
            start, count = scaled(start, factor), scaled(times(count, block), factor)
            for key in array.keys() & {"stride", "block"}:
                array[key][axis] = 1
        array["count"][axis] = count
        if "start" in array:
            array["start"][axis] = start
