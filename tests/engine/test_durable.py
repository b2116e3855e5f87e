"""A durable run, judged by the kernel's own counts of what went to the disk and came from it."""

from pathlib import Path

import pytest
from support import iotwin, iotwin_json, peer, workload

from iotwin.plan.declarations import Binding
from iotwin.running.engine import describe_engine
from iotwin.running.execution import RunSettings
from iotwin.running.file_systems import file_system_type
from iotwin.running.results.phases import summarise_phases
from iotwin.running.storing import run_and_store
from iotwin.running.workloads import load_workload

SLOW = pytest.mark.slow
# Each phase lets the cache serve it in another way. The file stays open through most of them.
BYTES = """ranks: 2
files:
  f: {path: f, FAMILY}
  old: {path: old, FAMILY}
  new: {path: new, FAMILY}
  input: {path: input, origin: prepared, FAMILY}
steps:
- open: f
  do:
  - {phase: write, write: {bytes: 2MiB, start: rank*2MiB, transfer: 12KiB, HOW}}
  - barrier: all
  - {phase: read back, read: {bytes: 2MiB, start: rank*2MiB, transfer: 12KiB, HOW}}
  - barrier: all
  - {phase: reread, read: {bytes: 4MiB, start: rank*2MiB, transfer: 100KiB, wrap: 500KiB, HOW}}
  - barrier: all
  - {phase: both read all, read: {bytes: 4MiB, start: 0, transfer: 1KiB*SHARED}}
  - barrier: all
  - {phase: overwrite, write: {bytes: 4MiB, start: rank*2MiB, transfer: 256KiB, wrap: 1MiB, HOW}}
  - barrier: all
  - phase: write and read
    for: {k: 2}
    do:
    - write: {bytes: 1MiB, start: rank*2MiB, HOW}
    - read: {bytes: 1MiB, start: rank*2MiB, HOW}
- phase: rename and unlink
  open: old
  do:
  - barrier: all
  - {by: first, do: [meta: {rename: old, to: new}, meta: {unlink: new}]}
  - write: {bytes: 2MiB, start: rank*2MiB, HOW}
- {phase: reopen, for: {k: 3}, do: [{open: input, do: [read: {bytes: 1MiB, start: rank*1MiB}]}]}
teams: {first: {where: rank == 0}}
"""
ARRAYS = """ranks: 2
files: {f: {path: "f{i}", api: API}}
teams: {t: {size: SIZE}}
steps:
- by: t
  open: f[rank // SIZE]
  do:
  - define: {name: d, shape: [1024, 1024]CHUNKS}
  - phase: write
    for: {k: 3}
    do: [write: {name: d, start: [rank*512, 0], count: [512, 1024], collective: TOGETHER}]
  - phase: read
    for: {k: 3}
    do: [read: {name: d, start: [rank*512, 0], count: [512, 1024], collective: TOGETHER}]
"""
THREADS = """ranks: 1
files: {f: {path: f}}
steps:
- open: f
  do:
  - phase: write
    do: [{spawn: w, workers: 4, do: [write: {bytes: 1MiB, start: 0, transfer: 256KiB}]}, join: w]
  - phase: read
    do: [{spawn: r, workers: 4, do: [read: {bytes: 1MiB, start: 0, transfer: 64KiB}]}, join: r]
"""


@pytest.fixture
def disk(tmp_path):
    if file_system_type(tmp_path) not in ("ext4", "xfs"):
        pytest.skip("the kernel counts no traffic of the temporary directory's file system")
    return tmp_path


def run(directory, text, *, durable, **words):
    for word, meaning in words.items():
        text = text.replace(word, meaning)
    settings = RunSettings({"": directory}, durable=durable, stall_seconds=30)
    return run_and_store(workload(text), Binding(), settings, None)


def served_by_cache(results):
    return {
        name
        for name, phase in results.observations[0].phases.items()
        if phase.fetched < 0.98 * phase.read
        or phase.stored < 0.98 * phase.written
        or phase.unsynced
    }


@pytest.mark.parametrize(
    ("family", "how"),
    [
        ("api: posix", ""),
        ("api: stdio", ""),
        ("api: mpiio", "collective: true"),
        pytest.param("api: mpiio", "", marks=SLOW),
        pytest.param("api: mpiio", "nonblocking: true", marks=SLOW),
        pytest.param("api: posix", "order: shuffled", marks=SLOW),
    ],
)
def test_every_byte_reaches_the_disk_or_comes_from_it(disk, family, how):
    text = BYTES
    if "nonblocking" in how:
        # Calls that are under way together on the same bytes cannot be kept apart.
        text = "\n".join(line for line in text.splitlines() if "wrap" not in line)
        text = text.replace("    - read:", "    - complete: f\n    - read:")
    results = run(disk, text, durable=True, FAMILY=family, HOW=how, SHARED="64")
    assert served_by_cache(results) == set()
    assert results.broken_rules == []


def test_without_it_the_cache_serves_each_of_those_phases(disk):
    results = run(disk, BYTES, durable=False, FAMILY="api: posix", HOW="", SHARED="1")
    assert served_by_cache(results) == {phase.name for phase in summarise_phases(results)}
    assert [rule.partition(":")[0] for rule in results.broken_rules] == ["uncached"] * 2


@pytest.mark.parametrize(
    ("api", "size", "chunks"),
    [
        ("hdf5", "1", ", chunks: [128, 128]"),
        pytest.param("hdf5", "2", "", marks=SLOW),
        pytest.param("pnetcdf", "2", "", marks=SLOW),
    ],
)
def test_so_does_every_element_of_an_array(disk, api, size, chunks):
    if not describe_engine()[api]:
        pytest.skip(f"the engine was built without {api}")
    words = {"API": api, "SIZE": size, "CHUNKS": chunks, "TOGETHER": str(size == "2").lower()}
    assert served_by_cache(run(disk, ARRAYS, durable=True, **words)) == set()


def test_threads_do_not_serve_each_other(disk):
    assert served_by_cache(run(disk, THREADS, durable=True)) == set()


def test_only_a_sync_that_reaches_storage_after_the_writes_counts(disk):
    text = """ranks: 1
files: {s: {path: s, api: stdio}, f: {path: "f{i}"}, in: {path: in, origin: prepared}}
steps:
- {phase: flushed, open: s, do: [write: 2MiB, sync: library]}
- {phase: synced first, open: "f[0]", do: [write: 1, sync: storage, write: 2MiB]}
- {phase: synced, open: "f[1]", do: [write: 2MiB, sync: data]}
- {phase: reopened, do: [{open: "f[2]", do: [write: 2MiB]}, {open: "f[2]", do: [sync: data]}]}
- {phase: tiny, open: "f[3]", do: [write: 120, read: 120]}
- {phase: reread, open: in, do: [read: {bytes: 20MiB, transfer: 1MiB, wrap: 2MiB}]}"""
    results = run(disk, text, durable=False)
    phases, uses = {p.name: p for p in summarise_phases(results)}, results.cache_use
    assert [name for name in phases if phases[name].synced] == ["synced", "reopened"]
    assert [name for name in uses if uses[name].has_unstored_writes] == ["flushed", "synced first"]
    assert [name for name in uses if uses[name].has_cached_reads] == ["reread"]
    assert phases["reread"].cached_share == pytest.approx(0.9, abs=0.01)
    # This serves where the kernel counts nothing.
    assert uses["reread"].traffic.reread == 18 * 2**20


def test_a_producer_can_evict_what_its_consumer_reads(disk):
    preset = load_workload("producer-consumer", ranks=2, params={"size": "2MiB", "evict": True})
    results = run_and_store(*preset, RunSettings({"": disk}), None)
    assert results.cache_use["consume"].cached_share == 0


def test_looking_at_the_cache_costs_no_reported_time(tmp_path):
    """strace makes each look take a quarter of a second."""
    text = """ranks: 1
files: {f: {path: "f{i}", origin: prepared}}
steps:
- phase: read
  for: {k: 3}
  do: [{open: "f[k]", do: [read: {bytes: 8k, wrap: 4k, transfer: 4k}]}]"""
    slowing = ["-e", "trace=mincore", "-e", "inject=mincore:delay_exit=250000"]
    wrap = [str(peer("strace")), "--seccomp-bpf", "-fo", str(tmp_path / "calls"), *slowing]
    results = run_and_store(workload(text), Binding(), RunSettings({"": tmp_path}, wrap=wrap), None)
    assert (tmp_path / "calls").read_text().count("DELAYED") >= 6
    (phase,), (repeat,) = summarise_phases(results), results.observations
    # Counted, the five looks after the first would add over a second to each.
    assert 0 < results.rows["read_seconds"].sum() <= phase.seconds <= repeat.seconds < 1


def test_memory_is_never_valid_and_the_platform_says_why(tmp_path):
    if file_system_type(Path("/dev/shm")) != "tmpfs":
        pytest.skip("there is no tmpfs")
    (source := tmp_path / "w.yaml").write_text("iotwin: 1\n" + THREADS)
    words = "--dir", "/dev/shm", "--durable", "--rule", "memory_full=80%", "-o", tmp_path / "r"
    data = iotwin_json("run", source, *words)
    assert (data["validity"], data["durable"]) == ("invalid", True)
    assert [rule.partition(":")[0] for rule in data["broken_rules"]] == ["uncached", "memory_full"]
    (mount,), (node,) = data["platform"]["mounts"], data["platform"]["nodes"]
    assert (mount["point"], mount["type"]) == ("/dev/shm", "tmpfs") and "rw" in mount["options"]
    assert f"MemTotal: {node['memory'] // 1024} kB" in " ".join(
        Path("/proc/meminfo").read_text().split()
    )
    assert data["platform"]["libraries"]["mpi"] == describe_engine()["mpi"]
    assert "invalid, by the rule memory_full" in iotwin("report", tmp_path / "r").stdout
