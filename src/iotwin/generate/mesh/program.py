"""A Simulation as a Workload: one loop over time steps, with tables of gaps and sizes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from iotwin.generate.mesh.calibration import SizeModel, calibrate
from iotwin.generate.mesh.hierarchy import Data, State
from iotwin.generate.mesh.simulation import Output, Simulation, shares
from iotwin.generate.presets.preset import MeasureFiles
from iotwin.support.units import duration_literal, format_bytes, size_literal
from iotwin.workload.parsing import literal_template
from iotwin.workload.tables import columns_text, table_text

_BARRIER = {"barrier": "all"}


@dataclass(frozen=True)
class _Dumper:
    """The declarations and steps of one output, whose name begins each of its parameters."""

    simulation: Simulation
    output: Output
    model: SizeModel

    @property
    def name(self) -> str:
        return self.output.name

    @property
    def writers(self) -> str:
        return f"min({self.output.writers}, ranks)" if self.output.writers else "ranks"

    @property
    def files(self) -> int | str:
        return "ranks" if self.output.file_each else self.output.files

    @property
    def team(self) -> str:
        return f"{self.name}_group" if self.files != 1 or self.output.writers else "all"

    def params(self) -> Data:
        values = {"variables": self.output.variables, "parts": self.output.parts}
        return {f"{self.name}_{key}": n for key, n in (values | asdict(self.model)).items()}

    def teams(self) -> Data:
        teams: Data = {"alone": {"size": 1}} if self.output.turns else {}
        if self.team != "all":
            teams[self.team] = {"count": self.writers, "groups": self.files}
        return teams

    def family(self, stem: str, *, numbered: bool) -> Data:
        files = self.files
        fields = ["{i:04}"] * numbered
        if files != 1:
            fields = [f"{{i//{files}:04}}"] * numbered + [f"{{i%{files}:05}}"]
        prefix, extension = map(
            literal_template, (self.simulation.prefix, self.simulation.extension)
        )
        family: Data = {"path": f"{prefix}{'_'.join([stem, *fields])}.{extension}", "api": "hdf5"}
        family["collective_metadata"] = self.simulation.collective_metadata
        alignment = self.simulation.alignment
        return family | ({"alignment": size_literal(alignment)} if alignment > 1 else {})

    def file(self, family: str, dump: str, group: str = "team") -> str:
        files = self.files
        return f"{family}[{dump}*{files} + {group}]" if files != 1 else f"{family}[{dump}]"

    def sizing(self, size: str) -> list[Data]:
        """Equation 1, solved for the cells that give this team's file its share of `size`."""

        def term(slope: str, intercept: str) -> str:
            return f"({self.name}_{slope}*{self.name}_variables + {self.name}_{intercept})"

        share = size if self.team == "all" else f"{size}//{self.writers}*members"
        structure = f"parts*{term('gamma', 'delta')} + {term('psi', 'eta')}"
        cell = term("alpha", "beta")
        return [
            {"let": {"parts": f"members*{self.name}_parts", "first": f"member*{self.name}_parts"}},
            {"let": {"structure": structure}},
            {"let": {"cells": f"max(parts, ({share} - structure + {cell}//2)//{cell})"}},
        ]

    def state(self, file: str, number: str, direction: str) -> list[Data]:
        sizes = (f"{self.name}_variables", "cells", "parts", "first", f"{self.name}_parts")
        state = State(self.output, file, number, *sizes, chunked=self.simulation.chunked)
        syncs = self.output.sync and direction == "write"
        return state.steps(direction) + [{"sync": {"to": "storage", "file": file}}] * syncs

    def dump(self, family: str, dump: str, size: str, direction: str, phase: str | None) -> Data:
        if self.output.appended:
            body = self.state(self.file(family, "0"), dump, direction)
        elif self.output.turns:
            file = self.file(family, dump, "group")
            alone = {"by": "alone", "open": file, "do": self.state(family, "0", direction)}
            body = [{"let": {"group": "team"}, "turns": direction == "write", "do": [alone]}]
        else:
            body = [{"open": self.file(family, dump), "do": self.state(family, "0", direction)}]
        step = {"by": self.team, "do": [*self.sizing(size), *body]}
        return step if phase is None else {"phase": phase, "do": [step]}

    def in_time_step(self) -> Data:
        size = f"{self.name}_size[dump]"
        return {
            "let": {"dump": f"before(step.{self.name}, t)"},
            "if": f"step.{self.name}[t]",
            "do": [_BARRIER, self.dump(self.name, "dump", size, "write", self.output.phase)],
        }

    def eviction(self, family: str, dump: str) -> list[Data]:
        return [_BARRIER, {"by": self.team, "meta": {"evict": self.file(family, dump)}}, _BARRIER]

    def least_size(self, ranks: int) -> int:
        writers = min(self.output.writers or ranks, ranks)
        files = min(self.output.files, writers)
        parts = writers * self.output.parts // files
        return files * self.model.size(parts, 1, self.output.variables)

    def sizes(self, ranks: int) -> Sequence[int]:
        """States that must be larger than asked take from the others, which keeps the total."""
        sizes, least = self.output.sizes, self.least_size(ranks)
        spare = sum(sizes) - least * len(sizes)
        if not self.output.appended or min(sizes) >= least or spare <= 0:
            return sizes
        return [least + share for share in shares(spare, [max(n - least, 0) for n in sizes])]

    def shortfall(self, ranks: int) -> list[str]:
        least = self.least_size(ranks)
        short = sum(size < least for size in self.output.sizes)
        note = (
            f"{short:,} {self.output.phase} dumps will be larger than asked: their HDF5 structure "
            f"alone takes {format_bytes(least)}."
        )
        return [note] * bool(short)


def _time_steps(outputs: Sequence[Output]) -> tuple[dict[str, list[int | str]], float]:
    """A row for each moment at which something is dumped, and the last such moment."""
    dumps = sorted((round(time, 6), n) for n, output in enumerate(outputs) for time in output.times)
    columns: dict[str, list[int | str]] = {"gap": []} | {output.name: [] for output in outputs}
    now = 0.0
    for time, number in dumps:
        column = columns[outputs[number].name]
        if time > now or not column or column[-1]:
            for cells in columns.values():
                cells.append(0)
            columns["gap"][-1], now = duration_literal(time - now), time
        column[-1] = 1
    return columns, now


def mesh_program(simulation: Simulation, ranks: int, measure_files: MeasureFiles) -> Data:
    """Data shaped like a Workload. Its files keep their sizes at any number of ranks."""
    outputs = simulation.outputs
    models = calibrate(outputs, ranks, measure_files)
    dumpers = [_Dumper(simulation, *pair) for pair in zip(outputs, models, strict=True)]
    columns, end = _time_steps(outputs)
    data: Data = {"notes": [], "params": {}, "teams": {}, "files": {}}
    data["tables"] = {"step": columns_text(columns)}
    opening = []
    for dumper in dumpers:
        output = dumper.output
        data["notes"] += dumper.shortfall(ranks)
        data["params"] |= dumper.params()
        data["teams"] |= dumper.teams()
        data["files"][output.name] = dumper.family(output.name, numbered=not output.appended)
        data["tables"][f"{output.name}_size"] = table_text(dumper.sizes(ranks))
        if output.appended:
            file = dumper.file(output.name, "0")
            opening.append({"by": dumper.team, "open": file, "mode": "write"})
    time_step = [{"compute": "step.gap[t]"}, *(dumper.in_time_step() for dumper in dumpers)]
    steps = [*opening, {"for": {"t": "len(step.gap)"}, "do": time_step}]
    if round(simulation.duration - end, 6) > 0:
        steps.append({"compute": duration_literal(simulation.duration - end)})

    first = dumpers[0]
    if simulation.restart == "start":
        size = str(simulation.restart_size or first.output.sizes[0])
        data["files"]["restart"] = first.family("restart", numbered=False)
        writing = first.dump("restart", "0", size, "write", None)
        data["prepare"] = [writing, *first.eviction("restart", "0")]
        steps.insert(0, first.dump("restart", "0", size, "read", "restart"))
    elif simulation.restart == "end":
        last = f"(len({first.name}_size) - 1)"
        steps += first.eviction(first.name, last)
        steps.append(first.dump(first.name, last, f"{first.name}_size[{last}]", "read", "restart"))
    return data | {"steps": steps}
