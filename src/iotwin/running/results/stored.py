"""A results directory: Parquet tables beside a manifest, and the Workload that was run."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from iotwin.plan.declarations import Binding
from iotwin.running.results.cache import CacheUse, cache_use
from iotwin.running.results.doubts import MEMORY_FILE_SYSTEMS
from iotwin.running.results.kit import is_kit_results, read_kit_results
from iotwin.running.results.observation import Observation, traffic_by_phase
from iotwin.running.results.records import Measurement
from iotwin.running.rules import Rules, broken_rules
from iotwin.support.errors import InputError, os_errors_as, refuse_newer
from iotwin.support.inventory import read_inventory
from iotwin.support.overlaps import note_inputs
from iotwin.support.text import read_json, read_text
from iotwin.workload.file import format_workload, read_workload
from iotwin.workload.model import Workload
from iotwin.workload.totals import LayerTotals
from iotwin.workload.validation import stored_json, validate

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
# Stands in for the manifest of a run that failed, so that nothing takes it for complete.
INCOMPLETE = "incomplete.json"
WORKLOAD = "workload.yaml"


class FileSystem(BaseModel):
    path: str
    type: str


class Repeat(BaseModel):
    seconds: float
    totals: dict[str, LayerTotals]
    verified_bytes: int = 0
    peak_memory: int = 0
    # None in results that were stored without one.
    observation: Observation | None = None
    # Bytes on each node of the manifest's `hosts`; empty if none was held.
    held_memory: list[int] = []


class Manifest(BaseModel):
    format: Literal["iotwin-results"] = "iotwin-results"
    version: int = FORMAT_VERSION
    # Why the run did not complete.
    failure: str | None = None
    workload: str
    params: dict[str, int | str] = {}
    seed: int
    ranks: int
    # The node of each rank, if the Workload depends on it.
    node_of: list[int] | None = None
    hosts: list[str]
    started: str
    time_scale: float = 1
    null: bool = False
    oversubscribed: bool = False
    mpi: str
    launcher: list[str] = []
    # By root; "" is the plain --dir.
    file_systems: dict[str, FileSystem] = {}
    versions: dict[str, str] = {}
    # Where the files were left, with --keep.
    kept: list[str] = []
    warnings: list[str] = []
    rules: Rules = Rules()
    repeats: list[Repeat]
    # By these, a cut or lost file shows. JSON and Parquet show a cut by themselves.
    workload_length: int = 0
    has_placement: bool = False


@dataclass(frozen=True)
class Results:
    """Both frames have a `repeat` column. `placement` has a row for each placed file."""

    manifest: Manifest
    workload: Workload
    rows: pl.DataFrame
    latency: pl.DataFrame
    placement: pl.DataFrame | None = None

    @property
    def is_complete(self) -> bool:
        return self.manifest.failure is None

    @property
    def observations(self) -> list[Observation]:
        """Of each finished repeat. Where none was stored, as much as the rows tell."""
        return [
            repeat.observation
            or Observation(
                seconds=repeat.seconds,
                null=self.manifest.null,
                phases=traffic_by_phase(self.rows.filter(repeat=number), None),
            )
            for number, repeat in enumerate(self.manifest.repeats)
        ]

    @property
    def cache_use(self) -> dict[str, CacheUse]:
        if self.is_complete:
            return cache_use(self.observations, self.workload)
        unfinished = Observation(seconds=0, phases=traffic_by_phase(self.rows, None))
        return cache_use([unfinished], self.workload)

    @property
    def broken_rules(self) -> list[str]:
        """Of those that the run was given. It is valid if there are none."""
        manifest, repeats = self.manifest, self.observations
        rules = manifest.rules
        if any(repeat.durable for repeat in repeats):
            rules = rules.overridden_by(Rules(durable=True))
        binding = Binding(manifest.ranks, manifest.seed, manifest.params)
        broken = broken_rules(rules, repeats, self.workload, binding)
        kinds = {system.type for system in manifest.file_systems.values()}
        if not any(repeat.platform for repeat in repeats) and kinds & {*MEMORY_FILE_SYSTEMS}:
            broken.append("uncached: the files lay in memory.")
        return (
            broken
            if self.is_complete
            else ["complete: the run failed.", *(broken if repeats else ())]
        )


def is_results(path: Path) -> bool:
    return is_kit_results(path) or _manifest_data(path).get("format") == "iotwin-results"


def assemble_results(
    manifest: Manifest, workload: Workload, measurements: Sequence[Measurement]
) -> Results:
    """Join the measurements of the repeats of one run, and enter them in its manifest."""
    repeats = [Repeat.model_validate(vars(one)) for one in measurements if one.engine]
    return Results(
        manifest.model_copy(update={"repeats": repeats}),
        workload,
        by_repeat([one.rows for one in measurements]),
        by_repeat([one.latency for one in measurements]),
    )


def by_repeat(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One frame, whose first column says which of these each row came from."""
    return pl.concat(
        frame.select(pl.lit(number, pl.Int64).alias("repeat"), pl.all())
        for number, frame in enumerate(frames)
    )


def join_results(parts: Sequence[Results]) -> Results:
    """Complete runs of one Workload, of one repeat each, as the repeats of one run."""

    def joined(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        return by_repeat([frame.drop("repeat") for frame in frames])

    manifests = [part.manifest for part in parts]
    gathered = {
        "repeats": [repeat for one in manifests for repeat in one.repeats],
        "warnings": list(dict.fromkeys(warning for one in manifests for warning in one.warnings)),
    }
    layouts = [part.placement for part in parts if part.placement is not None]
    return Results(
        manifests[0].model_copy(update=gathered),
        parts[0].workload,
        joined([part.rows for part in parts]),
        joined([part.latency for part in parts]),
        joined(layouts) if layouts else None,
    )


def write_results(results: Results, directory: Path) -> None:
    """Fill an empty directory. The manifest comes last."""
    text = format_workload(results.workload)
    (directory / WORKLOAD).write_bytes(text.encode())
    signs = {"workload_length": len(text), "has_placement": results.placement is not None}
    manifest = results.manifest.model_copy(update=signs)
    tables = {"rows": results.rows, "latency": results.latency, "placement": results.placement}
    for name, table in tables.items():
        if table is not None:
            table.write_parquet(content := io.BytesIO())
            _table_path(directory, name, results.is_complete).write_bytes(content.getvalue())
    name = MANIFEST if results.is_complete else INCOMPLETE
    (directory / name).write_bytes(stored_json(manifest, 1))


def read_results(directory: Path, workload: Workload | None = None) -> Results:
    """Of `iotwin run`, or of a kit's run.sh. A `workload` that is known is not read again."""
    if is_kit_results(directory):
        fields, measurements = read_kit_results(directory, directory / WORKLOAD)
        manifest = validate(Manifest, fields, str(directory))
        return assemble_results(
            manifest, workload or read_workload(directory / WORKLOAD), measurements
        )
    data = _manifest_data(directory)
    if data.get("format") != "iotwin-results":
        raise InputError(f"holds no readable {MANIFEST} of an iotwin run", place=directory)
    refuse_newer("results", data.get("version"), FORMAT_VERSION, directory)
    manifest = validate(Manifest, data, str(directory / MANIFEST))
    rows, latency, placement = (
        _table_path(directory, name, manifest.failure is None)
        for name in ("rows", "latency", "placement")
    )
    if len(read_text(directory / WORKLOAD)) < manifest.workload_length:
        raise InputError("is cut short: the run stored a longer one", place=directory / WORKLOAD)
    is_placed = manifest.has_placement or placement.name in read_inventory(directory)
    return Results(
        manifest,
        workload or read_workload(directory / WORKLOAD),
        _read_table(rows),
        _read_table(latency),
        _read_table(placement) if is_placed or placement.exists() else None,
    )


def _table_path(directory: Path, name: str, complete: bool) -> Path:
    return directory / (f"{name}.parquet" if complete else f"{name}.incomplete.parquet")


def _read_table(path: Path) -> pl.DataFrame:
    note_inputs(path)
    with os_errors_as(InputError, "cannot be read", path):
        content = path.read_bytes()
    try:
        return pl.read_parquet(content)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"is cut or damaged: {str(error).splitlines()[0]}", place=path) from None


def _manifest_data(directory: Path) -> dict[str, Any]:
    for path in (directory / MANIFEST, directory / INCOMPLETE):
        if path.is_file():
            data = read_json(path)
            return data if isinstance(data, dict) else {}
    return {}
