"""The mesh simulation, and the five M-Phys problems of Dickson and others (CUG 2017)."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from iotwin.generate.mesh.program import mesh_program
from iotwin.generate.mesh.simulation import (
    MAX_DUMPS,
    MAX_PARTS,
    MAX_VARIABLES,
    Output,
    Simulation,
    follow_series,
    grown,
    shares,
)
from iotwin.generate.presets.preset import (
    ByteSize,
    Count,
    Factor,
    Parameters,
    Preset,
    Request,
    Seconds,
)
from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX, counted
from iotwin.workload.builder import Builder


def _split(given: object) -> object:
    if isinstance(given, list | tuple):
        return given
    return [item.strip() for item in str(given).split(",") if item.strip()]


class Layout(Parameters):
    scale: Factor = Field(1, le=1e9, description="Multiplies every volume")
    variables: Count = Field(43, ge=1, le=MAX_VARIABLES, description="In a checkpoint")
    plot_variables: Count = Field(8, ge=1, le=MAX_VARIABLES, description="In a visualisation state")
    parts: Count = Field(1, ge=1, le=MAX_PARTS, description="Of the mesh, on each rank")
    files: Count = Field(1, description="Of each checkpoint; 0 for one to each rank")
    turns: bool = Field(False, description="The ranks of a checkpoint file write one after another")
    collective: bool = Field(True, description="Collective transfers")
    collective_metadata: bool = Field(False, description="Collective HDF5 metadata calls")
    alignment: ByteSize = Field(1, description="Of datasets; the padding adds to the sizes")
    chunked: bool = Field(False, description="An HDF5 chunk for each part; adds to the sizes")
    fsync: bool = Field(True, description="Sync each checkpoint to storage; states always are")
    restart: Literal["none", "start", "end"] = Field(
        "none", description="Read a prepared checkpoint first, or the last one back"
    )


class Mphys(Layout):
    duration: Seconds = Field(0, description="Compute time of the whole run; 0 for the original's")


class Mesh(Layout):
    checkpoints: Count = Field(5, le=MAX_DUMPS, description="Their number")
    size: ByteSize = Field(
        "64MB", validate_default=True, ge=1, description="Of the first checkpoint, on disk"
    )
    growth: Annotated[tuple[Factor, ...], BeforeValidator(_split)] = Field(
        (), description="Factors from each checkpoint to the next, as 1.5,2; then no more growth"
    )
    gaps: Annotated[tuple[Seconds, ...], BeforeValidator(_split)] = Field(
        "1s",
        validate_default=True,
        min_length=1,
        description="Compute before each checkpoint, as 1s,5s; the last repeats",
    )
    plots: Count = Field(6, le=MAX_DUMPS, description="States of the visualisation file")
    plot_size: ByteSize = Field(
        "48MB", validate_default=True, ge=1, description="Of the whole visualisation file"
    )

    @model_validator(mode="after")
    def _uses_every_value(self) -> Self:
        if not self.checkpoints and (self.restart != "none" or not self.plots):
            raise ValueError("there is no checkpoint" + " to read" * (self.restart != "none"))
        if len(self.growth) > max(self.intervals - 1, 0) or len(self.gaps) > self.intervals:
            raise ValueError("'growth' or 'gaps' has more values than there are dumps for")
        return self

    @property
    def intervals(self) -> int:
        """Without checkpoints, growth and gaps apply to the states."""
        return self.checkpoints or self.plots


@dataclass(frozen=True)
class _Problem:
    """Sizes before `scale`. `gaps` holds one value for each checkpoint."""

    size: int
    gaps: tuple[float, ...]
    plots: int
    plot_size: int
    growth: tuple[float, ...] = ()
    ranks: int = 80
    assumed: str = ""


def _program(problem: _Problem, layout: Layout, request: Request, *, plots_only: bool) -> Builder:
    times = list(accumulate(problem.gaps))
    weights = grown(problem.growth, len(times))
    if max(problem.size * max(weights), problem.plot_size) * layout.scale > INT64_MAX // 2:
        raise InputError("a size does not fit in 64 bits")
    if not min(weights) > 0:
        raise InputError("'growth' shrinks the dumps to nothing")
    if layout.files > request.ranks:
        raise InputError(
            f"{counted(request.ranks, 'rank')} cannot fill {layout.files:,} files at once",
            remedy="Set files=0 for one to each rank.",
        )
    checkpoints = Output(
        "checkpoint",
        "checkpoint",
        sizes=[round(problem.size * weight * layout.scale) for weight in weights],
        times=times,
        variables=layout.variables,
        parts=layout.parts,
        files=layout.files or request.ranks,
        file_each=not layout.files,
        turns=layout.turns,
        collective=layout.collective,
        sync=layout.fsync,
    )
    outputs = [] if plots_only else [checkpoints]
    if problem.plots:
        if not plots_only:
            times, weights = follow_series(times, weights, problem.plots)
        states = Output(
            "visualisation",
            "visualisation",
            sizes=shares(round(problem.plot_size * layout.scale), weights),
            times=times,
            variables=layout.plot_variables,
            appended=True,
            parts=layout.parts,
            collective=layout.collective,
        )
        outputs.append(states)
    simulation = Simulation(
        outputs,
        restart=layout.restart,
        alignment=layout.alignment,
        collective_metadata=layout.collective_metadata,
        chunked=layout.chunked,
    )
    return mesh_program(simulation, request.ranks, request.measure_files)


def _mesh(given: Mesh, request: Request) -> Builder:
    gaps = (*given.gaps, *given.gaps[-1:] * (given.intervals - len(given.gaps)))
    problem = _Problem(given.size, gaps, given.plots, given.plot_size, given.growth)
    return _program(problem, given, request, plots_only=not given.checkpoints)


def _mphys(problem: _Problem, given: Mphys, request: Request) -> Builder:
    if given.duration:
        problem = replace(problem, gaps=_lasting(given.duration, problem.gaps))
    builder = _program(problem, given, request, plots_only=False)
    builder.notes.insert(0, f"Assumed: {problem.assumed}.")
    return builder


def _lasting(seconds: float, gaps: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(gap * seconds / sum(gaps) for gap in gaps)


def _reaching(overall: float, factors: tuple[float, ...]) -> tuple[float, ...]:
    """Factors of the same shape whose product is `overall`."""
    power = math.log(overall) / math.log(math.prod(factors))
    return tuple(factor**power for factor in factors)


# The paper gives totals. The shapes of growth and gaps are those of the command lines that its
# authors published for problems A, C and E, stretched to these totals.
# fmt: off
_GAPS_A = (
    79, 56, 62, 66, 67, 68, 70, 70, 71, 72, 72, 71, 71, 70, 71, 71, 72, 70, 68, 67, 66, 64, 63, 63,
    62, 59, 59, 59, 59, 59, 59, 59, 64, 77, 89, 102, 116, 133, 151, 174, 201, 233, 271, 316, 373,
    440, 533, 671, 803,
)
_GAPS_C = (
    0.1, 28, 29, 31, 43, 72, 103, 130, 149, 174, 191, 211, 241, 255, 273, 302, 321, 369, 388, 400,
    445, 470, 495, 472, 487, 486, 488,
)
_GROWTH_C = (
    1.2537, 1.0320, 1.1047, 1.9220, 1.5732, 1.2342, 1.1064, 1.0637, 1.0577, 1.0002, 1.0039, 1.0139,
    1.0011, 1.0088, 1.0013, 1.0282, 1.0420, 1.0043, 1.0021, 1.0037, 1.0064, 1.0006, 1.0027, 1.0008,
    1.0007, 1.0028,
)
# fmt: on
_GAPS_E = (542, 11, 201)

_MB = 10**6
_A = _Problem(213 * _MB, _lasting(119 * 60, _GAPS_A), 50, 1750 * _MB, ranks=16)
_B = _Problem(
    259 * _MB, _lasting(131 * 60, _GAPS_C), 28, 285 * _MB, _reaching(1900 / 259, _GROWTH_C)
)
_E = _Problem(7700 * _MB, _GAPS_E, 88, 1400 * _MB)
_ALL_COMPUTE = "the whole run time is compute"
_PROBLEMS = {
    "a": (replace(_A, assumed=_ALL_COMPUTE), "49 checkpoints of 213 MB, and 1.75 GB in 50 states"),
    "b": (
        replace(_B, assumed=f"{_ALL_COMPUTE}; ranks, growth and gaps are those of problem C"),
        "27 checkpoints that grow from 259 MB to 1.9 GB, and 285 MB in 28 states",
    ),
    "c": (
        replace(_B, plot_size=20_200 * _MB, assumed=_ALL_COMPUTE),
        "the checkpoints of B, and 20.2 GB in 28 states",
    ),
    "d": (
        _Problem(7300 * _MB, _GAPS_E, 116, 1800 * _MB, assumed="ranks and gaps are problem E's"),
        "3 checkpoints of 7.3 GB at irregular times, and 1.8 GB in 116 states",
    ),
    "e": (
        replace(_E, assumed="the run ends with its last checkpoint"),
        "3 checkpoints of 7.7 GB at irregular times, and 1.4 GB in 88 states",
    ),
}

PRESETS = [
    Preset("mesh", "A mesh simulation: HDF5 checkpoints, and an open plot file.", Mesh, _mesh),
    *(
        Preset(
            f"mphys-{letter}",
            f"M-Phys {letter.upper()}: {summary}.",
            Mphys,
            partial(_mphys, problem),
            problem.ranks,
        )
        for letter, (problem, summary) in _PROBLEMS.items()
    ),
]
