"""A kit's description, and the results directory that its run.sh writes."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from iotwin.running.engine import library_versions, mpi_version
from iotwin.running.results.doubts import CHANGED_KIT, MISCOUNTED
from iotwin.running.results.records import Measurement, read_first_failure, read_measurement
from iotwin.support.errors import InputError, IotwinError, refuse_newer
from iotwin.support.text import read_json, read_text
from iotwin.support.units import counted
from iotwin.workload.totals import totals_json
from iotwin.workload.validation import validate

FORMAT_VERSION = 1
DESCRIPTION = "kit.json"
# One `name=value` on each line, which a shell script can write without quoting.
CONDITIONS = "conditions.txt"
_FETCH_AGAIN = "Copy the results directory again from where the kit ran."


class KitDescription(BaseModel):
    """What a reader needs beside the engine's records, which hold numbers only."""

    format: Literal["iotwin-kit"] = "iotwin-kit"
    version: int = FORMAT_VERSION
    iotwin: str
    ranks: int
    seed: int
    ranks_per_node: int | None = None
    phases: list[str]
    families: list[str]
    # What a complete run counts; None if that is found only at run time.
    totals: dict[str, dict[str, Any]] | None
    # Of the Workload's text, which could be cut short and still be a Workload. Early kits lack it.
    workload_digest: str | None = None


class _Conditions(BaseModel):
    started: str
    repeats: int
    time_scale: float
    launcher: str
    directory: str
    oversubscribed: bool
    checksums: Literal["match", "differ", "unchecked"]


def text_digest(text: str) -> str:
    """The same whatever ends its lines."""
    return hashlib.sha256("\n".join(text.splitlines()).encode()).hexdigest()


def is_kit_results(path: Path) -> bool:
    return (path / DESCRIPTION).is_file() and (path / CONDITIONS).is_file()


def read_conditions(path: Path) -> dict[str, str]:
    lines = (line.partition("=") for line in read_text(path).split("\n") if line)
    return {key: text for key, _, text in lines}


def read_kit_results(directory: Path, workload: Path) -> tuple[dict[str, Any], list[Measurement]]:
    """The fields of a results manifest, but for the repeats' totals; and the repeats."""
    kit = _description(directory / DESCRIPTION)
    conditions = read_conditions(directory / CONDITIONS)
    # run.sh writes this line last.
    if "checksums" not in conditions:
        raise InputError("is cut short", place=directory / CONDITIONS, remedy=_FETCH_AGAIN)
    given = validate(_Conditions, conditions, str(directory / CONDITIONS))
    is_other = kit.workload_digest not in (None, text_digest(read_text(workload)))
    if is_other and given.checksums != "differ":
        cause = "is cut short or changed: it is not the Workload that the kit ran"
        raise InputError(cause, place=workload, remedy=_FETCH_AGAIN)

    measurements: list[Measurement] = []
    failure = None
    while failure is None and len(measurements) < max(given.repeats, 1):
        measurement, failure = _repeat(directory / f"run{len(measurements) + 1}", kit)
        measurements.append(measurement)
    warnings = []
    if given.checksums == "differ":
        warnings.append(CHANGED_KIT)
    found = (totals_json(one.totals) for one in measurements if one.engine)
    if kit.totals is not None and any(totals != kit.totals for totals in found):
        warnings.append(f"{MISCOUNTED} that the kit was made for.")

    engine, per_node = measurements[0].engine, kit.ranks_per_node
    layouts = [one.observation.node_of for one in measurements if one.engine and per_node]
    if per_node:
        warnings += _misplaced(layouts, per_node)[:1]
    manifest = {
        "failure": failure,
        "workload": "kit",
        "seed": kit.seed,
        "ranks": kit.ranks,
        "node_of": next(iter(layouts), _planned_nodes(kit)),
        "hosts": measurements[0].hosts,
        "started": given.started,
        "time_scale": given.time_scale,
        "oversubscribed": given.oversubscribed,
        "mpi": mpi_version(engine),
        "launcher": given.launcher.split(),
        "file_systems": {
            root: {"path": path, "type": conditions.get(f"file_system{colon}{root}") or "unknown"}
            for key, path in conditions.items()
            for name, colon, root in [key.partition(":")]
            if name == "directory"
        },
        "versions": {
            "iotwin": kit.iotwin,
            **library_versions(engine),
            "compiler": engine.get("compiler", ""),
        },
        "warnings": warnings,
        "repeats": [],
    }
    return manifest, measurements


def _planned_nodes(kit: KitDescription) -> list[int] | None:
    per_node = kit.ranks_per_node
    return [rank // per_node for rank in range(kit.ranks)] if per_node else None


def _misplaced(layouts: list[list[int]], per_node: int) -> list[str]:
    """A sentence for each repeat that had other nodes than the kit asks for."""
    return [
        f"The kit was made for {counted(needed, 'node')} with up to {counted(per_node, 'rank')} "
        f"on each, but ran on {len(loads):,} with up to {max(loads):,}."
        for nodes in layouts
        for loads, needed in [(Counter(nodes).values(), -(-len(nodes) // per_node))]
        if len(loads) != needed or max(loads) > per_node
    ]


def _description(path: Path) -> KitDescription:
    data = read_json(path)
    if isinstance(data, dict):
        refuse_newer("kit", data.get("version"), FORMAT_VERSION, path)
    return validate(KitDescription, data, str(path))


def _repeat(records: Path, kit: KitDescription) -> tuple[Measurement, str | None]:
    """One repeat's records, and why it did not complete. They have travelled, so may be damaged."""
    try:
        measurement = read_measurement(records, kit.phases, kit.families)
        if measurement.engine and (seen := len(measurement.observation.node_of)) != kit.ranks:
            raise InputError(f"it has the records of {seen:,} of the {counted(kit.ranks, 'rank')}")
        failure = None if measurement.engine else read_first_failure(records)
        cause = f"rank {failure['rank']}: {failure['cause']}" if failure else "it did not finish"
    except (IotwinError, ValueError, LookupError, TypeError, AttributeError) as error:
        reason = error.cause if isinstance(error, IotwinError) else error
        raise InputError(f"is damaged: {reason}", place=records, remedy=_FETCH_AGAIN) from None
    return measurement, None if measurement.engine else f"{records.name}: {cause}"
