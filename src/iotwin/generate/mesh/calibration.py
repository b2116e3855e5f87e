"""The size of a file as the HDF5 in use lays it out: equation 1, with measured constants."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from iotwin.generate.mesh.hierarchy import State
from iotwin.generate.mesh.simulation import Output
from iotwin.generate.presets.preset import MeasureFiles
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import least, variable
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import loop
from iotwin.workload.steps import Step, Sync
from iotwin.workload.templates import template

# HDF5 packs datasets under 2 KiB together, which would blur the cost of a cell.
_DATASET_CELLS = 256
# A probe holds at most so many datasets, so that calibration stays quick; the rest is extrapolated.
_PROBE_DATASETS = 1500
_PROBE_PARTS = 1024
# A shared mesh costs little for each part, which shows only over so many.
_PARTS_APART = 128

Probe = tuple[int, int, int]


@dataclass(frozen=True)
class SizeModel:
    """F = Pr (PS (alpha Vars + beta) + gamma Vars + delta) + psi Vars + eta, for Pr parts of PS
    cells. For an appended file, F is the mean growth with each state."""

    alpha: int
    beta: int
    gamma: int
    delta: int
    psi: int
    eta: int

    def size(self, parts: int, cells_in_part: int, variables: int) -> int:
        per_part = cells_in_part * (self.alpha * variables + self.beta)
        per_part += self.gamma * variables + self.delta
        return parts * per_part + self.psi * variables + self.eta


def calibrate(outputs: Sequence[Output], ranks: int, measure: MeasureFiles) -> list[SizeModel]:
    """One launch of one rank defines six files for each output, and writes no data to them."""
    plans = [_Probing(output, ranks) for output in outputs]
    builder = Builder()
    builder.add(*(plan.step(builder, probe) for plan in plans for probe in plan.probes()))
    sizes = measure(builder.build("the calibration of HDF5 file sizes"))
    return [plan.solve(sizes) for plan in plans]


class _Probing:
    """HDF5's metadata grows in jumps, so the first probe has the output's own shape, and the
    constants make the equation exact there."""

    def __init__(self, output: Output, ranks: int) -> None:
        self.output = output
        affordable = max(2, _PROBE_DATASETS // (output.variables + output.coordinates + 1))
        self.states = min(len(output.sizes), affordable) if output.appended else 1
        parts = -(-(output.writers or ranks) // output.files) * output.parts
        parts = min(parts, affordable if output.turns else _PROBE_PARTS)
        self.parts = (parts, (parts // 2 or 2) if output.turns else parts + _PARTS_APART)
        cells = _DATASET_CELLS if output.turns else -(-_DATASET_CELLS // parts)
        self.cells = (cells, 2 * cells)
        self.variables = (output.variables, output.variables // 2 or 2)

    def probes(self) -> list[Probe]:
        small, large = self.cells
        return [
            *product(self.parts, [small], self.variables),
            *product(self.parts[:1], [large], self.variables),
        ]

    def name(self, probe: Probe) -> str:
        return "_".join(map(str, (self.output.name, *probe)))

    def step(self, builder: Builder, probe: Probe) -> Step:
        parts, cells, variables = probe
        name, writer, number = self.name(probe), variable("w"), variable("s")
        file = builder.family(name, FileFamily(path=template(name), api="hdf5"))
        # A shared mesh has all its parts in the same datasets. With turns, each rank opens the
        # file anew, which leaves unused space behind.
        own = self.output.parts if self.output.turns else parts
        share = (writer * own, least(own, parts - writer * own))
        state = State(self.output, file, number, variables, parts * cells, parts, *share)
        flush = [Step(sync=Sync(to="library"))] * (self.output.appended and self.output.sync)
        states = loop(number, self.states, *state.steps("define"), *flush)
        return loop(writer, -(-parts // own), states, open=file)

    def solve(self, sizes: dict[str, int]) -> SizeModel:
        (parts, other_parts), (variables, other_variables) = self.parts, self.variables
        small, large = self.cells

        def size(*probe: int) -> float:
            return sizes[self.name((probe[0], probe[1], probe[2]))] / self.states

        def line(here: float, there: float) -> tuple[int, int]:
            """Whole slope and intercept in the number of variables, exact at the output's own."""
            slope = round((here - there) / (variables - other_variables))
            return slope, round(here - slope * variables)

        per_cell = [
            round((size(parts, large, v) - size(parts, small, v)) / (parts * (large - small)))
            for v in self.variables
        ]
        per_part = [
            round((size(parts, small, v) - size(other_parts, small, v)) / (parts - other_parts))
            - small * cell
            for v, cell in zip(self.variables, per_cell, strict=True)
        ]
        per_file = [
            size(parts, small, v) - parts * (small * cell + part)
            for v, cell, part in zip(self.variables, per_cell, per_part, strict=True)
        ]
        return SizeModel(*line(*per_cell), *line(*per_part), *line(*per_file))
