"""What a Darshan log holds. Times are seconds since the job began, unless said otherwise."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.files import Layout
from iotwin.recording.model import Heatmap, Job
from iotwin.recording.readers.darshan.counters import Records
from iotwin.recording.readers.darshan.layers import PosixLayer, parted

STANDARD_STREAMS = (14734109647742566553, 15920181672442173319, 7238257241479193519)
"""The record ids of stdin, stdout and stderr, which anonymising a log's names leaves alone."""

LAYERS = {"MPI-IO": "mpiio", "POSIX": "posix", "STDIO": "stdio", "H5F": "hdf5", "H5D": "hdf5"}
LAYERS |= {"PNETCDF_FILE": "pnetcdf", "PNETCDF_VAR": "pnetcdf"}
SEGMENT = np.dtype([("offset", "i8"), ("length", "i8"), ("start", "f8"), ("end", "f8")])


@dataclass(frozen=True)
class Trace:
    """One rank's DXT record of one file: arrays with fields offset, length, start and end."""

    file_id: int
    rank: int
    host: str
    writes: NDArray[np.void]
    reads: NDArray[np.void]


@dataclass(frozen=True)
class Log:
    path: Path
    version: str
    job: Job
    names: dict[int, str]
    mounts: tuple[tuple[str, str], ...]  # Path and type, longest path first.
    modules: tuple[str, ...]  # All that are present, whether or not they are read.
    partial: tuple[str, ...]  # Those that ran out of room: their totals are lower bounds.
    posix: Records
    mpiio: Records
    stdio: Records
    h5f: Records
    h5d: Records
    ncf: Records  # PnetCDF's files, and its variables.
    ncv: Records
    layouts: dict[int, Layout]  # By file id.
    heatmaps: dict[str, Heatmap]  # By "posix", "mpiio", "stdio" and so on.
    traces: dict[str, list[Trace]]  # By "posix" and "mpiio", if asked for and readable.
    notes: tuple[str, ...] = ()  # Sentences on what the reader had to mend or make up.
    has_stdio: bool = True  # Whether its calls would show.

    @property
    def counted(self) -> tuple[Records, ...]:
        return self.mpiio, self.posix, self.stdio, self.h5f, self.h5d, self.ncf, self.ncv

    @cached_property
    def posix_layer(self) -> PosixLayer:
        return parted(self.posix, self.mpiio, self.job.ranks)

    def driven(self) -> dict[str, Records]:
        """The calls that the program made itself, without the standard streams."""
        return self._driven

    @cached_property
    def _driven(self) -> dict[str, Records]:
        posix, is_beneath = self.posix_layer
        layers = {"mpiio": self.mpiio, "posix": posix.kept(~is_beneath), "stdio": self.stdio}
        streams = np.array(STANDARD_STREAMS, dtype=np.uint64)
        return {layer: own.kept(~np.isin(own.ids, streams)) for layer, own in layers.items()}

    def cleaned(self) -> "Log":
        modules = ("posix", "mpiio", "stdio", "h5f", "h5d", "ncf", "ncv")
        return replace(self, **{name: getattr(self, name).cleaned(self.job) for name in modules})
