"""What each back end can do. All other code asks here, and names none of them."""

from dataclasses import dataclass
from typing import Literal

from iotwin.support.units import INT64_MAX

Api = Literal["posix", "stdio", "mpiio", "hdf5", "pnetcdf"]
Ability = Literal[
    # What an access addresses: a range of bytes, or a selection in an array.
    "bytes",
    "arrays",
    # A `define` without a shape makes a group.
    "groups",
    # A team opens, syncs and closes a file as one, and may access it as one.
    "collective",
    # It holds data back until a sync to the level `library`.
    "buffers",
    # It has a position, so a transfer elsewhere needs a seek, and an access's syncs only flush.
    "stream",
    # One call may move several extents: the key `gather`.
    "extents",
    # An open takes the flags `append`, `sync`, `data_sync`, `sequential` and `random`.
    "write_flags",
    # Keys of a Workload, by their names.
    "seeks",
    "nonblocking",
    "direct",
    "depth",
    "hints",
    "alignment",
    "collective_metadata",
    "chunks",
    "chunk_cache",
    "chunk_slots",
    "filters",
    "points",
    "release",
    # The keys `fill`, `fill_time` and `allocate`.
    "filling",
    # The key `limit`, and the step `extend`.
    "growth",
]

_LARGEST_SYSTEM_CALL = 0x7FFFF000


@dataclass(frozen=True)
class Backend:
    title: str
    abilities: tuple[Ability, ...]
    # A larger transfer is issued, and counted, as several calls.
    call_limit: int = INT64_MAX
    suffix: str = ""
    # What the engine must be built with, if it can do without.
    library: str = ""


# The engine's records number the layers in this order, so a new back end goes last.
BACKENDS: dict[Api, Backend] = {
    "posix": Backend(
        "POSIX", ("bytes", "seeks", "write_flags", "direct", "depth"), _LARGEST_SYSTEM_CALL
    ),
    "stdio": Backend("stdio", ("bytes", "seeks", "write_flags", "buffers", "stream")),
    "mpiio": Backend(
        "MPI-IO",
        ("bytes", "collective", "buffers", "hints", "extents", "nonblocking"),
        _LARGEST_SYSTEM_CALL,
    ),
    "hdf5": Backend(
        "HDF5",
        (
            *("arrays", "groups", "collective", "buffers"),
            *("hints", "alignment", "collective_metadata", "chunks"),
            *("chunk_cache", "chunk_slots", "filters", "points", "release", "filling", "growth"),
        ),
        suffix=".h5",
        library="parallel HDF5",
    ),
    "pnetcdf": Backend(
        "PnetCDF", ("arrays", "collective", "hints", "points"), suffix=".nc", library="PnetCDF"
    ),
}
APIS: tuple[Api, ...] = tuple(BACKENDS)
OPTIONAL_APIS: tuple[Api, ...] = tuple(api for api in APIS if BACKENDS[api].library)
# By the name of a layer, as totals and recordings give it.
LAYER_TITLES: dict[str, str] = {api: backend.title for api, backend in BACKENDS.items()}


def can(api: Api, ability: Ability) -> bool:
    return ability in BACKENDS[api].abilities


def apis_with(ability: Ability) -> list[Api]:
    return [api for api in APIS if can(api, ability)]
