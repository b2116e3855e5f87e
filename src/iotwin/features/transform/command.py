"""`transform`: a variant of a Workload file or a preset."""

from collections.abc import Mapping
from pathlib import Path

from iotwin.running.workloads import load_workload
from iotwin.transform.variant import Change, Variant, transform
from iotwin.workload.model import Workload


def transform_workload(
    source: str | Path | Workload, change: Change, *, params: Mapping[str, object] | None = None
) -> Variant:
    workload, binding = load_workload(source, params=params)
    return transform(workload, change, binding)
