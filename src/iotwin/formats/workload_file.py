"""Workloads as YAML files."""

from pathlib import Path
from typing import Any

from iotwin.formats.output import write_output
from iotwin.formats.text import read_text
from iotwin.formats.yaml_text import format_yaml, parse_yaml
from iotwin.model.validation import make_workload
from iotwin.model.workload import Workload


def parse_workload(text: str, source: str = "workload") -> Workload:
    data, lines = parse_yaml(text, source)
    return make_workload(data, source, lines)


def read_workload(path: Path) -> Workload:
    return parse_workload(read_text(path), str(path))


def format_workload(workload: Workload) -> str:
    return format_yaml(workload.to_dict())


def write_workload(workload: Workload, path: Path, *, force: bool = False) -> None:
    write_output(path, format_workload(workload), force=force)


def workload_schema() -> dict[str, Any]:
    """A JSON Schema with which editors complete and check Workloads."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Workload.model_json_schema()
