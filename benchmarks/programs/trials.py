"""Runs, records and replays one program, through iotwin's command line alone."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bed.priced import NAME_CACHE_SECONDS, Counts

from programs import environments
from programs.catalogue import INPUTS, PROGRAMS
from programs.environments import Unavailable

IOTWIN = shutil.which("iotwin") or Path(sys.executable).with_name("iotwin")
KINDS = ("record", "darshan", "dxt")
_DEADLINE_SECONDS = 300
# As --only does for a recording, this keeps the storage's files; and it makes room for them all.
# DXT clears its room in every process, so more than is needed would slow a script's commands.
_RECORDS_PER_LENGTH, _MOST_RECORDS = 1024, 16384
_DARSHAN_CONFIGURATION = """\
MAX_RECORDS {records} POSIX,MPI-IO,STDIO,H5F,H5D,DXT_POSIX,DXT_MPIIO
MODMEM 64
NAMEMEM 8
NAME_EXCLUDE .* *
NAME_INCLUDE ^{folder} *
"""


class Failed(Exception):
    pass


class Launch(NamedTuple):
    """From the start of the first rank's process to the end of the last."""

    seconds: float
    counts: Counts | None
    # From the first return of MPI_Init to the last call of MPI_Finalize; without MPI, all of it.
    covered: float


def execute(words, folder, environment):
    """Returns the standard output. At the deadline a launcher gets the time to end its ranks."""
    words = list(map(str, words))
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = {"cwd": folder, "env": environment | {"PWD": str(folder)}, "errors": "replace"}
    limit = ["timeout", "--verbose", "--kill-after=10", str(_DEADLINE_SECONDS)]
    done = subprocess.run([*limit, *words], timeout=_DEADLINE_SECONDS + 20, **pipes, **options)
    if done.returncode:
        said = (done.stderr or done.stdout).strip()[-800:]
        raise Failed(f"{shlex.join(words)} ended with {done.returncode}: {said}")
    return done.stdout


def _span_library(folder):
    options = ("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", built := folder / "span.so")
    source = Path(__file__).resolve().with_name("span.c")
    execute(["gcc", *options, source, "-ldl"], folder, {"PATH": "/usr/bin:/bin"})
    return built


def _gated(storage, pause, start, span_library):
    """Calls `start` with the words that each rank must begin with."""
    with tempfile.TemporaryDirectory(prefix="iotwin-gate-") as directory:
        notes = Path(directory)
        gate = Path(__file__).resolve().with_name("gate.sh")
        words = ["bash", str(gate), directory, str(storage.tally or os.devnull), str(pause)]
        (span := notes / "span").touch()
        if span_library:
            words += ["env", f"LD_PRELOAD={span_library}", f"SPAN_NOTES={span}"]
        start(words)
        times = [float(t) for note in notes.glob("*.clock") for t in note.read_text().split()]
        counts = None
        if storage.tally:
            # Counts only grow, so the least and the most are the first and the last.
            first = min(map(Counts.of, notes.glob("*.before")), key=sum)
            counts = max(map(Counts.of, notes.glob("*.after")), key=sum).since(first)
        ends = list(map(float, span.read_text().split())) if span_library else times
        if len(ends) < 2:
            raise Failed("MPI_Init and MPI_Finalize were not seen")
        return Launch(max(times) - min(times), counts, max(ends) - min(ends))


def _make_cold(folder):
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Trial:
    """A program at one length, with a folder for its inputs, recordings and twins."""

    def __init__(self, name, length, folder):
        self.program, self.folder = PROGRAMS[name], folder
        self.records = min(_RECORDS_PER_LENGTH * length, _MOST_RECORDS)
        self.environment = environments.variables(self.program.environment)
        self.inputs, built = folder / "inputs", folder / "built"
        values = {
            "inputs": shlex.quote(str(INPUTS)),
            "built": shlex.quote(str(built)),
            "steps": self.program.steps * length,
        }
        for line, place in ((self.program.build, built), (self.program.prepare, self.inputs)):
            shutil.rmtree(place, ignore_errors=True)
            place.mkdir(parents=True)
            execute(["sh", "-c", line.format(**values)], place, self.environment)
        self.command = shlex.split(self.program.command.format(**values))
        environments.require(self.command[0], self.environment)
        self.launcher = ["mpiexec", "-n", self.program.ranks] if self.program.ranks else []
        self.span_library = _span_library(folder)

    @contextmanager
    def _job_folder(self, storage):
        backing = Path(tempfile.mkdtemp(prefix="job-", dir=storage.backing))
        try:
            shutil.copytree(self.inputs, backing, dirs_exist_ok=True)
            if not storage.tally:
                _make_cold(backing)
            yield storage.path / backing.name
        finally:
            shutil.rmtree(backing, ignore_errors=True)

    def run(self, storage, before=(), pause=0):
        """The client has never seen the job's folder, so it has none of its names cached."""
        with self._job_folder(storage) as job:

            def start(gate):
                execute([*before, *self.launcher, *gate, *self.command], job, self.environment)

            # A recorder preloads a library of its own.
            return _gated(
                storage, pause, start, None if before or not self.launcher else self.span_library
            )

    def recorder(self):
        """The words that record a command, and where to."""
        if subprocess.run([IOTWIN, "record", "--help"], capture_output=True, timeout=60).returncode:
            raise Unavailable("this iotwin has no command 'record'")
        recording = self._emptied("record")
        return [IOTWIN, "record", "-o", recording, "--"], recording

    def _emptied(self, kind):
        shutil.rmtree(self.folder / kind, ignore_errors=True)
        return self.folder / kind

    def _under_darshan(self, kind, job):
        preload = environments.darshan_preload(self.program.environment)
        logs, configuration = self._emptied(kind), self.folder / "darshan.conf"
        # A runtime that is built with a fixed log path adds the date to it.
        logs.joinpath(*map(str, time.localtime()[:3])).mkdir(parents=True)
        configuration.write_text(_DARSHAN_CONFIGURATION.format(folder=job, records=self.records))
        settings = [f"DARSHAN_LOGPATH={logs}", f"DARSHAN_CONFIG_PATH={configuration}"]
        settings += ["DXT_ENABLE_IO_TRACE=1"] * (kind == "dxt")
        settings += ["DARSHAN_ENABLE_NONMPI=1"] * (not self.launcher)
        words = [*self.launcher, "env", *settings, f"LD_PRELOAD={preload}", *self.command]
        execute(words, job, self.environment)
        return sorted(logs.rglob("*.darshan"))

    def twin(self, kind):
        return self.folder / f"{kind}.yaml"

    def replicate(self, kind, storage):
        """Records the program once and fits its twin. Returns the twin's size and what it lacks."""
        with self._job_folder(storage) as job:
            if kind == "record":
                recorder, recording = self.recorder()
                execute([*recorder, *self.launcher, *self.command], job, self.environment)
                sources = [recording, "--only", job]
            else:
                sources = self._under_darshan(kind, job)
        words = ["replicate", *sources, "-o", self.twin(kind), "--force", "--json"]
        (self.folder / f"{kind}.sh").write_text(shlex.join(map(str, ["iotwin", *words])) + "\n")
        answer = json.loads(self._iotwin(*words))
        return {"size": self.twin(kind).stat().st_size, "lacks": answer.get("lacks")}

    def run_twin(self, kind, storage):
        """Only the measured launch passes the gate, which outwaits the names of the preparation."""

        def start(gate):
            options = ("-o", self.folder / f"{kind}.results", "--force", "--wrap", shlex.join(gate))
            self._iotwin("run", self.twin(kind), "--dir", storage.path, *options)

        return _gated(storage, NAME_CACHE_SECONDS + 0.1, start, self.span_library)

    def _iotwin(self, *words):
        return execute([IOTWIN, *words], self.folder, os.environ | environments.SETTINGS)
