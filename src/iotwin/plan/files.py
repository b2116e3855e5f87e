"""The files of a Plan by name: where they lie, how large they get, and whether they are safe."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from iotwin.plan.footprint import FileUse, Footprint
from iotwin.plan.program import INDEX_SLOT, Family
from iotwin.plan.scope import located, render
from iotwin.plan.terms import Ints, Lanes, evaluate
from iotwin.support.errors import InputError
from iotwin.workload.backends import can

BOOKKEEPING_PREFIX = ".iotwin"
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 3000


def outline(path: str) -> str:
    """The same for all paths that differ only in their numbers, and itself no path."""
    return re.sub(r"[0-9]+", "\0", path)


def index_lanes(indices: Ints) -> Lanes:
    return Lanes(len(indices), {INDEX_SLOT: indices})


@dataclass(frozen=True)
class FileSet:
    """The files that some families share. Lists and arrays follow `use.index`."""

    families: list[Family]
    use: FileUse
    # Before the measured run: of prepared, scanned and external files, or what `prepare` writes.
    initial_size: Ints
    # Of the largest file that is renamed or linked to this name.
    inherited_size: Ints | int = 0
    # How many files that were written under this name may exist at once, under others.
    copies: Ints | int = 1
    # How many files each one stands for: those of a long `alike` loop are not all listed.
    stands_for: Ints | int = 1

    @property
    def is_abridged(self) -> bool:
        return not isinstance(self.stands_for, int)

    @cached_property
    def family(self) -> Family:
        """The family that says where the files come from."""
        return max(self.families, key=lambda f: (f.origin != "created", f.size is not None))

    @cached_property
    def paths(self) -> list[str]:
        """Relative to each file's root; absolute if scanned."""
        with located(self.family.place):
            return render(self.family.path, index_lanes(self.use.index))

    @cached_property
    def roots(self) -> list[str]:
        """Names that `--dir NAME=PATH` can bind. An unbound one stands for the plain `--dir`."""
        with located(self.family.place):
            return render(self.family.root, index_lanes(self.use.index))

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        return list(zip(self.roots, self.paths, strict=True))

    @property
    def final_size(self) -> Ints:
        """The most that a file can reach, if it is truncated or made again."""
        return np.maximum(self.initial_size, self.use.write_end) + self.use.bytes_appended

    @property
    def readable_size(self) -> Ints:
        return np.maximum(self.final_size, self.inherited_size + self.use.bytes_appended)

    @property
    def disk_bytes(self) -> Ints:
        """Holes take no space, and overwriting takes no more."""
        if self.family.origin in ("scanned", "external"):
            return self.final_size - self.initial_size
        whole = self.final_size * self.copies * self.stands_for
        if any(family.may_fill_gaps for family in self.families):
            return whole
        occupied = self.initial_size + self.use.bytes_written
        is_array = any(can(family.api, "arrays") for family in self.families)
        return occupied if is_array else np.minimum(whole, occupied)

    def placement(self) -> dict[str, Ints]:
        """Each file's `stripes`, `stripe_size` and `target`, as far as they are asked for."""
        lanes = index_lanes(self.use.index)
        asked = {key: term for family in self.families for key, term in family.placement.items()}
        with located(self.family.place):
            return {key: lanes.spread(evaluate(term, lanes)) for key, term in asked.items()}


def by_space(families: list[Family]) -> dict[int, list[Family]]:
    spaces = defaultdict(list)
    for family in families:
        spaces[family.space].append(family)
    return spaces


def collect_files(
    families: list[Family], footprint: Footprint, prepared: dict[int, FileSet]
) -> dict[int, FileSet]:
    files = {}
    for space, sharing in by_space(families).items():
        for family in (family for family in sharing if family.count):
            footprint.touch(family, np.arange(family.count, dtype=np.int64))
        use = footprint.use(sharing)
        family = FileSet(sharing, use, use.index).family
        size = np.zeros(len(use.index), np.int64)
        if family.size is not None:
            with located(family.place):
                size = size + evaluate(family.size, index_lanes(use.index))
                if (size < 0).any():
                    raise InputError("'size' is negative")
        elif family.origin == "prepared":
            size = use.read_end
        if space in prepared:
            earlier = prepared[space]
            size = np.maximum(size, earlier.use.lookup(earlier.final_size, use.index))
        stands_for: Ints | int = 1
        if space in footprint.stand_ins:
            index, number = footprint.stand_ins[space].result()
            stands_for = np.ones_like(use.index)
            is_used = np.isin(index, use.index)
            stands_for[np.searchsorted(use.index, index[is_used])] = number[is_used]
        files[space] = FileSet(sharing, use, size, stands_for=stands_for)
    return files


def check_paths(files: list[FileSet]) -> None:
    """Refuses paths that leave the run's directory, and two files with one path."""
    owners: dict[str, Family] = {}
    for file_set in files:
        family, paths = file_set.family, file_set.paths
        if family.origin == "scanned":
            continue
        if family.origin == "directory":
            paths = [path for path in paths if path != "."]
        with located(family.place):
            joined = "/" + "/\0/".join(paths) + "/"
            suspect = any(
                mark in joined for mark in ("/../", "/./", "//", f"/{BOOKKEEPING_PREFIX}")
            )
            long = max(map(len, paths), default=0) > MAX_NAME_BYTES // 4
            for path in paths if suspect or long or joined.count("\0") >= len(paths) else ():
                _check_path(path)
            count_before = len(owners)
            shared = owners.keys() & paths
            others = {path: owners[path] for path in shared}
            owners |= dict.fromkeys(paths, family)
            if len(owners) - count_before < len(paths):
                path = min(shared) if shared else _first_repeat(paths)
                raise InputError(
                    f"two different files, of '{others.get(path, family).name}' and "
                    f"'{family.name}', both have the path '{path}'",
                    remedy="Put {i} in the path, or give entries for the same files one path.",
                )


def _first_repeat(paths: list[str]) -> str:
    names, counts = np.unique(np.array(paths), return_counts=True)
    return str(names[np.argmax(counts > 1)])


def _check_path(path: str) -> None:
    parts = path.split("/")
    if any(part in ("", ".", "..") for part in parts) or "\0" in path:
        raise InputError(
            f"the path {path[:200]!r} does not stay inside the run's directory",
            remedy="Paths are relative, without '.', '..' or empty parts.",
        )
    if parts[0].startswith(BOOKKEEPING_PREFIX):
        raise InputError(f"paths that begin with '{BOOKKEEPING_PREFIX}' are iotwin's own")
    lengths = [len(part.encode(errors="replace")) for part in parts]
    if max(lengths) > MAX_NAME_BYTES or sum(lengths) > MAX_PATH_BYTES:
        raise InputError(f"the path '{path[:60]}...' is too long for a file system")
