"""`report` on mdtest's output and IO500's result files."""

from contextlib import suppress

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES

from iotwin.features.report.command import report_page
from iotwin.page.report_kinds import ReportOptions
from iotwin.support.errors import InputError

MDTEST = (FIXTURES / "mdtest-output.txt").read_text()
IOR = [f"ior-{test}-{action}" for test in ("easy", "hard") for action in ("write", "read")]
METADATA = [f"mdtest-{t}-{a}" for t in ("easy", "hard") for a in ("write", "stat", "delete")]
RATES = dict.fromkeys(IOR, 4) | dict.fromkeys([*METADATA, "mdtest-hard-read", "find"], 9)
SUMMARY = "".join(
    f"[RESULT] {name:>20} {rate:12.6f} {'GiB/s' if name in IOR else 'kIOPS'} : time 301.5 seconds\n"
    for name, rate in RATES.items()
)
SUMMARY += "[SCORE ] Bandwidth 4.000000 GiB/s : IOPS 9.000000 kiops : TOTAL 6.000000\n"
SECTIONS = "[run]\nprocs = 80\n"
SECTIONS += "".join(f"[{name}]\nexe = x\nscore = {rate}.0\n" for name, rate in RATES.items())
SECTIONS += "[SCORE]\nMD = 9.0\nBW = 4.0\nSCORE = 6.0\n"


def report(folder, *texts, **options):
    for number, text in enumerate(texts):
        (folder / f"{number}.txt").write_text(text)
    return report_page([folder], ReportOptions(**options))


def test_mdtests_mean_rates_are_read_and_its_times_are_not(tmp_path):
    page = report(tmp_path, MDTEST, export=[tmp_path / "out.csv"])
    rates = dict(pl.read_csv(tmp_path / "out.csv").select("phase", "operations_per_second").rows())
    assert (len(rates), rates["file creation"], rates["tree removal"]) == (10, 3310.717, 166.753)
    assert "cache hits" in page.cautions[0]


def test_a_shift_to_another_node_needs_no_caution(tmp_path):
    assert not report(tmp_path, MDTEST.replace("1 node", "2 node").replace("-i", "-N")).cautions


def test_both_files_of_io500_are_one_run_and_stand_beside_ior(tmp_path):
    page = report(tmp_path, SECTIONS, SUMMARY, (FIXTURES / "ior-output/two-tests.txt").read_text())
    (run,) = page.data["runs"]
    assert (run["score"], run["ranks"], run["faults"]) == (6, 80, [])
    first, last = run["phases"][0], run["phases"][-1]
    assert (first["bytes_per_second"], first["seconds"]) == (4 * 2**30, 301.5)
    assert last["operations_per_second"] == 9000
    assert page.data["series"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (MDTEST + "ERROR: verifying the data on read (3 errors)!", "incorrect data"),
        (SUMMARY.replace("seconds\n", "seconds [INVALID]\n", 1), "marks ior-easy-write invalid"),
        (SECTIONS + "; ERROR INVALID stonewall-time", "marks the run invalid"),
        (SUMMARY.replace("301.5", "30.5", 1), "ior-easy-write lasted under 300 s"),
        (SUMMARY.replace("TOTAL 6", "TOTAL 7"), "give a score of 6.00"),
        (SUMMARY.partition("\n")[2], "11 of its 12 phases"),
        (SUMMARY.partition("[SCORE")[0], "ends before its score"),
    ],
    ids=range(7),
)
def test_a_faulty_run_leads_the_report(tmp_path, text, fault):
    page = report(tmp_path, text)
    assert page.verdict.tone == "bad"
    assert fault in page.cautions[0]


@settings(max_examples=60)
@given(st.sampled_from([MDTEST, SUMMARY, SECTIONS]), st.integers(0, 1500), st.integers(0, 200))
def test_damaged_output_is_read_or_refused(tmp_path_factory, text, start, length):
    with suppress(InputError):
        page = report(tmp_path_factory.mktemp("cut"), text[:start] + text[start + length :])
        assert all(run["phases"] for run in page.data["runs"])
