"""The real process, since only there are the locale and the streams its own."""

import gzip
import os
import subprocess

import pytest
from cli.writers import ODD, WORKLOAD
from support import FIXTURES, IOTWIN, darshan_runtime

from iotwin.page.blocks import Chart, Page, Section, Toned
from iotwin.page.html import render_html
from iotwin.recording.reading import read_recording
from iotwin.support.yaml_text import format_yaml, parse_yaml

NOT_UTF8 = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def shell(line, folder):
    variables = os.environ | NOT_UTF8 | {"PATH": f"{IOTWIN.parent}:{os.environ['PATH']}"}
    return subprocess.run(
        ["bash", "-c", line], cwd=folder, env=variables, capture_output=True, timeout=120
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        (">&- 2>&- <&-", 0, b""),
        (">/dev/full", 1, b"iotwin: standard output: cannot be written: No space left on device\n"),
        ("1>&3", 1, b""),
    ],
)
def test_a_stream_that_takes_nothing_leaves_no_traceback(ending, status, said, tmp_path):
    """Descriptor 3 is a pipe whose reader has gone, as after `| head`."""
    done = shell(f"exec 3> >(:); wait $!; iotwin --version {ending}", tmp_path)
    assert (done.returncode, done.stderr) == (status, said)


@pytest.mark.slow
def test_a_run_needs_neither_utf8_nor_standard_error(tmp_path):
    (tmp_path / f"{ODD}.yaml").write_text(WORKLOAD, "utf-8")
    done = shell("iotwin run caf*.yaml --dir é --keep -o ö 2>/dev/full", tmp_path)
    assert done.returncode == 0 and done.stdout.startswith(b"1 rank moved 10 B")
    assert [path.stat().st_size for path in tmp_path.glob("é/*/dätä")] == [10]
    assert "dätä" in (tmp_path / "ö" / "workload.yaml").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    "locale", ["", "env -u LC_ALL -u LC_CTYPE -u PYTHONCOERCECLOCALE LANG=C"], ids=["ascii", "C"]
)
def test_a_recorded_command_gets_its_environment_and_input_unchanged(locale, tmp_path):
    command = "sh -c 'env | grep -av -e ^LD_PRELOAD= -e ^IOTWIN_RECORD -e ^_= | sort; cat'"
    plain, recorded = (
        shell(f"printf 'caf\\351' | ODD=$'\\351' {locale} {before} {command}", tmp_path).stdout
        for before in ("", "iotwin record --")
    )
    assert recorded == plain and plain.endswith(b"caf\xe9")


def test_a_chart_shows_a_path_that_is_not_utf8():
    def draw(figure):
        axes = figure.subplots()
        axes.set_yticks([0], [f"tick {ODD}"])
        axes.set_title(f"title {ODD}")

    html = render_html(Page("", Toned(""), [Section("", [Chart("", draw)])], [], {}))
    assert r"tick caf\xe9" in html and r"title caf\xe9" in html


def test_a_workload_can_name_a_path_that_is_not_utf8():
    assert parse_yaml(format_yaml({"root": f"/{ODD}"}), "")[0] == {"root": f"/{ODD}"}


def test_a_trace_of_dftracer_can_hold_names_that_are_not_utf8(tmp_path):
    lines = gzip.decompress((FIXTURES / "dftracer" / "training.pfw.gz").read_bytes())
    (trace := tmp_path / "odd.pfw").write_bytes(lines.replace(b"samples", b"caf\xe9"))
    assert r"/my/job/caf\xe9/class0" in read_recording(trace).files.names


def test_a_darshan_log_can_hold_names_that_are_not_utf8(tmp_path):
    log = tmp_path / "odd.darshan"
    preload = f"DARSHAN_ENABLE_NONMPI=1 DARSHAN_LOGFILE={log} LD_PRELOAD={darshan_runtime()}"
    shell(f"{preload} dd if=/dev/zero of=$PWD/caf$'\\351' count=1", tmp_path)
    assert rf"{tmp_path}/caf\xe9" in read_recording(log).files.names
