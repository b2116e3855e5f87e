"""The shape of a job's directory tree, under names that are only numbers.

Real names serve as keys and nothing else: every number comes from the order of use."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from posixpath import commonpath, dirname
from typing import NamedTuple

import numpy as np

from iotwin.recording.calls import NONE, Ints
from iotwin.recording.files import Files
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import INDEX, Value, size
from iotwin.workload.formulas import Axis, formula
from iotwin.workload.model import FileFamily, Placement
from iotwin.workload.templates import Template, template


@dataclass(eq=False, slots=True)
class _Label:
    """The last part of a path. What a renamed directory holds has one label under both names."""

    below: "dict[object, _Label]" = field(default_factory=dict)
    same_as: "_Label | None" = None
    is_directory: bool = False
    number: int = NONE

    @property
    def entries(self) -> "_Label":
        """What holds the labels below it. A renamed directory shares this, but not its own."""
        return self.below.setdefault(None, _Label())

    def final(self) -> "_Label":
        while self.same_as:
            self = self.same_as
        return self


@dataclass(eq=False, slots=True)
class Name:
    """A path. One without a parent is the top of what the job used of a mount."""

    parent: "Name | None"
    leaf: object
    label: _Label
    children: "dict[object, Name]" = field(default_factory=dict)
    # Of the Recording's files, unless no call gave this path.
    row: int = NONE
    file_id: int | None = None
    # Whether it is there before the run, as what, and how large.
    existed: bool = False
    is_directory: bool = False
    size: int = 0
    is_changed: bool = False
    stripes: tuple[int, int] | None = None
    index: int = NONE
    # How many files it stands for, which are numbered from `index * copies`.
    copies: int = 1

    def child(self, leaf: object) -> "Name":
        if leaf not in self.children:
            self.label.is_directory = True
            label = self.label.entries.below.setdefault(leaf, _Label())
            self.children[leaf] = Name(self, leaf, label)
        return self.children[leaf]

    def path(self) -> "list[Name]":
        """From the top down to this one."""
        return [*self.parent.path(), self] if self.parent else [self]


def names_of(files: Files, rows: Ints, lasting: Ints) -> dict[int, Name]:
    """For these rows. Those that are `lasting` are directories that stay throughout the job."""
    mounts = {path.rstrip("/") + "/": path for path, _ in files.mounts}
    tops, by_mount = set(lasting.tolist()), defaultdict(list)
    for row in rows.tolist():
        by_mount[mounts.get(files.names[row] + "/") or files[row].mount.path].append(row)
    names = {}
    for own in by_mount.values():
        paths = ["/" + files.names[row].strip("/") for row in own]
        folders = {p if row in tops else dirname(p) for row, p in zip(own, paths, strict=True)}
        common = commonpath(folders)
        top = Name(None, None, _Label(is_directory=True), existed=True, is_directory=True)
        for row, path in zip(own, paths, strict=True):
            name = top
            for leaf in filter(None, path[len(common) :].split("/")):
                name = name.child(leaf)
            names[row], name.row, name.file_id = name, row, int(files.ids[row])
            if (layout := files.layouts[row]) and layout.components:
                name.stripes = layout.components[0].stripe_count, layout.components[0].stripe_size
    return names


def join_labels(moves: list[tuple[Name, Name]]) -> None:
    """Gives what lies below the old and the new name of a directory the same labels."""
    pairs = [(old.label, new.label) for old, new in moves]
    for label in (label for pair in pairs for label in pair):
        label.is_directory = True
    pairs = [(old.entries, new.entries) for old, new in pairs]
    while pairs:
        kept, merged = (label.final() for label in pairs.pop())
        if kept is not merged:
            merged.same_as = kept
            kept.is_directory |= merged.is_directory
            pairs += [(kept.below.setdefault(leaf, one), one) for leaf, one in merged.below.items()]


class Kind(NamedTuple):
    """What the names of one family have in common."""

    top: Name
    # For each part of the path, `d` or `f`.
    letters: str
    role: str
    stripes: tuple[int, int] | None
    copies: int


def kind_of(name: Name) -> Kind:
    top, *parts = name.path()
    letters = "".join("fd"[part.label.final().is_directory] for part in parts)
    if name.existed:
        role = "old_dir" if name.is_directory else "in"
    else:
        role = "dir" if letters.endswith("d") else "out"
    return Kind(top, letters, role, None if letters.endswith("d") else name.stripes, name.copies)


class Tree:
    """Numbers names as the twin comes to use them, and then declares their families."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._used: dict[Name, None] = {}
        self._families: dict[tuple[Kind, object], str] = {}
        self._members: dict[Kind, list[Name]] = defaultdict(list)
        self._roots: dict[Name, str] = {}
        self._numbers = {"d": count(), "f": count()}

    def family(self, name: Name, variant: object, settings: FileFamily) -> str:
        """Families of different variants name the same files."""
        kind = kind_of(name)
        if (kind, variant) not in self._families:
            stem = kind.role if settings.api == "posix" else f"{settings.api}_{kind.role}"
            stem = {"in": "input"}.get(stem, stem)
            apart = settings.but(path=template(str(len(self._families))))
            self._families[kind, variant] = self.builder.family(stem, apart).family
        return self._families[kind, variant]

    def use(self, name: Name) -> None:
        if name not in self._used:
            self._used |= dict.fromkeys(name.path())

    def number(self) -> None:
        """Once all names of a Recording are in use. Inputs go directory by directory."""
        for name in [name for name in self._used if not name.parent]:
            self._roots.setdefault(name, f"mount{len(self._roots) + 1}")
        places = {name: at for at, name in enumerate(self._used)}
        new: dict[Kind, list[Name]] = defaultdict(list)
        for name in self._used:
            new[kind_of(name)] += [name] * (name.index == NONE)
        for kind, names in new.items():
            if kind.role == "in":
                names.sort(key=lambda name: places[name.parent or name])
            for name in names:
                name.index = len(self._members[kind])
                self._members[kind].append(name)
                if name.parent and (label := name.label.final()).number == NONE:
                    label.number = next(self._numbers[kind.letters[-1]])
            if names and names[0].existed and names[0].parent:
                self.family(names[0], None, FileFamily(path=template("")))

    def declare(self) -> None:
        shared = {kind: self._settings(kind, names) for kind, names in self._members.items()}
        for (kind, _), family in self._families.items():
            self.builder.files[family] = self.builder.files[family].but(**shared[kind])

    def _settings(self, kind: Kind, names: list[Name]) -> dict[str, object]:
        paths = [name.path()[1:] for name in names]
        pieces: list[str | Value] = []
        for depth, letter in enumerate(kind.letters):
            numbers = (path[depth].label.final().number for path in paths)
            pieces += ["/", letter, self._formula("name", numbers, kind)]
        pieces += ["_", INDEX % kind.copies] * (kind.copies > 1)
        path: Template = template(*pieces[1:] or ".")
        settings: dict[str, object] = {"path": path, "root": template(self._roots[kind.top])}
        if kind.role == "old_dir":
            settings |= {"origin": "directory", "count": len(names)}
        elif kind.role == "in":
            sizes = self._formula("size", (name.size for name in names), kind)
            settings |= {"origin": "prepared", "count": len(names) * kind.copies, "size": sizes}
        if kind.stripes:
            keep = self.builder.param("keep_stripes", 0)
            stripes, length = kind.stripes
            settings["place"] = Placement(stripes=keep * stripes, stripe_size=keep * size(length))
        return settings

    def _formula(self, stem: str, values: Iterable[int], kind: Kind) -> Value:
        grid = np.fromiter(values, np.int64)
        return formula(
            self.builder, stem, grid, [Axis(INDEX // kind.copies)], is_size=stem == "size"
        )
