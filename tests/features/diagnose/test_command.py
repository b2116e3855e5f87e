import json
import shutil

import polars as pl
import pytest
from made_logs import DEMO_LOG
from support import FIXTURES, iotwin, iotwin_json, refusal_of, shared

from iotwin.features.compare.command import compare
from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.command import check_table_outputs, diagnose_page, write_tables
from iotwin.features.diagnose.detail import layer_costs
from iotwin.features.diagnose.trials import TrialSettings
from iotwin.page.html import render_html
from iotwin.recording.reading import read_recording
from iotwin.support.errors import InputError


def test_all_public_logs_are_diagnosed_among_damaged_ones(tmp_path):
    page = tmp_path / "jobs.html"
    data = iotwin_json("diagnose", shared("darshan"), shared("darshan-damaged"), "-o", page)
    assert (len(data["jobs"]), len(data["unreadable"])) == (109, 4)
    assert all("damaged" in entry["reason"] for entry in data["unreadable"])
    losses = [job["seconds_lost"] for job in data["jobs"]]
    assert losses == sorted(losses, reverse=True)
    for job in data["jobs"]:
        own = [finding["seconds_lost"] for finding in job["findings"]]
        assert own == sorted(own, reverse=True)
        assert max(own, default=0) <= job["seconds_lost"] <= job["run_seconds"]
        parts = job["file_systems"]
        for name in ("bytes_read", "bytes_written", "seconds_lost", "unexplained_seconds"):
            assert sum(part[name] for part in parts) == pytest.approx(job[name])
        assert all(part["seconds_lost"] <= part["io_seconds"] + 1e-6 for part in parts)
    assert [t["id"] for t in data["targets"] if t["verdict"].startswith("slow")] == [14]
    assert "OST 14 of /scratch1" in page.read_text()


@pytest.mark.slow
def test_every_public_log_has_a_page():
    for log in shared("darshan").rglob("*.darshan"):
        assert "Diagnosis of" in render_html(diagnose_page([log], traces=True))


def test_tables_are_exported_with_names_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DEMO_LOG, "=1+1.darshan")
    (tmp_path / "cut.darshan").write_bytes(DEMO_LOG.read_bytes()[:-20])
    exports = [tmp_path / "t.csv", tmp_path / "t.parquet"]
    assert len(write_tables(diagnose_page(["."]), exports, force=False)) == 16
    assert pl.read_parquet("t.parquet")["log"].to_list() == ["=1+1.darshan"]
    assert pl.read_csv("t.csv")["log"].to_list() == ["'=1+1.darshan"]
    assert pl.read_csv("t.unreadable.csv")["log"].to_list() == ["cut.darshan"]
    assert "leb_median" in pl.read_parquet("t.targets.parquet").columns
    exports[0].unlink()
    with pytest.raises(InputError, match=r"t\.findings\.csv: already exists"):
        check_table_outputs(exports[:1], force=False, inputs=[])


def test_bad_input_is_refused(tmp_path):
    (cut := tmp_path / "cut.darshan").write_bytes(DEMO_LOG.read_bytes()[:-20])
    for inputs, trial, message in (
        ([cut], None, "cut.darshan"),
        ([DEMO_LOG, tmp_path / "none"], None, "does not exist"),
        ([DEMO_LOG, cut], TrialSettings(tmp_path), "takes one log"),
    ):
        with pytest.raises(InputError, match=message):
            diagnose_page(inputs, trial=trial)
    assert json.loads(iotwin("diagnose", tmp_path, "--json", status=2).stdout)["unreadable"]
    assert "--try" in refusal_of("diagnose", DEMO_LOG, "--dir", tmp_path)


def test_linked_folders_are_followed_without_loops_or_repeats(tmp_path):
    for name in ("logs", "archive/2025", "older", "empty", "unrelated"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("archive/2025/a", "older/b", "unrelated/c"):
        shutil.copy(DEMO_LOG, tmp_path / f"{name}.darshan")
    links = {
        "logs/all": "archive",
        "logs/latest": "archive/2025",
        "logs/empty": "empty",
        "logs/broken": "absent",
        "logs/up": ".",
        "archive/before": "older",
        "older/back": "logs",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    jobs = diagnose_page([tmp_path / "logs"]).data["jobs"]
    assert sorted(job["log"].rpartition("/")[2] for job in jobs) == ["a.darshan", "b.darshan"]
    with pytest.raises(InputError, match="holds no Darshan logs"):
        diagnose_page([tmp_path / "logs", tmp_path / "empty"])


def test_compare_and_diagnose_agree_on_the_time_of_a_job_with_threads():
    log = shared("darshan/pydarshan/dxt.darshan")
    (job,) = diagnose_page([log]).data["jobs"]
    assert compare(log, log).a.io_seconds == job["io_seconds"] <= job["run_seconds"]
    slowest = max(layer.seconds for layer in layer_costs(Activity(read_recording(log))))
    assert slowest == pytest.approx(job["run_seconds"], rel=1e-3)


def test_a_trace_is_refused_with_the_command_that_takes_it():
    with pytest.raises(InputError, match="does not show the calls that reach storage"):
        diagnose_page([next(FIXTURES.rglob("*.h5trace"))])
