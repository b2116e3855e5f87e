"""The steps that write or read one state: File > State > Mesh > Quant, as in TyphonIO."""

from dataclasses import dataclass
from typing import Any, Literal

from iotwin.generate.mesh.simulation import Output
from iotwin.workload.expressions import Value, compared, variable
from iotwin.workload.shorthand import Direction, define, let, loop, move, named
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import Field, Reference, template

# "define" makes the structure alone.
Task = Direction | Literal["define"]

# Of a part's row in the table that says where its cells lie.
_PART_FIELDS = 8
_PART, _ARRAY, _OWN_CELLS = map(variable, ("p", "v", "own"))


@dataclass(frozen=True)
class State:
    """A state's place and size. `cells` and `parts` are those of its whole file, and the writer
    holds `own_parts` of them from `first_part` on."""

    output: Output
    file: Reference
    number: Value
    variables: Value
    cells: Value
    parts: Value
    first_part: Value
    own_parts: Value
    chunked: bool = False

    def steps(self, task: Task) -> list[Step]:
        turns, part = self.output.turns, self.first_part + _PART
        start = part * self.cells // self.parts
        count = (part + 1) * self.cells // self.parts - start
        # With turns, each part is a mesh of its own.
        mesh = template("state", Field(self.number, 5), "/mesh", Field(part, 7) if turns else "")
        cells, parts = (_OWN_CELLS, 1) if turns else (self.cells, self.parts)

        def dataset(
            access: Access, shape: list[Value], chunks: list[Value] | None, **modifiers: Any
        ) -> list[Step]:
            defining = [define(access, shape, chunks)] * (task != "read")
            return defining if task == "define" else [*defining, move(task, access, **modifiers)]

        def arrays(stem: str, width: int, number: Value) -> Step:
            name = template(mesh, f"/{stem}", Field(_ARRAY, width), "/TIO_DATA")
            chunks = [(cells + parts - 1) // parts] if self.chunked else None
            whole = Access(file=self.file, name=name, type="f64", count=[cells])
            if turns:
                return loop(_ARRAY, number, *dataset(whole, [cells], chunks))
            slab = whole.but(start=[start], count=[count], collective=self.output.collective)
            each_part = named({_PART: self.own_parts})
            return loop(_ARRAY, number, *dataset(slab, [cells], chunks, for_=each_part))

        name, shape = template(mesh, "/TIO_MESH_CHUNKINFO"), [parts, _PART_FIELDS]
        table = Access(file=self.file, name=name, type="i64", count=shape)
        steps = dataset(
            table, shape, None, if_=None if turns else compared(self.first_part, "==", 0)
        )
        steps += [arrays("coordinate", 0, self.output.coordinates)] * bool(self.output.coordinates)
        steps.append(arrays("quant", 4, self.variables))
        return [loop(_PART, self.own_parts, let({_OWN_CELLS: count}), *steps)] if turns else steps
