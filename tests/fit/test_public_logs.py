"""Twins of real logs, against totals that were computed without iotwin."""

import random
import re
from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from support import ROOT, peer, shared
from twins import DEMO_LOG, PUBLIC, moved, public_logs, public_path, run, twin_of, twin_text

from iotwin.features.compare.command import compare
from iotwin.features.kit.command import make_kit
from iotwin.features.replicate.command import replicate
from iotwin.plan.plan import lower
from iotwin.recording.readers.darshan import STANDARD_STREAMS, read_log
from iotwin.recording.readers.darshan.recording import recording_of
from iotwin.recording.reading import read_recording
from iotwin.workload.file import parse_workload
from iotwin.workload.totals import size_bin, totals_json

RUNNABLE = [
    name for name, entry in PUBLIC.items() if entry["ranks"] <= 32 and 0 < moved(entry) <= 3e9
]
VARIED_DOZEN = (
    *("ior-POSIX", "ior-HDF5", "ior-PNETCDF", "shane_macsio", "ppc64-3.1.4", "x86_64-3.0.0"),
    *("hdf5_diagonal_write_half_flush", "treddy_h5d_no_h5f", "sample-dxt-simple"),
    *("pydarshan/dxt.", "laytonjb_test1", "id2110365"),
)
LIGHT = [name for name in PUBLIC if not re.search("openpmd|dlio|release_logs|badost|_stdio", name)]
TRACED = ("treddy_h5d_no_h5f", "ior_hdf5_example", "ppc64-3.1.4")


@pytest.mark.parametrize("name", public_logs(PUBLIC, [*LIGHT, "ppc64", "x86_64-3.0"]))
def test_totals_are_exact_and_compute_fits_beside_the_slowest_ranks_io(name):
    recording = read_recording(shared("darshan") / name, single_calls=True)
    plan = lower(parse_workload(twin_text(recording)))
    assert (plan.ranks, totals_json(plan.totals)) == (PUBLIC[name]["ranks"], PUBLIC[name]["totals"])
    assert not plan.uncertain
    # A twin's times are rounded to three digits.
    left = max(recording.job.run_time - recording.slowest_seconds / recording.calls.workers, 0)
    assert plan.compute_seconds <= 1.005 * left + 0.002


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, entry in PUBLIC.items() if moved(entry)])
def test_the_twin_passes_compare(name):
    path = shared("darshan") / name
    assert not compare(path, twin_of(path)).having("differs")


@pytest.mark.parametrize("name", public_logs(RUNNABLE, VARIED_DOZEN))
def test_a_run_counts_the_same(name, tmp_path):
    workload = twin_of(shared("darshan") / name)
    totals = run(workload, tmp_path).manifest.repeats[0].totals
    assert totals_json(totals) == PUBLIC[name]["totals"]
    # A stream that had to seek by itself would show here.
    assert totals == lower(workload).totals


@pytest.mark.parametrize(
    "name",
    public_logs(
        [
            name
            for name in RUNNABLE
            if not any(PUBLIC[name]["totals"][layer]["files"] for layer in ("mpiio", "stdio"))
        ],
        ["treddy_h5d_no_h5f"],
    ),
)
def test_strace_sees_the_same_calls(name, tmp_path):
    calls = "read,write,pread64,pwrite64,readv,writev,preadv,pwritev"
    wrap = [peer("strace"), "-ff", "-y", "-s0", "-e", f"trace={calls}", "-o", f"{tmp_path}/trace"]
    (tmp_path / "data").mkdir()
    run(twin_of(shared("darshan") / name), tmp_path / "data", wrap=wrap)
    text = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    seen = re.findall(r"^p?(read|write)\w*\(\d+<[^>]*posix_\w+\.\d+>.* = (\d+)$", text, re.M)
    expected = PUBLIC[name]["totals"]["posix"]
    for direction, total in (("read", "bytes_read"), ("write", "bytes_written")):
        sizes = [int(size) for call, size in seen if call == direction]
        bins = Counter(map(size_bin, sizes))
        assert sum(sizes) == expected[total]
        assert [bins[at] for at in range(10)] == expected[f"{direction}_histogram"]


@pytest.mark.parametrize("part", ["sample-goodost", "skew-autobench-ior", "skew-app"])
def test_twins_of_regular_jobs_are_small(part):
    assert len(twin_text(read_recording(public_path(part)))) < 20_000


@pytest.mark.parametrize(
    ("part", "said"),
    [
        ("empty_log", "no I/O"),
        ("ior-DFS", "DAOS is not supported"),
        ("imbalanced-io", "POSIX module is partial"),
        ("partial_data_dxt", "DXT trace is partial"),
    ],
)
def test_what_is_missing_is_said(part, said):
    assert said in " ".join(twin_of(public_path(part)).notes)


def test_the_logs_of_one_job_make_one_twin():
    entries = [entry for name, entry in PUBLIC.items() if "dlio_logs" in name]
    plan = replicate([shared("darshan/dlio_logs")]).plan
    assert plan.ranks == len(entries) == 24
    for field in ("bytes_read", "bytes_written", "reads", "writes"):
        expected = sum(entry["totals"]["posix"][field] for entry in entries)
        assert totals_json(plan.totals)["posix"][field] == expected
    # The processes read the same files, which the twin must not multiply.
    assert plan.totals["posix"].files < sum(e["totals"]["posix"]["files"] for e in entries) / 2


def disguised(log):
    """The log with other names, ids, hosts and dates, and its records in another order."""
    generator = random.Random(1)
    ids, new_words = {kept: kept for kept in (0, *STANDARD_STREAMS)}, {".": ".", "..": ".."}

    def new_id(old):
        return ids.setdefault(old, generator.getrandbits(64))

    def new_path(path):
        parts = path.split("/")
        return "/".join(
            part and new_words.setdefault(part, f"{generator.random()}") for part in parts
        )

    def shuffled(records):
        words = records.words.copy()
        hashes = words.view(np.uint64)
        at = {"POSIX": [0, records.columns.get("RENAMED_FROM")], "H5D": [0, 2]}
        for column in at.get(records.module, [0]):
            hashes[:, column] = np.array(list(map(new_id, hashes[:, column].tolist())), np.uint64)
        return replace(records, words=words[generator.sample(range(len(words)), len(words))])

    return replace(
        log,
        job=replace(log.job, job_id=7, user_id=8, command="other", metadata={}),
        names={new_id(old): new_path(name) for old, name in log.names.items()},
        mounts=tuple((new_path(path), "other") for path, _ in log.mounts),
        layouts={},
        traces={
            layer: [replace(t, file_id=new_id(t.file_id), host="other") for t in reversed(traces)]
            for layer, traces in log.traces.items()
        },
        **{
            layer: shuffled(getattr(log, layer))
            for layer in ("posix", "mpiio", "stdio", "h5f", "h5d")
        },
    )


def words_in(content):
    return set(re.findall(rb"[A-Za-z0-9]+", content))


def kit_of(text, path):
    path.write_text(text)
    make_kit(path, path.with_name("kit"))
    files = (file for file in path.with_name("kit").rglob("*") if file.is_file())
    return b"\n".join(file.name.encode() + b"\n" + file.read_bytes() for file in files)


@pytest.fixture(scope="module")
def own_words(tmp_path_factory):
    """What any twin or kit may say, such as "read", without digits."""
    kit = kit_of(twin_text(read_recording(DEMO_LOG)), tmp_path_factory.mktemp("demo") / "twin.yaml")
    folders = (ROOT / "src/iotwin" / name for name in ("fit", "recording/readers/darshan/calls"))
    code = b"".join(path.read_bytes() for folder in folders for path in folder.glob("*.py"))
    return set(re.findall(rb"[A-Za-z]+", kit + code))


def marks_of(log, content, own_words):
    """The log's distinctive words and record ids that are found in the content."""
    hosts = {trace.host for traces in log.traces.values() for trace in traces}
    texts = [*log.names.values(), *hosts, *map(str, (log.job.command, log.path.name, log.mounts))]
    ids = [record for record in log.names if record >= 10**12]
    texts += [f"{record} {record:x}" for record in ids]

    def is_distinctive(word):
        letters = re.findall(rb"[A-Za-z]+", word)
        return len(word) > 12 or (len(word) > 3 and not own_words.issuperset(letters))

    common = words_in(" ".join(texts).encode(errors="replace")) & words_in(content)
    marks = {word for word in common - own_words if is_distinctive(word)}
    for start in range(8):
        numbers = np.frombuffer(content, "<u8", (len(content) - start) // 8, start)
        marks.update(numbers[np.isin(numbers, np.array(ids, np.uint64))].tolist())
    return marks


@pytest.mark.parametrize("name", public_logs(PUBLIC, [*TRACED, "shane_macsio", "opens_only"]))
def test_names_and_ids_leave_no_mark_on_twin_or_kit(name, own_words, tmp_path):
    log = read_log(shared("darshan") / name, traces=True)
    text = twin_text(recording_of(log))
    assert twin_text(recording_of(disguised(log))) == text
    assert re.fullmatch(r"((d\d+/)*f)*", "".join(chain(*parse_workload(text).names.values())))
    kit = kit_of(text, tmp_path / f"{log.path.stem}.yaml")
    assert not marks_of(log, text.encode() + kit, own_words)


def test_the_search_for_marks_finds_them(own_words):
    log = read_log(public_path("shane_macsio"))
    record = max(log.names)
    planted = f"read {log.job.command} {record} ".encode() + record.to_bytes(8, "little")
    assert marks_of(log, planted, own_words) >= {b"macsio", str(record).encode(), record}
