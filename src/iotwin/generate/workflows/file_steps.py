"""Steps that write or read one file from end to end, through any interface."""

from dataclasses import dataclass
from typing import Any, Literal

Api = Literal["posix", "mpiio", "hdf5"]
Step = dict[str, Any]

_DATASET = "data"


@dataclass(frozen=True)
class Content:
    """`size` and `transfer` are expressions. With `split`, each member moves its own share."""

    api: Api
    size: str = "size*scale"
    transfer: str = "transfer"
    split: bool = False

    def write(self, file: str, *, fsync: bool) -> Step:
        define = {"define": {"name": _DATASET, "type": "u8", "shape": [self.size]}}
        steps = [define] * (self.api == "hdf5") + self._move("write")
        return {"open": file, "do": steps + [{"sync": "storage"}] * fsync}

    def read(self, file: str) -> Step:
        return {"open": file, "do": self._move("read")}

    def _move(self, direction: str) -> list[Step]:
        steps: list[Step] = []
        start, size = "0", self.size
        if self.split:
            each = f"({self.size}) // members"
            last = f"{self.size} - first if member == members - 1 else {each}"
            steps.append({"let": {"first": f"{each} * member", "share": last}})
            start, size = "first", "share"
        if self.api != "hdf5":
            access = {"bytes": size, "transfer": self.transfer}
            return [*steps, {direction: access | ({"start": start} if self.split else {})}]
        done = f"piece * {self.transfer}"
        slab = {
            "name": _DATASET,
            "type": "u8",
            "start": [f"{start} + {done}" if self.split else done],
            "count": [f"min({self.transfer}, {size} - {done})"],
        }
        pieces = f"({size} + {self.transfer} - 1) // {self.transfer}"
        return [*steps, {"for": {"piece": pieces}, direction: slab}]
