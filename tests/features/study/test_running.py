"""Studies on this machine: their tables, and surviving kill -9."""

import json
import os
import shutil
import subprocess
import time

import polars as pl
import pytest
from bed.host import wait_until
from support import FIXTURES, IOTWIN, workload

from iotwin.features.report.command import report_page
from iotwin.features.study.command import plan_study, resume_study, store_study, study_status
from iotwin.page.html import render_html
from iotwin.page.report_kinds import ReportOptions
from iotwin.running.studies.driver import run_study
from iotwin.running.studies.lease import holder_of, lease
from iotwin.running.studies.planning import Setting, design, plan_run
from iotwin.running.studies.spec import Schedule, Shape, Site
from iotwin.running.studies.store import Attempt, Study, make_manifest, now, open_study
from iotwin.running.studies.tables import read_tables
from iotwin.support.errors import InputError, RunError

TWO_RANKS = Shape(ranks_per_node=2)
TWO_FILES = """
ranks: 1
files: {f: {path: "f{i}"}}
steps:
- {phase: both, for: {k: 2}, do: [{open: "f[k]", do: [{write: 100}]}]}
"""


def create_study(path, site, *, name):
    study = Study(path, make_manifest(site, Schedule(), name, path.parent))
    study.write_manifest()
    return study


def add_run(study, settings, *, rounds=1):
    checked = design(study.manifest, settings)
    plan = plan_run(study.manifest, checked.conditions, len(study.runs()) + 1, rounds)
    return study.add(plan, checked.workloads)


@pytest.fixture
def site(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    return Site(dir=tmp_path / "scratch", targets=[str(tmp_path / name) for name in "ab"])


def test_appended_runs_become_tables(tmp_path, site):
    study = create_study(tmp_path / "study", site, name="t")
    add_run(study, [Setting("burst", params={"burst": 700}, shape=TWO_RANKS)], rounds=2)
    run_study(study)
    with pytest.raises(InputError):
        add_run(study, [Setting("burst"), Setting("burst", shape=Shape(stripes=2))])
    assert add_run(study, [Setting(workload(TWO_FILES), name="two")]) == 2
    run_study(study)

    tables = read_tables(study.directory)
    assert tables.varied == ["workload", "ranks_per_node", "burst"]
    assert tables.instances.select("run", "setting", "bytes", "target_count").rows() == [
        *[("1", "workload=burst ranks_per_node=2 burst=700", 1400, 2)] * 2,
        ("2", "workload=two ranks_per_node=1", 200, 2),
    ]
    # The second run's one measure spans two targets, so it is no pair.
    assert tables.pairs.select("run", "instance", "target", "bytes").rows() == [
        ("1", instance, target, 700) for instance in "12" for target in site.targets
    ]
    assert len(tables.ranks) == 5


def test_kill_and_resume_gives_every_instance_once_and_leaves_no_files(tmp_path, site):
    (tmp_path / "w.yaml").write_text(f"iotwin: 1\n{TWO_FILES}- compute: 200ms\n")
    (tmp_path / "s.yaml").write_text("workload: w.yaml\ndir: scratch\ntargets: [a, b]\nrounds: 2")
    study = tmp_path / "study"
    command = [IOTWIN, "study", "run", tmp_path / "s.yaml", "--runs", "2", "-o", study]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        first = study / "runs" / "0001" / "000001.json"
        wait_until(lambda: first.exists() and any(tmp_path.glob("b/*/f*")), "instance 2")
        process.kill()
    recorded = first.read_bytes()
    (tmp_path / "w.yaml").unlink()
    status = study_status(study).data
    assert status["state"] == "stopped"
    assert 0 < status["finished"] < 4

    assert resume_study(study).data["state"] == "finished"
    assert first.read_bytes() == recorded
    instances = read_tables(study).instances
    done = [(run.partition(".")[0], n) for run, n in instances.select("run", "instance").rows()]
    assert done == [("1", "1"), ("1", "2"), ("2", "1"), ("2", "2")]
    assert not [path for name in ("a", "b", "scratch") for path in (tmp_path / name).iterdir()]


def test_a_launcher_that_exits_0_without_running_finishes_nothing(tmp_path):
    study = create_study(tmp_path / "study", Site(dir=tmp_path, launcher="true"), name="t")
    add_run(study, [Setting("burst", params={"burst": 1})], rounds=5)
    with pytest.raises(RunError, match=r"no rank started(.|\n)*study resume"):
        run_study(study)
    assert len(study.run(1).attempts()[1].failures) == 3
    (run,) = study_status(study.directory).data["runs"]
    assert (run["state"], run["finished"]) == ("stopped", 0)
    assert "no rank started" in run["detail"]


def test_runs_are_spaced(tmp_path):
    changes = {"dir": tmp_path, "vary": {"burst": [1]}, "runs": 2, "rounds": 1, "spacing": "1.5s"}
    study = store_study(plan_study("pipeline", changes), tmp_path / "study")
    states = set()
    run_study(study, lambda *progress: states.add(study_status(study.directory).data["state"]))
    assert states == {"running", "finished"}
    first, second = (study.run(number).attempts()[1].started for number in (1, 2))
    assert (second - first).total_seconds() >= 1.5
    with pytest.raises(InputError, match="already holds a study"):
        store_study(plan_study("pipeline", changes), tmp_path / "study")


def test_one_process_works_at_a_time_even_where_locks_stay_on_their_node(tmp_path):
    path = tmp_path / "lease"
    with lease(path), pytest.raises(RunError, match="is working on this study"), lease(path):
        pass
    assert holder_of(path) is None
    path.write_text("elsewhere 17")
    assert holder_of(path) == "process 17 on elsewhere"
    os.utime(path, (0, time.time() - 61))
    assert holder_of(path) is None


@pytest.fixture
def stored(tmp_path):
    """Twelve bursts of four nodes on the test bed, the last target at half speed."""
    return shutil.copytree(FIXTURES / "study-1", tmp_path / "study")


def test_what_began_in_an_allocation_is_not_resumed_on_a_login_node(tmp_path):
    study = create_study(tmp_path / "study", Site(dir=tmp_path), name="t")
    add_run(study, [Setting("burst")])
    study.run(1).record_attempt(1, Attempt(started=now(), host="n1", job="7"))
    with pytest.raises(InputError, match="began inside an allocation"):
        run_study(study)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "params"),
    [
        ("pipeline-cores", {"burst": "64k"}),
        ("target-saturation", {"burst": "64k"}),
        ("server-saturation", {"burst": "64k"}),
        ("client-saturation", {"burst": "64k"}),
        ("write-sharing", {"burst": "64k"}),
        ("time-series", {"burst": "64k"}),
        ("xgc", {"scale": "0.01"}),
        ("hacc-sharing", {"particles": "1000"}),
    ],
)
def test_templates_run_and_are_reported(tmp_path, site, template, params):
    (tmp_path / "map.csv").write_text("target,server\n" + "".join(f"{t},s\n" for t in site.targets))
    changes = {"dir": site.dir, "targets": site.targets, "map": tmp_path / "map.csv"}
    changes |= {"params": params, "ranks_per_node": 2, "runs": 1, "rounds": 1}
    study = store_study(planned := plan_study(template, changes), tmp_path / "study")
    run_study(study)
    pairs = read_tables(study.directory).pairs
    assert pairs["bytes"].sum() == planned.cost.bytes_written
    assert set(pairs["server"]) == {"s"}
    assert report_page([study.directory], ReportOptions()).data["targets"]


def test_format_1_loads_and_a_newer_one_is_refused(stored):
    pairs = read_tables(stored).pairs
    assert pairs.group_by("node", "target").len()["len"].to_list() == [3] * 16
    seconds = pairs.group_by("target").agg(pl.median("seconds")).sort("seconds")
    assert seconds["target"][-1].endswith("t3")
    manifest = json.loads((stored / "study.json").read_text())
    (stored / "study.json").write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(InputError, match="study format 2 is newer"):
        open_study(stored)


@pytest.mark.parametrize(("slowed", "left_out"), [("t[0-3]$", ["1"]), ("t3$", [])])
def test_a_run_is_left_out_if_all_targets_shift_but_not_if_one_does(stored, slowed, left_out):
    for number in range(7, 13):
        path = open_study(stored).run(1).rows_path(number)
        factor = pl.when(pl.col("target").str.contains(slowed)).then(3).otherwise(1)
        pl.read_parquet(path).with_columns(pl.col("start", "end") * factor).write_parquet(path)
    tables = read_tables(stored)
    assert list(tables.left_out) == left_out
    assert len(tables.pairs) == (0 if left_out else 48)
    assert tables.instances["left_out"].all() == bool(left_out)


@pytest.mark.parametrize(
    "name", ["study.json", "*/*/plan.json", "*/*/000002.json", "*/*/*3.parquet"]
)
def test_a_damaged_file_is_an_input_error(stored, name):
    (path,) = stored.glob(name)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match="is damaged"):
        read_tables(stored)


def test_one_of_two_targets_turning_slow_leaves_no_run_out(stored):
    for number in range(1, 13):
        path = open_study(stored).run(1).rows_path(number)
        factor = pl.when(pl.col("target").str.ends_with("t0") & (number > 6)).then(10).otherwise(1)
        rows = pl.read_parquet(path).filter(pl.col("target").str.contains("t[01]$"))
        rows.with_columns(start=0.0, end=factor * 1.0).write_parquet(path)
    assert not read_tables(stored).left_out


WRITE_THEN_READ = """
ranks: 1
files: {f: {path: f}}
steps:
- {phase: write, do: [{open: f, do: [{write: 2MiB}]}]}
- {phase: read, do: [{open: f, do: [{read: 2MiB}]}]}
"""


def test_a_report_has_the_reads_and_cautions_about_unsynced_writes(tmp_path):
    study = create_study(tmp_path / "study", Site(dir=tmp_path), name="t")
    add_run(study, [Setting("burst", params={"burst": 1})])
    run_study(study)
    assert "without a sync" not in str(read_tables(study.directory).cautions)
    add_run(study, [Setting(workload(WRITE_THEN_READ), name="both")])
    run_study(study)
    data = report_page([study.directory], ReportOptions()).data
    assert "without a sync" in str(data["cautions"]) and "Some reads came" in str(data["cautions"])
    # The directory counts as the one target.
    assert [(row["stage"], row["eab"] > 0) for row in data["settings"]] == [("pipeline", True)] * 2
    read = read_tables(study.directory).instances.filter(phase="read")
    assert [(row["setting"], row["bytes_per_second"]) for row in data["reads"]] == [
        ("workload=both", 2**21 / read["seconds"].item())
    ]


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a tmpfs")
def test_a_target_in_memory_is_a_caution(tmp_path):
    study = create_study(tmp_path / "study", Site(dir=tmp_path, targets=["/dev/shm"]), name="t")
    add_run(study, [Setting("burst", params={"burst": 1})])
    run_study(study)
    assert "tmpfs" in str(read_tables(study.directory).cautions)


def test_an_export_says_which_instance_each_row_is(stored, tmp_path):
    report_page([stored], ReportOptions(export=[tmp_path / "x.parquet"]))
    columns = ("run", "instance", "round", "setting", "start", "seconds")
    exported = pl.read_parquet(tmp_path / "x.parquet").select(columns)
    assert exported.equals(read_tables(stored).instances.select(columns))


def test_a_study_that_moves_no_data_reports_times_and_rates(tmp_path, stored):
    study = create_study(tmp_path / "md", Site(dir=tmp_path), name="t")
    settings = [Setting("mdtest", params={"files": n}, shape=TWO_RANKS) for n in (10, 5)]
    add_run(study, settings, rounds=2)
    with pytest.raises(InputError, match="has no finished measurement"):
        report_page([study.directory], ReportOptions())
    run_study(study)
    page = report_page([study.directory], ReportOptions(export=[tmp_path / "x.parquet"]))
    rows = page.data["metadata"]
    assert [(r["setting"], r["phase"], r["instances"], r["metadata_calls"]) for r in rows] == [
        (f"files={files}", phase, 2, 2 * files)
        for files in (5, 10)
        for phase in ("create", "stat", "read", "remove")
    ]
    seconds = read_tables(study.directory).instances.filter(phase="create", files="5")["seconds"]
    assert rows[0]["seconds"] == pytest.approx(seconds.median())
    assert rows[0]["metadata_per_second"] == pytest.approx(10 / seconds.median())
    assert pl.read_parquet(tmp_path / "x.parquet")["metadata_calls"].sum() == 2 * 4 * 30
    assert "files=10" in render_html(page)

    for other, field in ((stored, "targets"), (FIXTURES / "ior-output/two-tests.txt", "series")):
        both = report_page([study.directory, other], ReportOptions()).data
        assert len(both["metadata"]) == len(rows) and both[field]


def test_phases_without_data_are_reported_beside_those_with(tmp_path):
    study = create_study(tmp_path / "md", Site(dir=tmp_path), name="t")
    add_run(study, [Setting("mdtest", params={"files": 3, "size": 100})])
    run_study(study)
    data = report_page([study.directory], ReportOptions()).data
    assert [row["phase"] for row in data["metadata"]] == ["stat", "remove"]
    assert len(data["settings"]) == len(data["reads"]) == 1
