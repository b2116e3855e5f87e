"""Every back end against every fault: a bounded end, a clear message, and nothing lost."""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import IOTWIN, iotwin, iotwin_json, refusal_of

from iotwin.running.engine import describe_engine
from iotwin.running.results.stored import read_results
from iotwin.workload.backends import OPTIONAL_APIS

PATIENCE = 60
BYTES = "{bytes: 64KiB, start: rank*64KiB%s}"
SLAB = "{name: d, start: [rank*8192], count: [8192], collective: true}"
BACK_ENDS = {
    "posix": ("api: posix", BYTES % ""),
    "direct": ("direct: true", BYTES % ""),
    "queued": ("depth: 4", BYTES % ""),
    "stdio": ("api: stdio", BYTES % ""),
    "mpiio": ("api: mpiio", BYTES % ""),
    "collective": ("api: mpiio", BYTES % ", collective: true"),
    "gathered": ("api: mpiio", BYTES % ", transfer: 4KiB, gather: 4"),
    "hdf5": ("api: hdf5", SLAB),
    "pnetcdf": ("api: pnetcdf", SLAB),
}
WORKLOAD = """iotwin: 1
ranks: 3
files: {{f: {{path: "f{{i}}", {family}}}}}
steps:
- for: {{k: 400}}
  do:
  - {{phase: dump, open: "f[k]", do: [{define}write: {access}]}}
  - barrier: all
  - {{phase: load, open: "f[0]", do: [read: {access}, compute: 200ms]}}
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the run did not get there in time"
        time.sleep(0.02)
    return found


class Run:
    def __init__(self, home, back_end):
        if back_end in OPTIONAL_APIS and not describe_engine()[back_end]:
            pytest.skip(f"the engine was built without {back_end}")
        if back_end == "queued" and not describe_engine()["io_uring"]:
            pytest.skip("this kernel has no io_uring")
        family, access = BACK_ENDS[back_end]
        define = "define: {name: d, shape: [3*8192]}, " if access == SLAB else ""
        (home / "w.yaml").write_text(WORKLOAD.format(family=family, access=access, define=define))
        self.home, self.scratch = home, home / "scratch"
        self.scratch.mkdir()
        self.process = None

    def start(self, *options, wait=True):
        with suppress(OSError):
            (self.scratch / "f0").write_text("a user's file")
        command = [IOTWIN, "run", "w.yaml", "--dir", "scratch", "-o", "results", *options]
        self.process = subprocess.Popen(
            command,
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        if wait:
            self.directory = until(lambda: next(self.scratch.glob("*/f4"), None)).parent

    def ranks(self):
        """The engine's processes of this run, by rank."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = (process / "cmdline").read_text().split("\0")
                if words[0].endswith("iotwin-engine") and str(self.home) in " ".join(words):
                    rank = re.search(r"(?:PMI|PMIX)_RANK=(\d+)", (process / "environ").read_text())
                    found[int(rank[1]) if rank else -1] = int(process.name)
        return found

    def fails(self, pattern, *, midway=True):
        output, message = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode in (1, 2) and output == ""
        assert "Traceback" not in message and re.search(pattern, message), message
        until(lambda: not self.ranks())
        left = {
            path.name: path.read_text() for path in self.scratch.iterdir() if path.name != "filler"
        }
        assert left in ({"f0": "a user's file"}, {}) and (left or not midway)
        assert not (self.home / "results" / "manifest.json").exists()
        assert {path.name for path in self.home.iterdir()} <= {
            "w.yaml",
            "scratch",
            "results",
            "wrong",
        }
        if midway:
            results = read_results(self.home / "results")
            assert not results.is_complete and results.rows["bytes_written"].sum() >= 3 * 65536


@contextmanager
def mounted(directory, options):
    command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", directory]
    if subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip("mounting a tmpfs needs root")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


@pytest.fixture(
    params=[n if n == "posix" else pytest.param(n, marks=pytest.mark.slow) for n in BACK_ENDS]
)
def run(request, tmp_path):
    started = Run(tmp_path, request.param)
    yield started
    if started.process and started.process.poll() is None:
        started.process.kill()
        started.process.communicate()


def test_full_disk(run):
    with mounted(run.scratch, "size=96m"):
        run.start()
        with suppress(OSError), (run.scratch / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(2**16)):
                pass
        run.fails(r"rank \d.*/f\d+: .*(No space left|disk full)")


def test_read_only_directory(run):
    with mounted(run.scratch, "ro"):
        run.start(wait=False)
        run.fails("scratch: cannot be written: Read-only", midway=False)


def test_file_removed(run):
    run.start()
    (run.directory / "f0").unlink()
    run.fails(r"rank \d.*/f0: .*(No such file|does not exist)")


def test_killed_rank(run):
    run.start()
    os.kill(run.ranks()[1], signal.SIGKILL)
    run.fails(r"rank 1 .*scratch/iotwin-run.*killed")


def test_stopped_rank(run):
    run.start()
    os.kill(run.ranks()[2], signal.SIGSTOP)
    run.fails(r"rank 2 .*scratch/iotwin-run.*stopped")


@pytest.mark.parametrize("request_to_end", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "term"])
def test_interruption(run, request_to_end):
    run.start()
    run.process.send_signal(request_to_end)
    run.fails(r"rank \d .*scratch/iotwin-run.*interrupted")


def test_wrong_launcher(run):
    """Like another MPI's, it starts each rank as a job of its own and exits 0."""
    wrong = run.home / "wrong"
    wrong.write_text('#!/bin/sh\nshift 2\n"$@" & "$@" & "$@" & wait\n')
    wrong.chmod(0o755)
    run.start("--launcher", str(wrong), wait=False)
    run.fails("for 3 ranks, but this job has 1", midway=False)


def test_clean_removes_what_a_killed_run_left_and_only_that(tmp_path):
    run = Run(tmp_path, "posix")
    run.start()
    assert iotwin_json("clean", run.scratch)["in_use"] == [str(run.directory)]
    run.process.kill()
    run.process.communicate()
    until(lambda: not run.ranks())
    (run.directory / "notes").write_text("mine")
    (run.scratch / "iotwin-run-mine").mkdir()
    assert "did not create" in iotwin("clean", run.scratch).stdout
    left = {path.name for path in run.scratch.rglob("*")}
    assert left == {"f0", "iotwin-run-mine", run.directory.name, "notes"}


def test_a_full_disk_under_the_results_is_named(tmp_path):
    run = Run(tmp_path, "posix")
    (tmp_path / "out").mkdir()
    with mounted(tmp_path / "out", "size=4k"):
        (tmp_path / "out" / "filler").write_bytes(bytes(4096))
        arguments = ("run", "w.yaml", "--dir", "scratch", "-o", "out/r")
        message = iotwin(*arguments, cwd=tmp_path, status=1).stderr
    assert re.search("/out: .*No space left", message) and not any(run.scratch.iterdir())


def test_a_colon_is_refused_for_mpi_io_before_any_io(tmp_path):
    Run(tmp_path, "mpiio")
    assert "colon" in refusal_of("run", "w.yaml", "--dir", "a:b", cwd=tmp_path)
    assert not (tmp_path / "a:b").exists()


def test_a_written_file_that_was_removed_fails_the_run(tmp_path):
    steps = "[{open: f, do: [write: 10, compute: 1500ms, write: 10]}]"
    run = Run(tmp_path, "posix")
    (tmp_path / "w.yaml").write_text(
        f"{{iotwin: 1, ranks: 1, files: {{f: {{path: f4}}}}, steps: {steps}}}"
    )
    run.start()
    (run.directory / "f4").unlink()
    run.fails("f4: the file was removed", midway=False)


def test_a_call_that_hangs_ends_at_the_stall_timeout(tmp_path):
    run = Run(tmp_path, "posix")
    run.start("--stall-timeout", "2s")
    os.mkfifo(run.directory / "f15")
    run.fails(r"rank \d.*/f15: .*(not returned|progress) for 2 s")
