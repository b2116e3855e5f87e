from contextlib import suppress
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_pairs import simulate
from support import EXAMPLES, iotwin_json

from iotwin.features.report.command import report_page
from iotwin.features.stragglers.pair_table import read_pair_table
from iotwin.page.html import render_html
from iotwin.page.report_kinds import ReportOptions
from iotwin.running.machine_map import read_machine_map
from iotwin.support.errors import InputError

HEADER = "run,instance,setting,node,target,bytes,seconds,start\n"
SEMICOLONS = HEADER.replace(",", ";")
ROW = ("1", "2", "a b", "n1", "7", 1048576, 1.5, datetime(2024, 3, 25, 13, 5))
PLAIN = "1,2,a b,n1,7,1048576,1.5,2024-03-25 13:05:00\n"


def saved(directory, text, encoding="utf-8"):
    (directory / "pairs.csv").write_bytes(text.encode(encoding))
    return directory / "pairs.csv"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (HEADER + PLAIN, "utf-8-sig"),
        ((HEADER + PLAIN).replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (
            "sep=;\nMesures d'été\n\n" + SEMICOLONS + "1;2;a b;n1;7;1.048.576;1,5;25.03.2024 13:05",
            "cp1252",
        ),
        (
            HEADER.title() + '1, 2, "a b", n1, 7,"1,048,576", 1.50,3/25/24 1:05 PM\n,,,,,,,\n',
            "utf-8",
        ),
        (HEADER + ",,,,,B,s,\n1.0,2.0,a\u00a0b,n1,7.0,1 MiB,1500ms,25 Mar 2024 13:05\n", "utf-8"),
        (
            HEADER + "1,2,a b,n1,7,1.048576E+06,1.5,45376.5451388889\nTotal,,,,,1048576,1.5,\n",
            "utf-8",
        ),
        (HEADER + HEADER + PLAIN.replace(":00", ":00+01:00") + "Exported today\n", "utf-8"),
    ],
)
def test_spreadsheet_exports_read_the_same(tmp_path, text, encoding):
    assert read_pair_table(saved(tmp_path, text, encoding)).pairs.rows() == [ROW]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER.replace("seconds", "time") + PLAIN, ":1: has no column 'seconds'"),
        (HEADER, "holds no measures"),
        (HEADER + PLAIN + PLAIN.replace("1.5", "fast"), ":3: seconds 'fast' is not a number"),
        (HEADER + PLAIN.replace("1.5", "-1"), ":2: seconds '-1' is not between"),
        (HEADER + PLAIN.replace("1.5", "inf"), "is not finite"),
        (HEADER + PLAIN.replace("1.5", '"1,500"'), "is ambiguous"),
        (HEADER + PLAIN.replace("1.5", "1,5"), ":2: has more cells"),
        (HEADER + PLAIN.replace("n1", ""), ":2: node is empty"),
        (HEADER + "1,1,s,n,t,1,1,01/02/2024\n1,2,s,n,t,1,1,03/02/2024\n", "day or month"),
        (HEADER + "1,1,s,n,t,1,1,03/04/2026\n", ":2: start '03/04/2026' is ambiguous"),
        (HEADER + "1,1,s,n,t,1,1,Fri 03/04/2026 10:00\n", "day or month"),
        (HEADER + "1,1,s,n,t,1,1,10:00 PM 3rd/4/2026\n", "day or month"),
        (HEADER + "1,1,s,n,t,1,1,26-03-14 10:00\n", "year may come first"),
        (HEADER + "1,1,s,n,t,1,1,13/04/2026\n1,2,s,n,t,1,1,04/14/2026\n", ":3: .* month first"),
        (HEADER + PLAIN + PLAIN + "1,1,s,n,t,1,1,45000\n", ":4: start '45000' is a number among"),
        (HEADER + "1,1,s,n,t,1,1,13:05\n", "is not a date"),
        (HEADER + "1,1,s,n,t,1,1,March 2024\n", "is not a date"),
        (HEADER + "1,1,s,n,t,1,1,2024-03-25 13:05 CST\n", "is not a date"),
        (HEADER + "1,1,s,n,t,1,1,1711371900000\n", "too large"),
        (SEMICOLONS + "1;1;s;n;t;1;1.234;\n", ":2: seconds '1.234' is ambiguous"),
    ],
)
def test_faults_are_refused_with_their_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_pair_table(saved(tmp_path, text))


def test_lines_are_counted_through_a_table_that_is_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("iotwin.support.spreadsheet._CELLS_AT_ONCE", 10)
    rows = "".join(f'r,{n},"two\nlines é",a,0,1,1\n' for n in range(7))
    text = "run,instance,setting,node,target,bytes,seconds\n" + rows
    assert read_pair_table(saved(tmp_path, text)).pairs["instance"].to_list() == [*"0123456"]
    with pytest.raises(InputError, match=":16: bytes"):
        read_pair_table(saved(tmp_path, text + "r,7,s,a,0,many,1\n"))


def starting(directory, starts):
    rows = (f'1,{index},s,n,t,1,1,"{start}"\n' for index, start in enumerate(starts))
    return saved(directory, HEADER + "".join(rows))


@pytest.mark.parametrize(
    ("starts", "last"),
    [
        (["25/03/2024", "03/04/2024 7:05:09.25"], datetime(2024, 4, 3, 7, 5, 9, 250_000)),
        (["3/25/24", "3/4/24 12:30 AM"], datetime(2024, 3, 4, 0, 30)),
        (["25.03.2024", "2024/03/04"], datetime(2024, 3, 4)),
        (["25.03.2024", "Mon 2024-03-04"], datetime(2024, 3, 4)),
        (["04/04/2026"], datetime(2026, 4, 4)),
        (["n/a", "Monday, March 4th, 2024 1:05 p.m."], datetime(2024, 3, 4, 13, 5)),
        (["20240304"], datetime(2024, 3, 4)),
        (["2024-03-04 24:00:00"], datetime(2024, 3, 5)),
        (["2024-03-31T01:00+01:00", "2024-03-31T03:10+02:00"], datetime(2024, 3, 31, 2, 10)),
        (["2024-03-04T01:00Z", "2024-03-04 07:00 UTC+05:30"], datetime(2024, 3, 4, 1, 30)),
        (["1711371900"], datetime(2024, 3, 25, 13, 5)),
    ],
)
def test_spellings_of_dates(tmp_path, starts, last):
    assert read_pair_table(starting(tmp_path, starts)).pairs["start"][-1] == last


@pytest.mark.parametrize(
    ("starts", "cautions"), [([0, 12.5, 45000], 0), ([45000, 45012.5], 1), ([3, 90000], 0)]
)
def test_plain_numbers_are_seconds(tmp_path, starts, cautions):
    table = read_pair_table(path := starting(tmp_path, starts))
    first, *_, last = table.pairs["start"]
    assert last - first == timedelta(seconds=starts[-1] - starts[0])
    assert len(table.cautions) == cautions
    assert not report_page([path], ReportOptions()).data["rhythms"]


def test_failed_bursts_are_left_out_aloud(tmp_path):
    table = read_pair_table(saved(tmp_path, HEADER + PLAIN + PLAIN.replace("1.5", "n/a")))
    assert len(table.pairs) == 1
    assert "line 3" in table.cautions[0]


def test_a_map_may_not_contradict_itself(tmp_path):
    with pytest.raises(InputError, match=":3: target '0' is described twice"):
        read_machine_map(saved(tmp_path, "target,server\n0,a\n0,b\n"))


CELLS = st.sampled_from(["1", "2", "0.5", "1,5", '"', "", "1e400", "4k", "x", "31/12/99", "9:99"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 7), CELLS | st.text(max_size=4)), max_size=3))
def test_any_damage_is_reported_or_refused(tmp_path_factory, changes):
    cells = PLAIN.strip().split(",")
    for column, cell in changes:
        cells[column] = cell
    path = saved(tmp_path_factory.getbasetemp(), HEADER + PLAIN + ",".join(cells))
    with suppress(InputError):
        pairs = read_pair_table(path).pairs
        assert (pairs["seconds"] > 0).all()
        assert pairs["bytes"].is_finite().all()


def test_a_single_measure_has_a_report(tmp_path):
    page = report_page([saved(tmp_path, HEADER + PLAIN)], ReportOptions())
    assert page.data["targets"][0]["verdict"] == "undecided"


def test_names_stay_text_in_pages_and_exports(tmp_path):
    pairs = simulate(1, targets=3, instances=10)
    hostile = pairs.with_columns(target="=<b>$" + pl.col("target"), setting=pl.lit("_<i>"))
    hostile.write_csv(tmp_path / "pairs.csv")
    options = ReportOptions(export=[tmp_path / "out.csv"])
    html = render_html(report_page([tmp_path / "pairs.csv"], options))
    assert "<b>" not in html
    assert "<i>" not in html
    assert pl.read_csv(tmp_path / "out.csv")["id"][0] == "'=<b>$0"


def test_report_command():
    found = iotwin_json("report", EXAMPLES / "pairs.csv", "--map", EXAMPLES / "machine-map.csv")
    verdicts = {target["id"]: target["verdict"] for target in found["targets"]}
    assert (verdicts["5"], verdicts["2"], verdicts["0"]) == ("slow", "transient", "normal")
    assert set(found["nodes"][0]["leb"]) == {"min", "median", "mean", "max"}
    assert [server["id"] for server in found["servers"]] == ["oss0", "oss1"]


@pytest.mark.parametrize(
    ("header", "row", "volume"),
    [
        (HEADER, "1,1,s,n,t,64.000 MiB,1,", 64 * 2**20),
        (HEADER, "1,1,s,n,t,1.250GB,1,", 1.25e9),
        (SEMICOLONS, "1;1;s;n;t;1,250 GB;1;", 1.25e9),
        (SEMICOLONS, "1;1;s;n;t;1.250 B;1;", 1250),
    ],
)
def test_three_decimals_before_a_unit_are_no_thousands(tmp_path, header, row, volume):
    assert read_pair_table(saved(tmp_path, header + row)).pairs["bytes"].item() == volume


def test_a_peak_keeps_its_decimals_and_may_not_be_in_bits(tmp_path):
    machine = read_machine_map(saved(tmp_path, "target,peak\n-,[B/s]\n0,1.247 GB/s\n"))
    assert machine.targets["peak"].item() == 1.247e9
    with pytest.raises(InputError, match=":2: peak '10Gb/s'"):
        read_machine_map(saved(tmp_path, "target,peak\n0,10Gb/s\n"))
