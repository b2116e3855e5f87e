"""Runs a Workload and keeps its files, to look at them from outside."""

import h5py

from iotwin.plan.plan import lower
from iotwin.running.execution import RunSettings, execute


def run_and_keep(workload, folder, **settings):
    """The directory that holds the run's files."""
    folder.mkdir(exist_ok=True)
    settings = RunSettings({"": folder}, **{"time_scale": 0, "keep": True} | settings)
    execution = execute(lower(workload), settings, folder)
    assert execution.failure is None, execution.failure
    return execution.scratch.roots[""]


def sizes_in(root):
    return {path.name: path.stat().st_size for path in sorted(root.glob("[!.]*"))}


def datasets_of(path):
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = (item.shape, item.dtype.str)

    with h5py.File(path) as file:
        file.visititems(note)
    return found
