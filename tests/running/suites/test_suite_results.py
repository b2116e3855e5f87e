import shutil

import pytest
from support import FIXTURES

from iotwin.running.results.timeline import phase_instances
from iotwin.running.suites.results import read_suite_results
from iotwin.support.errors import InputError

STORED = FIXTURES / "suite-results-1"


def changed(tmp_path, name, old, new):
    path = shutil.copytree(STORED / "kit", tmp_path / "results") / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return read_suite_results(tmp_path / "results")


@pytest.mark.parametrize("way", ["run", "kit"])
def test_stored_results_still_load(way):
    results = read_suite_results(STORED / way)
    assert (results.label, results.is_whole, results.suite.digest) == (
        "A",
        True,
        "b42dc459627bb1fb",
    )
    (setting,) = results.entries[0].settings
    assert setting.verdict == "valid"
    assert phase_instances(setting.results.rows)["bytes"].to_list() == [8192, 16384]
    for figures in setting.repeats:
        assert figures.write_bandwidth * figures.write_seconds == pytest.approx(24576)
        assert figures.write_seconds <= figures.seconds and figures.read_bandwidth is None


@pytest.mark.parametrize(
    "name, old, new, rule",
    [
        ("repeats/2-1/workload.yaml", "8k", "9k", "another Workload"),
        ("repeats/2-1/conditions.txt", "time_scale=1", "time_scale=0", "scaled by 0, not 1"),
        ("repeats/1-1/conditions.txt", "checksums=match", "checksums=differ", "checksums"),
        ("repeats/1-1/kit.json", "24576", "24577", "calls counted differ"),
        ("suite.json", '"nodes": 1', '"nodes": 2', "lay on 1 node"),
        ("suite.json", '"repeats": 2', '"repeats": 3', "2 of 3 repeats"),
    ],
)
def test_a_repeat_that_is_not_the_suites_is_invalid(tmp_path, name, old, new, rule):
    results = changed(tmp_path, name, old, new)
    (broken,) = results.entries[0].settings[0].broken
    assert rule in broken and results.is_whole == ("repeats" not in rule)


def test_newer_results_are_refused(tmp_path):
    with pytest.raises(InputError, match="format 2 is newer"):
        changed(tmp_path, "suite.json", '"version": 1', '"version": 2')


def test_a_copied_repeat_does_not_count(tmp_path):
    repeats = shutil.copytree(STORED / "kit", tmp_path / "kit") / "repeats"
    shutil.copytree(repeats / "1-1", repeats / "2-1", dirs_exist_ok=True)
    (setting,) = read_suite_results(tmp_path / "kit").entries[0].settings
    assert setting.broken == ["complete: a repeat is a copy of another."]


def test_a_damaged_weight_is_refused(tmp_path):
    with pytest.raises(InputError, match="weight: "):
        changed(tmp_path, "suite.json", '"weight": ', '"weight": -')
