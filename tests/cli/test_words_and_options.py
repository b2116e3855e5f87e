import shutil

import pytest
from support import FIXTURES, iotwin_json, refusal_of

from iotwin import compare
from iotwin.cli.options import parse_fraction
from iotwin.page.words import listed, shortened


@pytest.mark.parametrize(("head", "short"), [(0, "…defg"), (0.5, "ab…fg"), (1, "abcd…")])
def test_long_names_keep_their_ends(head, short):
    assert shortened("abcdefg", 5, head=head) == short
    assert shortened("abcde", 5, head=head) == "abcde"


def test_long_lists_count_the_rest():
    assert (listed("ab", 2), listed("abcde", 2)) == ("a, b", "a, b and 3 more")


def test_fractions():
    assert list(map(parse_fraction, ("0.9", " 90% ", "1", "200%"))) == [0.9, 0.9, 1, 2]


@pytest.mark.parametrize(
    ("flag", "value"), [("--buffer", "5s"), ("--interval", "5MB"), ("--efficiency", "90")]
)
def test_a_bad_value_is_refused_by_its_flag(flag, value):
    said = refusal_of("burst", "--size", "1GB", "--bandwidth", "1GB/s", flag, value)
    assert said.startswith(f"iotwin: {flag}: ")


@pytest.mark.parametrize(
    "words",
    [
        "run burst --dir . --dir flash=s3://bucket/a",
        "record -o s3://bucket/a -- true",
        "study run study.yaml -o out",
        "study status s3://bucket/a",
    ],
)
def test_a_url_is_not_taken_for_a_directory(tmp_path, words):
    (tmp_path / "study.yaml").write_text("workload: burst\ndir: s3://bucket/a\n")
    said = refusal_of(*words.split(), cwd=tmp_path)
    assert "s3://bucket/a" in said and "is a URL" in said
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]


def test_python_gets_the_json_of_the_command():
    assert compare("mdtest", "burst") == iotwin_json("compare", "mdtest", "burst", status=1)


def test_a_workload_without_data_is_not_tuned(tmp_path):
    arguments = (
        "mdtest",
        "--ranks-per-node",
        "1,2",
        "--dir",
        tmp_path / "new",
        "-o",
        tmp_path / "t",
    )
    assert "moves no data" in refusal_of("tune", *arguments)
    assert not (tmp_path / "t").exists()


@pytest.mark.parametrize("command", [["report"], ["compare", "burst"]])
def test_an_archive_of_results_is_to_be_unpacked(command, tmp_path):
    archive = shutil.make_archive(tmp_path / "results", "gztar", FIXTURES, "kit-results-v1")
    assert "Unpack it" in refusal_of(*command, archive)


def test_a_report_is_not_written_under_another_formats_name(tmp_path):
    said = refusal_of("report", FIXTURES / "results-v1", "-o", tmp_path / "r.pdf")
    assert "HTML, not PDF" in said and not any(tmp_path.iterdir())
