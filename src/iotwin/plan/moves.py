"""Where renames and links take files, those inside a renamed directory included."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from iotwin.plan.files import FileSet
from iotwin.plan.footprint import MAX_FILES, Footprint
from iotwin.plan.terms import Ints
from iotwin.support.errors import InputError

# A root, and a path below it.
Name = tuple[str, str]


def folders_of(name: Name) -> Iterator[Name]:
    """The directories above it, from the nearest."""
    root, path = name
    while path := path.rpartition("/")[0]:
        yield root, path


def _names(runs: list[tuple[FileSet, Ints]]) -> Iterator[Name]:
    return (each.names[row] for each, rows in runs for row in rows.tolist())


class Moves:
    """Takes every move to be possible at any time, since the ranks follow no common clock."""

    def __init__(self, footprint: Footprint, files: dict[int, FileSet], earlier: Iterable[FileSet]):
        # Runs of moves: their files, and the rows there of the old names and of the new.
        self._olds: list[tuple[FileSet, Ints]] = []
        self._news: list[tuple[FileSet, Ints]] = []
        for (source, target), pairs in footprint.moves.items():
            _, old, new = pairs.result()
            if len(old):
                self._olds.append((files[source], np.searchsorted(files[source].use.index, old)))
                self._news.append((files[target], np.searchsorted(files[target].use.index, new)))
        # The names that files get from the renaming of a directory above them.
        self.carried: set[Name] = set()
        if self._olds and self._moves_a_parent(everything := [*files.values(), *earlier]):
            self._carry({name for each in everything for name in each.names})

    @cached_property
    def next(self) -> dict[Name, set[Name]]:
        """For each name, those that its file gets next. Millions take long, so few ask."""
        following = defaultdict(set)
        for old, new in zip(_names(self._olds), _names(self._news), strict=True):
            following[old].add(new)
        return following

    @cached_property
    def targets(self) -> set[Name]:
        """The names that steps give."""
        return set(_names(self._news))

    def _moves_a_parent(self, files: list[FileSet]) -> bool:
        parents = {path.rpartition("/")[0] for each in files for path in each.paths}
        parents.update([above for path in parents for _, above in folders_of(("", path))])
        return any(not parents.isdisjoint(each.paths) for each, _ in self._olds)

    def _carry(self, named: set[Name]) -> None:
        renamed = {name: list(following) for name, following in self.next.items()}
        # Directories that move into each other would otherwise give names without end.
        deepest = 2 * max(path.count("/") for _, path in named)
        waiting = list(named)
        while waiting:
            name = waiting.pop()
            for folder in folders_of(name):
                for root, path in renamed.get(folder, ()):
                    new = root, path + name[1][len(folder[1]) :]
                    self.next[name].add(new)
                    if new not in self.carried and new[1].count("/") <= deepest:
                        self.carried.add(new)
                        waiting.append(new)
            if len(self.carried) > MAX_FILES:
                raise InputError(f"renamed directories give over {MAX_FILES:,} names to files")

    def _reached(self, name: Name, seen: set[Name]) -> Iterator[Name]:
        waiting = [name]
        while waiting:
            for new in self.next.get(waiting.pop(), ()):
                if new not in seen:
                    seen.add(new)
                    waiting.append(new)
                    yield new

    def spaces(self, files: dict[int, FileSet]) -> set[int]:
        """Of the files that come or go by a move."""
        spaces = {each.family.space for each, _ in (*self._olds, *self._news)}
        if self.carried:
            involved = self.next.keys() | self.carried
            spaces |= {s for s, each in files.items() if not involved.isdisjoint(each.names)}
        return spaces

    def follow(
        self, files: dict[int, FileSet], earlier: dict[int, FileSet], unlinked: set[int]
    ) -> dict[int, FileSet]:
        """With the sizes that names inherit, and the number of copies that rewriting leaves."""
        sets = [*files.items(), *earlier.items()]
        moved = self.spaces(files) | self.spaces(earlier)
        sizes = [
            pair
            for space, each in sets
            if space in moved and each.final_size.any()
            for pair in zip(each.final_size.tolist(), each.names, strict=True)
        ]
        if not sizes:
            return files
        inherited: dict[Name, int] = {}
        seen: set[Name] = set()
        for size, name in sorted(sizes, reverse=True):
            inherited |= dict.fromkeys(self._reached(name, seen), size)
        passing = {name for space in unlinked for name in files[space].names}

        def copies(name: Name, times_written: int) -> int:
            """Of the names that are unlinked again, one is taken to exist at a time."""
            held = {name}
            for new in self._reached(name, {name}) if times_written > 1 else ():
                held.add(("", "") if new in passing else new)
                if len(held) >= times_written:
                    break
            return len(held)

        def followed(each: FileSet) -> FileSet:
            times = -(-(each.initial_size + each.use.bytes_written) // each.final_size.clip(1))
            return replace(
                each,
                inherited_size=np.array([inherited.get(n, 0) for n in each.names], np.int64),
                copies=np.array(list(map(copies, each.names, times.tolist())), np.int64),
            )

        return files | {space: followed(files[space]) for space in moved}
