from support import iotwin, iotwin_json
from twin.twins import DEMO_LOG

from iotwin.formats.workload_file import read_workload


def test_replicate_writes_a_twin_and_replaces_nothing(tmp_path):
    twin = tmp_path / "twin.yaml"
    said = iotwin_json("replicate", DEMO_LOG, "-o", twin)
    assert (said["ranks"], said["totals"]["mpiio"]["bytes_written"]) == (4, 64 << 20)
    assert {entry["basis"] for entry in said["fit"]} == {"observed", "inferred", "assumed"}
    assert read_workload(twin).ranks == 4
    twin.write_text("mine")
    assert "--force" in iotwin("replicate", DEMO_LOG, "-o", twin, status=2).stderr
    assert twin.read_text() == "mine"


def test_a_damaged_log_leaves_no_twin(tmp_path):
    (log := tmp_path / "cut.darshan").write_bytes(DEMO_LOG.read_bytes()[:-9])
    refused = iotwin("replicate", log, "-o", tmp_path / "twin.yaml", status=2)
    assert "cut.darshan" in refused.stderr
    assert list(tmp_path.iterdir()) == [log]
