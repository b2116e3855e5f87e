"""`kit`: a benchmark to hand to a vendor."""

from collections.abc import Mapping
from pathlib import Path

from iotwin.features.kit.contents import SCRIPTS, kit_files, kit_plan
from iotwin.features.kit.suite import suite_files
from iotwin.plan.plan import Plan
from iotwin.running.suites.description import Suite
from iotwin.running.suites.file import read_suite
from iotwin.running.suites.planning import plan_suite
from iotwin.running.workloads import load_workload
from iotwin.support.output import check_output_directory, output_directory
from iotwin.workload.model import Workload


def make_kit(
    source: str | Path | Workload,
    output: Path,
    *,
    ranks: int | None = None,
    params: Mapping[str, object] | None = None,
    seed: int | None = None,
    ranks_per_node: int | None = None,
    force: bool = False,
) -> Plan:
    """Writes the kit's directory, and returns the Plan that it runs."""
    check_output_directory(output, force=force)
    workload, binding = load_workload(source, ranks=ranks, params=params, seed=seed)
    plan = kit_plan(workload, binding, ranks_per_node)
    _write(kit_files(plan, ranks_per_node), output, force)
    return plan


def make_suite_kit(source: Path, output: Path, *, force: bool = False) -> Suite:
    check_output_directory(output, force=force)
    planned = plan_suite(read_suite(source))
    _write(suite_files(planned), output, force)
    return planned.suite


def _write(files: dict[str, bytes], output: Path, force: bool) -> None:
    with output_directory(output, force=force) as draft:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        for name in SCRIPTS:
            (draft / name).chmod(0o755)
