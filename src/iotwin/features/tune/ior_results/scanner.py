"""IOR's output as tests and their results.

IOR mixes warnings and hints into every format, which leaves its JSON invalid, and batch systems
add more. So nothing is parsed as a whole: known lines and keys are picked out, in order.
"""

import math
import re
from dataclasses import dataclass, field

_BANNER = re.compile(r"IOR-\S+: MPI Coordinated Test")
_PREFIX = re.compile(r"\s*(?:\d+: |\[[\d,]+\](?:<stdout>:)? ?)")
_JSON_PAIR = re.compile(r'"([\w /]{1,60})"\s*:\s*(?:"([^"]*)"|([-+\w.]+))')
_TEXT_PAIR = re.compile(r"\s*([A-Za-z][\w /-]{0,44}?)\s*[:=]\s*(.*)")
_ROW = re.compile(r"\s*(write|read)[\s,]")
_MOVED = re.compile(r"Using actual aggregate bytes moved = (\d+)")
_ERRORS = re.compile(r"ncorrect data on \w+ \((\d{1,18}) errors")
# Warnings that -e is ignored, each with the interfaces that it cannot concern.
_NO_SYNC = {
    "fsync() only available in POSIX": ("POSIX",),
    "fsync() not supported in selected backend": ("POSIX", "MPIIO"),
}
SIGNS = re.compile(
    r'MPI Coordinated Test|access[ ,]+bw\(MiB/s\)|access,rank,runtime|"bwMiB"|"TestID"'
)
_JSON_COLUMNS = {
    "bwMiB": "bw(MiB/s)",
    "blockKiB": "block(KiB)",
    "xferKiB": "xfer(KiB)",
    "totalTime": "total(s)",
}
_JSON_SUMMARY = {"TestID": "Test#", "bwMeanMIB": "Mean(MiB)", "blockSize": "blksiz"}

Row = dict[str, str]


@dataclass
class IorTest:
    """Names are IOR's own. A result's are those of the text table, with `moved` if IOR says so."""

    command: str = ""
    # Its number within one launch of IOR.
    name: str = "0"
    options: Row = field(default_factory=dict)
    passed_hints: Row = field(default_factory=dict)
    returned_hints: Row = field(default_factory=dict)
    results: list[Row] = field(default_factory=list)
    # By operation.
    summary: dict[str, Row] = field(default_factory=dict)
    data_errors: int = 0
    is_unsynced: bool = False


@dataclass
class IorOutput:
    tests: list[IorTest] = field(default_factory=list)
    rank_rows: list[Row] = field(default_factory=list)
    # Lines that begin like a result but are cut short or garbled.
    damaged_lines: list[int] = field(default_factory=list)
    data_errors: int = 0


def number(text: str | None) -> float | None:
    """A positive, finite figure; IOR prints `-`, `NA`, `inf` and `nan` for what it lacks."""
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if math.isfinite(value) and 1e-12 < value < 1e19 else None


def scan(text: str) -> IorOutput:
    scanner = _Scanner()
    for line_number, line in enumerate(text.split("\n"), start=1):
        prefix = _PREFIX.match(line)
        scanner.read(line[prefix.end() :] if prefix else line, line_number)
    tests = scanner.output.tests
    # Warnings may come through another stream, before or after the test that they concern.
    for syncing in (apis for warning, apis in _NO_SYNC.items() if warning in text):
        for test in tests:
            test.is_unsynced |= not test.options.get("api", "").upper().startswith(syncing)
    for test in (test for test in tests if test.results):
        test.data_errors = test.data_errors or sum(t.data_errors for t in tests if not t.results)
    return scanner.output


class _Scanner:
    def __init__(self) -> None:
        self.output = IorOutput()
        self.command = ""
        # The tests of the present launch of IOR, by number, for its closing summary.
        self.launch: dict[str, IorTest] = {}
        self.test: IorTest | None = None
        self.columns: list[str] = []
        self.hints: Row | None = None
        self.record: Row = {}
        self.moved = ""

    def read(self, line: str, line_number: int) -> None:
        cells = line.replace(",", " ").split()
        if errors := _ERRORS.search(line):
            self._current().data_errors += int(errors[1])
            self.output.data_errors += int(errors[1])
        elif re.search(r"fsync\(\d*\) failed", line):
            self._current().is_unsynced = True
        if pairs := _JSON_PAIR.findall(line):
            for key, quoted, bare in pairs:
                self._json_pair(key, quoted or bare)
        elif moved := _MOVED.search(line):
            self.moved = moved[1]
        elif _BANNER.search(line):
            self._begin_launch()
        elif cells[:2] in (["access", "bw(MiB/s)"], ["access", "rank"], ["Operation", "Max(MiB)"]):
            self.columns = cells
            if line.lstrip().startswith("access,bw"):
                self._begin_test(str(len(self.launch)))
        elif "hints passed to" in line or "hints returned from" in line:
            test = self._current()
            self.hints = test.passed_hints if "passed" in line else test.returned_hints
        elif cells == ["}"]:
            self.hints = None
        elif (
            _ROW.match(line) and self.columns and len(cells) > 1 and cells[1][0] in "-0123456789in"
        ):
            self._row(cells, line_number)
        elif started := re.match(r"Test (\d+) started", line):
            self._begin_test(started[1])
        elif pair := _TEXT_PAIR.match(line):
            self._setting(pair[1], pair[2].strip())

    def _begin_launch(self) -> None:
        self.command, self.launch, self.test, self.columns, self.hints = "", {}, None, [], None

    def _begin_test(self, name: str) -> IorTest:
        self.test = self.launch[name] = IorTest(self.command, name)
        self.output.tests.append(self.test)
        self.record, self.moved = {}, ""
        return self.test

    def _current(self) -> IorTest:
        return self.test or self._begin_test("0")

    def _setting(self, key: str, value: str) -> None:
        if self.hints is not None:
            self.hints[key] = value
        elif key.startswith("Command line"):
            self.command = value
        elif key == "TestID":
            self._begin_test(value)
        elif key == "api" and (self.test is None or self.test.results):
            self._begin_test(str(len(self.launch))).options[key] = value
        elif self.test is not None and not self.test.results:
            self.test.options.setdefault(key, value)

    def _row(self, cells: list[str], line_number: int) -> None:
        row = dict(zip(self.columns, cells, strict=False))
        if self.columns[0] == "Operation":
            if len(cells) == len(self.columns):
                self._summarise(cells[0], row)
        elif len(cells) != len(self.columns):
            self.output.damaged_lines.append(line_number)
        elif "rank" in row:
            self.output.rank_rows.append(row)
        else:
            self._result(row)

    def _result(self, row: Row) -> None:
        self._current().results.append(row)
        row["moved"], self.moved = self.moved, ""

    def _summarise(self, operation: str, row: Row) -> None:
        if test := self.launch.get(row.get("Test#", "")):
            test.summary[operation] = row

    def _json_pair(self, key: str, value: str) -> None:
        self.hints = None
        if key == "Version":
            self._begin_launch()
            self.record = {}
        elif key == "operation" or (key == "access" and value in ("write", "read", "remove")):
            self.record = {key: value}
            if key == "access" and value != "remove":
                self._result(self.record)
        elif "operation" in self.record:
            self.record[_JSON_SUMMARY.get(key, key)] = value
            if key == "bwMeanMIB":
                self._summarise(self.record["operation"], self.record)
        elif key in _JSON_COLUMNS:
            self.record[_JSON_COLUMNS[key]] = value
        else:
            self._setting(key, value)
