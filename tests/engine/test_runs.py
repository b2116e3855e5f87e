"""The engine under real MPI, checked from outside."""

import hashlib
import json
import lzma
import os
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from peers import SOURCES, watcher
from support import EXAMPLES, FIXTURES, iotwin, iotwin_json, peer, refusal_of, workload

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.recording.reading import read_recording
from iotwin.running.engine import describe_engine, engine_path
from iotwin.running.execution import RunSettings
from iotwin.running.file_systems import file_system_type
from iotwin.running.results.phases import summarise_phases
from iotwin.running.results.stored import read_results
from iotwin.running.storing import run_and_store
from iotwin.support.errors import InputError, RunError
from iotwin.workload.file import read_workload
from iotwin.workload.totals import totals_json

BACK_ENDS = {
    "posix": ("api: posix", ""),
    "direct": ("direct: true", ""),
    "queued": ("depth: 4", ""),
    "stdio": ("api: stdio", ""),
    "mpiio": ("api: mpiio, hints: {romio_ds_write: disable}", ""),
    "collective": ("api: mpiio", ", collective: true"),
}


def run(tmp_path, text, binding=None, **settings):
    given = workload(text) if isinstance(text, str) else text
    if "depth" in str(text) and not describe_engine()["io_uring"]:
        pytest.skip("this kernel has no io_uring")
    if any(f.api == "hdf5" for f in given.files.values()) and not describe_engine()["hdf5"]:
        pytest.skip("the engine was built without HDF5")
    settings = RunSettings(
        {"": tmp_path / "scratch"}, **{"time_scale": 0, "stall_seconds": 30, **settings}
    )
    return run_and_store(given, binding or Binding(), settings, None)


def kept_files(results):
    root = Path(results.manifest.kept[0])
    found = (path for path in root.rglob("*") if path.is_file())
    return {str(p.relative_to(root)): p for p in found if ".iotwin" not in str(p)}


@pytest.mark.parametrize("layout", ["{}", "{size: 1}", "{groups: 2}"])
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_back_ends_agree_with_unequal_and_empty_ranks(tmp_path, back_end, layout):
    family, collective = BACK_ENDS[back_end]
    access = (
        f"{{sizes: [[4096, 3*rank], [0, rank]], start: member*40960, order: shuffled{collective}}}"
    )
    text = f"""ranks: 3
teams: {{t: {layout}}}
files: {{f: {{path: "f{{i}}", {family}}}}}
steps:
- {{by: t, phase: write, open: "f[team]", do: [write: {access}, sync: storage]}}
- barrier: all
- {{by: t, phase: read, open: "f[team]", do: [read: {access}]}}"""
    results = run(tmp_path, text, keep=True, verify=True)
    plan, counted = lower(workload(text)), results.manifest.repeats[0]
    assert totals_json(counted.totals) == totals_json(plan.totals)
    (layer,) = plan.totals
    for field in ("opens", "syncs", "padding", "collective_reads", "collective_writes"):
        assert getattr(counted.totals[layer], field) == getattr(plan.totals[layer], field)
    assert counted.verified_bytes == 2 * 9 * 4096
    sizes = {name: path.stat().st_size for name, path in kept_files(results).items()}
    assert sizes == dict(zip(plan.files[0].paths, plan.files[0].final_size.tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "binding"),
    [
        ("bursts", Binding(params={"burst": "2MiB"})),
        ("shuffled-epochs", Binding(ranks=3, params={"samples": 31})),
        ("growing-mesh", Binding(ranks=2)),
        ("crash-and-restart", Binding(ranks=3, params={"size": "3MiB"})),
    ],
)
def test_examples_count_what_was_planned_and_leave_nothing(tmp_path, name, binding):
    example = read_workload(EXAMPLES / f"{name}.yaml")
    results = run(tmp_path, example, binding)
    assert results.manifest.repeats[0].totals == lower(example, binding).totals
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_consumer_reads_only_after_all_writers_closed(tmp_path):
    text = (EXAMPLES / "cyclic-workflow.yaml").read_text().replace("iotwin: 1", "")
    results = run(tmp_path, text.replace("1MiB, 8", "1MiB, 1").replace("8MiB", "1MiB"), verify=True)
    consumers = results.rows.filter(pl.col("rank") >= 4)
    assert consumers["bytes_read"].sum() == 3 * 4 * 4 * 2**20
    assert results.rows["hits"].sum() + results.rows["misses"].sum() == 2 * 4


def test_the_format_1_fixture_runs(tmp_path):
    fixture = read_workload(FIXTURES / "workload-v1.yaml")
    counted = run(tmp_path, fixture).manifest.repeats[0]
    assert totals_json(counted.totals) == totals_json(lower(fixture).totals)
    assert counted.verified_bytes > 4 * 2**20


def test_members_take_turns_in_order(tmp_path):
    text = """ranks: 4
files: {f: {path: f}}
steps: [{turns: true, do: [{phase: p, open: f, do: [compute: (4-rank)*10ms, write: 1]}]}]"""
    rows = run(tmp_path, text, time_scale=1).rows.sort("rank")
    assert (rows["start"][1:] >= rows["end"][:-1]).all()


@pytest.mark.parametrize("modifier", ["catch_up: true", "catch_up: false"])
def test_a_loop_ends_at_its_deadline(tmp_path, modifier):
    text = f"""ranks: 2
files: {{f: {{path: "f{{i}}"}}}}
steps:
- open: f[rank]
  do:
  - for: {{k: 1e5}}
    deadline: 100ms
    {modifier}
    reached: n
    do: [write: 8, compute: 1ms+rank*19ms]
  - {{for: {{k: n}}, read: 8}}"""
    by_rank = (
        run(tmp_path, text, time_scale=1).rows.group_by("rank").agg(pl.col("reads", "writes").sum())
    )
    assert (by_rank["reads"] == by_rank["writes"]).all()
    assert 1 <= by_rank["writes"].min() <= by_rank["writes"].max() <= 101
    assert by_rank["writes"].n_unique() == 1 or modifier.endswith("false")


@pytest.mark.parametrize("transfer", ["100", "4KiB", "2MiB"])
def test_payload_neither_compresses_nor_repeats(tmp_path, transfer):
    text = f"""ranks: 2
files: {{f: {{path: "f{{i}}"}}}}
steps: [{{open: "f[rank]", do: [write: {{bytes: 12MiB, transfer: {transfer}}}]}}]"""
    data = b"".join(p.read_bytes() for p in kept_files(run(tmp_path, text, keep=True)).values())
    blocks = {hashlib.md5(data[at : at + 4096]).digest() for at in range(0, len(data), 4096)}
    assert len(blocks) == len(data) // 4096 == 6144
    sample = data[: 2**18] + data[2**21 : 2**21 + 2**18] + data[-(2**18) :]
    assert len(lzma.compress(sample, preset=1)) >= len(sample)


def test_memory_does_not_follow_operations_or_files(tmp_path):
    def peak(count):
        text = f"""ranks: 1
files: {{f: {{path: "f{{i}}"}}}}
steps:
- for: {{k: {count}}}
  do: [{{phase: p, open: "f[k]", do: [write: {{sizes: [[16, 30]]}}]}}]"""
        return run(tmp_path, text, null=True).manifest.repeats[0].peak_memory

    assert peak(200_000) < peak(20_000) + 2**21


FLIP = """import glob, os, subprocess, sys, time, h5py
engine = subprocess.Popen(sys.argv[2:], close_fds=False)
root = sys.argv[sys.argv.index("--dir") + 1]
while not glob.glob(root + "/.iotwin-published/*/0") and engine.poll() is None:
    time.sleep(0.01)
offset = 700_001
if h5py.is_hdf5(root + "/f0"):
    with h5py.File(root + "/f0") as file:
        offset += file["d"].id.get_offset()
with open(root + "/f0", "r+b") as file:
    file.seek(offset)
    byte = file.read(1)[0]
    file.seek(offset)
    file.write(bytes([byte ^ 4]))
os.makedirs(f"{root}/.iotwin-published/{sys.argv[1]}/0")
sys.exit(engine.wait())
"""


def accesses_of(back_end):
    """The family's options, and steps that write and that read 3 MiB."""
    if back_end == "hdf5":
        slab = "{name: d, count: [512, 768]}"
        return (
            "api: hdf5",
            f"define: {{name: d, shape: [512, 768]}}, write: {slab}",
            f"read: {slab}",
        )
    family, collective = BACK_ENDS[back_end]
    access = f"{{bytes: 3MiB, transfer: 12KiB{collective}}}"
    return family, f"write: {access}", f"read: {access}"


@pytest.mark.parametrize(
    "reads", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["at the end", "in a read"]
)
@pytest.mark.parametrize("back_end", [*BACK_ENDS, "hdf5"])
def test_verify_locates_one_flipped_byte(tmp_path, back_end, reads):
    """The run waits for `flipped`, which the script publishes once it has flipped the byte."""
    (tmp_path / "flip.py").write_text(FLIP)
    family, write, read = accesses_of(back_end)
    text = f"""ranks: 1
files: {{f: {{path: f0, {family}}}, flipped: {{path: flipped, origin: external}}}}
steps:
- {{open: f, publish: true, do: [{write}]}}
- {{await: flipped, wait: 60s}}"""
    text += f"\n- {{open: f, do: [{read}]}}" * reads
    marker = next(f.marker for f in lower(workload(text)).program.families if f.name == "flipped")
    wrap = [sys.executable, str(tmp_path / "flip.py"), marker]
    place = "700001 of dataset 'd'" if back_end == "hdf5" else "700001"
    with pytest.raises(RunError, match=f"rank 0.*/f0: verification failed at offset {place}: read"):
        run(tmp_path, text, verify=True, wrap=wrap, token="flip")


@pytest.mark.parametrize("back_end", ["posix", "mpiio", "hdf5"])
def test_reading_an_open_file_again_is_flagged(tmp_path, back_end):
    family, write, read = accesses_of(back_end)
    again = read.replace("{bytes", "{start: 0, bytes")
    text = f"""ranks: 1
files: {{f: {{path: f, {family}}}}}
steps:
- {{open: f, do: [{write}]}}
- {{open: f, do: [{{phase: first, do: [{read}]}}, {{phase: again, do: [{again}]}}]}}"""
    results = run(tmp_path, text)
    phases = {p.name: p for p in summarise_phases(results)}
    assert phases["again"].cached_share == 1


def test_reading_on_is_not_flagged_for_what_was_read_ahead(tmp_path):
    text = """ranks: 1
files: {f: {path: f, origin: prepared}}
steps: [{open: f, do: [{phase: first, read: 4KiB}, {phase: next, read: 4KiB}]}]"""
    rows = run(tmp_path, text).rows.filter(pl.col("reads") > 0).sort("start")
    assert rows["sampled_pages"].to_list() == [1, 0]


def test_a_phase_of_short_calls_does_not_weight_another_phases_latencies(tmp_path):
    text = """ranks: 1
files: {f: {path: f}}
steps:
- open: f
  do:
  - for: {k: 20}
    do:
    - {phase: short, write: {sizes: [[1, 500]], start: 0}}
    - {phase: long, write: {bytes: 8MiB, start: 0}}"""
    latency = run(tmp_path, text).latency.filter(phase=pl.lit("long"))
    assert latency["calls"].sum() == 20


def test_cached_reads_are_flagged_and_eviction_prevents_them(tmp_path):
    if file_system_type(tmp_path) in ("tmpfs", "overlay"):
        pytest.skip("the temporary directory is not on a plain disk")
    text = """ranks: 1
files: {f: {path: f}, input: {path: input, origin: prepared}}
steps:
- {open: f, do: [write: 2MiB]}
- {phase: warm, open: f, do: [read: all]}
- meta: {evict: f}
- {phase: cold, open: f, do: [read: all]}
- {phase: prepared, open: input, do: [read: 2MiB]}"""
    results = run(tmp_path, text)
    phases = {p.name: p for p in summarise_phases(results)}
    assert [phases[name].cached_share for name in ("warm", "cold", "prepared")] == [1, 0, 0]
    assert phases["cold"].latency["read"]["median"] > 0


def test_a_scanned_directory_is_only_read(tmp_path):
    (tmp_path / "data" / "sub").mkdir(parents=True)
    for name, size in (("a {b}", 10), ("sub/ü", 3_000_000), ("empty", 0)):
        (tmp_path / "data" / name).write_bytes(bytes(size))
    head = f"ranks: 1\nfiles: {{d: {{path: {tmp_path}/data, origin: scanned}}}}\n"
    results = run(tmp_path, head + "steps: [{for: {k: len(d)}, open: 'd[k]', do: [read: all]}]")
    assert results.manifest.repeats[0].totals["posix"].bytes_read == 3_000_010
    assert len(list((tmp_path / "data").rglob("*"))) == 4
    with pytest.raises(InputError, match="only read"):
        lower(workload(head + "steps: [meta: {unlink: d}]"))


SEEN = """iotwin: 1
ranks: 2
teams: {solo: {size: 1}}
files:
  own: {path: "own{i}"}
  input: {path: input, origin: prepared}
  text: {path: "text{i}", api: stdio}
  shared: {path: shared, api: mpiio}
steps:
- {open: input, do: [read: {sizes: [[300, 7], [0, 1]], skip: 5}]}
- {open: "own[rank]", publish: true, do: [write: {sizes: [[5000, 3], [0, 2]], seeks: 2, syncs: 1}]}
- {open: "text[rank]", do: [write: {sizes: [[9, 4], [0, 1]]}, sync: library]}
- {open: "text[rank]", do: [read: {sizes: [[9, 4], [0, 1]]}]}
- open: shared
  do: [write: {bytes: 4k, transfer: 1k, start: rank*4k, collective: true}, sync: storage]
"""


def test_strace_sees_exactly_the_planned_calls(tmp_path):
    (tmp_path / "w.yaml").write_text(SEEN)
    traced = "read,write,pread64,pwrite64,lseek,fsync"
    wrap = f"{peer('strace')} -ff -y -s0 -e trace={traced} -o {tmp_path}/trace"
    iotwin("run", "w.yaml", "--dir", "s", "--wrap", wrap, cwd=tmp_path)
    text = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    calls = re.findall(r"^p?([a-z]+)(?:64)?\(\d+<[^>]*/(?:own\d|input)>.*= (\d+)$", text, re.M)
    assert Counter(call for call in calls if call[0] != "lseek") == {
        ("read", "300"): 14,
        ("read", "0"): 2,
        ("write", "5000"): 6,
        ("write", "0"): 4,
        ("fsync", "0"): 2,
    }
    assert sum(name == "lseek" for name, _ in calls) == 4


@pytest.mark.parametrize("source", SOURCES)
def test_darshan_or_our_recorder_sees_every_call_and_none_of_our_own_files(tmp_path, source):
    # Our recorder sees the system calls beneath a stream, and not the stream's own calls.
    text = SEEN.replace(", api: stdio", "") if source == "stored" else SEEN
    (tmp_path / "w.yaml").write_text(text)
    wrap = shlex.join(watcher(source, tmp_path / "seen"))
    counted = iotwin_json("run", "w.yaml", "--dir", "s", "-o", "r", "--wrap", wrap, cwd=tmp_path)
    recording = read_recording(tmp_path / "seen")
    for layer in ("posix", "mpiio", "stdio"):
        seen = recording.driven.at(layer).totals()
        for name in ("reads", "writes", "bytes_read", "bytes_written"):
            assert getattr(seen, name) == counted["totals"][layer][name], (layer, name)
    opened = recording.driven.file[recording.driven.opens > 0].tolist()
    names = {os.path.basename(recording.files.names[file]) for file in opened}
    assert names == {"own0", "own1", "input", "text0", "text1", "shared"}


def test_the_engine_avoids_the_fortified_calls_that_darshan_cannot_see():
    imported = set(re.findall(rb"\w+", engine_path().read_bytes()))
    assert b"fread" in imported
    assert not imported & {b"__read_chk", b"__pread_chk", b"__pread64_chk", b"__fread_chk"}


def test_results_open_outside_iotwin_and_are_never_replaced_unasked(tmp_path):
    arguments = [
        "run",
        EXAMPLES / "bursts.yaml",
        "-n",
        2,
        "--set",
        "burst=1k",
        "--dir",
        "s",
        "-o",
        "r",
    ]
    printed = iotwin_json(*arguments, "--repeat", 2, cwd=tmp_path)
    assert [(p["name"], p["bytes"]) for p in printed["phases"]] == [("burst", 2048)]
    rows = pl.read_parquet(tmp_path / "r" / "rows.parquet").filter(phase=pl.lit("burst"))
    assert rows.select("repeat", "rank").sort(pl.all()).rows() == [(0, 0), (0, 1), (1, 0), (1, 1)]
    manifest = json.loads((tmp_path / "r" / "manifest.json").read_text())
    assert manifest["hosts"] and manifest["mpi"] and manifest["file_systems"][""]["type"]

    assert "already exists" in refusal_of(*arguments, cwd=tmp_path)
    iotwin(*arguments, "--force", cwd=tmp_path)
    assert len(read_results(tmp_path / "r").manifest.repeats) == 1
    (tmp_path / "r" / "notes.txt").write_text("mine")
    assert "notes.txt" in refusal_of(*arguments, "--force", cwd=tmp_path)


def test_too_little_space_is_refused_before_any_io(tmp_path):
    with pytest.raises(InputError, match="not enough space"):
        run(tmp_path, "ranks: 1\nfiles: {f: {path: f}}\nsteps: [{open: f, do: [write: 900TB]}]")
    assert not (tmp_path / "scratch").exists()


@pytest.mark.slow
@pytest.mark.parametrize("back_end", ["direct", "queued", "stdio", "collective", "hdf5"])
def test_transfers_over_2_gib(tmp_path, back_end):
    """One for each library. Plain calls are split as the direct and collective ones are."""
    size = 2**31 + 2**20
    family, collective = BACK_ENDS.get(
        back_end, ("api: hdf5, hints: {romio_ds_write: disable}", "")
    )
    access, define = f"{{bytes: {size}{collective}}}", ""
    if back_end == "hdf5":
        access, define = (
            f"{{name: d, count: [{size}]}}",
            f"define: {{name: d, type: u8, shape: [{size}]}}, ",
        )
    text = f"""ranks: 1
files: {{f: {{path: f, {family.replace("4", "2")}}}}}
steps: [{{open: f, do: [{define}write: {access}, read: {access}]}}]"""
    counted = run(tmp_path, text, verify=True).manifest.repeats[0]
    assert totals_json(counted.totals) == totals_json(lower(workload(text)).totals)
    assert counted.verified_bytes == 2 * size


@pytest.mark.parametrize(
    ("amount", "expected"),
    [
        ("64MiB", 2**26),
        ("{bytes: 32MiB, per: rank}", 2**26),
        ("1%", os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 100),
    ],
)
def test_memory_is_held_and_recorded(tmp_path, amount, expected):
    text = f"ranks: 2\nhold_memory: {amount}\nsteps: [compute: 1ms]"
    (repeat,) = run(tmp_path, text).manifest.repeats
    assert repeat.held_memory == [pytest.approx(expected, abs=16)]
    assert repeat.peak_memory > expected / 2


def test_more_memory_than_a_node_has_is_refused(tmp_path):
    with pytest.raises(RunError, match=r"'hold_memory' \d+ MiB, but it has"):
        run(tmp_path, "ranks: 2\nhold_memory: {percent: 60, per: rank}\nsteps: []")


def test_the_engines_start_stands_for_compute_up_to_the_startup(tmp_path):
    steps = "steps: [{phase: start, do: [compute: 300ms]}]"
    results = run(tmp_path, f"ranks: 1\nstartup: 5ms\n{steps}", time_scale=1)
    assert results.manifest.repeats[0].seconds >= 0.3
    assert results.rows["start"].min() >= 0.005


def test_each_thread_has_a_queue_of_its_own(tmp_path):
    text = """ranks: 1
verify: true
files: {f: {path: "f{i}", depth: 4}}
steps:
- for: {k: 6}
  do: [{spawn: t, workers: 2, do: [{open: "f[k]", do: [write: {bytes: 64k, transfer: 4k}]}]}]
- join: t
- {for: {k: 6}, open: "f[k]", do: [read: {bytes: 64k, transfer: 4k}]}
"""
    totals = run(tmp_path, text).manifest.repeats[0].totals["posix"]
    assert totals.writes == totals.reads == 6 * 16
