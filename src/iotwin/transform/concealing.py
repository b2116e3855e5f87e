"""Writes a variant anew from what it does, so that its text holds nothing of its original."""

import re
from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from iotwin.plan.declarations import rank_lanes
from iotwin.plan.plan import depends_on_layout
from iotwin.plan.terms import Ints, mix
from iotwin.support.errors import InputError
from iotwin.support.yaml_text import KeyPath
from iotwin.transform.accesses import (
    NO_CALLS,
    access_at,
    calls_of,
    on_access,
    strides_of,
    volume_of,
    with_access,
)
from iotwin.transform.draft import KEEP_CONTENTS, Draft
from iotwin.transform.inputs import settle
from iotwin.transform.offsets import starts_of
from iotwin.transform.references import reindex
from iotwin.transform.renumbering import renumber_files, renumber_names
from iotwin.transform.resizing import Mover, Resizes, measure_of, move_step, point, resize_all
from iotwin.transform.visits import Frame, Visit, visits_of
from iotwin.workload.builder import EVERYONE
from iotwin.workload.expressions import (
    ALL,
    INDEX,
    OPTIONAL,
    RANK,
    RANKS,
    UNLIMITED,
    Expression,
    Value,
    compared,
    fraction,
    quantity,
)
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Team, Workload
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import Reference
from iotwin.workload.visitor import with_files, with_meanings, with_values

# A number with its unit, or a list of them; not the digits of a word such as HDF5.
_FIGURES = re.compile(
    r"(?<![\w.])\d([\d,.]*\d)?(e[-+]\d+)?( ?([kKMGTP]?i?B|[nuµm]?s|min|h)\b|%)?(, [\d.]+)*"
)
_REFUSAL = "this variant holds only its own ranks; 'iotwin transform --ranks' changes their number"
_TIME_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_IN_FILES = ("bytes", "array", "seek", "truncate", "define", "extend")


def is_concealed(workload: Workload) -> bool:
    return any(requirement.otherwise == _REFUSAL for requirement in workload.require)


def struck(text: str) -> str:
    return _FIGURES.sub("[...]", text)


def without_figures(draft: Draft) -> None:
    """Of the text for people, which speaks of the original."""
    draft.description, draft.notes = (
        struck(draft.description),
        list(dict.fromkeys(map(struck, draft.notes))),
    )
    draft.fit = [f.but(quantity=struck(f.quantity), note=struck(f.note)) for f in draft.fit]
    draft.lacks = [Lack(kind=lack.kind, sentence=struck(lack.sentence)) for lack in draft.lacks]


def rewrite_by_value(
    draft: Draft, resizes: Resizes, families: Collection[str], *, renumber: bool = False
) -> float:
    """Resizes these families' files, and the gaps. With `renumber`, the numbers in names close up.
    Returns the share of the extents that kept their length."""
    if depends_on_layout(draft.plan.workload):
        raise InputError("it depends on which ranks share a node")
    families = _spell_out(draft, families)
    visits, scope = visits_of(draft)
    frames = renumber_files(draft, visits.values(), scope, keeps_unnamed=not renumber)
    kept = resize_all(_movers(draft, visits.values(), frames, families, resizes), resizes)
    for visit in visits.values():
        _tidy(visit, resizes, frames)
    if renumber:
        renumber_names(draft, visits.values(), frames)

    names, draft.names, draft.tables, draft.params, draft.graph = draft.names, {}, {}, {}, None
    written = partial(_written, draft, names.keys())
    everyone = Frame(scope, rank_lanes(draft.plan.ranks), (RANK,))
    teams = _teams(draft, visits.values(), everyone)
    draft.prepare, draft.steps = (
        _steps(draft, visits, (part,), names.keys(), teams) for part in ("prepare", "steps")
    )
    files = {
        name: with_values(draft.files[name], partial(written, frame))
        for name, frame in frames.items()
    }
    draft.files = with_meanings(files, {RANK.name: INDEX})
    for part in ("queues", "hold_memory", "startup", "training"):
        setattr(draft, part, with_values(getattr(draft, part), partial(written, everyone)))
    if training := draft.training:
        passes = {name: one.but(grows=None) for name, one in training.passes.items()}
        draft.training = training.but(**passes)
    draft.ranks, draft.requirements = draft.plan.ranks, []
    draft.require(compared(RANKS, "==", draft.ranks), _REFUSAL)
    settle(draft)
    return kept


def _spell_out(draft: Draft, families: Collection[str]) -> set[str]:
    """Every step names its file and its offset, and no points are placed by a formula. Returns the
    families that can be resized: their offsets are known, or they are only ever continued."""
    reindex(draft, draft.files, lambda family, index: index)
    starts: dict[KeyPath, Value] = {}
    unknown: set[str] = set()
    if not draft.attempt(lambda: starts.update(starts_of(draft, families))):
        placing = {s.family for s in draft.sites() if s.step.write and s.step.write.start}
        for files in draft.plan.files:
            names = {family.name for family in files.families}.intersection(families)
            try:
                starts |= starts_of(draft, names)
            except InputError:
                unknown |= names if names & placing else set()
    draft.lose("Offsets that cannot be worked out beforehand stay as they were", unknown)
    placed = [
        str(s.family)
        for s in draft.sites()
        if s.step.kind == "array" and access_at(s).at is not None
    ]
    draft.lose("Points in datasets are drawn at random", set(placed))
    started = on_access(lambda access, site: access.but(start=starts.get(site.path, access.start)))
    draft.rewrite(
        {
            **KEEP_CONTENTS,
            "bytes": started,
            "array": on_access(lambda access, _: access.but(at=None)),
        }
    )
    return set(families) - unknown


def _movers(
    draft: Draft,
    visits: Collection[Visit],
    frames: dict[str, Frame],
    families: Collection[str],
    resizes: Resizes,
) -> Iterator[Mover]:
    files = {family.name: each for each in draft.plan.files for family in each.families}
    renamed = draft.plan.moved_spaces

    def key(name: str, index: Ints) -> Ints:
        space = files[name].family.space
        return 0 * index if space in renamed else mix(mix(index) + space)

    def move_size(name: str, frame: Frame, size: Value) -> Mover:
        (new,) = yield [
            (measure_of(files[name]), point(key(name, frame.of(INDEX)), frame.of(size)))
        ]
        draft.change_family(name, size=frame.hold(new.start))

    for visit in (v for v in visits if v.site.family in families and v.action.kind in _IN_FILES):
        name = str(visit.site.family)
        yield move_step(visit, files[name], key(name, visit.frame.of(visit.site.index)), resizes)
    for name, frame in frames.items():
        if name in families and (size := draft.files[name].size) is not None:
            yield move_size(name, frame, size)


def _tidy(visit: Visit, resizes: Resizes, frames: dict[str, Frame]) -> None:
    """Gives files their new indices and gaps their new lengths, and drops what has no effect."""
    frame = visit.frame

    def renumbered(file: Reference) -> Reference:
        if file.index is None:
            return file
        return file[
            frame.hold(np.searchsorted(frames[file.family].of(INDEX), frame.of(file.index)))
        ]

    def gap(duration: Value | None) -> Value | None:
        return duration and frame.hold(resizes("time")(frame.of(duration), True), is_time=True)

    step = with_files(visit.action, renumbered)
    if step.kind == "bytes" and (access := step.access):
        access = access if access.bytes == ALL else _effective(frame, access)
        step = with_access(step, access.but(pause=gap(access.pause)))
    visit.action = step.but(compute=gap(step.compute)) if step.compute else step


def _effective(frame: Frame, access: Access) -> Access:
    def only(value: Value, matters: NDArray[np.bool_]) -> Value:
        """Lanes in which it does not matter take a value from one in which it does."""
        values = frame.of(value)
        return frame.hold(np.where(matters, values, values[np.argmax(matters)]))

    runs = [(size, count, frame.of(count) > 0) for size, count in access.sizes or ()]
    if access.sizes:
        access = access.but(
            sizes=[(only(size, on), n) for size, n, on in runs if on.any()] or NO_CALLS
        )
    calls, volume = frame.of(calls_of(access)), frame.of(volume_of(access))
    matters = {"transfer": calls > 1, "skip": calls > 1, "wrap": calls > 1}
    matters["stride"] = matters["block"] = frame.of(strides_of(access)) > 1
    if access.wrap is not None and access.stride is None and access.skip is None:
        access = access.but(wrap=frame.hold(np.clip(volume, 1, frame.of(access.wrap))))
    if not volume.all():
        del matters["transfer"]
    if access.gather == ALL:
        del matters["stride"], matters["block"]
    given = access.given()
    return access.but(
        **{
            key: only(given[key], on) if on.any() else None
            for key, on in matters.items()
            if key in given
        }
    )


def _written(draft: Draft, lists: Collection[str], frame: Frame, value: Expression) -> Value:
    if value in (ALL, OPTIONAL, UNLIMITED) and value.name not in frame.scope.variables:
        return value
    if (ratio := frame.scope.fraction(value)) is not None:
        return fraction(float(ratio))
    if value.kind == "index" and value.name in lists:
        rows, row = np.unique(frame.of(value.operands[0]), return_inverse=True)
        entries = frame.scope.names[value.name].entries
        return draft.name_list(value.name, [entries[n] for n in rows])[frame.spelt(draft, row)]
    values = frame.of(value)
    if not frame.scope.term(value).is_time:
        return frame.spelt(draft, values, is_size=bool(values.max() >= 2**16))
    unit, each = next(pair for pair in _TIME_UNITS.items() if not (values % pair[1]).any())
    count = frame.spelt(draft, values // each)
    return quantity(f"{count}{unit}") if isinstance(count, int) else count * quantity(f"1{unit}")


def _teams(draft: Draft, visits: Collection[Visit], everyone: Frame) -> dict[str | None, str]:
    """Declares those in use, and returns their new names. A twin's old ones number their ranks."""
    used = {name for visit in visits for name in (visit.site.step.by, visit.action.barrier)}
    names: dict[str | None, str] = {EVERYONE: EVERYONE}
    draft.teams = {}
    for team in (team for team in draft.plan.program.teams[1:] if team.name in used):
        places = np.searchsorted(np.unique(team.groups[team.selected]), team.groups)
        groups = everyone.spelt(draft, np.where(team.groups < 0, -1, places))
        names[team.name] = f"team{len(names)}"
        draft.teams[names[team.name]] = Team(group=groups)
    return names


def _steps(
    draft: Draft,
    visits: dict[KeyPath, Visit],
    path: KeyPath,
    lists: Collection[str],
    teams: dict[str | None, str],
) -> list[Step]:
    spawned = {visit.action.spawn for visit in visits.values()}

    def body(steps: list[Step], path: KeyPath) -> Iterator[Step]:
        for visit in filter(None, (visits.get((*path, n)) for n in range(len(steps)))):
            old, (outer, *inner) = visit.site.step, visit.frames
            written = [partial(_written, draft, lists, frame) for frame in inner]
            fields = with_values(visit.action, written[-1]).given()
            fields |= with_values(
                {
                    key: getattr(old, key)
                    for key in ("phase", "instance", "turns", "deadline", "catch_up")
                },
                written[0],
            )
            fields |= {"by": teams.get(old.by), "barrier": teams.get(old.barrier)}
            if inner[0].lanes.size < outer.lanes.size:
                fields["if_"] = outer.spelt(draft, (outer.of(old.if_ or 0) != 0) * 1)
            loops = zip((old.for_ or {}).items(), written, strict=False)
            fields["for_"] = {
                name: with_values(count, write) for (name, count), write in loops
            } or None
            fields["do"] = old.do and list(body(old.do, (*visit.site.path, "do")))
            if (old.kind != "block" or fields["do"]) and (not old.join or old.join in spawned):
                yield Step(**fields)

    return list(body(getattr(draft, str(path[0])), path))
