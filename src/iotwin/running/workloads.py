"""WORKLOAD as commands take it: a file or a preset's name, with parameters."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from iotwin.generate.presets import all_presets, build_preset
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.recording.reading import source_of
from iotwin.running.execution import RunSettings, execute
from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.file import read_workload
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


def measure_files(workload: Workload) -> dict[str, int]:
    """Run a small Workload in a temporary directory, for the sizes of the files that it makes."""
    with tempfile.TemporaryDirectory(prefix="iotwin-") as temporary:
        settings = RunSettings({"": Path(temporary)}, time_scale=0, keep=True)
        execution = execute(lower(workload), settings, Path(temporary))
        if execution.failure is not None:
            raise execution.failure
        root = execution.scratch.roots[""]
        names = (str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
        return {name: (root / name).stat().st_size for name in names if name[0] != "."}
