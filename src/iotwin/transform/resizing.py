"""Moves accesses, file sizes and dataset shapes along with the pieces of their files."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import reduce

import numpy as np

from iotwin.plan.files import FileSet
from iotwin.plan.scope import render
from iotwin.plan.terms import Ints, mix
from iotwin.transform.accesses import (
    PAGE,
    SECTOR,
    axes,
    calls_of,
    number,
    runs_of,
    strides_of,
    volume_of,
    with_access,
)
from iotwin.transform.visits import Frame, Visit
from iotwin.transform.warping import Extents, Resize, warped
from iotwin.workload.expressions import ALL, UNLIMITED, Value
from iotwin.workload.steps import Access
from iotwin.workload.templates import Template

# By what is measured: `bytes`, `sectors` (bytes of direct I/O), `count`, or an axis of datasets.
Resizes = Callable[[str], Resize]
# Yields the extents of a step by what they measure, and is sent what becomes of them.
Mover = Generator[list[tuple[str, Extents]], list[Extents], None]


def resize_all(movers: Iterable[Mover], resizes: Resizes) -> float:
    """Returns the share of the steps' extents that kept their width and number."""
    asked = {mover: next(mover) for mover in movers}
    measured = defaultdict(list)
    for measure, extents in (pair for pairs in asked.values() for pair in pairs):
        measured[measure].append(extents)
    answers, kept = {}, []
    for measure, olds in measured.items():
        whole = Extents(*np.concatenate(olds, axis=1))
        new = np.array(warped(whole, resizes(measure), resizes("count")))
        news = np.split(new, np.cumsum([len(old.key) for old in olds])[:-1], axis=1)
        answers[measure] = iter([Extents(*columns) for columns in news])
        kept += ((new[2] == whole.width) & (new[4] == whole.rows))[whole.width > 1].tolist()
    for mover, pairs in asked.items():
        with suppress(StopIteration):
            mover.send([next(answers[measure]) for measure, _ in pairs])
    return sum(kept) / max(len(kept), 1)


def measure_of(files: FileSet) -> str:
    return "sectors" if any(family.direct for family in files.families) else "bytes"


def point(key: Ints, at: Ints) -> Extents:
    return Extents(key, at, 0 * at, 0 * at, 0 * at + 1)


def move_step(visit: Visit, files: FileSet, key: Ints, resizes: Resizes) -> Mover:
    """`key` tells the step's file from all others."""
    frame, step, measure = visit.frame, visit.action, measure_of(files)
    if meta := step.meta:
        (new,) = yield [(measure, point(key, frame.of(getattr(meta, meta.call))))]
        visit.action = step.but(meta=meta.but(**{meta.call: frame.hold(new.start)}))
    elif (access := step.access) is None:
        yield from _move_shape(visit, key, resizes)
    elif access.name is not None:
        olds = _slab_extents(frame, access, _dataset(frame, key, access.name))
        news = yield [(f"axis {axis}", old) for axis, old in enumerate(olds)]
        keys: dict[str, list[Ints]] = {"start": [new.start for new in news]}
        keys["count"] = [np.where(new.stride, new.rows, new.width) for new in news]
        if access.stride or access.block:
            keys["block"] = [np.where(new.stride, new.width, 1) for new in news]
            keys["stride"] = [np.maximum(new.stride, 1) for new in news]
        held = {name: list(map(frame.hold, values)) for name, values in keys.items()}
        visit.action = with_access(step, access.but(**held))
    elif access.bytes == ALL:
        start = frame.of(number(access.start))
        rest = files.use.lookup(files.readable_size, frame.of(visit.site.index)) - start
        (new,) = yield [(measure, point(key, start)._replace(width=np.maximum(rest, 0)))]
        visit.action = with_access(step, access.but(start=frame.hold(new.start)))
    else:
        if access.start is None:
            # It lies wherever the one before it ends, so only its own length matters.
            key = mix(key ^ frame.of(volume_of(access)))
        (new,) = yield [(measure, old := _byte_extents(frame, access, key))]
        if not np.array_equal(old[2:], new[2:]):
            access = _refilled(frame, access, old, new, resizes, measure)
        placed = None if access.start is None else frame.hold(new.start)
        visit.action = with_access(step, access.but(start=placed))


def _byte_extents(frame: Frame, access: Access, key: Ints) -> Extents:
    calls, volume = frame.of(calls_of(access)), frame.of(volume_of(access))
    largest = np.max([frame.of(size) * (frame.of(n) > 0) for size, n in runs_of(access)], axis=0)
    if access.stride is not None:
        rows, stride = frame.of(strides_of(access)), frame.of(number(access.stride))
        width = largest if access.block is None else frame.of(number(access.block))
        length, is_even = np.where(rows > 1, (rows - 1) * stride + width, volume), stride > 0
    else:
        skip = frame.of(number(access.skip))
        rows, stride, width = calls, largest + skip, largest
        length = volume + np.maximum(calls - 1, 0) * skip
        is_even = (skip > 0) & (calls * largest == volume)
    wrap = length if access.wrap is None else frame.of(access.wrap)
    is_strided = is_even & (rows > 1) & (length <= wrap) & (volume > 0)
    lone = point(key, frame.of(number(access.start)))._replace(width=np.minimum(length, wrap))
    return Extents(*np.where(is_strided, (key, lone.start, width, stride, rows), lone))


def _refilled(
    frame: Frame, access: Access, old: Extents, new: Extents, resizes: Resizes, measure: str
) -> Access:
    """With the calls that fill the new extents."""
    sizes, counts = np.array([[frame.of(v) for v in run] for run in runs_of(access)]).swapaxes(0, 1)
    grain = SECTOR if measure == "sectors" else 1
    is_plain = (old.stride == 0) & (old.width == (sizes * counts).sum(axis=0))

    def shrunk(lengths: Ints) -> Ints:
        exact = lengths.astype(object) * new.width // np.maximum(old.width, 1) // grain * grain
        return np.asarray(np.maximum(exact, np.minimum(lengths, grain)), np.int64)

    # Adjacent calls share out their extent, and the last of each size takes the rest.
    wanted, calls = resizes(measure)(sizes, True), resizes("count")(counts, True)
    unit = np.where((sizes * (counts > 0) % PAGE).any(axis=0) | (new.width % PAGE > 0), grain, PAGE)
    volumes = _shared_out(new.width // unit, wanted * calls.astype(float)) * unit
    each = volumes // np.maximum(calls, 1)
    if not access.collective:
        is_paged = (unit > 1) & (sizes > 0) & (counts > 1)
        each = np.where(is_paged, wanted // unit * unit, each)
        each = np.where(is_paged, np.maximum(each, unit), each)
        calls = np.where(
            is_paged, np.maximum((volumes + each // 2) // np.maximum(each, 1), 1), calls
        )
    rest = volumes - each * np.maximum(calls - 1, 0)
    has_rest = is_plain & (calls > 0) & (rest != each)

    # Others follow their blocks.
    each = np.where(is_plain, each, shrunk(sizes))
    strided = _shared_out(counts.sum(axis=0) * new.rows // old.rows, counts)
    calls = np.where(is_plain, calls - has_rest, strided)
    runs = [
        run
        for four in zip(each, calls, rest, has_rest * 1, strict=True)
        for run in (four[:2], four[2:])
    ]
    changes = {}
    for key in access.given().keys() & {"block", "wrap", "stride", "skip"}:
        given = frame.of(getattr(access, key))
        times, odd = np.divmod(given, np.maximum(sizes[0], 1))
        changes[key] = np.where(odd > 0, shrunk(given), times * shrunk(sizes[0]))
        if key in ("stride", "skip"):
            apart = new.stride - (each * (calls > 0)).max(axis=0) * (key == "skip")
            changes[key] = np.where(new.stride, apart, changes[key])
        if key != "skip":
            whole = new.end - new.start
            changes[key] = np.where(
                is_plain | ((key == "wrap") & (new.stride > 0)),
                np.maximum(whole, grain),
                changes[key],
            )
    if access.stride is not None and access.block is None:
        changes["stride"] = np.where(is_plain, each.max(axis=0), changes["stride"])
    held = {key: frame.hold(values) for key, values in changes.items()}
    filled = [(frame.hold(size), frame.hold(count)) for size, count in runs]
    return access.but(bytes=None, transfer=None, sizes=filled, **held)


def _shared_out(total: Ints, weights: Ints) -> Ints:
    """Whole shares that add up to the total, along the first axis."""
    running = np.cumsum(weights, axis=0, dtype=float)
    ends = np.rint(running / np.maximum(running[-1], 1) * total).astype(np.int64)
    return np.asarray(np.diff(ends, axis=0, prepend=0))


def _dataset(frame: Frame, key: Ints, name: Template) -> Ints:
    names = np.array(render(frame.scope.template(name), frame.lanes), "S").view(np.uint8)
    letters = names.reshape(len(key), -1).T
    return reduce(lambda mark, letter: np.where(letter, mix(mark ^ letter), mark), letters, key)


def _slab_extents(frame: Frame, access: Access, key: Ints) -> list[Extents]:
    counts = axes(access.count, [])
    blocks = axes(access.block, [1] * len(counts))
    given = axes(access.start, [0] * len(counts)), blocks, axes(access.stride, blocks), counts
    found = []
    for start, block, stride, count in (map(frame.of, axis) for axis in zip(*given, strict=True)):
        lone = point(key, start)._replace(width=block * count)
        is_strided = (count > 1) & (stride > block)
        found.append(Extents(*np.where(is_strided, (key, start, block, stride, count), lone)))
    return found


def _move_shape(visit: Visit, key: Ints, resizes: Resizes) -> Mover:
    frame, step = visit.frame, visit.action
    given = step.define or step.extend
    assert given is not None
    is_attribute = step.define and step.define.attribute
    lists: dict[str, list[Value]] = {
        name: list(values)
        for name, values in given.given().items()
        if name in ("shape", "limit", "chunks") and not is_attribute
    }
    key = _dataset(frame, key, given.name)
    olds = {
        (name, axis): frame.of(value)
        for name in ("shape", "limit")
        for axis, value in enumerate(lists.get(name, ()))
        if value != UNLIMITED
    }
    news = yield [(f"axis {axis}", point(key, old)) for (_, axis), old in olds.items()]
    for ((name, axis), old), new in zip(olds.items(), news, strict=True):
        lists[name][axis] = frame.hold(np.maximum(new.start, np.minimum(old, 1)))
    for axis, chunk in enumerate(lists.get("chunks", ())):
        moved = resizes(f"axis {axis}")(frame.of(chunk), True)
        if (most := lists.get("limit", lists["shape"])[axis]) != UNLIMITED:
            moved = np.clip(frame.of(most), 1, moved)
        lists["chunks"][axis] = frame.hold(moved)
    visit.action = step.but(**{step.kind: given.but(**lists)})
