"""Where renames and links take files, those inside a renamed directory included."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from iotwin.plan.files import FileSet
from iotwin.plan.footprint import MAX_FILES, Footprint
from iotwin.support.errors import InputError

# A root, and a path below it.
Name = tuple[str, str]


def folders_of(name: Name) -> Iterator[Name]:
    """The directories above it, from the nearest."""
    root, path = name
    while path := path.rpartition("/")[0]:
        yield root, path


class Moves:
    """Takes every move to be possible at any time, since the ranks follow no common clock."""

    def __init__(self, footprint: Footprint, files: dict[int, FileSet], earlier: Iterable[FileSet]):
        # For each name, those that its file gets next.
        self.next: dict[Name, set[Name]] = defaultdict(set)
        # The names that steps give.
        self.targets: set[Name] = set()
        for (source, target), pairs in footprint.moves.items():
            _, *indices = pairs.result()
            old, new = (
                [files[space].names[row] for row in np.searchsorted(files[space].use.index, index)]
                for space, index in zip((source, target), indices, strict=True)
            )
            self.targets.update(new)
            for name, following in zip(old, new, strict=True):
                self.next[name].add(following)
        # The names that files get from the renaming of a directory above them.
        self.carried: set[Name] = set()
        if self.next:
            self._carry({name for each in (*files.values(), *earlier) for name in each.names})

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
        involved = self.next.keys() | self.targets | self.carried
        return {s for s, each in files.items() if involved and not involved.isdisjoint(each.names)}

    def follow(
        self, files: dict[int, FileSet], earlier: Iterable[FileSet], unlinked: set[int]
    ) -> dict[int, FileSet]:
        """With the sizes that names inherit, and the number of copies that rewriting leaves."""
        if not self.next:
            return files
        sizes = [
            pair
            for each in (*files.values(), *earlier)
            for pair in zip(each.final_size.tolist(), each.names, strict=True)
        ]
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

        return {space: followed(each) for space, each in files.items()}
