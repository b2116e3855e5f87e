"""One job's twin as a task of a larger Workload: renamed, moved to its ranks, and in phases."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from iotwin.plan.graph.expansion import COMPUTE, DATA, OTHER_IO, READ, WRITE
from iotwin.support.errors import InputError
from iotwin.transform.algebra import in_template, split_reference
from iotwin.transform.draft import META_CALLS, MODIFIERS
from iotwin.workload.model import Workload
from iotwin.workload.tables import table_text

Step = dict[str, Any]

# The files that the graph lists are one set, whichever job and interface reaches them.
LISTED_FILES = {"path": "d{i // 1000}/file{i}", "root": "file{i}"}

_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_NAMES_FILE = {"open", "await", "publish", *META_CALLS}
_NAMES_OPEN_FILE = {"file", "close"}
_WORDS = {"mode", "order", "type", "api", "origin", "hints"}


class Embedding:
    """`listed` gives, for each family that the graph lists, the data item of each of its files."""

    def __init__(
        self,
        twin: Workload,
        name: str,
        number: int,
        ranks: range,
        listed: Mapping[str, Mapping[int, int]],
    ) -> None:
        self.twin = twin.to_dict()
        self.name = name
        self.number = number
        self.ranks = ranks
        self.listed = listed
        self.renamed = {own: f"{name}_{own}" for own in (*twin.params, *twin.tables, *twin.names)}
        self.renamed["ranks"] = str(len(ranks))
        if ranks.start:
            self.renamed["rank"] = f"(rank - {ranks.start})"
        if twin.prepare and listed:
            raise InputError("a twin with 'prepare' steps cannot pass files on", place=twin.source)

    def declarations(self) -> dict[str, dict[str, Any]]:
        def renamed(section: str, *, is_text: bool = False) -> dict[str, Any]:
            return {
                self.renamed[name]: given
                if is_text and isinstance(given, str)
                else self.value(given)
                for name, given in self.twin.get(section, {}).items()
            }

        items = {
            self.items_table(family): table_text(rows.get(i, 0) for i in range(max(rows) + 1))
            for family, rows in self.listed.items()
        }
        teams = {"all": {}} | self.twin.get("teams", {})
        files = self.twin.get("files", {})
        return {
            "params": renamed("params"),
            "teams": {self.team_name(name): self.team(keys) for name, keys in teams.items()},
            "files": {self.family_name(name): self.family(name, k) for name, k in files.items()},
            "tables": renamed("tables", is_text=True) | items,
            "names": {self.renamed[k]: v for k, v in self.twin.get("names", {}).items()},
        }

    def steps(self) -> list[Step]:
        return [self.in_phases(self.value(step)) for step in self.twin.get("steps", [])]

    def prepare(self) -> list[Step]:
        steps = self.value(self.twin.get("prepare", []))
        return [{"by": self.name, "do": steps}] if steps else []

    def team_name(self, name: str) -> str:
        return self.name if name == "all" else f"{self.name}_{name}"

    def family_name(self, name: str) -> str:
        return f"{DATA}_{self.name}_{name}" if name in self.listed else f"{self.name}_{name}"

    def items_table(self, family: str) -> str:
        return f"items_{self.name}_{family}"

    def team(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        moved: dict[str, Any] = self.value(keys)
        first, start, count = moved.get("from", 0), self.ranks.start, len(self.ranks)
        if isinstance(first, int):
            return {"count": count - first} | moved | {"from": start + first}
        return {"count": f"{count} - ({first})"} | moved | {"from": f"{start} + ({first})"}

    def family(self, name: str, keys: Mapping[str, Any]) -> dict[str, Any]:
        own = ("origin", "size", "place") if name in self.listed else ()
        family = self.value({k: v for k, v in keys.items() if k not in ("path", "root", *own)})
        if name in self.listed:
            return LISTED_FILES | dict(family)
        root = {"root": self.template(keys["root"])} if "root" in keys else {}
        return {"path": f"{self.name}/{self.template(keys['path'])}"} | root | dict(family)

    def expression(self, text: str) -> str:
        return _NAME.sub(lambda found: self.renamed.get(found[0], found[0]), text)

    def template(self, text: str) -> str:
        return in_template(text, lambda field: self.expression(str(field)))

    def reference(self, text: str, default_index: str | None) -> str:
        family, given = split_reference(text)
        index = default_index if given is None else self.expression(given)
        if index is not None and family in self.listed:
            index = f"{self.items_table(family)}[{index}]"
        return self.family_name(family) + ("" if index is None else f"[{index}]")

    def value(self, given: Any, key: str = "") -> Any:
        """Any part of the twin in the names of the whole, without its own phases."""
        if key in _WORDS or (key in ("to", "sync") and given in ("library", "data", "storage")):
            return given
        if isinstance(given, list):
            return [self.value(item, key) for item in given]
        if isinstance(given, dict) and key in ("let", "for"):
            return {self.expression(name): self.value(item) for name, item in given.items()}
        if isinstance(given, dict):
            return {k: self.value(v, k) for k, v in given.items() if k not in ("phase", "instance")}
        if not isinstance(given, str):
            return given
        if key in ("by", "barrier"):
            return self.team_name(given)
        if key in ("name", "attribute"):
            return self.template(given)
        if key in _NAMES_FILE or key in _NAMES_OPEN_FILE or key == "to":
            return self.reference(given, None if key in _NAMES_OPEN_FILE else "0")
        return self.expression(given)

    def in_phases(self, step: Step) -> Step:
        """Each row is to hold one kind of work, and one file where the steps allow."""
        actions = set(_actions(step))
        if "do" in step and ("open" not in step or "compute" in actions):
            return step | {"do": list(map(self.in_phases, step["do"]))}
        if not actions:
            return step
        if "compute" in actions:
            phase = COMPUTE
        elif "read" in actions:
            phase = OTHER_IO if "write" in actions else READ
        else:
            phase = WRITE if actions & {"write", "sync", "define"} else OTHER_IO
        label = {"phase": phase, "instance": self.number}
        if "open" not in step or "for" not in step:
            return label | step
        inner = {key: given for key, given in step.items() if key not in MODIFIERS}
        return {key: step[key] for key in MODIFIERS if key in step} | {"do": [label | inner]}


def _actions(step: Step) -> Iterator[str]:
    yield from step.keys() & {"open", "close", "read", "write", "sync", "define", "meta", "compute"}
    for inner in step.get("do", ()):
        yield from _actions(inner)
