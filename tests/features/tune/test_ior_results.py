import json
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support import FIXTURES, shared

from iotwin.features.report.command import report_page
from iotwin.features.tune.ior_results.name_pattern import NamePattern
from iotwin.features.tune.ior_results.reading import Iteration, read_ior_results
from iotwin.features.tune.measurements import from_ior
from iotwin.features.tune.sweeps import read_sweeps
from iotwin.page.html import render_html
from iotwin.page.report_kinds import ReportOptions
from iotwin.support.errors import InputError

OUTPUT = FIXTURES / "ior-output"
TEXT = (OUTPUT / "two-tests.txt").read_text()
VERSION_3 = """IOR-3.0.1: MPI Coordinated Test of Parallel I/O

Command line used: ior -F -e -C -t 1m -b 16m -s 4 -O lustreStripeCount=4
Test 0 started: Mon Jan  7 10:00:00 2019
Summary:
\tapi                = POSIX
\taccess             = file-per-process
\tordering inter file= constant task offsets = 1
\tclients            = 64 (16 per node)
\trepetitions        = 1

access    bw(MiB/s)  block(KiB) xfer(KiB)  open(s)    wr/rd(s)   close(s)   total(s)   iter
------    ---------  ---------- ---------  --------   --------   --------   --------   ----
write     1024.00    16384      1024.00    0.010000   3.98       0.010000   4.00       0
remove    -          -          -          -          -          -          0.100000   0
"""


def means_and_summaries(paths):
    tests = defaultdict(list)
    for one in read_ior_results(paths).iterations:
        tests[one.source, one.test, one.operation].append(one)
    return [(fmean(i.bytes / i.seconds for i in t), t[0].stated_mean) for t in tests.values()]


def saved(directory, text):
    (directory / "ior.out").write_text(text)
    return directory / "ior.out"


@pytest.mark.parametrize("name", ["two-tests.txt", "two-tests.json", "hints.json", "version-2.txt"])
def test_means_are_those_of_iors_summary(name):
    means, stated = zip(*means_and_summaries([OUTPUT / name]), strict=True)
    assert means == approx(stated, rel=1e-3)


def test_every_public_file_is_read_and_matches():
    folder = shared("ior")
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "LICENSE"]
    found = [pair for path in files for pair in means_and_summaries([path])]
    assert len(found) >= len(files)
    means, stated = zip(*(pair for pair in found if pair[1]), strict=True)
    assert len(stated) > 200
    assert means == approx(stated, rel=1e-3)


@pytest.mark.parametrize("ending", ["txt", "json", "csv"])
def test_tests_with_other_options_are_not_pooled(ending):
    series = read_sweeps([OUTPUT / f"two-tests.{ending}"]).series()
    assert [[len(point.repeats) for point in one.points] for one in series] == [[2]] * 4
    assert {point.place.bytes for one in series for point in one.points} == {2**19}


def test_json_that_ior_left_invalid_is_joined_with_its_ranks():
    with pytest.raises(json.JSONDecodeError):
        json.loads((OUTPUT / "hints.json").read_text())
    first, _ = read_sweeps([OUTPUT / "hints.json", OUTPUT / "hints.csv"]).measurements
    times = [float(row.split(",")[2]) for row in (OUTPUT / "hints.csv").read_text().split()[1:3]]
    assert (first.slowest_rank_seconds, first.mean_rank_seconds) == (max(times), fmean(times))


def test_version_3_amid_batch_noise(tmp_path):
    labelled = "".join(f" 0: {line}\n" for line in VERSION_3.splitlines())
    path = saved(tmp_path, f"Loading modules\nread the manual\n{labelled}write failed: no mail\n")
    (one,) = read_sweeps([path]).measurements
    assert (one.nodes, one.ranks, one.stripe_count, one.bytes, one.seconds) == (4, 64, 4, 2**32, 4)
    assert (one.options["fsync"], one.options["reorder"], one.cached) == ("true", "true", False)


def test_a_stripe_count_that_was_only_echoed_is_not_believed(tmp_path):
    hints = (
        "hints returned from opened file {\n striping_factor = 8\n romio_filesystem_type = %s\n}\n"
    )
    counts = [
        read_sweeps([saved(tmp_path, TEXT.replace("write ", hints % driver + "write ", 1))])
        .measurements[0]
        .stripe_count
        for driver in ("LUSTRE:", "UFS: Generic")
    ]
    assert counts == [8, 0]


def test_reads_on_the_writing_node_are_flagged_and_a_cut_file_is_named(tmp_path):
    cut = TEXT[: TEXT.index("36.15") + 8].replace("-f two.ior", "-e")
    sweeps = read_sweeps([saved(tmp_path, cut)])
    assert [one.cached for one in sweeps.measurements] == [False, True]
    assert ["damaged" in sweeps.cautions[1], "ends after 1" in sweeps.cautions[0]] == [True, True]


def test_a_test_that_only_reads_is_suspected_when_brief_or_repeated():
    def cached(*seconds, **options):
        reads = [Iteration("f", 0, "read", {}, {"api": "POSIX"} | options, 1e9, s) for s in seconds]
        return [one.cached for one in from_ior(reads)]

    assert (cached(0.1), cached(60, 60)) == ([True], [False, True])
    assert cached(0.1, 0.1, direct="true") == [False, False]


def test_settings_come_from_names():
    pattern = NamePattern("n{nodes}/*_{size}-c{stripe_count}")
    found = pattern.values(Path("/a/n8/run_1.5g-c16.txt"))
    assert found == {"nodes": "8", "size": "1.5g", "stripe_count": "16"}
    with pytest.raises(InputError, match="does not match"):
        NamePattern("{nodes}_{ranks}").values(Path("8_128_4_1"))
    for faulty in ("nodes", "{nodes}{ranks}", "{a}_{a}", "{nodes"):
        with pytest.raises(InputError, match="--from-name"):
            NamePattern(faulty)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.sampled_from(sorted(OUTPUT.iterdir())),
    st.integers(0, 10**6),
    st.sampled_from(["", "0", "nan", "-1", "1e308", "x", '"', "\n", "0.0001"]),
)
def test_any_damage_is_read_or_refused(tmp_path_factory, path, place, word):
    words = path.read_text().replace(",", ", ").split(" ")
    words[place % len(words)] = word
    with suppress(InputError):
        series = read_sweeps([saved(tmp_path_factory.getbasetemp(), " ".join(words))]).series()
        assert all(0 < point.mean < 1e40 for one in series for point in one.points)


def test_polaris_overturns_a_rule_and_keeps_other_options_apart():
    page = report_page([shared("ior/polaris")], ReportOptions())
    writes = [one for one in page.data["series"] if one["operation"] == "write"]
    assert [len(one["settings"]) for one in writes] == [16, 8, 2]
    more_nodes = writes[0]["rules"][2]
    assert more_nodes["status"] == "mixed"
    assert "(stripe count 1)" in more_nodes["evidence"]


def test_ranks_that_disagree_with_iors_clock_are_pointed_out():
    page = report_page([shared("ior/io500/gwdg-ftp")], ReportOptions())
    assert sum("clocks differ" in caution for caution in page.cautions) == 4
    assert "By mean rank time" in render_html(page)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("-C", "-Z"),
        ("", "-V"),
        ("-l t", "-l random"),
        ("-J 1m", "-J4m"),
        ("--hdf5.setAlignment 1m", "--hdf5.setAlignment 4m"),
    ],
)
def test_options_that_only_the_command_line_shows_are_not_pooled(tmp_path, first, second):
    text = "".join(VERSION_3.replace("-C", flags) for flags in (first, second))
    assert len(read_sweeps([saved(tmp_path, text)]).series()) == 2


def test_a_scripts_tests_that_look_alike_are_not_pooled(tmp_path):
    # The text shows no sign of a script's fsync=1, for one.
    alike = TEXT.replace("file-per-process", "single-shared-file")
    series = read_sweeps([saved(tmp_path, alike * 2)]).series()
    assert {one.label for one in series} == {"test=#0", "test=#1"}
    assert [len(one.points[0].repeats) for one in series] == [4] * 4


def test_repeats_in_different_directories_are_pointed_out(tmp_path):
    text = "".join(TEXT.replace(": testFile", f": /{name}/f") for name in ("narrow", "wide"))
    assert "/narrow and /wide" in read_ior_results([saved(tmp_path, text)]).cautions[0]
    assert not read_ior_results([saved(tmp_path, TEXT * 2)]).cautions


def test_a_brief_test_that_only_reads_is_a_suspected_cache_hit():
    (one,) = read_sweeps([OUTPUT / "read-only.txt"]).measurements
    assert one.cached


@pytest.mark.parametrize("is_early", [False, True])
def test_a_data_error_comes_first_and_marks_its_figure(tmp_path, is_early):
    lines = (OUTPUT / "data-errors.txt").read_text().splitlines()
    lines.sort(key=lambda line: is_early and "Incorrect" not in line)
    page = report_page([saved(tmp_path, "\n".join(lines))], ReportOptions())
    assert (page.verdict.tone, "(1 error)" in page.cautions[0]) == ("bad", True)
    assert "4.33 GiB/s (incorrect data)" in render_html(page)


def test_a_sync_that_ior_ignored_does_not_count(tmp_path):
    text = (OUTPUT / "sync-ignored.txt").read_text()
    sweeps = read_sweeps([saved(tmp_path, text + text.replace("MPIIO", "POSIX"))])
    found = [(one.options["fsync"], one.cached) for one in sweeps.measurements]
    assert found == [("false", True), ("true", False)]
    assert "unsynced" in sweeps.cautions[0]


def figures(path):
    sweeps = read_sweeps([path])
    found = [(m.operation, m.ranks, m.bytes, m.seconds, {**m.options}) for m in sweeps.measurements]
    return found, sweeps.cautions


def in_columns(change, delimiter=","):
    return lambda text: "\n".join(delimiter.join(change(row.split(","))) for row in text.split())


@pytest.mark.parametrize(
    ("name", "resave"),
    [
        ("two-tests.json", lambda text: json.dumps(json.loads(text), sort_keys=True, indent=0)),
        ("two-tests.json", lambda text: json.dumps([json.loads(text)], sort_keys=True)),
        ("two-tests.json", lambda text: json.dumps(json.loads(text, parse_int=float))),
        ("two-tests.txt", lambda text: "step 1 of many\n" * 80_000 + text),
        ("two-tests.txt", lambda text: text.replace("write  ", "\x1b[1mwrite\x1b[0m\u00a0\0", 1)),
        ("two-tests.csv", str.upper),
        ("two-tests.csv", lambda text: text.replace(",", ";").replace(".", ",")),
        ("two-tests.csv", lambda text: text.replace("1700.8532", '"1,700.8532"')),
        ("two-tests.csv", lambda text: text.replace("796.1097", "NaN")),
        ("two-tests.csv", in_columns(reversed, "\t")),
        ("hints.csv", in_columns(lambda cells: (f'"{cell.title()}"' for cell in cells), "; ")),
    ],
)
def test_files_saved_again_read_the_same(tmp_path, name, resave):
    text = (OUTPUT / name).read_text()
    expected = figures(saved(tmp_path, text))
    assert figures(saved(tmp_path, resave(text))) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "caution"),
    [
        ("two-tests.csv", "49.2555", "NaN", "1 result without a bandwidth"),
        ("two-tests.txt", "97.33", "NaN", "1 result without a bandwidth"),
        ("two-tests.csv", "write,49", "wrote,49", ":2: this result is damaged"),
        ("two-tests.json", '"write"', '"wrote"', "this result is damaged"),
        ("hints.csv", "write,1,", "write,2,", "lacks a rank"),
    ],
)
def test_a_result_that_is_left_out_is_named(tmp_path, name, old, new, caution):
    text = (OUTPUT / name).read_text()
    (whole, _), (rest, cautions) = (
        figures(saved(tmp_path, one)) for one in (text, text.replace(old, new, 1))
    )
    assert (rest, caution in cautions[0]) == (whole[1:], True)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("two-tests.csv", lambda text: text.replace("49.2555", "#DIV/0!"), ":2: .* not a number"),
        ("two-tests.csv", lambda text: text.replace("bw(MiB", "bw(MB", 1), "no column 'bw"),
        ("hints.csv", lambda text: text.replace("rank", "task"), "no column 'rank'"),
        ("two-tests.json", lambda t: json.dumps(json.loads(t), sort_keys=True)[:-9], "cut short"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, name, change, message):
    with pytest.raises(InputError, match=message):
        figures(saved(tmp_path, change((OUTPUT / name).read_text())))


def test_a_folder_is_searched_past_other_files_and_iors_own_program(tmp_path):
    for number in range(210):
        (tmp_path / f"{number}.err").touch()
    (tmp_path / "ior").write_bytes(b"\x7fELF" + bytes(12) + b"MPI Coordinated Test")
    assert figures(saved(tmp_path, TEXT).parent) == figures(tmp_path / "ior.out")


def test_version_2_gives_each_repetition_where_it_can(tmp_path):
    text = (OUTPUT / "version-2.txt").read_text()
    found = read_sweeps([OUTPUT / "version-2.txt"]).measurements
    speeds = [one.bytes_per_second / 2**20 for one in found if one.operation == "write"]
    assert speeds[:3] == approx([515, 250.43, 495.77])
    assert (len(found), {one.bytes for one in found}, found[0].nodes) == (10, {2**22}, 1)
    assert [found[0].options[name] for name in ("fsync", "reorder")] == ["true", "true"]

    found, cautions = figures(saved(tmp_path, re.sub(r"(repetitions +=) 3", r"\1 9", text)))
    assert (len(found), found[0][3], "only the mean" in cautions[0]) == (6, approx(4 / 420.4), True)
    faulty = text + "WARNING: incorrect data on write.\n   7 errors found on write check.\n"
    assert "(7 errors)" in figures(saved(tmp_path, faulty))[1][0]
