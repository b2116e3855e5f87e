"""The files of a Recording. Names and ids live only here; other tables hold row numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Component:
    """One extent of a Lustre layout."""

    stripe_size: int
    stripe_count: int
    start: int
    end: int  # -1 for the end of the file.
    pool: str
    targets: tuple[int, ...]

    def stop(self, size: int) -> int:
        """Where it ends in a file of this size."""
        return size if self.end < 0 else min(self.end, size)

    def held(self, place: int, end: int) -> int:
        """Of the bytes before `end`, those that its striping deals to one place in `targets`."""
        stripe = max(self.stripe_size, 1)
        rounds, rest = divmod(end, stripe * len(self.targets))
        return rounds * stripe + min(max(rest - place * stripe, 0), stripe)


@dataclass(frozen=True)
class Layout:
    components: tuple[Component, ...]
    targets: tuple[int, ...]  # The OSTs of all components, in stripe order.


class Mount(NamedTuple):
    """Either is empty if the source does not say."""

    path: str = ""
    type: str = ""


@dataclass(frozen=True)
class File:
    """One row of the table."""

    name: str
    mount: Mount
    layout: Layout | None

    @cached_property
    def targets(self) -> tuple[int, ...]:
        """Its OSTs. A component that the file never reached has none."""
        listed = self.layout.targets if self.layout else ()
        return tuple(sorted({target for target in listed if target >= 0}))

    def stripe_size(self, size: int) -> int:
        """Of the component that holds most of a file of this size; 0 if unknown."""
        parts = self.layout.components if self.layout else ()
        largest = max(parts, key=lambda part: part.stop(size) - part.start, default=None)
        return max(largest.stripe_size, 0) if largest else 0

    def bytes_by_target(self, size: int) -> dict[int, int]:
        """What each OST holds of a file of this size. Those that hold nothing are left out."""
        if self.layout and len(self.layout.components) == len(self.targets) == 1 and size:
            return {self.targets[0]: size}
        held: dict[int, int] = {}
        for part in self.layout.components if self.layout else ():
            stop = part.stop(size)
            for place, target in enumerate(part.targets if stop > part.start else ()):
                volume = part.held(place, stop) - part.held(place, part.start)
                if target >= 0 and volume > 0:
                    held[target] = held.get(target, 0) + volume
        return held


def id_of(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), "little")


@dataclass(frozen=True, eq=False)
class Files:
    """Rows are in the order of `ids`, which are hashes of names: nothing that must stay
    anonymous may depend on that order."""

    # A file has the same id in all recordings of one source.
    ids: NDArray[np.uint64]
    names: Sequence[str]
    # Standard input, output and error.
    is_stream: NDArray[np.bool_]
    layouts: Sequence[Layout | None]
    # Before the job; UNKNOWN unless the source looked.
    sizes: NDArray[np.int64]
    # All that the source lists, longest path first.
    mounts: Sequence[Mount]
    # None unless the source looked. It then lists directories, and names that were never found.
    existed: NDArray[np.bool_] | None = None
    is_directory: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> File:
        return File(self.names[row], self._mount_of[self.parents[row]], self.layouts[row])

    def rows_of(self, ids: NDArray[np.uint64]) -> NDArray[np.intp]:
        return np.searchsorted(self.ids, ids)

    def row_of(self, file_id: int) -> int:
        return int(self.ids.searchsorted(np.uint64(file_id)))

    @cached_property
    def parents(self) -> list[str]:
        """Each file's directory, with a slash at its end."""
        return [name.rpartition("/")[0] + "/" for name in self.names]

    @cached_property
    def _mount_of(self) -> dict[str, Mount]:
        prefixes = [(mount.path.rstrip("/") + "/", mount) for mount in self.mounts]
        found = {
            parent: next((mount for top, mount in prefixes if parent.startswith(top)), Mount())
            for parent in set(self.parents)
        }
        # A path through a link, such as /scratch, matches only the root. A layout gives that away.
        tops = {
            parent: "/" + parent.split("/")[1]
            for parent, mount in found.items()
            if mount.path == "/" and mount.type != "lustre"
        }
        striped = {parent for parent, one in zip(self.parents, self.layouts, strict=True) if one}
        linked = {tops[parent] for parent in striped & tops.keys()}
        return found | {
            parent: Mount(top, "lustre") for parent, top in tops.items() if top in linked
        }
