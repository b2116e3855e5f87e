"""IOR's output as tests and their results.

IOR mixes warnings and hints into every format, which leaves its JSON invalid, and batch systems
add more. So nothing is parsed as a whole: known lines and keys are picked out, in order.
"""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.features.tune.ior_results.resaved import CsvTable, Row, with_keys_in_order
from iotwin.support.errors import InputError
from iotwin.support.text import read_printed

_BANNER = re.compile(r"IOR-\S+: MPI Coordinated Test")
_PREFIX = re.compile(r"\s*(?:\d+: |\[[\d,]+\](?:<stdout>:)? ?)")
_JSON_PAIR = re.compile(r'"([\w /]{1,60})"\s*:\s*(?:"([^"]*)"|([-+\w.]+))')
_TEXT_PAIR = re.compile(r"\s*([A-Za-z][\w /-]{0,44}?)\s*[:=]\s*(.*)")
_ROW = re.compile(r"\s*(write|read)\s+([-\d]|(nan|inf|n/?a)\b)", re.IGNORECASE)
_CSV_HEADER = re.compile(r"(?i)bw\W?mi|with.?open.?close|block\W?ki")
_MOVED = re.compile(r"Using actual aggregate bytes moved = (\d+)")
_ERRORS = re.compile(r"ncorrect data on \w+ \((-?\d{1,18}) errors|(\d{1,18}) errors found on")
# Warnings that -e is ignored, each with the interfaces that it cannot concern.
_NO_SYNC = {
    "fsync() only available in POSIX": ("POSIX",),
    "fsync() not supported in selected backend": ("POSIX", "MPIIO"),
}
SIGNS = re.compile(
    r'MPI Coordinated Test|"bwMiB"|"TestID"|[bB][wW]\W{1,2}[mM][iI] ?[bB]/[sS]|(?i:-with-openclose)'
    r"|With Openclose"
)
# IOR 2 ends its rows with these words, and prints their header only once, or in other words.
_VERSION_2_COLUMNS = {
    "XXCEL": ["access", "bw(MiB/s)", "block(KiB)", "xfer(KiB)", *"---", "total(s)", "iter"],
    "EXCEL": ["Operation", "Max(MiB)", "Min(MiB)", "Mean(MiB)", *"-----", "Mean(s)"],
}
_JSON_COLUMNS = {
    "bwMiB": "bw(MiB/s)",
    "blockKiB": "block(KiB)",
    "xferKiB": "xfer(KiB)",
    "totalTime": "total(s)",
}
_JSON_SUMMARY = {"TestID": "Test#", "bwMeanMIB": "Mean(MiB)", "blockSize": "blksiz"}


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
    # Its results are means over its repetitions, which IOR 2 did not print singly.
    has_only_means: bool = False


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


def scan(path: Path) -> IorOutput:
    scanner, text = _Scanner(path), with_keys_in_order(read_printed(path))
    for line_number, line in enumerate(text.split("\n"), start=1):
        prefix = _PREFIX.match(line)
        scanner.read(line[prefix.end() :] if prefix else line, line_number)
    for table in scanner.tables:
        table.settle_numbers(path)
    tests = scanner.output.tests
    # Warnings may come through another stream, before or after the test that they concern.
    for syncing in (apis for warning, apis in _NO_SYNC.items() if warning in text):
        for test in tests:
            test.is_unsynced |= not test.options.get("api", "").upper().startswith(syncing)
    for test in (test for test in tests if test.results):
        test.data_errors = test.data_errors or sum(t.data_errors for t in tests if not t.results)
    return scanner.output


class _Scanner:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tables: list[CsvTable] = []
        self.table: CsvTable | None = None
        self.last_key = ""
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
        cells = line.split()
        if errors := _ERRORS.search(line):
            count = abs(int(errors[1] or errors[2]))
            self._current().data_errors += count
            self.output.data_errors += count
        elif re.search(r"fsync\(\d*\) failed|cannot perform fsync", line):
            self._current().is_unsynced = True
        if pairs := _JSON_PAIR.findall(line):
            for key, quoted, bare in pairs:
                self._json_pair(key, (quoted or bare).strip(), line_number)
        elif moved := _MOVED.search(line):
            self.moved = moved[1]
        elif _BANNER.search(line):
            self._begin_launch()
        elif _CSV_HEADER.search(line) and (
            table := CsvTable.begun_by(line, f"{self.path}:{line_number}")
        ):
            self._begin_table(table)
        elif cells[:2] in (["access", "bw(MiB/s)"], ["Operation", "Max(MiB)"]):
            self.columns, self.table = cells, None
        elif "hints passed to" in line or "hints returned from" in line:
            test = self._current()
            self.hints = test.passed_hints if "passed" in line else test.returned_hints
        elif cells == ["}"]:
            self.hints = None
        elif self.table and (row := self.table.add(line, line_number)) is not None:
            self._csv_row(row, line_number)
        elif _ROW.match(line):
            self._row([cells[0].lower(), *cells[1:]], line_number)
        elif started := re.match(r"Test (\d+) started", line):
            self._begin_test(started[1])
        elif pair := _TEXT_PAIR.match(line):
            self._setting(pair[1], pair[2].strip())

    def _begin_launch(self) -> None:
        self.command, self.launch, self.test, self.columns, self.hints = "", {}, None, [], None
        self.table = None

    def _begin_table(self, table: CsvTable) -> None:
        self.table = table
        self.tables.append(table)
        if "rank" not in table.columns and (self.test is None or self.test.results):
            self._begin_test(str(len(self.launch)))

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

    def _csv_row(self, row: Row, line_number: int) -> None:
        if not row:
            self.output.damaged_lines.append(line_number)
        elif "rank" in row:
            self.output.rank_rows.append(row)
        else:
            self._result(row)

    def _row(self, cells: list[str], line_number: int) -> None:
        columns = _VERSION_2_COLUMNS.get(cells[-1], self.columns)
        row = dict(zip(columns, cells, strict=False))
        if cells[-1] == "EXCEL" and len(cells) > len(columns):
            self._only_summary(row)
        elif columns[:1] == ["Operation"] and columns is self.columns:
            if len(cells) == len(columns):
                self._summarise(cells[0], row)
        elif len(cells) == len(columns) + (cells[-1] == "XXCEL") and "access" in row:
            # The tables of early releases have no total time.
            self._result({"total(s)": ""} | row)
        elif columns or self.test:
            self.output.damaged_lines.append(line_number)

    def _only_summary(self, row: Row) -> None:
        """Without -vv, IOR 2 prints no single repetition. Up to three follow from its summary."""
        test, operation = self._current(), row["Operation"]
        test.summary[operation] = row
        if any(result["access"] == operation for result in test.results):
            return
        most, least, mean = (number(row[f"{name}(MiB)"]) or 0 for name in ("Max", "Min", "Mean"))
        singly = {"1": [mean], "2": [most, least], "3": [most, least, 3 * mean - most - least]}
        speeds = singly.get(test.options.get("repetitions", ""), [])
        # Under a deadline only the time tells the volume, and that is known only as a mean.
        has_deadline = "Using stonewalling" in test.options
        if not speeds or (has_deadline and len(speeds) > 1):
            speeds, test.has_only_means = [mean], True
        seconds = row["Mean(s)"] if has_deadline else ""
        for speed in speeds:
            self._result({"access": operation, "bw(MiB/s)": str(speed), "total(s)": seconds})

    def _result(self, row: Row) -> None:
        self._current().results.append(row)
        row["moved"], self.moved = self.moved, ""

    def _summarise(self, operation: str, row: Row) -> None:
        if test := self.launch.get(row.get("Test#", "")):
            test.summary[operation] = row

    def _json_pair(self, key: str, value: str, line_number: int) -> None:
        self.hints, before, self.last_key = None, self.last_key, key
        if (before, key) == ("Machine", "Version"):
            raise InputError(
                "is IOR's JSON with its keys in another order, and is cut short or damaged",
                place=self.path,
                remedy="Give the file as IOR wrote it, or save it again whole.",
            )
        value = value.lower() if key in ("access", "operation") else value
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
        elif key == "bwMiB" and ("access" not in self.record or "bw(MiB/s)" in self.record):
            self.record = {}
            self.output.damaged_lines.append(line_number)
        elif key in _JSON_COLUMNS:
            self.record[_JSON_COLUMNS[key]] = value
        else:
            self._setting(key, value)
