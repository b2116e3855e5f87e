import pytest
from support import iotwin, iotwin_json, refusal_of, shared
from twins import DEMO_LOG

from iotwin.features.replicate.command import replicate
from iotwin.support.errors import InputError
from iotwin.workload.file import read_workload


def test_replicate_writes_a_twin_and_replaces_nothing(tmp_path):
    twin = tmp_path / "twin.yaml"
    said = iotwin_json("replicate", DEMO_LOG, "-o", twin)
    assert (said["ranks"], said["totals"]["mpiio"]["bytes_written"]) == (4, 64 << 20)
    assert {entry["basis"] for entry in said["fit"]} == {"observed", "inferred", "assumed"}
    assert read_workload(twin).ranks == 4
    twin.write_text("mine")
    assert "--force" in refusal_of("replicate", DEMO_LOG, "-o", twin)
    assert twin.read_text() == "mine"


def test_a_damaged_log_leaves_no_twin(tmp_path):
    (log := tmp_path / "cut.darshan").write_bytes(DEMO_LOG.read_bytes()[:-9])
    refused = iotwin("replicate", log, "-o", tmp_path / "twin.yaml", status=2)
    assert "cut.darshan" in refused.stderr
    assert list(tmp_path.iterdir()) == [log]


@pytest.mark.parametrize(
    ("options", "said"),
    [({"level": "hdf5", "workflow": True}, "takes one log"), ({"level": "hdf"}, "'hdf5'")],
)
def test_what_cannot_be_honoured_is_refused(options, said):
    with pytest.raises(InputError, match=said):
        replicate([DEMO_LOG], **options)


def test_several_jobs_want_the_workflow_option():
    logs = sorted(shared("darshan/pydarshan").glob("pq_app_*"))
    with pytest.raises(InputError, match="--workflow"):
        replicate(logs)
    at_once = [log for log in logs if "_write_" in log.name]
    assert "--workflow" in replicate(at_once).cautions[0]
    links = replicate(logs, workflow=True).joined.links
    assert sorted(link.path[-1] for link in links if link.readers) == ["A", "B", "C"]
