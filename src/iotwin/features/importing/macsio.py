"""MACSio's command line."""

from collections.abc import Sequence

from iotwin.features.importing import ImportOptions, ToolImporter
from iotwin.support.errors import InputError
from iotwin.workload.model import MAX_RANKS, Workload


def _convert(words: Sequence[str], options: ImportOptions) -> Workload:
    from iotwin.generate.macsio.importing import macsio_workload
    from iotwin.generate.presets.preset import Request
    from iotwin.running.workloads import measure_files

    for name in options.params:
        raise InputError(f"no parameter '{name}'", place="--set", remedy="Use MACSio's flags.")
    ranks = 4 if options.ranks is None else options.ranks
    if not 1 <= ranks <= MAX_RANKS:
        raise InputError(f"the number of ranks must be from 1 to {MAX_RANKS:,}", place="-n")
    seed = 1 if options.seed is None else options.seed
    return macsio_workload(words, Request(ranks, seed, measure_files))


IMPORTERS = [ToolImporter(("macsio",), _convert)]
