"""What the released product stored opens with the same values, and what it began can be ended."""

import json

import pytest
from released.recorded import ask_json, recorded, unpack
from support import iotwin_json

import iotwin

SAID = recorded("said.json")


def differences(released, present, path=""):
    """Where a released value has changed or gone. Fields may be added, and sentences reworded."""
    if isinstance(released, dict) and isinstance(present, dict):
        for key, value in released.items():
            yield from differences(value, present.get(key, "<gone>"), f"{path}.{key}")
    elif isinstance(released, list) and isinstance(present, list) and len(released) == len(present):
        for index, pair in enumerate(zip(released, present, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif is_sentence(released) and is_sentence(present):
        return
    elif present != (pytest.approx(released) if isinstance(released, float) else released):
        yield f"{path}: {released!r} became {present!r}"


def is_sentence(value):
    return isinstance(value, str) and len(value.split()) > 3


def instances(study):
    """The files of the finished instances, with their content."""
    return {path: path.read_bytes() for path in study.glob("runs/*/[0-9]*.*")}


def assert_each_instance_ran_once(study, before):
    after = instances(study)
    assert before.items() < after.items()
    planned = {
        plan.with_name(f"{number:06}{ending}")
        for plan in study.glob("runs/*/plan.json")
        for number in range(1, len(json.loads(plan.read_text())["instances"]) + 1)
        for ending in (".json", ".parquet")
    }
    assert set(after) == planned
    status = ask_json(f"study status {study.name}", study.parent)[1]
    assert status["state"] == "finished"
    assert status["finished"] == status["instances"] == len(planned) // 2


@pytest.mark.parametrize("line", SAID)
def test_it_says_what_the_release_said(line, tmp_path):
    status, document = ask_json(line, unpack(tmp_path))
    assert list(differences(SAID[line], {"status": status, "json": document})) == []


def test_a_changed_value_is_noticed():
    released = {"a": [1, 2], "b": {"c": 0.5, "d": None}, "e": [1], "f": "posix"}
    present = {"a": [1, 3], "b": {"c": 0.501}, "e": [], "f": "stdio", "new": 1}
    found = [line.partition(":")[0] for line in differences(released, present)]
    assert found == [".a[1]", ".b.c", ".b.d", ".e", ".f"]


@pytest.mark.parametrize("name", ["results", "kit-results"])
def test_every_row_of_results_is_read(name, tmp_path):
    rows = iotwin.read_run(unpack(tmp_path) / name).rows.to_dict(as_series=False)
    assert list(differences(recorded("rows.json")[name], rows)) == []


def test_an_interrupted_study_resumes(tmp_path):
    study = unpack(tmp_path) / "study"
    before = instances(study)
    assert iotwin_json("study", "resume", study)["finished"] == 8
    assert_each_instance_ran_once(study, before)


def test_an_interrupted_search_resumes(tmp_path):
    search = unpack(tmp_path) / "tune"
    before = instances(search)
    result = iotwin_json("tune", "--resume", search)
    assert_each_instance_ran_once(search, before)
    finished = instances(search)
    assert ask_json("tune --resume tune", tmp_path)[1].keys() == result.keys()
    assert instances(search) == finished
