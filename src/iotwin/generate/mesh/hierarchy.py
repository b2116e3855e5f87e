"""The steps that write or read one state: File > State > Mesh > Quant, as in TyphonIO."""

from dataclasses import dataclass
from typing import Any

from iotwin.generate.mesh.simulation import Output

Data = dict[str, Any]

# Of a part's row in the table that says where its cells lie.
_PART_FIELDS = 8


@dataclass(frozen=True)
class State:
    """Expressions for a state's place and size. `cells` and `parts` are those of its whole file,
    and the writer holds `own_parts` of them from `first_part` on."""

    output: Output
    file: str
    number: str
    variables: str
    cells: str
    parts: str
    first_part: str
    own_parts: str
    chunked: bool = False

    def steps(self, direction: str) -> list[Data]:
        """For the direction "define", the structure alone."""
        part = f"({self.first_part} + p)"
        start = f"{part}*{self.cells}//{self.parts}"
        count = f"({part} + 1)*{self.cells}//{self.parts} - {start}"
        each_part = {"p": self.own_parts}
        if self.output.turns:
            mesh = f"state{{{self.number}:05}}/mesh{{{part}:07}}"
            steps = self._mesh(direction, mesh, "own", "1", {"count": ["own"]}, {})
            return [{"for": each_part, "do": [{"let": {"own": count}}, *steps]}]
        slab = {"start": [start], "count": [count], "collective": self.output.collective}
        mesh = f"state{{{self.number}:05}}/mesh"
        return self._mesh(direction, mesh, self.cells, self.parts, slab, {"for": each_part})

    def _mesh(
        self, direction: str, mesh: str, cells: str, parts: str, slab: Data, loop: Data
    ) -> list[Data]:
        def dataset(name: str, element: str, shape: Data, moving: Data, how: Data) -> list[Data]:
            keys = {"file": self.file, "name": f"{mesh}/{name}", "type": element}
            defining = [{"define": keys | shape}] * (direction != "read")
            return defining + [how | {direction: keys | moving}] * (direction != "define")

        def arrays(name: str, count: int | str) -> Data:
            chunks = {"chunks": [f"({cells} + {parts} - 1)//{parts}"]} if self.chunked else {}
            shape = {"shape": [cells], **chunks}
            return {
                "for": {"v": count},
                "do": dataset(f"{name}/TIO_DATA", "f64", shape, slab, loop),
            }

        table = [parts, _PART_FIELDS]
        by_first = {} if self.output.turns else {"if": f"{self.first_part} == 0"}
        coordinates = self.output.coordinates
        return [
            *dataset("TIO_MESH_CHUNKINFO", "i64", {"shape": table}, {"count": table}, by_first),
            *[arrays("coordinate{v}", coordinates)] * bool(coordinates),
            arrays("quant{v:04}", self.variables),
        ]
