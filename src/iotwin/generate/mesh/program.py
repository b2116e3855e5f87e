"""A Simulation as a Workload: one loop over time steps, with tables of gaps and sizes."""

from collections.abc import Sequence
from dataclasses import asdict

from iotwin.generate.mesh.calibration import SizeModel, calibrate
from iotwin.generate.mesh.hierarchy import State
from iotwin.generate.mesh.simulation import Output, Simulation, shares
from iotwin.generate.presets.preset import MeasureFiles
from iotwin.support.units import format_bytes
from iotwin.workload.builder import EVERYONE, Builder
from iotwin.workload.expressions import (
    INDEX,
    MEMBER,
    MEMBERS,
    RANKS,
    TEAM,
    Lookup,
    Value,
    duration,
    greatest,
    least,
    size,
    variable,
)
from iotwin.workload.model import FileFamily, Team
from iotwin.workload.shorthand import BARRIER, Direction, let, loop, meta, named
from iotwin.workload.steps import Step, Sync
from iotwin.workload.templates import Field, Reference, template

_TIME_STEP, _DUMP, _GROUP = map(variable, ("t", "dump", "group"))
_PARTS, _FIRST, _STRUCTURE, _CELLS = map(variable, ("parts", "first", "structure", "cells"))


class _Dumper:
    """The declarations and steps of one output, whose name begins each of its parameters."""

    def __init__(
        self, builder: Builder, simulation: Simulation, output: Output, model: SizeModel, ranks: int
    ) -> None:
        self.builder, self.simulation, self.output, self.model = builder, simulation, output, model
        name = output.name
        self.writers = least(output.writers, RANKS) if output.writers else RANKS
        self.files: Value = RANKS if output.file_each else output.files
        values = {"variables": output.variables, "parts": output.parts} | asdict(model)
        self.params = {key: builder.param(f"{name}_{key}", n) for key, n in values.items()}
        self.team = EVERYONE
        if self.files != 1 or output.writers:
            self.team = builder.team(f"{name}_group", Team(count=self.writers, groups=self.files))
        self.own_family = self.family(name, numbered=not output.appended)
        self.size = builder.table(f"{name}_size", self.sizes(ranks))
        builder.notes += self.shortfall(ranks)

    def family(self, stem: str, *, numbered: bool) -> Reference:
        simulation, files = self.simulation, self.files
        dump = template("_", Field(INDEX // files, 4)) if numbered else ""
        group = template("_", Field(INDEX % files, 5)) if files != 1 else ""
        family = FileFamily(
            path=template(simulation.prefix, stem, dump, group, ".", simulation.extension),
            api="hdf5",
            collective_metadata=simulation.collective_metadata,
            alignment=size(simulation.alignment) if simulation.alignment > 1 else None,
        )
        return self.builder.family(stem, family)

    def file(self, family: Reference, dump: Value, group: Value = TEAM) -> Reference:
        return family[dump * self.files + group if self.files != 1 else dump]

    def sizing(self, total: Value) -> list[Step]:
        """Equation 1, solved for the cells that give this team's file its share of `total`."""

        def term(slope: str, intercept: str) -> Value:
            return self.params[slope] * self.params["variables"] + self.params[intercept]

        share = total if self.team == EVERYONE else total // self.writers * MEMBERS
        cell, each = term("alpha", "beta"), self.params["parts"]
        return [
            let({_PARTS: MEMBERS * each, _FIRST: MEMBER * each}),
            let({_STRUCTURE: _PARTS * term("gamma", "delta") + term("psi", "eta")}),
            let({_CELLS: greatest(_PARTS, (share - _STRUCTURE + cell // 2) // cell)}),
        ]

    def state(self, file: Reference, number: Value, direction: Direction) -> list[Step]:
        sizes = (self.params["variables"], _CELLS, _PARTS, _FIRST, self.params["parts"])
        state = State(self.output, file, number, *sizes, chunked=self.simulation.chunked)
        syncs = self.output.sync and direction == "write"
        return state.steps(direction) + [Step(sync=Sync(file=file))] * syncs

    def dump(
        self, family: Reference, dump: Value, total: Value, direction: Direction, phase: str | None
    ) -> Step:
        if self.output.appended:
            body = self.state(self.file(family, 0), dump, direction)
        elif self.output.turns:
            file = self.file(family, dump, _GROUP)
            alone = Step(by=self.builder.alone(), open=file, do=self.state(family, 0, direction))
            body = [Step(let=named({_GROUP: TEAM}), turns=direction == "write", do=[alone])]
        else:
            body = [Step(open=self.file(family, dump), do=self.state(family, 0, direction))]
        step = Step(by=self.team, do=[*self.sizing(total), *body])
        return step if phase is None else Step(phase=phase, do=[step])

    def in_time_step(self, time_steps: Lookup) -> Step:
        dumps = time_steps.column(self.output.name)
        writing = self.dump(self.own_family, _DUMP, self.size[_DUMP], "write", self.output.phase)
        number = named({_DUMP: dumps.before(_TIME_STEP)})
        return Step(let=number, if_=dumps[_TIME_STEP], do=[BARRIER, writing])

    def eviction(self, family: Reference, dump: Value) -> list[Step]:
        return [BARRIER, meta("evict", self.file(family, dump), by=self.team), BARRIER]

    def least_size(self, ranks: int) -> int:
        writers = min(self.output.writers or ranks, ranks)
        files = min(self.output.files, writers)
        parts = writers * self.output.parts // files
        return files * self.model.size(parts, 1, self.output.variables)

    def sizes(self, ranks: int) -> Sequence[int]:
        """States that must be larger than asked take from the others, which keeps the total."""
        sizes, floor = self.output.sizes, self.least_size(ranks)
        spare = sum(sizes) - floor * len(sizes)
        if not self.output.appended or min(sizes) >= floor or spare <= 0:
            return sizes
        return [floor + share for share in shares(spare, [max(n - floor, 0) for n in sizes])]

    def shortfall(self, ranks: int) -> list[str]:
        floor = self.least_size(ranks)
        short = sum(asked < floor for asked in self.output.sizes)
        note = (
            f"{short:,} {self.output.phase} dumps will be larger than asked: their HDF5 structure "
            f"alone takes {format_bytes(floor)}."
        )
        return [note] * bool(short)


def _time_steps(outputs: Sequence[Output]) -> tuple[dict[str, list[Value]], float]:
    """A row for each moment at which something is dumped, and the last such moment."""
    dumps = sorted((round(time, 6), n) for n, output in enumerate(outputs) for time in output.times)
    columns: dict[str, list[Value]] = {"gap": []} | {output.name: [] for output in outputs}
    now = 0.0
    for time, number in dumps:
        column = columns[outputs[number].name]
        if time > now or not column or column[-1]:
            for cells in columns.values():
                cells.append(0)
            columns["gap"][-1], now = duration(time - now), time
        column[-1] = 1
    return columns, now


def mesh_program(simulation: Simulation, ranks: int, measure_files: MeasureFiles) -> Builder:
    """Its files keep their sizes at any number of ranks."""
    builder, outputs = Builder(), simulation.outputs
    builder.ranks = ranks
    columns, end = _time_steps(outputs)
    time_steps = builder.columns("step", columns)
    dumpers = [
        _Dumper(builder, simulation, output, model, ranks)
        for output, model in zip(outputs, calibrate(outputs, ranks, measure_files), strict=True)
    ]
    first = dumpers[0]
    if simulation.restart == "start":
        total = simulation.restart_size or first.output.sizes[0]
        restart = first.family("restart", numbered=False)
        builder.prepare = [
            first.dump(restart, 0, total, "write", None),
            *first.eviction(restart, 0),
        ]
        builder.add(first.dump(restart, 0, total, "read", "restart"))
    for dumper in dumpers:
        if dumper.output.appended:
            builder.add(Step(by=dumper.team, open=dumper.file(dumper.own_family, 0), mode="write"))
    gap, dumps = time_steps.column("gap"), [dumper.in_time_step(time_steps) for dumper in dumpers]
    builder.add(loop(_TIME_STEP, gap.length, Step(compute=gap[_TIME_STEP]), *dumps))
    if round(simulation.duration - end, 6) > 0:
        builder.add(Step(compute=duration(simulation.duration - end)))
    if simulation.restart == "end":
        last = first.size.length - 1
        builder.add(*first.eviction(first.own_family, last))
        builder.add(first.dump(first.own_family, last, first.size[last], "read", "restart"))
    return builder
