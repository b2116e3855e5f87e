"""A folder of jobs becomes a suite that stands for them, and says for how much."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recorded_jobs import Visit, in_a_row, record
from support import iotwin_json, refusal_of, workload
from twins import DEMO_LOG

from iotwin.features.centre import command, jobs
from iotwin.features.centre.command import Choice, Twin, choose_twins
from iotwin.features.centre.likeness import TRAITS
from iotwin.features.centre.page import centre_page
from iotwin.running.suites.file import read_suite
from iotwin.running.suites.planning import plan_suite
from iotwin.support.errors import InputError
from iotwin.transform.variant import Change

KIB, MIB = 2**10, 2**20
# Direction, size of a call, whether ranks share a file, and seconds for each MiB.
KINDS = [("write", MIB, True, 0.01), ("write", KIB, False, 0.5), ("read", MIB, False, 0.002)]


def quiet(*_):
    return


def made_job(number, kind, stretch=1.0, ranks=2, start=0.0):
    way, size, is_shared, cost = KINDS[kind]
    size = int(size * stretch)
    visits = [
        Visit(rank, 1 if is_shared else 1 + rank, 0, in_a_row(way, rank * 8 * size, size, 8))
        for rank in range(ranks)
    ]
    visits = [replace(visit, call_time=cost * size / MIB) for visit in visits]
    recording = record(visits, ranks, job_id=number, start=start, tail=3600)
    return replace(recording, path=Path(f"{kind}-{number}-{start}"))


@pytest.fixture(scope="module")
def unfitted():
    """Chooses among summarised jobs. Those of the kinds `refused` give no twin."""

    def choose(summaries, weight="jobs", twins=8, refused=()):
        def twin(number, job, _):
            if int(job.logs[0].name[0]) in refused:
                raise InputError("too odd")
            return Twin(number, "", 2, 1, 1, [], [])

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(command, "_twin", twin)
            return centre_page(
                choose_twins(summaries, [], Choice(twins, weight, None, Change()), quiet)
            ).data

    return choose


def test_traits_are_those_of_the_calls():
    jumping = in_a_row("read", 0, KIB, 4, stride=MIB)
    visits = [Visit(rank, 1, 0, in_a_row("write", rank * MIB, KIB, 6)) for rank in (0, 1)]
    sums = jobs.summarise(record([*visits, Visit(0, 2, 1, jumping)], 3)).sums
    assert {name: trait.of(sums) for name, trait in TRAITS.items()} == {
        "written": 0.75,
        "shared": 0.75,
        "collective": 0,
        "jumps": 3 / 16,
        "call_bytes": KIB,
        "request_bytes": 16 * KIB / 3,
        "ranks": 3,
    }


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 2), st.floats(1, 3)), min_size=1, max_size=12))
def test_planted_kinds_are_found_with_their_weights(unfitted, planted):
    summaries = [jobs.summarise(made_job(n, *job)) for n, job in enumerate(planted)]
    data, counts = unfitted(summaries), np.bincount([kind for kind, _ in planted])
    weights = {int(twin["logs"][0][0]): twin["weight"] for twin in data["twins"]}
    assert weights == pytest.approx({k: n / len(planted) for k, n in enumerate(counts) if n})
    assert data["stands_for"]["bytes"] == pytest.approx(1)
    assert data["one_twin_for_all"]["jobs"] == pytest.approx(max(counts) / len(planted))


def test_the_typical_job_is_the_middle_one_and_predicts_its_members(unfitted):
    planted = [(kind, stretch) for kind in (0, 0, 1, 2) for stretch in (1, 2, 3.5)]
    summaries = [jobs.summarise(made_job(n, *job)) for n, job in enumerate(planted[2:])]
    data = unfitted(summaries)
    assert {twin["logs"][0] for twin in data["twins"]} >= {"1-5-0.0", "2-8-0.0"}
    assert data["stands_for"]["time_error"] < 1.2 < 3 < data["one_twin_for_all"]["time_error"]


def test_jobs_unlike_every_twin_are_not_claimed(unfitted):
    summaries = [jobs.summarise(made_job(n, kind)) for n, kind in enumerate([0, 1, 1, 1, 1])]
    by_bytes, by_hours = (unfitted(summaries, weight, 1) for weight in ("bytes", "node-hours"))
    assert [job["twin"] for job in by_bytes["jobs"]] == ["shared-writes-1", *[None] * 4]
    assert by_hours["stands_for"]["node-hours"] == pytest.approx(0.8, rel=1e-3)

    data = unfitted(summaries, refused=[1])
    assert data["stands_for"]["jobs"] == 0.2
    assert [log["reason"] for log in data["left_out"]] == [
        "is typical, but gives no twin: too odd"
    ] * 3
    with pytest.raises(InputError, match="too odd"):
        unfitted(summaries, refused=[0, 1])


def test_logs_of_one_launch_are_one_job_and_copies_count_once(monkeypatch):
    logs = [made_job(1, 0), made_job(1, 2, start=9.0), made_job(1, 0, start=9000.0), made_job(2, 0)]
    logs += [replace(logs[0], path=Path("copy")), replace(record([], 1), path=Path("idle"))]
    read = lambda digest, _: ((log.path, digest(log)) for log in logs)  # noqa: E731
    monkeypatch.setattr(jobs, "map_recordings", read)
    found, left_out = jobs.read_jobs([log.path for log in logs], quiet)
    assert sorted(len(job.logs) for job in found) == [1, 1, 2]
    assert [path.name for path, _ in left_out] == ["copy", "idle"]
    joined = max(found, key=lambda job: len(job.logs))
    assert (joined.node_hours(2), joined.node_hours(8)) == pytest.approx((2, 1), rel=0.01)


def test_a_twin_fills_its_nodes_evenly(monkeypatch):
    text = "ranks: 50\nfiles: {f: {path: 'f{i}'}}\nsteps: [{open: 'f[rank]', do: [write: 9]}]"
    whole = SimpleNamespace(workload=workload(text), plan=SimpleNamespace(ranks=50), cautions=[])
    monkeypatch.setattr(command, "replicate", lambda _: whole)
    summaries = [jobs.summarise(made_job(1, 0))]
    centre = choose_twins(summaries, [], Choice(1, "bytes", 4, Change(ranks=11)), quiet)
    assert [(twin.nodes, twin.ranks) for twin in centre.twins.values()] == [(3, 9)]


@pytest.mark.slow
def test_the_command_writes_a_small_anonymous_suite(tmp_path):
    (logs := tmp_path / "secret").mkdir()
    shutil.copy(DEMO_LOG, logs / "secret.darshan")
    (logs / "cut.darshan").write_bytes(DEMO_LOG.read_bytes()[:-9])
    words = ["suite", "from", logs, "-o", tmp_path / "out", "--max-ranks", 2, "--max-bytes", "1MB"]
    data = iotwin_json(*words, "--max-time", "10ms", "--blur", "10%")
    assert ["cut short" in log["reason"] for log in data["left_out"]] == [True]

    planned = plan_suite(read_suite(tmp_path / "out/suite.yaml"))
    assert [(entry.weight, entry.rules.durable) for entry in planned.suite.entries] == [(100, True)]
    assert [twin.ranks for twin in planned.workloads.values()] == [2]
    assert 0 < data["twins"][0]["bytes"] <= 10**6
    for path in (tmp_path / "out").iterdir():
        assert not re.search(f"secret|{data['blur_seed']}", path.read_text())
    assert "already exists" in refusal_of(*words)
    said = refusal_of("suite", "from", logs / "cut.darshan", "-o", tmp_path / "none")
    assert "cut short" in said and not (tmp_path / "none").exists()
