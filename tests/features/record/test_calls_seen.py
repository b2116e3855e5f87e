"""The recorder against what the kernel and the files themselves show."""

import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from recording_support import PROGRAMS, calls_of, record_script, run_recorded, transfers_of
from support import peer

from iotwin.recording.calls import Flag

_SYSTEM_CALL = re.compile(r"^p?(read|write)\w*\(\d+<WORK/([^>/]*)>.* = (\d+)$", re.M)


def build(compiler, name, folder, *flags):
    subprocess.run([compiler, *flags, PROGRAMS / f"{name}.c", "-o", folder / name], check=True)
    return folder / name


@pytest.fixture(
    scope="module",
    params=["-O0 -U_FORTIFY_SOURCE", "-O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64"],
)
def spellings(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spellings")
    program = build("cc", "spellings", folder, "-w", *request.param.split())
    for name in ("work", "native"):
        (folder / name).mkdir()
        (folder / name / "old").write_bytes(bytes(77))
    native = subprocess.run(program, cwd=folder / "native", capture_output=True, text=True)
    recording, output = run_recorded([program], folder, status=7)
    assert output == native.stdout
    return recording


def test_offsets_are_true_through_duplicates_children_and_appends(spellings):
    assert transfers_of(spellings, "write", name="plain") == [
        *[(0, 100), (500, 11), (100, 7), (600, 7), (107, 3)],
        *[(37, 1), (38, 2), (40, 4), (44, 5), (49, 6)],
    ]
    reads = [(20, 10), (602, 5), (30, 7), (30, 8), (38, 9)]
    assert transfers_of(spellings, "read", name="plain") == reads
    assert [row.asked for row in calls_of(spellings, "read", name="plain")][:2] == [-1, 10]
    writes = [(0, 8), (8, 9), (17, 12), (29, 3), (32, 13)]
    assert transfers_of(spellings, "write", name="copy") == writes


def test_each_open_has_its_flags_and_one_close_after_its_uses(spellings):
    (opened,) = calls_of(spellings, "open", name="plain")
    asked = Flag.CREATE | Flag.EXCLUSIVE | Flag.DATA_SYNC
    assert (opened.manner, opened.flags) == ("update", asked | Flag.IN_ORDER)
    assert [row.size for row in calls_of(spellings, "open", name="text")][1] == 512
    for row in calls_of(spellings, "open"):
        verbs = [use.verb for use in calls_of(spellings, handle=row.handle)]
        assert (verbs[0], verbs[-1]) == ("open", "close")
        assert verbs.count("open") == verbs.count("close") == 1
    assert transfers_of(spellings, "write", name="wide") == [(0, 5)]


def test_names_are_followed(spellings):
    rows = calls_of(spellings, "mkdir", "link", "rename", "list", "unlink", "rmdir", "lookup")
    assert [f"{row.verb} {row.name}" for row in rows if row.name != "work"] == [
        *["mkdir folder", "link a", "rename b", "list folder", "unlink a", "unlink c"],
        *["rmdir folder", "lookup missing", "lookup missing"],
    ]
    assert calls_of(spellings, "list")[0].size == 2
    files = spellings.files
    before = {
        n.rpartition("/")[2]: s
        for n, s, e in zip(files.names, files.sizes, files.existed, strict=True)
        if e
    }
    assert before.items() - {"work": 0}.items() == {("old", 77)}


@pytest.mark.parametrize("kind", ["c", "shell", "python"])
def test_reads_and_writes_are_those_that_strace_sees(kind, tmp_path):
    command = {
        "c": lambda: [build("cc", "spellings", tmp_path, "-w", "-O2")],
        "shell": lambda: [
            "sh",
            "-c",
            "seq 30000 > a; sort a | sed s/1/x/ > b; { wc -l; echo; } < b >> a; exit 7",
        ],
        "python": lambda: [
            *(sys.executable, "-I", "-c"),
            "open('a', 'w').writelines(['abc'] * 9999); list(open('a')); exit(7)",
        ],
    }[kind]()
    strace = [peer("strace"), "-ff", "-y", "-s0", "-e", "trace=desc", "-o", tmp_path / "seen"]
    recording, _ = run_recorded(command, tmp_path, status=7, prefix=strace)
    seen = Counter(
        (verb, name, int(size))
        for path in tmp_path.glob("seen.*")
        for verb, name, size in _SYSTEM_CALL.findall(
            path.read_text().replace(f"{tmp_path}/work", "WORK")
        )
    )
    if kind == "c":  # What the kernel copied by itself.
        seen.update(one for n in (8, 9) for one in (("read", "plain", n), ("write", "copy", n)))
    recorded = Counter()
    for row in calls_of(recording, "read", "write"):
        recorded[row.verb, row.name, row.size] += row.count
    assert recorded == seen
    assert seen.total() > 5


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    program = build(peer("mpicc"), "views", folder)
    return folder, run_recorded([shutil.which("mpiexec"), "-n", "2", program], folder)[0]


def test_extents_through_views_are_the_bytes_that_changed(views):
    folder, recording = views
    paths = list((folder / "work").glob("*.[01]"))
    assert len(paths) >= 14
    for path in paths:
        covered = []
        for row in calls_of(recording, "write", name=path.name, layer="mpiio"):
            pieces = (
                recording.calls.patterns[row.pattern] if row.pattern >= 0 else [(0, row.size, 1, 0)]
            )
            for offset, length, count, stride in pieces:
                firsts = row.start + offset + stride * np.arange(count)
                covered += (firsts[:, None] + np.arange(length)).ravel().tolist()
        assert covered == np.flatnonzero(np.fromfile(path, np.uint8) == 1).tolist(), path.name
        assert len(calls_of(recording, "complete", name=path.name)) == 2


def test_posix_calls_beneath_mpi_io_have_their_parent(views):
    rows = calls_of(views[1])
    beneath = calls_of(views[1], "write", name="shared", layer="posix")
    assert sorted((row.start, row.size) for row in beneath) == [(0, 100), (100, 100)]
    for row in beneath:
        parent = rows[row.parent]
        assert (parent.layer, parent.verb, parent.start) == ("mpiio", "write", row.start)


def test_ranks_count_collectives_alike_and_keep_the_messages_around_io(views):
    recording = views[1]
    for rank, message in enumerate(("send", "receive")):
        runs = calls_of(recording, "collective", thread=rank)
        assert sum(run.count for run in runs) == 501
        assert (runs[-1].start, runs[-1].manner, runs[-1].peer) == (500, "from_root", 1)
        assert [row.peer for row in calls_of(recording, message, thread=rank)][-1] == 1 - rank
    opened = calls_of(recording, "open", name="shared", layer="mpiio")[0]
    assert recording.calls.teams[opened.team].tolist() == [0, 1]
    assert recording.calls.hints[opened.handle] == {"cb_buffer_size": "65536"}


@pytest.mark.parametrize(
    ("module", "worker"), [("threading", "Thread"), ("multiprocessing", "Process")]
)
def test_a_full_queue_names_the_consumer_as_the_waker(module, worker, tmp_path):
    recording = record_script(
        f"""
import {module} as m, queue, time
q = getattr(m, 'Queue', queue.Queue)(1)
def load():
    for n in range(4):
        open(str(n), 'w').close()
        q.put(n)
(loader := m.{worker}(target=load)).start()
for _ in range(4):
    time.sleep(0.2)
    q.get()
loader.join()
""",
        tmp_path,
    )
    (loader,) = {row.thread for row in calls_of(recording, "open")}
    assert recording.calls.threads[loader].parent == 0
    assert recording.calls.threads[loader].is_process == (worker == "Process")
    assert loader in [row.peer for row in calls_of(recording, "spawn", thread=0)]
    long = [row for row in calls_of(recording, "wait", thread=loader) if row.busy > 0.1]
    assert len(long) >= 2
    assert all(row.peer == 0 and row.begin <= row.woken <= row.end for row in long)


def test_a_reader_of_a_pipe_waits_for_its_writer(tmp_path):
    script = "(: > first; sleep 0.3; echo x) | (read line; : > second)"
    recording = run_recorded(["sh", "-c", script], tmp_path)[0]
    writer, reader = (row.thread for row in calls_of(recording, "open"))
    assert calls_of(recording, "wait", manner="pipe_read", thread=reader)[0].peer == writer
    assert {writer, reader} <= {row.peer for row in calls_of(recording, "join", thread=0)}


def test_an_event_loop_waits_for_its_worker(tmp_path):
    script = """
import asyncio, time
asyncio.run(asyncio.to_thread(lambda: (time.sleep(0.3), open('a', 'w').close())))
"""
    recording = record_script(script, tmp_path)
    (opened,) = calls_of(recording, "open")
    longest = max(calls_of(recording, "wait", thread=0), key=lambda row: row.busy)
    assert (longest.manner, longest.peer) == ("pipe_read", opened.thread)
