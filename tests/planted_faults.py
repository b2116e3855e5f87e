"""Workloads with one fault each, and their recording."""

from peers import SOURCES, watcher
from support import workload

from iotwin.plan.declarations import Binding
from iotwin.running.execution import RunSettings
from iotwin.running.storing import run_and_store


def own_files(*steps, ranks=2, file=""):
    body = "".join(f"\n  - {step}" for step in steps)
    return f"""
ranks: {ranks}
files: {{f: {{path: "f{{i}}"{file}}}}}
steps:
- open: f[rank]
  do:{body}"""


def shared_file(step, api):
    return f"""
ranks: 4
files: {{f: {{path: f, api: {api}}}}}
steps:
- open: f
  do:
  - {step}"""


PREPARED = ", origin: prepared"
PLANTED = {
    "small_requests": own_files("write: {bytes: 32MiB, transfer: 128}"),
    "frequent_sync": own_files("write: {bytes: 64MiB, transfer: 64KiB, syncs: 1024}"),
    "random_access": own_files(
        "read: {bytes: 64MiB, transfer: 4KiB, order: shuffled}", file=PREPARED
    ),
    "misaligned": own_files(
        "write: {sizes: [[64KiB, 1500]], start: 1000, skip: 64KiB}",
        file=PREPARED + ", size: 190MiB",
    ),
    "redundant_reads": own_files(
        "read: {bytes: 1GiB, transfer: 1MiB, wrap: 16MiB}", file=PREPARED + ", direct: true"
    ),
    "independent_io": shared_file(
        "write: {sizes: [[256, 50000]], start: rank*256, stride: ranks*256}", "mpiio"
    ),
    "write_sharing": shared_file(
        "write: {sizes: [[1000, 50000]], start: rank*1000, stride: ranks*1000}", "posix"
    ),
    "rank_imbalance": own_files(
        "write: {bytes: '400MiB if rank == 0 else 4MiB', transfer: 4MiB}", "sync: storage", ranks=4
    ),
    "metadata": """
ranks: 2
files: {f: {path: "f{i}"}}
steps:
- for: {j: 10000}
  open: f[rank*10000 + j]
  do:
  - write: 100""",
    "cached_reads": own_files(
        "write: {bytes: 16MiB, transfer: 4MiB}",
        "sync: storage",
        "read: {bytes: 16MiB, transfer: 4MiB, start: 0}",
    ),
}
HEALTHY = own_files("write: {bytes: 64MiB, transfer: 4MiB}", "sync: storage")


def record(source, log, scratch, environment=(), roots=None):
    """Runs a Workload, or its text, under Darshan, or else our recorder. The record is `log`."""
    wrap = watcher(SOURCES[-1], log, environment)
    settings = RunSettings({"": scratch} | (roots or {}), time_scale=0, wrap=wrap)
    loaded = workload(source) if isinstance(source, str) else source
    return run_and_store(loaded, Binding(), settings, None)
