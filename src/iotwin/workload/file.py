"""Workloads as YAML files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from iotwin.support.errors import InputError
from iotwin.support.output import write_output
from iotwin.support.text import read_text
from iotwin.support.yaml_text import KeyPath, format_yaml, parse_yaml, with_ends
from iotwin.workload.model import Workload, describe_place
from iotwin.workload.validation import make_workload


def parse_workload(text: str, source: str = "workload") -> Workload:
    data, lines = parse_yaml(text, source)
    if isinstance(data, dict) and "iotwin" in data and (path := _key_without_value(data, ())):
        raise InputError(f"'{path[-1]}' has no value", place=describe_place(source, lines, path))
    return make_workload(data, source, lines)


def _key_without_value(data: Any, path: KeyPath) -> KeyPath:
    """Such a key would otherwise pass for one that was left out."""
    children: Iterable[tuple[str | int, Any]] = ()
    if isinstance(data, dict | list):
        children = data.items() if isinstance(data, dict) else enumerate(data)
    for key, child in children:
        if child is None and isinstance(key, str):
            return (*path, key)
        if found := _key_without_value(child, (*path, key)):
            return found
    return ()


def read_workload(path: Path) -> Workload:
    if path.is_dir():
        raise InputError(
            "is a directory, not a Workload", place=path, remedy="For results, use 'iotwin report'."
        )
    return parse_workload(read_text(path), str(path))


def format_workload(workload: Workload) -> str:
    data = workload.to_dict()
    pending = [*data.get("prepare", ()), *data.get("steps", ())]
    while pending:
        pending += (step := pending.pop()).get("do", ())
        _abbreviate(step)
    return format_yaml(data)


def _abbreviate(step: dict[str, Any]) -> None:
    if "sync" in step and "file" not in step["sync"]:
        step["sync"] = step["sync"].get("to", "storage")
    for direction in ("read", "write"):
        if step.get(direction, {}).keys() == {"bytes"}:
            step[direction] = step[direction]["bytes"]


def write_workload(workload: Workload, path: Path, *, force: bool = False) -> None:
    write_output(path, with_ends(format_workload(workload)), force=force)


def workload_schema() -> dict[str, Any]:
    """A JSON Schema with which editors complete and check Workloads."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Workload.model_json_schema()
