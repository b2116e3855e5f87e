"""Which files a program touches, how much it moves in each and how far it reaches."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from iotwin.plan.program import Family
from iotwin.plan.terms import Ints, ints, mix
from iotwin.support.errors import InputError

MAX_FILES = 20_000_000
_COMPACT_AT = 1_000_000


class Groups:
    """Rows that arrive in batches, reduced by their first column."""

    def __init__(self, *reducers: np.ufunc) -> None:
        self.reducers = reducers
        self.batches: list[list[Ints]] = [[ints()] * (len(reducers) + 1)]
        self.pending = 0

    def add(self, keys: Ints, *columns: Ints) -> None:
        """A single key stands for all rows; so does a single value, given several keys."""
        if len(keys) == 1:
            reduced = [
                r.reduce(c, keepdims=True) for r, c in zip(self.reducers, columns, strict=True)
            ]
            self.batches.append([keys, *reduced])
        else:
            self.batches.append(self._shortened(*np.broadcast_arrays(keys, *columns)))
        self.pending += len(self.batches[-1][0])
        if self.pending > max(_COMPACT_AT, len(self.batches[0][0])):
            self.result()

    def _shortened(self, keys: Ints, *columns: Ints) -> list[Ints]:
        """Neighbouring ranks often have one key, and can be reduced without sorting."""
        is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
        if 2 * np.count_nonzero(is_first) >= len(keys):
            return [keys, *columns]
        starts = np.flatnonzero(is_first)
        pairs = zip(self.reducers, columns, strict=True)
        return [keys[starts], *(reducer.reduceat(column, starts) for reducer, column in pairs)]

    def result(self) -> list[Ints]:
        if len(self.batches) > 1:
            # One column is joined at a time, to save memory.
            columns = map(np.concatenate, zip(*self.batches, strict=True))
            order = np.argsort(keys := next(columns), kind="stable")
            keys = keys[order]
            starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
            distinct = keys[starts]
            if len(distinct) > MAX_FILES:
                raise InputError(f"more files or opens than the limit of {MAX_FILES:,}")
            reduced = (
                r.reduceat(c[order], starts) for r, c in zip(self.reducers, columns, strict=True)
            )
            self.batches, self.pending = [[distinct, *reduced]], 0
        return self.batches[0]


class FileCount:
    """Refuses too many files by their indices alone, which it keeps as ranges."""

    def __init__(self) -> None:
        self._firsts, self._lasts, self._most = [ints()], [ints()], 0

    def add(self, family: Family, index: Ints) -> None:
        if (index[1:] < index[:-1]).any():
            index = np.sort(index)
        self._merge(index, index)
        if self._most > MAX_FILES:
            firsts, lasts = (np.sort(np.concatenate(own)) for own in (self._firsts, self._lasts))
            self._firsts, self._lasts, self._most = [], [], 0
            self._merge(firsts, lasts)
        if self._most > MAX_FILES:
            raise InputError(
                f"'{family.name}' has more files than the limit of {MAX_FILES:,}",
                remedy="Use fewer files, or divide them among several entries under 'files'.",
            )

    def _merge(self, firsts: Ints, lasts: Ints) -> None:
        breaks = np.flatnonzero(firsts[1:] - lasts[:-1] > 1)
        self._firsts.append(firsts[np.append(0, breaks + 1)])
        self._lasts.append(lasts[np.append(breaks, -1)])
        self._most += int((self._lasts[-1] - self._firsts[-1] + 1).sum())


@dataclass(frozen=True)
class FileUse:
    """One row for each file, by ascending index."""

    index: Ints
    bytes_read: Ints
    bytes_written: Ints
    read_end: Ints
    write_end: Ints
    bytes_appended: Ints

    def lookup(self, column: Ints, indices: Ints) -> Ints:
        """The column's value for each index, or 0 for a file that is not here."""
        rows = np.searchsorted(self.index, indices)
        return np.where(np.append(self.index, -1)[rows] == indices, np.append(column, 0)[rows], 0)


def _file_groups() -> Groups:
    return Groups(np.add, np.add, np.maximum, np.maximum, np.add)


class Footprint:
    def __init__(self) -> None:
        self._files: dict[Family, Groups] = defaultdict(_file_groups)
        # For each time that a rank opens a file: the index, the furthest end of the accesses
        # that give a start, and the length of those that continue from the one before.
        self._openings: dict[tuple[Family, bool], Groups] = {}
        self._ranks: dict[Family, Groups] = defaultdict(lambda: Groups(np.maximum))
        self.approximate: set[int] = set()
        # By space: how many files of a long `alike` loop each one stands for.
        self.stand_ins: dict[int, Groups] = defaultdict(lambda: Groups(np.maximum))
        # By the spaces between which files are renamed or linked: the old index and the new.
        self.moves: dict[tuple[int, int], Groups] = defaultdict(
            lambda: Groups(np.maximum, np.maximum)
        )

    def touch(self, family: Family, index: Ints) -> None:
        self._files[family].add(index, *[ints(0)] * 5)

    def move(self, family: Family, index: Ints, writing: bool, volume: Ints, end: Ints) -> None:
        none = ints(0)
        columns = (none, volume, none, end) if writing else (volume, none, end, none)
        self._files[family].add(index, *columns, none)

    def append(self, family: Family, index: Ints, volume: Ints) -> None:
        self._files[family].add(index, ints(0), volume, ints(0), ints(0), volume)

    def rename(self, family: Family, index: Ints, to_family: Family, to_index: Ints) -> None:
        self.touch(to_family, to_index)
        self.moves[family.space, to_family.space].add(mix(mix(index) ^ to_index), index, to_index)

    def continues(self, family: Family, writing: bool) -> None:
        """Announces that some access of this kind has no start of its own."""
        self._openings[family, writing] = Groups(np.maximum, np.maximum, np.add)

    def follows_openings(self, family: Family, writing: bool) -> bool:
        return (family, writing) in self._openings

    def advance(
        self, family: Family, writing: bool, opening: Ints, index: Ints, end: Ints, length: Ints
    ) -> None:
        self._openings[family, writing].add(opening, index, end, length)

    def share(self, family: Family, pair: Ints, index: Ints) -> None:
        """Notes that a rank opens a file; `pair` is a hash of the two."""
        self._ranks[family].add(pair, index)

    def finish(self) -> None:
        for (family, writing), openings in self._openings.items():
            _, index, end, length = openings.result()
            if len(index):
                self.move(family, index, writing, ints(0), (end + length) * (length > 0))
            if ((end > 0) & (length > 0)).any():
                self.approximate.add(family.space)
        self._openings.clear()

    def use(self, families: list[Family]) -> FileUse:
        """The files of families that share a space."""
        if len(families) == 1 and families[0] in self._files:
            return FileUse(*self._files[families[0]].result())
        merged = _file_groups()
        for family in families:
            if family in self._files and len((rows := self._files[family].result())[0]):
                merged.add(*rows)
        return FileUse(*merged.result())

    def ranks_per_file(self, families: list[Family]) -> Ints:
        """How many ranks open each file of families that share a space, by ascending index."""
        merged = Groups(np.maximum)
        for family in families:
            if family in self._ranks:
                merged.add(*self._ranks[family].result())
        return np.unique(merged.result()[1], return_counts=True)[1].astype(np.int64)
