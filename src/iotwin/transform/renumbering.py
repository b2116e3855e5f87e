"""Closes the gaps that absent ranks leave among the numbers of files and datasets."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from iotwin.plan.declarations import rank_lanes
from iotwin.plan.scope import Scope
from iotwin.plan.terms import Ints, ints
from iotwin.transform.draft import Draft
from iotwin.transform.visits import Frame, Visit
from iotwin.workload.expressions import (
    INDEX,
    RANK,
)
from iotwin.workload.templates import Field, Template


def renumber_files(
    draft: Draft, visits: Collection[Visit], scope: Scope, *, keeps_unnamed: bool
) -> dict[str, Frame]:
    """For each family in use, a lane for each file: `i` is its old index, and the axis its new."""
    spaces = {family.name: family.space for family in draft.plan.program.families}
    named: dict[int, list[Ints]] = defaultdict(list)
    for visit in visits:
        meta = visit.action.meta
        for file in filter(None, (visit.action.file, meta.to if meta else None)):
            is_open = file.index is None and visit.site.opening is not None
            named[spaces[file.family]].append(
                ints() if is_open else visit.frame.of(file.index or 0)
            )
    for family in (f for f in draft.plan.program.families if f.count and keeps_unnamed):
        named[family.space].append(np.arange(family.count))
    frames = {}
    for family in (
        f for f in draft.plan.program.families if f.space in named and f.name in draft.files
    ):
        old = np.unique(np.concatenate(named[family.space]))
        if draft.plan.files[family.space].family.origin in ("scanned", "external"):
            old = np.arange(old[-1] + 1)
        frames[family.name] = Frame(scope, rank_lanes(len(old)), (RANK,))
        frames[family.name].hold(old, INDEX.name)
        if family.count:
            draft.change_family(family.name, count=int((old < family.count).sum()))
    return frames


def renumber_names(draft: Draft, visits: Collection[Visit], frames: dict[str, Frame]) -> None:
    """Numbers that follow the same letters, in paths and the names of datasets, become 0, 1, ..."""
    # Twins of recordings call their directories and files so.
    stems = {"d", "f"}
    seen: dict[str, list[Ints]] = defaultdict(list)

    def renamed(frame: Frame, name: Template, numbers: dict[str, Ints] | None) -> Template:
        def new(stem: str, old: Ints) -> Ints:
            seen[stem].append(old)
            return np.searchsorted(numbers[stem], old) if numbers and stem in stems else old

        def literal(match: re.Match[str]) -> str:
            width = len(match[2]) * match[2].startswith("0")
            return match[1] + str(new(match[1], ints(int(match[2])))[0]).zfill(width)

        parts, stem = list(name.parts), ""
        for at, part in enumerate(parts):
            if isinstance(part, str):
                parts[at], stem = (
                    re.sub(r"([^\d/]*)(\d{1,18})", literal, part),
                    re.split(r"[\d/]", part)[-1],
                )
            elif getattr(part.value, "name", "") not in draft.names:
                stems.add(stem)
                parts[at] = Field(frame.hold(new(stem, frame.of(part.value))), part.width)
        return Template(tuple(parts))

    numbers = None
    for _ in ("gather", "change"):
        for name, frame in frames.items():
            if draft.files[name].origin not in ("scanned", "external"):
                draft.change_family(name, path=renamed(frame, draft.files[name].path, numbers))
        for visit in visits:
            for key, action in visit.action.given().items():
                if isinstance(given := getattr(action, "name", None), Template):
                    visit.action = visit.action.but(
                        **{key: action.but(name=renamed(visit.frame, given, numbers))}
                    )
        numbers = {stem: np.unique(np.concatenate(values)) for stem, values in seen.items()}
