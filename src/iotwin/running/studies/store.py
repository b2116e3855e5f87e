"""A study directory. Files are only added, each whole or not at all, so that any process may be
killed at any time. docs/studies.md describes them."""

import hashlib
import io
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

import polars as pl
from pydantic import AwareDatetime, BaseModel, Field

from iotwin.plan.scope import located
from iotwin.running.schedulers.interface import number_of
from iotwin.running.schedulers.script import DEFAULT_TEMPLATE, check_template
from iotwin.running.studies.spec import FORMAT_VERSION, Schedule, Shape, Site
from iotwin.support.errors import InputError, refuse_newer
from iotwin.support.inventory import refuse_incomplete
from iotwin.support.output import check_output_directory, is_taken, write_output
from iotwin.support.text import read_json, read_text
from iotwin.workload.file import parse_workload
from iotwin.workload.model import Workload
from iotwin.workload.validation import stored_json, validate

MANIFEST = "study.json"
_FORMAT = "iotwin-study"
_SMALL_FILE_BYTES = 2**24

Stored = TypeVar("Stored", bound=BaseModel)


def now() -> datetime:
    return datetime.now(UTC)


class Manifest(BaseModel):
    format: Literal["iotwin-study"] = "iotwin-study"
    version: int = FORMAT_VERSION
    # Names the study's jobs.
    id: str = Field(pattern=r"^[0-9a-f]{8}$")
    name: str
    created: AwareDatetime
    # What relative paths are relative to.
    base: Path
    site: Site
    schedule: Schedule
    # Of each listed target, from the map.
    servers: dict[str, str] = {}
    batch_template: str = DEFAULT_TEMPLATE
    # Whether each instance also leaves a results directory, as `iotwin run` would.
    keeps_results: bool = False

    @property
    def job_name(self) -> str:
        return f"iotwin-{self.id}"


class Condition(BaseModel):
    """What the instances of one setting have in common."""

    workload: str
    # Of the Workload's text, as the study keeps it.
    digest: str = Field(pattern=r"^[0-9a-f]{16}$")
    params: dict[str, str]
    # A preset has taken its parameters already.
    is_bound: bool
    shape: Shape
    durable: bool = False
    # What one instance does.
    bytes_written: int
    bytes_read: int
    disk_bytes: int
    compute_seconds: float

    @property
    def open_params(self) -> dict[str, str]:
        """Those that the kept Workload has yet to take."""
        return {} if self.is_bound else self.params


class Instance(BaseModel):
    round: int
    condition: int = Field(ge=0)
    # Counts through the targets, or through the servers, and through the allocation's nodes.
    turn: int
    node_turn: int


class RunPlan(BaseModel):
    """The instances are in the order of running, and numbered from 1 by position."""

    conditions: list[Condition]
    instances: list[Instance]

    @property
    def nodes(self) -> int:
        return max(condition.shape.nodes for condition in self.conditions)

    @property
    def ranks_per_node(self) -> int:
        return max(condition.shape.ranks_per_node for condition in self.conditions)


class Attempt(BaseModel):
    """One allocation's work on a run."""

    started: AwareDatetime
    host: str
    job: str | None = None
    versions: dict[str, str] = {}
    # Why instances failed, or why the attempt stopped.
    failures: list[str] = []


class Outcome(BaseModel):
    """An instance's completion record: it is finished if and only if this exists."""

    attempt: int
    started: AwareDatetime
    # Observed; None if unknown, or if the files differ.
    stripe_count: int | None
    stripe_size: int | None
    targets: list[str]
    oversubscribed: bool
    # Its figures may be those of memory: a phase wrote without a sync, or the files lay in tmpfs.
    unsynced: bool = False
    in_memory: bool = False
    # Those whose reads the cache served. Where this was not stored, the sampled pages tell.
    cached_phases: list[str] | None = None


@dataclass(frozen=True)
class Run:
    number: int
    directory: Path

    def plan(self) -> RunPlan:
        plan = _read(RunPlan, path := self.directory / "plan.json")
        if max((i.condition for i in plan.instances), default=0) >= len(plan.conditions):
            raise InputError("is damaged: an instance has no condition", place=path)
        return plan

    def finished(self) -> list[int]:
        return _numbers(self.directory, r"(\d+)\.json")

    def unfinished(self) -> list[int]:
        return sorted(set(range(1, len(self.plan().instances) + 1)) - set(self.finished()))

    def rows_path(self, instance: int) -> Path:
        return self.directory / f"{instance:06}.parquet"

    def results_path(self, instance: int) -> Path:
        return self.rows_path(instance).with_suffix(".results")

    def outcome(self, instance: int) -> Outcome:
        return _read(Outcome, self.rows_path(instance).with_suffix(".json"))

    def finish(self, instance: int, outcome: Outcome, rows: pl.DataFrame) -> None:
        table, record = io.BytesIO(), self.rows_path(instance).with_suffix(".json")
        rows.write_parquet(table)
        # Rows without a record are those of an instance that was killed between the two.
        write_output(self.rows_path(instance), table.getvalue(), force=not record.exists())
        _write(outcome, record)

    def attempts(self) -> dict[int, Attempt]:
        numbers = _numbers(self.directory, r"attempt-(\d+)\.json")
        return {n: _read(Attempt, self.directory / f"attempt-{n}.json") for n in numbers}

    def record_attempt(self, number: int, attempt: Attempt) -> None:
        _write(attempt, self.directory / f"attempt-{number}.json", force=True)

    def jobs(self) -> list[str]:
        """The ids of its jobs, oldest first."""
        numbers = map(str, _numbers(self.directory, r"job-(\d+)\.log"))
        notes = {number: self.log_path(number).with_suffix(".id") for number in numbers}
        return [read_text(note).strip() if note.exists() else n for n, note in notes.items()]

    def note_job(self, job: str) -> None:
        if job != number_of(job):
            write_output(self.log_path(job).with_suffix(".id"), f"{job}\n", force=True)
        self.log_path(job).touch()

    def log_path(self, job: str) -> Path:
        return self.directory / f"job-{number_of(job)}.log"


@dataclass(frozen=True)
class Study:
    directory: Path
    manifest: Manifest

    @property
    def site(self) -> Site:
        return self.manifest.site

    @property
    def job_name(self) -> str:
        return self.manifest.job_name

    def jobs(self) -> dict[str, int]:
        """The run of every job that it has had, oldest first."""
        runs = {job: number for number in self.runs() for job in self.run(number).jobs()}
        return {job: runs[job] for job in sorted(runs, key=lambda job: int(number_of(job)))}

    @property
    def map_path(self) -> Path | None:
        return self.directory / "map.csv" if self.site.map else None

    def runs(self) -> list[int]:
        numbers = _numbers(self.directory / "runs", r"(\d+)")
        # A kill can leave a folder without a plan, but not with instances.
        runs = map(self.run, numbers)
        return [r.number for r in runs if (r.directory / "plan.json").exists() or r.finished()]

    def run(self, number: int) -> Run:
        return Run(number, self.directory / "runs" / f"{number:04}")

    def add(self, plan: RunPlan, workloads: dict[str, str]) -> int:
        """`workloads` has the text of each digest. Returns the run's number."""
        for digest, text in workloads.items():
            if not (path := self._workload_path(digest)).exists():
                write_output(path, text, force=False)
        number = max(self.runs(), default=0) + 1
        _write(plan, self.run(number).directory / "plan.json")
        return number

    def workload(self, condition: Condition) -> Workload:
        text = read_text(path := self._workload_path(condition.digest))
        if digest_of(text) != condition.digest:
            raise InputError("has been changed since the study was planned", place=path)
        return parse_workload(text, condition.workload)

    def _workload_path(self, digest: str) -> Path:
        return self.directory / "workloads" / f"{digest}.yaml"

    def write_manifest(self, *, force: bool = False) -> None:
        if self.site.map is not None and self.map_path is not None:
            write_output(self.map_path, self.site.map.read_bytes(), force=False)
        _write(self.manifest, self.directory / MANIFEST, force=force)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def make_manifest(site: Site, schedule: Schedule, name: str, base: Path) -> Manifest:
    """Reads the files that a site names, so that the study no longer depends on them."""

    def absolute(path: Path) -> Path:
        try:
            return base / path.expanduser()
        except RuntimeError:
            raise InputError("names an unknown user's home", place=path) from None

    base = base.resolve()
    site = site.model_copy(
        update={
            "dir": absolute(site.dir),
            "roots": {name: absolute(path) for name, path in site.roots.items()},
            "map": site.map and absolute(site.map),
        }
    )
    template = DEFAULT_TEMPLATE
    if site.scheduler is not None and site.scheduler.template is not None:
        template = read_text(path := absolute(site.scheduler.template), _SMALL_FILE_BYTES)
        with located(str(path)):
            check_template(template, site.scheduler.modules)
    return Manifest(
        id=secrets.token_hex(4),
        name=name,
        created=now(),
        base=base,
        site=site,
        schedule=schedule,
        servers={} if site.map is None else _servers(site.map),
        batch_template=template,
    )


def _servers(path: Path) -> dict[str, str]:
    from iotwin.running.machine_map import read_machine_map

    return dict(read_machine_map(path).targets.select("target", "server").drop_nulls().rows())


def check_new(path: Path) -> None:
    if is_study(path):
        raise InputError(
            "already holds a study",
            place=path,
            remedy=f"Continue it with 'iotwin study resume {path}', or choose another -o.",
        )
    if is_taken(path):
        raise InputError("already exists", place=path, remedy="Choose another -o.")
    check_output_directory(path, force=False)


def is_study(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def open_study(path: Path) -> Study:
    data = read_json(path / MANIFEST) if is_study(path) else None
    if not isinstance(data, dict) or data.get("format") != _FORMAT:
        raise InputError(
            "is not a study directory",
            place=path,
            remedy="Name the directory that 'iotwin study run -o' made.",
        )
    refuse_newer("study", data.get("version"), FORMAT_VERSION, path)
    refuse_incomplete(path, unchanging="map.csv")
    return Study(path.absolute(), validate(Manifest, data, str(path / MANIFEST)))


def _read(kind: type[Stored], path: Path) -> Stored:
    return validate(kind, read_json(path), str(path))


def _write(record: BaseModel, path: Path, *, force: bool = False) -> None:
    write_output(path, stored_json(record), force=force)


def _numbers(directory: Path, pattern: str) -> list[int]:
    names = (entry.name for entry in directory.iterdir()) if directory.is_dir() else ()
    return sorted(int(found[1]) for name in names if (found := re.fullmatch(pattern, name)))
