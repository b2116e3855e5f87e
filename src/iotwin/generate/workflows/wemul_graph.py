"""Wemul's graph format: APP, TASK and DATA lines, and PARENT ... CHILD relations."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from iotwin.generate.workflows.graphs import graph_workload, some_of, summary
from iotwin.generate.workflows.wemul_text import content_lines
from iotwin.plan.graph.bulk import in_bulk
from iotwin.plan.graph.structure import MAX_EDGES, MAX_TASKS, unknown_id
from iotwin.plan.scope import located
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.units import NANOSECONDS, NUMBER, is_unit, parse_seconds
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    size,
    variable,
)
from iotwin.workload.graph import Datum, Edge, Task
from iotwin.workload.graph_tables import parse_amount, parse_count

_FORMS = {
    "APP": "APP id name processes seconds",
    "TASK": "TASK id [app] name seconds",
    "DATA": "DATA id name size",
    "PARENT": "PARENT ids CHILD ids [ACCESS 0|1]",
    "NS_PARENT": "NS_PARENT ids NS_CHILD ids [ACCESS 0|1]",
}
_CHILD_KEYWORDS = ("CHILD", "NS_CHILD")
_TELLING_LINE = re.compile(
    r"^[^\S\n]*(?:(?:task|app)(?:[^\S\n]+\S+){2,3}[^\S\n]+[-\d.]"
    r"|data(?:[^\S\n]+\S+){2}[^\S\n]+[-\d.]"
    r"|(?:ns_)?parent\s[^\n]*\s(?:ns_)?child\s|(?-i:TASK|APP|DATA)[^\S\n])",
    re.IGNORECASE | re.MULTILINE,
)


def is_wemul_graph(text: str) -> bool:
    return _TELLING_LINE.search(text) is not None


@in_bulk()
def read_wemul_graph(text: str, source: str, unit: int = 2**20) -> Builder:
    """`unit` is the default of the parameter by which sizes are multiplied."""
    reader = _Reader()
    relations = []
    for number, line in content_lines(text):
        words = line.split()
        with located(f"{source}:{number}"):
            if (keyword := words[0].upper()) not in _FORMS:
                raise InputError(
                    f"unknown keyword '{words[0][:60]}'", remedy=did_you_mean(keyword[:60], _FORMS)
                )
            if keyword.endswith("PARENT"):
                relations.append((number, words))
            else:
                reader.declare(keyword, words[1:], number)
    # Without APP lines, the TASK lines alone declare the applications.
    for name, members in reader.members.items() if reader.apps else ():
        with located(f"{source}:{reader.lines[members[0]]}"):
            if name not in reader.apps:
                raise unknown_id(name, "application", reader.apps)
    for app in reader.apps.values():
        with located(f"{source}:{app.line}"):
            reader.add_processes(app)
    for number, words in relations:
        with located(f"{source}:{number}"):
            reader.relate(words)
    tasks, data = reader.finished_tasks(), list(reader.data.values())
    params = {"unit": size(unit), "fsync": 1}
    builder = graph_workload(
        tasks, data, lambda line: f"{source}:{line}", params=params, unit=variable("unit")
    )
    builder.description = summary("A Wemul graph", tasks, data)
    builder.notes.append("Sizes count in the parameter 'unit'. Times were taken to be seconds.")
    if reader.loose:
        builder.notes.append(
            "A non-strict edge between tasks carries no data, and is left out: "
            f"{some_of(reader.loose)}."
        )
    return builder


class _Reader:
    def __init__(self) -> None:
        self.apps: dict[str, Task] = {}
        self.tasks: dict[str, Task] = {}
        self.data: dict[str, Datum] = {}
        self.lines: dict[str, int] = {}
        self.members: dict[str, list[str]] = defaultdict(list)
        self.reads: dict[str, list[Edge]] = defaultdict(list)
        self.writes: dict[str, list[Edge]] = defaultdict(list)
        self.after: dict[str, list[str]] = defaultdict(list)
        self.edges = 0
        self.loose: list[str] = []

    def declare(self, keyword: str, fields: list[str], line: int) -> None:
        counts = {"APP": (4,), "TASK": (3, 4), "DATA": range(3, 1000)}[keyword]
        if len(fields) not in counts:
            last = "size" if keyword == "DATA" else "time"
            cause = f"the {last} is missing" if len(fields) < counts[0] else "too many words"
            raise InputError(cause, remedy=f"Write: {_FORMS[keyword]}")
        name = fields[0]
        if self.lines.setdefault(name, line) != line:
            raise InputError(f"the id '{name}' is already declared on line {self.lines[name]}")
        if keyword == "DATA":
            if not re.fullmatch(NUMBER, fields[2]):
                raise InputError(
                    f"the size is missing: '{fields[2][:60]}' is not a plain number",
                    remedy=f"Write: {_FORMS[keyword]}. '--set unit=1GB' gives sizes their unit.",
                )
            if len(fields) > 3 and is_unit(fields[3]):
                raise InputError(
                    f"a size takes no unit of its own, but '{fields[3]}' follows it",
                    remedy="Give all sizes in one unit, and name it with '--set unit=1GB'.",
                )
            self.data[name] = Datum(name, parse_amount(fields[2]), name=fields[1], line=line)
            return
        task = Task(name, nanoseconds=round(parse_seconds(fields[-1]) * NANOSECONDS), line=line)
        if keyword == "APP":
            processes = parse_count(fields[2], "the number of processes", least=1)
            self.apps[name] = replace(task, stage=fields[1], ranks=processes)
        elif len(fields) == 4:
            self.tasks[name] = replace(task, stage=fields[1])
            self.members[fields[1]].append(name)
        else:
            self.tasks[name] = replace(task, stage=re.sub(r"(?<=.)[_.-]\d+$", "", fields[1]))

    def add_processes(self, app: Task) -> None:
        """An application without TASK lines of its own has a task for each process."""
        for name in self.members[app.id]:
            self.tasks[name] = replace(self.tasks[name], stage=app.stage)
        if self.members[app.id]:
            return
        if len(self.tasks) + app.ranks > MAX_TASKS:
            raise InputError(f"more than {MAX_TASKS:,} tasks")
        for process in range(app.ranks):
            if (name := f"{app.id}.{process}") in self.lines:
                raise InputError(f"its task '{name}' is also declared on line {self.lines[name]}")
            self.tasks[name] = replace(app, id=name, ranks=1)
            self.members[app.id].append(name)

    def nodes(self, name: str) -> list[str]:
        if name in self.tasks or name in self.data:
            return [name]
        if name not in self.members:
            raise unknown_id(name, "id", self.lines)
        return self.members[name]

    def relate(self, words: list[str]) -> None:
        keyword = words[0].upper()
        upper = [word.upper() for word in words]
        middle = next((n for n, word in enumerate(upper) if word in _CHILD_KEYWORDS), 0)
        end = upper.index("ACCESS") if "ACCESS" in upper else len(words)
        if (
            not 1 < middle < end - 1
            or words[end + 1 :] not in ([], ["0"], ["1"])
            or (end == len(words) - 1)
        ):
            cause = "the relation is incomplete" if middle else "the keyword CHILD is missing"
            raise InputError(cause, remedy=f"Write: {_FORMS[keyword]}")
        parents = list(map(self.nodes, words[1:middle]))
        children = list(map(self.nodes, words[middle + 1 : end]))
        if words[end + 1 :] != ["1"]:
            groups = [(_joined(parents), _joined(children))]
        elif len(parents) == len(children):
            groups = list(zip(parents, children, strict=True))
        elif len(_joined(parents)) == len(_joined(children)):
            pairs = zip(_joined(parents), _joined(children), strict=True)
            groups = [([parent], [child]) for parent, child in pairs]
        else:
            raise InputError(
                f"ACCESS 1 pairs lists of equal length, but these have {len(parents)} "
                f"and {len(children)} ids"
            )
        for sources, targets in groups:
            self.edges += len(sources) * len(targets)
            if self.edges > MAX_EDGES:
                raise InputError(f"more than {MAX_EDGES:,} edges")
            for parent, child in product(sources, targets):
                self.connect(parent, child, strict=keyword == "PARENT")

    def connect(self, parent: str, child: str, *, strict: bool) -> None:
        if parent in self.data and child in self.data:
            raise InputError(f"'{parent}' and '{child}' are both data; a task must lie between")
        if parent in self.data:
            self.reads[child].append(Edge(parent, strict))
        elif child in self.data:
            self.writes[parent].append(Edge(child, strict))
        elif strict:
            self.after[child].append(parent)
        else:
            self.loose.append(f"{parent} -> {child}")

    def finished_tasks(self) -> list[Task]:
        return [
            replace(task, reads=self.reads[name], writes=self.writes[name], after=self.after[name])
            for name, task in self.tasks.items()
        ]


def _joined(groups: Iterable[list[str]]) -> list[str]:
    return [name for group in groups for name in group]
