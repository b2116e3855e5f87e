"""WORKLOAD as commands take it: a file or a preset's name, with parameters."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from iotwin.generate.presets import all_presets, build_preset
from iotwin.plan.declarations import Binding, count_ranks
from iotwin.plan.plan import Plan, lower, lower_for_any_layout
from iotwin.recording.reading import source_of
from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.file import read_workload, write_workload
from iotwin.workload.model import Workload


def load_workload(
    source: str | Path | Workload,
    *,
    ranks: int | None = None,
    params: Mapping[str, object] | None = None,
    seed: int | None = None,
) -> tuple[Workload, Binding]:
    """A file is preferred to a preset of the same name, and a preset to a directory."""
    params = params or {}
    if not isinstance(source, Workload):
        path = Path(source)
        if not path.is_file() and str(source) in all_presets():
            preset = build_preset(
                str(source), params, ranks=ranks, seed=seed, measure_files=measure_files
            )
            return preset, Binding()
        if not path.exists():
            raise InputError(
                "is neither a file nor a preset",
                place=source,
                remedy="" if path.suffix else did_you_mean(str(source), all_presets()),
            )
        if source_of(path) == "log":
            raise InputError(
                "is a Darshan log, not a Workload",
                place=path,
                remedy="Make its twin first: iotwin replicate LOG -o twin.yaml",
            )
        source = read_workload(path)
    values = {name: v if isinstance(v, int) else str(v) for name, v in params.items()}
    return source, Binding(ranks=ranks, seed=seed, params=values)


def plan_workload(
    source: str | Path,
    *,
    ranks: int | None = None,
    params: Mapping[str, object] | None = None,
    seed: int | None = None,
    ranks_per_node: int | None = None,
) -> Plan:
    """A Plan to look at, not to run."""
    workload, binding = load_workload(source, ranks=ranks, params=params, seed=seed)
    if ranks_per_node is not None:
        nodes = [rank // ranks_per_node for rank in range(count_ranks(workload, binding))]
        binding = replace(binding, node_of=nodes)
    return lower_for_any_layout(workload, binding)


def check_and_write(workload: Workload, output: Path, *, force: bool) -> Plan:
    """Writes only a Workload that can be planned."""
    plan = lower_for_any_layout(workload, Binding())
    write_workload(workload, output, force=force)
    return plan


def measure_files(workload: Workload) -> dict[str, int]:
    """Run a small Workload in a temporary directory, for the sizes of the files that it makes."""
    # Running needs polars, which commands that only write a Workload need not load.
    from iotwin.running.execution import RunSettings, execute

    with tempfile.TemporaryDirectory(prefix="iotwin-") as temporary:
        settings = RunSettings({"": Path(temporary)}, time_scale=0, keep=True)
        root = execute(lower(workload), settings, Path(temporary)).checked().scratch.roots[""]
        names = (str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
        return {name: (root / name).stat().st_size for name in names if name[0] != "."}
