"""Every way in which iotwin writes an output, and how to try one in this process."""

import io
import shlex
import shutil
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from support import EXAMPLES, FIXTURES

import iotwin
from iotwin.cli.main import main
from iotwin.running.installed import DEMO_LOG
from iotwin.running.workloads import load_workload
from iotwin.workload.file import format_workload

# Of every input, output and --dir: a byte that is not UTF-8, and what a glob would misread.
ODD = "caf\udce9[1]"
WORKLOAD = """\
iotwin: 1
ranks: 1
files: {f: {path: "dätä"}}
steps:
  - {phase: w, do: [{open: f, do: [write: 10]}]}
"""
SUITE = "suite: 1\nname: s\nrepeats: 1\nworkloads: [{name: a, workload: w.yaml}]\n"
STUDY = "study: 1\nworkload: w.yaml\nruns: 1\nrounds: 1\n"
_TRAINING = {"files": "16", "size": "1k", "epochs": "1", "batch": "4", "compute": "1ms"}
_COPIED = {
    "logs/job.darshan": DEMO_LOG,
    "results": FIXTURES / "results-v1",
    "trace": FIXTURES / "trace-v2",
    "study": FIXTURES / "study-1",
    "scored": FIXTURES / "suite-results-1" / "run",
    "ior/a.json": FIXTURES / "ior-output" / "hints.json",
    "mdtest/a.txt": FIXTURES / "mdtest-output.txt",
    "pairs.csv": EXAMPLES / "pairs.csv",
}


@dataclass(frozen=True)
class Writer:
    """In `line`, {i} is the folder of inputs, {o} the output and {d} the storage."""

    line: str
    # Of the output's name; none for a directory.
    ending: str = ""
    # Below {i}: a file that it reads, if possible one that the line does not name.
    reads: str = ""
    # Where the output is, if {o} is only the stem of its name or the folder above it.
    side: str = "{o}"
    has_force: bool = True
    runs: bool = False
    # When all goes well.
    status: int = 0

    @property
    def option(self):
        words = self.line.split()
        name = " ".join(words[: 1 + (words[0] in ("study", "suite"))])
        return name, words[words.index("{o}") - 1]

    def names(self, stem):
        """What the line is given, and what then appears."""
        given = Path(stem + self.ending)
        return given, Path(self.side.format(o=given, stem=stem))

    def __call__(self, output, *, force=False):
        """The exit status and all that was said."""
        names = {"i": ODD, "o": str(output), "d": f"scratch/{ODD}"}
        words = [word.format(**names) for word in shlex.split(self.line)]
        if not words[0].startswith("iotwin."):
            return command(*words, *["--force"] * force)
        try:
            arguments = [word for word in words[1:] if word != "output"]
            getattr(iotwin, words[0].removeprefix("iotwin."))(*arguments, force=force)
        except iotwin.IotwinError as error:
            return error.exit_status, str(error)
        return 0, ""


_RUNS = {"runs": True}
_STUDIES = {"runs": True, "has_force": False}
_FEED = "feed {i}/training.yaml --dir {d} --most 1 --floor 1%"
WRITERS = [
    Writer("new burst -o {o}", ".yaml"),
    Writer("import {i}/a.ior -n 1 -o {o}", ".yaml", "a.ior"),
    Writer("replicate {i}/logs -o {o}", ".yaml", "logs/job.darshan"),
    Writer("transform {i}/w.yaml --volume 2 -o {o}", ".yaml", "w.yaml"),
    Writer("compare {i}/logs {i}/logs -o {o}", ".html", "logs/job.darshan"),
    Writer("advise {i}/ior --nodes 1 -o {o}", ".html", "ior/a.json"),
    Writer("burst --size 1GB {i}/results -o {o}", ".html", "results/rows.parquet"),
    Writer("report {i}/results -o {o}", ".html", "results/workload.yaml"),
    Writer("report {i}/ior --export {o}", ".csv", "ior/a.json"),
    Writer("report {i}/mdtest --export {o}", ".csv", "mdtest/a.txt"),
    Writer("report {i}/pairs.csv --export {o}", ".csv", "pairs.csv"),
    Writer("report {i}/study --export {o}", ".parquet", "study/runs/0001/000001.parquet"),
    Writer("report {i}/scored --export {o}", ".csv", "scored/suite.txt", status=1),
    Writer("report {i}/trace --export {o}", ".parquet", "trace/mixture.h5trace"),
    Writer("report {i}/trace --export {o}", ".json"),
    Writer("report {i}/trace --export {o}", ".prov.json"),
    Writer("diagnose {i}/logs -o {o}", ".html", "logs/job.darshan"),
    Writer("diagnose {i}/logs --export {o}", ".csv", "logs/job.darshan"),
    Writer("diagnose {i}/logs --export {o}", ".csv", "logs/job.darshan", "{stem}.findings.csv"),
    Writer("kit {i}/w.yaml -o {o}", "", "w.yaml"),
    Writer("kit {i}/suite.yaml -o {o}", "", "w.yaml"),
    Writer("suite from {i}/logs -o {o}", "", "logs/job.darshan"),
    Writer("run {i}/w.yaml --dir {d} -o {o}", "", "w.yaml", **_RUNS),
    Writer("mix {i}/w.yaml {i}/w.yaml --repeat 1 --dir {d} -o {o}", "", "w.yaml", **_RUNS),
    Writer(f"{_FEED} -o {{o}}", ".html", "training.yaml", **_RUNS),
    Writer(f"{_FEED} --results {{o}}", "", "training.yaml", "{o}/1", **_RUNS),
    Writer("study run {i}/study.yaml --dir {d} -o {o}", "", "w.yaml", **_STUDIES),
    Writer("suite run {i}/suite.yaml --label a --dir {d} -o {o}", "", "w.yaml", **_STUDIES),
    Writer("tune {i}/w.yaml --api posix,stdio --dir {d} -o {o}", "", **_STUDIES),
    Writer("iotwin.replicate {i}/logs output {o}", ".yaml", "logs/job.darshan"),
    Writer("iotwin.analyse {i}/results output {o}", ".html", "results/manifest.json"),
    Writer("iotwin.run {i}/w.yaml {d} output {o}", "", "w.yaml", **_RUNS),
]


def lay_inputs(folder):
    for name, source in _COPIED.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / name)
    training = format_workload(load_workload("training", params=_TRAINING, ranks=1)[0])
    texts = {"w": WORKLOAD, "suite": SUITE, "study": STUDY, "training": training}
    (folder / "a.ior").write_text("IOR START\napi=POSIX\nwriteFile=1\nRUN\nIOR STOP\n")
    for name, text in texts.items():
        (folder / f"{name}.yaml").write_text(text, "utf-8")


def command(*words):
    said = io.StringIO()
    arguments = patch.object(sys, "argv", ["iotwin", *map(str, words)])
    with arguments, patch.object(signal, "signal"), redirect_stdout(said), redirect_stderr(said):
        try:
            main()
        except SystemExit as end:
            return end.code or 0, said.getvalue()


def contents(path: Path):
    files = path.rglob("*") if path.is_dir() else [path]
    return {file: file.read_bytes() for file in files if file.is_file()}
