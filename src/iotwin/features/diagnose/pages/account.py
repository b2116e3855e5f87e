"""Where the slowest rank's I/O time went, as two tables."""

from iotwin.features.diagnose.account import LayerAccount
from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.job import Diagnosis
from iotwin.features.diagnose.layers import PLAIN_COPY_RATE, PLAIN_RATE
from iotwin.page.blocks import Block, Section, Table
from iotwin.support.units import format_rate, format_seconds
from iotwin.workload.backends import LAYER_TITLES

_CALLS = {"data": "reads and writes", "metadata": "opens, closes and stats", "all": "calls"}
_CAUSES = {
    "findings": "Findings",
    "streaming": "Plain streaming",
    "minor": "Minor causes",
    "unexplained": "Unexplained",
}


def place_of(line: LayerAccount) -> str:
    return f"{LAYER_TITLES[line.layer]} {_CALLS[line.calls]}"


def account_section(job: Diagnosis, activity: Activity) -> Section:
    def cell(seconds: float) -> str:
        return format_seconds(seconds) if seconds > 1e-4 * job.io_seconds else "-"

    names = ("seconds", *_CAUSES)
    shown = [line for line in job.layers if cell(line.seconds) != "-"]
    rows = [[place_of(line), *(cell(getattr(line, n)) for n in names)] for line in shown]
    rows.append(["All", *(cell(sum(getattr(line, n) for line in job.layers)) for n in names)])
    blocks: list[Block] = [
        Table(("Layer", "Time", *_CAUSES.values()), rows),
        "This is the slowest rank's time. A layer's time leaves out the layers beneath it. "
        "Plain streaming is the time that the bytes asked for may take on ordinary storage, at "
        f"{format_rate(PLAIN_RATE)} for each rank and target, and "
        f"{format_rate(PLAIN_COPY_RATE)} inside a library. Minor causes are known, but their "
        "remedies would gain little. Unexplained is whatever those three columns leave.",
    ]
    if len(job.faults) > 1:
        shares = (f"{f.kind} {format_seconds(f.seconds_explained)}" for f in job.faults)
        blocks.append(
            f"With no second counted twice, the findings explain this much: {', '.join(shares)}."
        )
    if job.unexplained_seconds > 0.1 * job.io_seconds:
        line = max(job.layers, key=lambda layer: layer.unexplained)
        blocks.append(
            f"The largest unexplained part lies in {place_of(line)}. {_lead(line, activity)}"
        )
    return Section("Where the time went", blocks)


def _lead(line: LayerAccount, activity: Activity) -> str:
    """What the log cannot show, and how to find out."""
    if line.layer == "hdf5":
        return (
            "It may be compression, conversion of types or waiting for other ranks. 'iotwin trace' "
            "times each of HDF5's calls."
        )
    if line.layer == "pnetcdf":
        return "It may be conversion of types, sorting of requests or waiting for other ranks."
    if line.calls == "metadata":
        if line.layer == "mpiio":
            return (
                "MPI-IO's opens, views and closes are collective, so they wait for the last rank."
            )
        return (
            "They took longer than their number explains, as on a busy metadata server or a pipe."
        )
    if line.layer == "mpiio" and activity.beneath[2].any():
        lead = "It may be waiting for locks, or for POSIX calls that the log does not show."
        on_nfs = any(file.mount.type.startswith("nfs") for file in activity.files)
        return lead + " On NFS, ROMIO locks each range, and unlocking flushes the data." * on_nfs
    return (
        "Storage was slower than the pattern of calls explains, so it may be slow or busy with "
        "other jobs. Run the job's twin at another time, or test the storage with 'iotwin study'."
    )
