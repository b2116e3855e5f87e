import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recording_support import calls_of, record_script, run_recorded, transfers_of
from support import FIXTURES, iotwin, iotwin_json

from iotwin.features.record.command import _forwarding
from iotwin.recording.calls import Flag
from iotwin.recording.readers.own import events, written_files
from iotwin.recording.reading import read_recording
from iotwin.support.errors import InputError

WRITES = "import os, signal\nfd = os.open('a', os.O_WRONLY | os.O_CREAT)\n"
FIXTURE = FIXTURES / "recording-1"


def test_status_and_output_pass_and_only_a_recording_is_replaced(tmp_path):
    command = ("--", "sh", "-c", "echo out; echo 12345 > a; cat a > b; exit 3")
    assert iotwin("record", "-o", "r", *command, status=3, cwd=tmp_path).stdout == "out\n"
    (tmp_path / "r" / "notes").write_text("mine")
    assert "--force" in iotwin("record", "-o", "r", *command, status=2, cwd=tmp_path).stderr
    iotwin("record", "-o", "r", "--force", *command, status=3, cwd=tmp_path)
    assert (tmp_path / "r" / "notes").read_text() == "mine"
    recording = read_recording(tmp_path / "r")
    assert recording.usage.totals().bytes_written == 12
    files = recording.files
    assert sorted(np.array(files.names)[~files.is_directory]) == [f"{tmp_path}/{n}" for n in "ab"]
    assert recording.missed.left_out
    assert not recording.missed.gaps


def test_what_cannot_be_seen_is_said(tmp_path):
    (tmp_path / "a").write_bytes(bytes(4096))
    script = "import mmap, os; mmap.mmap(os.open('a', os.O_RDWR), 0); os.system('env -i true')"
    said = iotwin("record", "-o", "r", "--", sys.executable, "-c", script, cwd=tmp_path).stderr
    unseen = read_recording(tmp_path / "r").missed.unseen
    assert len(unseen) == 2
    assert all(sentence in said for sentence in unseen)
    assert "mapped 4 KiB of 1 file" in said
    assert "1 program that left no recording" in said


@pytest.mark.parametrize(("path", "is_said"), [("/usr/lib:", True), ("/usr/lib", False)])
def test_a_search_for_libraries_among_the_files_of_the_job_is_said(path, is_said, tmp_path):
    recording, _ = run_recorded(["env", f"LD_LIBRARY_PATH={path}", "touch", "a"], tmp_path)
    assert any("search for libraries" in one for one in recording.missed.unseen) == is_said


@pytest.mark.parametrize(
    ("ending", "status", "least", "is_complete"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -9, 4096, False),
        ("assert not signal.getsignal(15); os.kill(os.getpid(), 15)", -15, 10_000, False),
        ("os._exit(4)", 4, 10_000, True),
        ("os.execvp('true', ['true'])", 0, 10_000, True),
        ("os.closerange(3, 999)", 0, 10_000, True),
    ],
)
def test_any_end_leaves_a_readable_recording(ending, status, least, is_complete, tmp_path):
    script = f"{WRITES}for _ in range(10_000): os.write(fd, b'ab')\n{ending}"
    recording = record_script(script, tmp_path, status)
    writes = transfers_of(recording, "write")
    assert len(writes) >= least
    assert writes == [(2 * n, 2) for n in range(len(writes))]
    assert (not recording.missed.gaps) == is_complete
    assert ("partial" not in [lack.kind for lack in recording.calls.lacks]) == is_complete


def test_too_many_calls_lose_their_order_but_not_their_sums(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "MOST_ROWS", 1000)
    script = f"{WRITES}for n in range(40_000): os.pwrite(fd, b'ab', n * n * 7919 % 100_003)"
    recording = record_script(script, tmp_path)
    rows = calls_of(recording, "write")
    assert len(rows) < 20
    assert sum(row.count * row.size for row in rows) == 80_000
    assert max(row.start + row.wrap for row in rows) <= (tmp_path / "work" / "a").stat().st_size
    assert "range of their offsets" in recording.calls.lacks[0].sentence


def test_names_through_a_linked_directory_are_the_same_files(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "work")
    script = "import os; open('../link/a', 'w').close(); os.stat('a'); os.unlink('../link/a')"
    assert record_script(script, tmp_path).files.names == [str(tmp_path / "work" / "a")]


def test_open_mpi_is_told_to_forward_the_variables(tmp_path):
    for name in ("mpirun", "ompi_info"):
        shutil.copy(shutil.which("true"), tmp_path / name)
    command = [str(tmp_path / "mpirun"), "a", ":", "b"]
    assert _forwarding(command, ["V"])[1:] == ["-x", "V", "a", ":", "-x", "V", "b"]
    (tmp_path / "ompi_info").unlink()
    assert _forwarding(command, ["V"]) == command


def test_a_static_program_runs_and_is_named_as_the_cause(tmp_path):
    build = ["cc", "-static", "-x", "c", "-", "-o", tmp_path / "static"]
    if subprocess.run(build, input=b"int main() { return 5; }", capture_output=True).returncode:
        pytest.skip("the compiler has no static C library")
    assert "statically" in iotwin("record", "--", "./static", status=5, cwd=tmp_path).stderr


def test_version_1_is_read():
    recording = read_recording(FIXTURE)
    assert (recording.job.ranks, recording.missed.gaps) == (2, ())
    totals = recording.usage.at("mpiio").totals()
    assert (totals.writes, totals.bytes_written) == (66, 6920)
    (first, *_) = calls_of(recording, "write", name="vector.0", layer="mpiio")
    assert recording.calls.patterns[first.pattern].tolist()[-1] == [56, 4, 1, 4]
    assert calls_of(recording, "write", name="shared", layer="posix")[0].flags & Flag.BENEATH


def test_a_recording_is_taken_where_a_log_is(tmp_path):
    assert iotwin_json("diagnose", FIXTURE, "-o", tmp_path / "diagnosis.html")
    assert "recording" in iotwin("compare", FIXTURE, FIXTURE).stdout


@settings(max_examples=12)
@given(st.data())
def test_a_cut_or_damaged_file_is_read_as_incomplete_or_refused(tmp_path_factory, data):
    copy = shutil.copytree(FIXTURE, tmp_path_factory.mktemp("damaged") / "r")
    path = max(written_files(copy), key=lambda path: path.stat().st_size)
    content = bytearray(path.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at:] = data.draw(st.sampled_from([b"", bytes([content[at] ^ 128]) + content[at + 1 :]]))
    path.write_bytes(content)
    try:
        recording = read_recording(copy)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert recording.missed.gaps
        assert len(recording.calls.rows) >= len(recording.usage)
