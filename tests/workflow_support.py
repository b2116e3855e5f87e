"""What the tests of workflows share."""

from pathlib import Path

from iotwin.features.importing import ImportOptions, import_workload
from iotwin.running.execution import RunSettings
from iotwin.running.runs import run_workload
from iotwin.running.workloads import load_workload


def imported(*words, ranks=None, seed=None, **params):
    options = ImportOptions(ranks, {name: str(value) for name, value in params.items()}, seed)
    return import_workload(list(map(str, words)), options)


def imported_text(folder, text, **options):
    path = folder / "input"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return imported(path, **options)


def attempt(
    source, folder, *, ranks=None, seed=None, params=None, repeat=1, roots=None, **settings
):
    """Runs below folder/scratch, without compute gaps; gives the results and the failure."""
    workload, binding = load_workload(source, ranks=ranks, params=params, seed=seed)
    directories = {"": folder / "scratch", **(roots or {})}
    chosen = RunSettings(directories, **{"time_scale": 0} | settings)
    return run_workload(workload, binding, chosen, folder, repeat=repeat)


def run(source, folder, **options):
    results, failure = attempt(source, folder, **options)
    assert failure is None, failure
    return results


def moved(results):
    """Bytes read and written, over all layers."""
    layers = results.manifest.repeats[0].totals.values()
    return sum(t.bytes_read for t in layers), sum(t.bytes_written for t in layers)


def sizes_below(directory):
    """Of the data files in the run directories there."""
    return {
        str(Path(*path.relative_to(directory).parts[1:])): path.stat().st_size
        for path in directory.rglob("*")
        if path.is_file() and not path.relative_to(directory).parts[1].startswith(".iotwin")
    }
