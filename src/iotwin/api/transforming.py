"""`transform`: a variant of a Workload file or a preset."""

from collections.abc import Mapping
from pathlib import Path

from iotwin.launch.workloads import load_workload
from iotwin.model.workload import Workload
from iotwin.transforms.variant import Change, Variant, transform


def transform_workload(
    source: str | Path | Workload, change: Change, *, params: Mapping[str, object] | None = None
) -> Variant:
    workload, binding = load_workload(source, params=params)
    return transform(workload, change, binding)
