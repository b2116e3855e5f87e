import os

from support import iotwin, iotwin_json, refusal_of

from iotwin.features.doctor.installation import check_installation
from iotwin.recording.readers.darshan import read_log
from iotwin.running.installed import DEMO_LOG
from iotwin.running.launcher import Launcher


def test_the_demo_runs_twice_in_one_directory(tmp_path):
    first = iotwin("demo", cwd=tmp_path).stdout
    report = tmp_path / "iotwin-demo" / "report.html"
    assert "match" in first and first.endswith(f"Report: {report}\n")
    page = report.read_text()
    assert "Original" in page

    second = iotwin_json("demo", cwd=tmp_path)
    assert second["report"] == "iotwin-demo-2/report.html" and report.read_text() == page
    left = {path.name for path in report.parent.iterdir()}
    assert left == {"simulation.darshan", "twin.yaml", "results", "report.html"}


def test_the_demo_keeps_out_of_a_used_directory(tmp_path):
    (tmp_path / "twin.yaml").write_text("mine")
    assert "already exists" in refusal_of("demo", "-o", tmp_path)
    assert os.listdir(tmp_path) == ["twin.yaml"]


def test_the_bundled_log_names_only_neutral_paths():
    log = read_log(DEMO_LOG)
    assert {name.rpartition("/")[0] for name in log.names.values()} <= {"/tmp/demo", ""}
    assert log.job.command.strip() == "./simulation"


def test_doctor_launches_ranks(tmp_path):
    answer = iotwin_json("doctor", "--dir", tmp_path)
    checks = {check["name"]: check for check in answer["checks"]}
    assert answer["ok"] and checks["mpi"]["ok"] and checks["darshan"]["ok"]
    assert all(check["remedy"] for check in checks.values() if not check["ok"])
    assert not os.listdir(tmp_path)


def test_doctor_finds_a_launcher_that_starts_one_rank():
    checks = {check.name: check for check in check_installation(Launcher("env N={ranks}"))}
    assert not checks["mpi"].ok and "2 ranks" in checks["mpi"].detail


def test_doctor_fails_without_the_engine(tmp_path):
    environment = os.environ | {"IOTWIN_ENGINE": str(tmp_path / "absent")}
    assert "cannot work without: engine" in iotwin("doctor", env=environment, status=1).stdout
