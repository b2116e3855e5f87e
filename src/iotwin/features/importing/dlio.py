"""The workload files of the DLIO benchmark."""

import re
from pathlib import Path

from iotwin.features.importing import FileImporter, ImportOptions
from iotwin.workload.model import Workload


def _is_dlio(text: str) -> bool:
    """Two of its sections, and not the key of a Workload."""
    keys = set(re.findall(r"^[\"']?(\w+)[\"']? *:", text, re.MULTILINE))
    sections = {"framework", "workflow", "dataset", "reader", "train", "checkpoint", "model"}
    return len(keys & sections) > 1 and "iotwin" not in keys


def _convert(path: Path, text: str, options: ImportOptions) -> Workload:
    from iotwin.generate.presets import build_with
    from iotwin.generate.training.dlio import read_dlio
    from iotwin.running.workloads import measure_files

    preset, given, seed, notes = read_dlio(text, str(path), options.params)
    seed = seed if options.seed is None else options.seed
    made = build_with(preset, given, ranks=options.ranks, seed=seed, measure_files=measure_files)
    return made.but(notes=notes).located(made.source)


IMPORTERS = [FileImporter("a DLIO workload", _is_dlio, _convert, order=-2)]
