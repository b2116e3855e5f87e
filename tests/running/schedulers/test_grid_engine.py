"""Studies, suites and kits through the test bed's Grid Engine."""

import os

import pytest
from bed.fixtures import require_grid_engine
from bed.host import call, wait_until

from iotwin.features.kit.command import make_kit
from iotwin.features.study.command import (
    plan_study,
    resume_study,
    site_from,
    store_study,
    study_status,
)
from iotwin.features.suite.command import check_suite, run_suite
from iotwin.running.engine import engine_path
from iotwin.running.results.stored import read_results
from iotwin.running.studies.status import jobs_by_run
from iotwin.running.studies.store import open_study
from iotwin.running.studies.submitting import withdrawal
from iotwin.running.studies.tables import read_tables
from iotwin.running.studies.worker import LEASE
from iotwin.running.suites.results import read_suite_results
from iotwin.support.errors import InputError

pytestmark = pytest.mark.cluster

WORKLOAD = """iotwin: 1
ranks: 1
files: {out: {path: "out{i}"}}
steps: [{phase: write, open: "out[rank]", do: [write: 8k]}, {compute: 0.3s}]
"""


@pytest.fixture(autouse=True)
def workload(tmp_path):
    require_grid_engine()
    (tmp_path / "w.yaml").write_text(WORKLOAD)


def planned(folder, text):
    (folder / "s.yaml").write_text(f"workload: w.yaml\ndir: disk\nruns: 1\ngrid_engine:\n{text}")
    return plan_study(folder / "s.yaml")


def interrupt(study):
    """With the command that iotwin tells the user, once there is something to keep."""
    wait_until(study.run(1).finished, "an instance")
    call("sh", "-c", withdrawal(study).strip("'"))
    wait_until(lambda: not jobs_by_run(study), "the jobs' end")
    # A job on the other node would wait a minute for the killed one's sign of life.
    os.utime(study.directory / LEASE, (0, 0))


def test_a_study_is_interrupted_and_resumed(tmp_path):
    design = "ranks_per_node: 2\nvary: {nodes: [1, 2]}\nrounds: 2"
    study = store_study(planned(tmp_path, design), tmp_path / "a $study: 1,2")
    resume_study(study.directory, wait=False)
    resume_study(study.directory, wait=False)
    interrupt(study)
    before = {n: study.run(1).outcome(n) for n in study.run(1).finished()}
    assert study_status(study.directory).data["state"] == "stopped"

    resume_study(study.directory)
    assert len(study.run(1).jobs()) == 2
    assert before == {n: study.run(1).outcome(n) for n in before}
    ranks = read_tables(study.directory).ranks
    assert sorted(ranks.group_by("instance").len()["len"]) == [2, 2, 4, 4]
    assert set(ranks["node"]) == {"g1", "g2"}
    assert not any((tmp_path / "disk").iterdir())


def test_a_suite_is_interrupted_and_resumed(tmp_path):
    entry = "{name: climate, workload: w.yaml, nodes: 2, ranks_per_node: 1}"
    (tmp_path / "suite.yaml").write_text(f"suite: 1\nname: Bid\nrepeats: 2\nworkloads: [{entry}]")
    site = site_from(tmp_path / "disk", scheduler="grid-engine", time="5min")
    checked, results = check_suite(tmp_path / "suite.yaml", site), tmp_path / "results"
    run_suite(checked, results, "A", wait=False)
    interrupt(open_study(results / "study"))
    assert not read_suite_results(results).is_whole
    run_suite(checked, results, "A")
    (setting,) = read_suite_results(results).entries[0].settings
    assert (setting.broken, len(setting.repeats)) == ([], 2)
    assert sorted(setting.results.manifest.hosts) == ["g1", "g2"]


def test_a_kit_runs_on_two_nodes(tmp_path):
    make_kit(tmp_path / "w.yaml", kit := tmp_path / "kit", ranks=4, ranks_per_node=2)
    options = ("--dir", tmp_path / "disk", "--engine", engine_path())
    call("qsub", "-sync", "y", "job.sge", *options, cwd=kit)
    assert sorted(read_results(kit / "results").manifest.hosts) == ["g1", "g2"]


@pytest.mark.parametrize(
    ("design", "cause"),
    [("nodes: 3", "no suitable queues"), ("nodes: 2\nranks_per_node: 3", "no parallel environ")],
)
def test_a_job_that_could_never_start_is_refused(tmp_path, design, cause):
    with pytest.raises(InputError, match=f"Grid Engine would not run this job.*{cause}"):
        planned(tmp_path, design)
