"""Mixes: who starts when and where, and what is made of the times."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from unittest.mock import ANY

import pytest
from bed.fixtures import target_paths
from bed.host import call
from support import FIXTURES, IOTWIN, shared, workload

from iotwin.features.mix.command import launchers_for, run_mix
from iotwin.features.mix.members import Member, load_members
from iotwin.features.mix.page import mix_page
from iotwin.features.mix.stored import MixResults, read_mix
from iotwin.features.report.command import report_page
from iotwin.page.html import render_html
from iotwin.page.report_kinds import ReportOptions
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.recording.reading import read_recording
from iotwin.running.execution import RunSettings
from iotwin.running.launcher import Launcher
from iotwin.running.rules import Rules
from iotwin.running.scratch import Scratch
from iotwin.running.together import Launch, execute_together
from iotwin.support.errors import InputError, RunError

STORED = FIXTURES / "mix-results-1"


def member(name, steps, start=0):
    text = f"ranks: 1\nfiles: {{f: {{path: {name}}}}}\nsteps: [{steps}]"
    return Member(name, workload(text), Binding(), start)


def test_members_start_on_time_and_no_file_goes_before_all_have_ended(tmp_path, monkeypatch):
    write = "{open: f, do: [write: 1]}"
    members = [member("early", write), member("late", write, start=0.8)]
    seen, remove = [], Scratch.remove

    def look(scratch, directory):
        with suppress(FileNotFoundError):
            seen.append({p.name: p.stat().st_mtime for p in tmp_path.glob("disk/*/[el]*")})
        remove(scratch, directory)

    monkeypatch.setattr(Scratch, "remove", look)
    run_mix(members, RunSettings({"": tmp_path / "disk"}), tmp_path / "out", repeat=1)
    results = read_mix(tmp_path / "out")
    early, late = (entry.late[0] for entry in results.mix.members)
    written = max(seen, key=len)
    assert min(early, late) >= 0 and {"early": ANY} in seen and {"late": ANY} in seen
    assert written["late"] - written["early"] == pytest.approx(0.8 + late - early, abs=0.4)
    assert not any((tmp_path / "disk").iterdir())


@pytest.mark.slow
def test_a_member_that_fails_ends_the_others(tmp_path):
    settings = RunSettings({"": tmp_path / "disk"})
    plans = lower(member("a", "compute: 3600s").workload), lower(member("b", "").workload)
    launches = [Launch("a", plans[0], settings), Launch("c", plans[0], settings, 3600)]
    broken = Launch("b", plans[1], replace(settings, wrap=["sh", "-c", "sleep 1; exit 3"]))
    with pytest.raises(RunError, match=r"^b: no rank started"):
        execute_together([*launches, broken], tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["disk"]


def timed(starts, alone, together):
    """The stored mix with other times, in a list of rounds for each member."""
    stored = read_mix(STORED)

    def lasting(run, times):
        repeats = [run.manifest.repeats[0].model_copy(update={"seconds": one}) for one in times]
        return replace(run, manifest=run.manifest.model_copy(update={"repeats": repeats}))

    entries = [
        entry.model_copy(update={"start": start, "late": [0] * len(alone[0])})
        for entry, start in zip(stored.mix.members, starts, strict=True)
    ]
    runs = [
        tuple(map(lasting, pair, times))
        for pair, *times in zip(stored.runs, alone, together, strict=True)
    ]
    return mix_page(MixResults(stored.mix.model_copy(update={"members": entries}), runs))


def test_slowdowns_are_paired_by_round():
    # The storage is ten times slower in the second round.
    page = timed([0, 0], [[1, 10], [4, 40]], [[2, 20], [2, 80]])
    first, second = page.data["members"]
    assert first["slowdown"] == pytest.approx({"low": 2, "estimate": 2, "high": 2})
    # Ratios of 1/2 and 2, with Student's 6.314 for one degree of freedom.
    assert second["slowdown"] == pytest.approx(
        {"low": 2**-6.314, "estimate": 1, "high": 2**6.314}, rel=1e-3
    )
    assert (first["overlap"], second["overlap"]) == (1, (1 + 0.25) / 2)
    assert page.verdict.text.startswith(f"{first['name']} took 2.00 times")


@pytest.mark.parametrize(
    ("starts", "together", "verdict"),
    [
        ([0, 9], [[2, 2], [2, 2]], "No two members ran at the same time"),
        ([0, 0], [[1, 3], [1, 1]], "within the noise"),
        ([0, 0], [[2], [2]], "in a single round"),
    ],
)
def test_no_slowdown_is_claimed_without_evidence(starts, together, verdict):
    page = timed(starts, [[1] * len(together[0])] * 2, together)
    assert verdict in page.verdict.text and page.verdict.tone == "caution"


def test_stored_results_still_open_and_damaged_ones_are_refused(tmp_path):
    page = report_page([STORED], ReportOptions())
    assert [(one["ranks"], one["start"]) for one in page.data["members"]] == [(1, 0), (1, 0.05)]
    assert "shared a node" in str(page.cautions) and "<svg" in render_html(page)
    path = shutil.copytree(STORED, tmp_path / "mix") / "mix.json"
    data = json.loads(path.read_text())
    data["members"][1]["late"].pop()
    for change, cause in (({}, "other rounds"), ({"version": 2}, "newer")):
        path.write_text(json.dumps(data | change))
        with pytest.raises(InputError, match=cause):
            read_mix(path.parent)


def test_members_get_nodes_of_their_own():
    first, second = launchers_for([5, 2], Launcher(), list("abcd"))
    assert (first.hosts, second.hosts, first.ranks_per_node) == (tuple("abc"), ("d",), 2)
    assert (first.other_ranks, second.other_ranks) == (2, 5)
    with pytest.raises(InputError, match="need 7 nodes"):
        launchers_for([5, 2], Launcher(ranks_per_node=1), list("abcd"))


def test_starts_are_given_or_recorded():
    logs = [next(shared("darshan/pydarshan").glob(f"pq_app_*_id{n}_*")) for n in (71326, 71296)]
    later, earlier = (read_recording(log).job.start for log in logs)
    members = load_members([f"burst@{logs[0]}", str(logs[1]), "burst@2min", f"{logs[0]}@0"])
    assert [one.start for one in members] == [later - earlier, 0, 120, 0] and later > earlier
    assert [one.name for one in members[::2]] == ["burst (1)", "burst (3)"]
    assert members[1].workload.fit
    with pytest.raises(InputError, match="never ran together"):
        load_members([str(logs[0]), str(shared("darshan/pydarshan/dxt.darshan"))])


@pytest.mark.parametrize("start", ["", "-1s", "5MiB", "nan", "1e99s", "missing.darshan"])
def test_a_bad_start_is_refused(start):
    with pytest.raises(InputError, match="neither a duration"):
        load_members(["burst", f"burst@{start}"])


@pytest.mark.cluster
def test_members_on_nodes_of_their_own_share_a_throttled_target(tmp_path):
    (source := tmp_path / "w.yaml").write_text(
        "iotwin: 1\nranks: 2\nfiles: {f: {path: 'f{i}'}}\n"
        "steps: [{phase: w, open: 'f[rank]', do: [write: {bytes: 8MiB, transfer: 1MiB}]}]"
    )
    words = ["mix", source, source, "--dir", target_paths()[0], "--durable", "--repeat", 1]
    call("salloc", "-N2", "-n4", IOTWIN, *words, "-o", tmp_path / "out")
    results = read_mix(tmp_path / "out")
    assert len({host for _, run in results.runs for host in run.manifest.hosts}) == 2
    page = mix_page(results)
    assert max(one["slowdown"]["estimate"] for one in page.data["members"]) > 1.4
    assert {one["validity"] for one in page.data["members"]} == {"valid"}
    assert "shared a node" not in str(page.cautions)


def test_a_clear_gain_is_not_called_noise():
    page = timed([0, 0], [[2, 2.01], [4, 4.01]], [[1, 1], [1, 1]])
    assert page.verdict.text.startswith("No member was slowed") and "noise" not in page.verdict.text


def test_a_rule_that_is_broken_only_alone_is_named_too():
    stored = read_mix(STORED)

    def breaking(run, **rules):
        return replace(run, manifest=run.manifest.model_copy(update={"rules": Rules(**rules)}))

    runs = [
        (breaking(a, memory_full="80%"), breaking(t, volume_over_memory=2)) for a, t in stored.runs
    ]
    member = mix_page(MixResults(stored.mix, runs)).data["members"][0]
    assert {rule.partition(":")[0] for rule in member["broken_rules"]} == {
        "memory_full",
        "volume_over_memory",
    }
