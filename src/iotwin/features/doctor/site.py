"""What the nodes, the storage and the Darshan of a site can do, found by trying them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from iotwin.features.doctor.check import PATIENCE_SECONDS, Check, failed
from iotwin.plan.plan import lower
from iotwin.recording.reading import read_recording
from iotwin.running.execution import Execution, RunSettings, execute, probe_nodes
from iotwin.running.file_systems import file_system_type, nearest_existing
from iotwin.running.launcher import Launcher, allocated_node_count
from iotwin.running.placement.layout import Layout, Placement
from iotwin.running.placement.lustre import active_targets
from iotwin.running.placement.placer import can_stripe
from iotwin.running.workspace import records_directory
from iotwin.support.errors import IotwinError, RunError
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import INDEX, RANK, RANKS
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import BARRIER
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import template

_BYTES = 4096
# No file system's usual default, so that a request that is ignored shows.
_LAYOUT = Layout(2, 2 * 2**20)


def check_site(launcher: Launcher, directory: Path) -> Iterator[Check]:
    settings = RunSettings({"": directory}, launcher, stall_seconds=PATIENCE_SECONDS)
    yield from _across_nodes(settings)

    kind = file_system_type(directory)
    if not can_stripe(directory):
        remedy = "Only striping needs a --dir on Lustre, CephFS or BeeGFS."
        yield Check("layout", False, f"not tried, since {kind} has no stripes to set", remedy)
    else:
        remedy = "Runs work without it, on the directory's own layout."
        yield _tried("layout", lambda: f"on {kind}, {_layout(settings)}", remedy)
        if kind == "lustre":
            yield _tried("target", lambda: _first_target(settings), remedy)

    remedy = "To record logs, load your site's darshan module, or build it with your MPI."
    if runtime := _darshan_runtime():
        yield _tried("darshan_runtime", lambda: _under_darshan(runtime, settings), remedy)
    else:
        yield Check("darshan_runtime", False, "not found", remedy)


def _tried(name: str, trial: Callable[[], str], remedy: str, *, required: bool = False) -> Check:
    try:
        return Check(name, True, trial(), required=required)
    except IotwinError as error:
        return failed(name, error, remedy, required=required)


def _exchange(ranks: int, settings: RunSettings) -> Execution:
    """Each rank writes a file, and reads that of the next."""
    builder = Builder()
    builder.ranks = ranks
    file = builder.family("trial", FileFamily(path=template("trial.", INDEX)))
    access = Access(bytes=_BYTES)
    writing = Step(open=file[RANK], do=[Step(write=access)])
    builder.add(writing, BARRIER, Step(open=file[(RANK + 1) % RANKS], do=[Step(read=access)]))
    plan = lower(builder.build("trial run"))
    return execute(plan, settings, settings.launcher.workspace()).checked()


def _across_nodes(settings: RunSettings) -> Iterator[Check]:
    nodes = allocated_node_count() or 1
    if nodes == 1:
        remedy = "Run doctor in an allocation of two or more nodes."
        yield Check("nodes", False, "several nodes, and what they share, were not tried", remedy)
        return
    settings = replace(settings, launcher=replace(settings.launcher, ranks_per_node=1), verify=True)

    def spread() -> str:
        found = len(set(probe_nodes(nodes, settings, settings.launcher.workspace())))
        if found != nodes:
            raise RunError(f"the launcher reached {found} of the allocation's {nodes} nodes")
        return f"a rank started on each of {nodes} nodes"

    def shared() -> str:
        _exchange(nodes, settings)
        return f"each of {nodes} nodes read back the file that another wrote"

    remedy = "Give --launcher the command that starts MPI jobs across nodes here."
    yield (reached := _tried("nodes", spread, remedy, required=True))
    if reached.ok:
        remedy = "All nodes must reach --dir and the working directory."
        yield _tried("shared_directory", shared, remedy, required=True)


def _layout(settings: RunSettings) -> str:
    """A run reads back the layout that it asked for, and refuses any other."""
    _exchange(2, replace(settings, placement=Placement(_LAYOUT.stripes, _LAYOUT.stripe_size)))
    return f"{_LAYOUT} was set and read back"


def _first_target(settings: RunSettings) -> str:
    targets = active_targets(nearest_existing(settings.directories[""].absolute()))
    if not targets:
        raise RunError("'lfs osts' lists no active target")
    _exchange(2, replace(settings, placement=Placement(stripes=1, targets=targets[:1])))
    return f"files were put on OST {targets[0]}, one of {len(targets)}, and found there"


def _darshan_runtime() -> Path | None:
    preloaded = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    folders += [os.path.join(folder, os.pardir, "lib") for folder in os.get_exec_path()]
    libraries = [Path(path) for path in preloaded if "libdarshan." in path]
    libraries += [Path(folder, "libdarshan.so") for folder in folders if folder]
    return next((Path(os.path.abspath(p)) for p in libraries if os.path.isfile(p)), None)


def _under_darshan(runtime: Path, settings: RunSettings) -> str:
    with records_directory(settings.launcher.workspace()) as records:
        log = records / "trial.darshan"
        wrap = ["env", f"LD_PRELOAD={runtime}", f"DARSHAN_LOGFILE={log}"]
        _exchange(2, replace(settings, wrap=wrap, shows_wrapped_output=False))
        if not log.exists():
            raise RunError("it was preloaded, but wrote no log", place=runtime)
        recording = read_recording(log)
        usage = recording.driven
        is_own = ["/trial." in recording.files.names[file] for file in usage.file.tolist()]
        seen, moved = int(usage.bytes[is_own].sum()), 4 * _BYTES
    if seen != moved:
        raise RunError(f"its log shows {seen:,} of the {moved:,} bytes moved", place=runtime)
    return f"{runtime} logged every byte of a run"
