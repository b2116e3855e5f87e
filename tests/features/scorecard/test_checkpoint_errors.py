import pytest
from support import ROOT, iotwin, iotwin_json, workload

from iotwin.features.scorecard.checkpoints import checkpoint_errors
from iotwin.features.scorecard.scores import score
from iotwin.running.suites.results import read_suite_results
from iotwin.support.errors import InputError
from iotwin.workload.file import write_workload

# Four ranks, and four checkpoints of 16 MiB.
LOG = ROOT / "src/iotwin/data/demo.darshan"
GROWING = """ranks: 4
files: {out: {path: "out{i}"}}
steps:
- for: {t: 4}
  do: [{phase: checkpoint, open: "out[rank]", mode: write, do: [write: 1MiB*(t+1)]}]"""


@pytest.mark.slow
def test_each_checkpoint_is_set_against_the_jobs(tmp_path):
    write_workload(workload(GROWING), tmp_path / "twin.yaml")
    (tmp_path / "suite.yaml").write_text(
        "{suite: 1, name: S, repeats: 1, rules: {uncached: false}, "
        "workloads: [{name: twin, workload: twin.yaml}]}"
    )
    iotwin(
        *["suite", "run", "suite.yaml", "--dir", "disk", "-o", "results", "--label", "A"],
        cwd=tmp_path,
    )
    data = iotwin_json("report", tmp_path / "results", LOG, "-o", tmp_path / "page.html")
    assert data["checkpoint_errors"] == {"twin": pytest.approx([-0.75, -0.5, -0.25, 0])}
    assert "One repeat gives no interval" in data["cautions"][0]


def test_a_job_that_no_workload_stands_for_is_refused():
    card = score([read_suite_results(ROOT / "tests/fixtures/suite-results-1/run")])
    with pytest.raises(InputError, match="4 checkpoints of 4 ranks"):
        checkpoint_errors(card, LOG)
