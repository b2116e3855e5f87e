import subprocess
import sys

import pytest
from support import ROOT

import iotwin

DEMO_LOG = ROOT / "src" / "iotwin" / "data" / "demo.darshan"


def test_the_main_job_from_python(tmp_path):
    twin, results = tmp_path / "twin.yaml", tmp_path / "results"
    planned = iotwin.replicate(DEMO_LOG, twin)
    assert iotwin.show(twin)["totals"] == planned["totals"]
    run = iotwin.run(twin, tmp_path / "scratch", results, time_scale=0)
    assert run.summary["totals"] == planned["totals"]
    assert iotwin.read_run(results).rows.equals(run.rows)
    assert iotwin.compare(DEMO_LOG, results)["outcome"] == "match"
    assert (
        iotwin.analyse([results, DEMO_LOG], tmp_path / "r.html")["comparison"]["outcome"] == "match"
    )
    page = (tmp_path / "r.html").read_text()
    order = [
        page.index(part) for part in ('"verdict', ">Timeline<", ">Phases<", ">Original beside")
    ]
    assert order == sorted(order)
    with pytest.raises(iotwin.InputError, match="already exists"):
        iotwin.replicate(DEMO_LOG, twin)


def test_help_imports_no_heavy_library():
    code = "import sys; from iotwin.cli.main import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"numpy", "polars", "scipy", "matplotlib", "pydantic", "darshan"}
    assert heavy & set(loaded.stdout.split()) == set()


def test_a_twin_never_replaces_a_log_of_its_folder(tmp_path):
    (log := tmp_path / "job.darshan").write_bytes(DEMO_LOG.read_bytes())
    with pytest.raises(iotwin.InputError):
        iotwin.replicate(tmp_path, log, force=True)
    assert log.read_bytes() == DEMO_LOG.read_bytes()
