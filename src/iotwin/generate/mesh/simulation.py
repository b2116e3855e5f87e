"""What a mesh simulation writes, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import Literal

import numpy as np

MAX_DUMPS = 100_000
MAX_VARIABLES = 10_000
MAX_PARTS = 10_000


@dataclass(frozen=True)
class Output:
    """A series of dumps: files of their own, or states appended to files that stay open.

    `sizes` are bytes on disk over all of a dump's files, and `times` are seconds of compute since
    the start. With `turns`, a file's ranks write their own meshes one after another. With
    `file_each`, `files` is the number of ranks, and follows it when that changes.
    """

    name: str
    phase: Literal["checkpoint", "visualisation"]
    sizes: Sequence[int]
    times: Sequence[float]
    variables: int
    appended: bool = False
    parts: int = 1
    coordinates: int = 2
    files: int = 1
    file_each: bool = False
    writers: int | None = None
    turns: bool = False
    collective: bool = True
    sync: bool = True


@dataclass(frozen=True)
class Simulation:
    """`restart` reads a checkpoint of the first output: one prepared, or the last one written."""

    outputs: Sequence[Output]
    duration: float = 0
    restart: Literal["none", "start", "end"] = "none"
    restart_size: int | None = None
    alignment: int = 1
    collective_metadata: bool = False
    chunked: bool = False
    prefix: str = ""
    extension: str = "h5"


def grown(factors: Sequence[float], dumps: int) -> list[float]:
    """Each dump's size over the first's (equation 3). Growth stops where the factors end."""
    padded = [*factors, *[1.0] * dumps][: max(dumps - 1, 0)]
    return list(accumulate(padded, mul, initial=1.0))[:dumps]


def shares(total: int, weights: Sequence[float]) -> list[int]:
    """Sizes in proportion to `weights` that sum to `total` exactly (equations 2 and 4)."""
    bounds = np.rint(np.cumsum([0, *weights]) / sum(weights) * total)
    return [int(size) for size in np.diff(bounds)]


def follow_series(
    times: Sequence[float], sizes: Sequence[float], states: int, start: float = 0
) -> tuple[list[float], list[float]]:
    """Times and weights of states that are evenly spaced in time steps, as a series' dumps are.

    A state takes the weight of the dump that ends its interval, and so shares its growth.
    """
    positions = np.linspace(0, len(times), states) if states > 1 else np.array([len(times)])
    moments = np.interp(positions, range(len(times) + 1), [start, *times])
    numbers = np.clip(np.ceil(positions.round(9)).astype(int) - 1, 0, None)
    return moments.tolist(), [sizes[number] for number in numbers]
