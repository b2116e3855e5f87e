import os
import shutil

from support import ROOT

from iotwin.recording.reading import find_recordings, map_recordings
from iotwin.support.errors import InputError

DEMO_LOG = ROOT / "src" / "iotwin" / "data" / "demo.darshan"


def test_a_log_reached_by_two_paths_counts_once(tmp_path):
    (tmp_path / "logs").mkdir()
    shutil.copy(DEMO_LOG, tmp_path / "logs")
    (tmp_path / "link").symlink_to("logs")
    assert len(find_recordings([tmp_path / "logs", tmp_path / "link" / DEMO_LOG.name])) == 1


def test_a_folder_that_cannot_be_listed_is_named(tmp_path, monkeypatch):
    (closed := tmp_path / "closed").mkdir()
    shutil.copy(DEMO_LOG, tmp_path)
    scandir = os.scandir

    def refusing(path):
        if str(path) == str(closed):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    outcomes = dict(map_recordings(lambda log: log.job.ranks, find_recordings([tmp_path])))
    assert isinstance(outcomes.pop(closed), InputError) and list(outcomes.values()) == [4]
