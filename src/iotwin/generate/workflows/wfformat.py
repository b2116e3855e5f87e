"""WfCommons' WfFormat, schema versions 1.0 to 1.5."""

import re
from collections import defaultdict
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from iotwin.generate.workflows.graphs import graph_workload, some_of, summary
from iotwin.generate.workflows.json_text import begins_an_object, parse_json, place_of
from iotwin.generate.workflows.versions import RecordedTask, separate_versions
from iotwin.plan.graph.bulk import in_bulk
from iotwin.plan.graph.structure import unknown_id
from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX, NANOSECONDS
from iotwin.workload.builder import Builder
from iotwin.workload.graph import Datum, Edge, Task

VERSIONS = ("1.0", "1.1", "1.2", "1.3", "1.4", "1.5")
_NUMBERING = re.compile(r"(?<=.)[_-](?:ID)?\d+$")
_DECIMAL = re.compile(r"[0-9]{1,19}(?:\.[0-9]{1,30})?")
_LONGEST_RUNTIME = 10**9
# Keys that may be left out, so that a misspelt one would otherwise go unnoticed.
_OPTIONAL_KEYS = (
    *("execution", "tasks", "files", "inputFiles", "outputFiles", "parents", "children"),
    *("runtime", "runtimeInSeconds"),
)

Record = dict[str, Any]


@lru_cache(maxsize=1024)
def _meant(key: str) -> str:
    """The known key that this one resembles, else itself."""
    lowered = {name.lower(): name for name in _OPTIONAL_KEYS}
    close = get_close_matches(key[:100].lower(), lowered, n=1, cutoff=0.8)
    return lowered[close[0]] if close else key


def is_wfformat(text: str) -> bool:
    return begins_an_object(text) and ('"schemaVersion"' in text or '"workflow"' in text)


@in_bulk()
def read_wfformat(text: str, source: str) -> Builder:
    return _Reader(text, source).read()


class _Reader:
    def __init__(self, text: str, source: str) -> None:
        self.text = text
        self.source = source
        self.jobs: dict[str, RecordedTask] = {}
        self.sizes: dict[str, int] = {}
        self.notes: list[str] = []

    def error(self, cause: str, *near: str, remedy: str = "") -> InputError:
        return InputError(cause, place=place_of(self.text, self.source, *near), remedy=remedy)

    def unknown(self, name: str, what: str, known: Record, *near: str) -> InputError:
        error = unknown_id(name, what, known)
        return self.error(error.cause, *near, name, remedy=error.remedy)

    def check_keys(self, record: Record, *near: str) -> None:
        """Other keys are allowed, since recorders add their own."""
        for key in record:
            if (meant := _meant(key)) not in record:
                raise self.error(
                    f"unknown key '{key[:60]}'", *near, key, remedy=f"Did you mean '{meant}'?"
                )

    def part(self, record: Any, key: str) -> Record:
        if not isinstance(record, dict) or not isinstance(record.get(key), dict):
            raise self.error(f"the object '{key}' is missing", key)
        found: Record = record[key]
        self.check_keys(found, key)
        return found

    def listed(self, record: Record, key: str, kind: type, *near: str) -> list[Any]:
        items = record.get(key) or []
        if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
            what = "ids" if kind is str else "objects"
            raise self.error(f"'{key}' must be a list of {what}", *near, key)
        return items

    def name(self, record: Record, key: str, *near: str) -> str:
        if not isinstance(record.get(key), str) or not record[key]:
            raise self.error(f"an entry of '{near[-1]}' has no '{key}'", *near)
        return str(record[key])

    def amount(self, given: Any, what: str, most: int, *near: str) -> int | float:
        if isinstance(given, str) and _DECIMAL.fullmatch(given):
            given = int(given) if given.isdigit() else float(given)
        if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given <= most:
            problem = "is missing" if given is None else f"cannot be {str(given)[:60]}"
            raise self.error(f"the {what} of '{near[-1]}' {problem}", *near)
        return given

    def size(self, file: Record, *near: str) -> int:
        return int(self.amount(file.get("sizeInBytes", file.get("size")), "size", INT64_MAX, *near))

    def runtime(self, task: Record, *near: str) -> float:
        self.check_keys(task, *near)
        given = task.get("runtimeInSeconds", task.get("runtime"))
        return 0 if given is None else self.amount(given, "runtime", _LONGEST_RUNTIME, *near)

    def read(self) -> Builder:
        document = parse_json(self.text, self.source)
        workflow = self.part(document, "workflow")
        if (version := document.get("schemaVersion")) is None:
            version = self.version_by_layout(workflow)
        version = str(version)
        if version not in VERSIONS:
            raise self.error(
                f"the schemaVersion is {version[:20]}, but this iotwin reads WfFormat "
                f"{VERSIONS[0]} to {VERSIONS[-1]}",
                "schemaVersion",
            )
        if version == "1.5":
            self.read_specification(workflow)
        else:
            self.read_flat(workflow, "jobs" if "jobs" in workflow else "tasks")
        self.join_relatives()
        self.separate_updates()
        tasks = self.tasks()
        data = [Datum(name, size) for name, size in self.sizes.items()]

        def place(number: int) -> str:
            return place_of(self.text, self.source, *(task.id for task in tasks[number:][:1]))

        builder = graph_workload(tasks, data, place, writers="whole")
        if any(task.nanoseconds for task in tasks):
            self.notes.append(
                "Compute times are the recorded run times, which include the original I/O."
            )
        title = f"The WfFormat workflow '{str(document.get('name', ''))[:200]}'"
        builder.description, builder.notes = summary(title, tasks, data), self.notes
        return builder

    def version_by_layout(self, workflow: Record) -> str:
        """Versions 1.0 to 1.4 are all read alike."""
        is_newest = "specification" in workflow
        if is_newest == ("tasks" in workflow or "jobs" in workflow):
            raise self.error(
                "the file has no schemaVersion, and its 'workflow' does not show which it is",
                "workflow",
                remedy="Add the schemaVersion: 1.5 has a 'specification', and older ones 'tasks'.",
            )
        read_as = "1.5" if is_newest else "1.0 to 1.4"
        self.notes.append(f"The file has no schemaVersion, and is read as WfFormat {read_as}.")
        return VERSIONS[-1 if is_newest else 0]

    def add_job(self, task: Record, key: str, section: str) -> RecordedTask:
        name = self.name(task, key, section)
        if name in self.jobs:
            raise self.error(f"the task '{name}' is declared twice", section, name)
        stage = task.get("category") or _NUMBERING.sub("", str(task.get("name", name)))
        job = self.jobs[name] = RecordedTask(name, str(stage), self.runtime(task, section, name))
        job.parents = list(self.listed(task, "parents", str, section, name))
        job.children = self.listed(task, "children", str, section, name)
        return job

    def read_specification(self, workflow: Record) -> None:
        specification = self.part(workflow, "specification")
        for file in self.listed(specification, "files", dict):
            name = self.name(file, "id", "files")
            self.sizes[name] = max(self.size(file, "files", name), self.sizes.get(name, 0))
        for task in self.listed(specification, "tasks", dict):
            job = self.add_job(task, "id", "tasks")
            job.inputs = self.listed(task, "inputFiles", str, job.id)
            job.outputs = self.listed(task, "outputFiles", str, job.id)
            for name in job.inputs + job.outputs:
                if name not in self.sizes:
                    raise self.unknown(name, "file", self.sizes, job.id)
        execution = self.part(workflow, "execution") if workflow.get("execution") else {}
        for task in self.listed(execution, "tasks", dict, "execution"):
            name = self.name(task, "id", "execution")
            if name not in self.jobs:
                raise self.unknown(name, "task", self.jobs, "execution")
            self.jobs[name].seconds = self.runtime(task, "execution", name)

    def read_flat(self, workflow: Record, section: str) -> None:
        """Up to 1.4 each task lists its files with their sizes, and relatives by name."""
        tasks = self.listed(workflow, section, dict)
        names = {self.name(task, "name", section) for task in tasks}
        key = "name" if len(names) == len(tasks) or not all("id" in t for t in tasks) else "id"
        by_id: dict[str, str] = {}
        disputed: dict[str, None] = {}
        for task in tasks:
            job = self.add_job(task, key, section)
            by_id[str(task.get("id", job.id))] = job.id
            for file in self.listed(task, "files", dict, job.id):
                name = self.name(file, "name", job.id, "files")
                size, link = self.size(file, job.id, name), str(file.get("link")).lower()
                if link not in ("input", "output"):
                    raise self.error(f"the link of '{name}' must be input or output", job.id, name)
                # Nextflow's tasks give many files one name, in different directories.
                name = f"{str(file['path']).rstrip('/')}/{name}" if file.get("path") else name
                (job.inputs if link == "input" else job.outputs).append(name)
                if self.sizes.setdefault(name, size) != size:
                    disputed[name] = None
                    self.sizes[name] = max(size, self.sizes[name])
        for job in self.jobs.values():
            for names_of in (job.parents, job.children):
                names_of[:] = (n if n in self.jobs else by_id.get(n, n) for n in names_of)
        if disputed:
            self.notes.append(f"Of several sizes, the largest holds: {some_of(list(disputed))}.")

    def join_relatives(self) -> None:
        for job in self.jobs.values():
            for name in job.parents + job.children:
                if name not in self.jobs:
                    raise self.unknown(name, "task", self.jobs)
        for job in self.jobs.values():
            for child in job.children:
                self.jobs[child].parents.append(job.id)

    def separate_updates(self) -> None:
        versions = separate_versions(list(self.jobs.values()))
        self.sizes |= {version: self.sizes[name] for version, name in versions.items()}
        if updated := list(dict.fromkeys(versions.values())):
            self.notes.append(f"A file updated in place is written anew: {some_of(updated)}.")

    def tasks(self) -> list[Task]:
        """A parent is named only if no file that it passes on already makes the task wait."""
        writers: dict[str, list[str]] = defaultdict(list)
        for job in self.jobs.values():
            for name in job.outputs:
                writers[name].append(job.id)
        tasks = []
        for number, job in enumerate(self.jobs.values()):
            suppliers = {writer for name in job.inputs for writer in writers.get(name, ())}
            task = Task(job.id, job.stage, round(job.seconds * NANOSECONDS), line=number)
            tasks.append(
                replace(
                    task,
                    reads=list(map(Edge, job.inputs)),
                    writes=list(map(Edge, job.outputs)),
                    after=[name for name in dict.fromkeys(job.parents) if name not in suppliers],
                )
            )
        return tasks
