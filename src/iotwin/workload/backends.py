"""What each back end can do. All other code asks here, and names none of them."""

from dataclasses import dataclass
from typing import Literal, get_args

Api = Literal["posix", "stdio", "mpiio", "hdf5"]
Ability = Literal[
    # What an access addresses: a range of bytes, or a selection in an array.
    "bytes",
    "arrays",
    # A team opens, syncs and closes a file as one, and may access it as one.
    "collective",
    # It holds data back until a sync to the level `library`.
    "buffers",
    # Keys of a Workload, by their names.
    "seeks",
    "direct",
    "depth",
    "hints",
    "alignment",
    "collective_metadata",
]

_LARGEST_SYSTEM_CALL = 0x7FFFF000


@dataclass(frozen=True)
class Backend:
    title: str
    abilities: tuple[Ability, ...]
    # A larger transfer is issued, and counted, as several calls.
    call_limit: int | None = None
    suffix: str = ""


BACKENDS: dict[Api, Backend] = {
    "posix": Backend("POSIX", ("bytes", "seeks", "direct", "depth"), _LARGEST_SYSTEM_CALL),
    "stdio": Backend("stdio", ("bytes", "seeks", "buffers")),
    "mpiio": Backend("MPI-IO", ("bytes", "collective", "buffers", "hints"), _LARGEST_SYSTEM_CALL),
    "hdf5": Backend(
        "HDF5",
        ("arrays", "collective", "buffers", "hints", "alignment", "collective_metadata"),
        suffix=".h5",
    ),
}
APIS: tuple[Api, ...] = get_args(Api)


def can(api: Api, ability: Ability) -> bool:
    return ability in BACKENDS[api].abilities


def apis_with(ability: Ability) -> list[Api]:
    return [api for api in APIS if can(api, ability)]
