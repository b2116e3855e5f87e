import json
import os
import shutil
import struct
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from simulated_sweeps import SHAPES, sweep
from support import EXAMPLES, FIXTURES, iotwin, iotwin_json, shared

from iotwin.features.report.command import report_page
from iotwin.features.study.command import site_from
from iotwin.features.study.templates.sweeps import TEMPLATES
from iotwin.features.study.templates.template import Machine
from iotwin.features.tune.advice import Limits, advise
from iotwin.features.tune.as_study import read_state
from iotwin.features.tune.command import Allowance, finish_tuning, replay_tuning, start_tuning
from iotwin.features.tune.measurements import Place, sort_into_series
from iotwin.features.tune.pages.trends import trends_page
from iotwin.features.tune.replay import replay
from iotwin.features.tune.rules import check_collective_rule, check_rules, derived, transfers
from iotwin.features.tune.search import Budget, Search, Trial, usual_settings
from iotwin.features.tune.space import Space
from iotwin.features.tune.sweeps import advise_page
from iotwin.page.html import render_html
from iotwin.page.report_kinds import ReportOptions
from iotwin.plan.plan import lower
from iotwin.running.placement import directory_layout
from iotwin.running.placement.lustre import Lustre
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError, RunError

NODES = (4, 8, 16, 32, 64)
NAMES = "{nodes}_{stripe_count}"
SWEEP = EXAMPLES / "ior-sweep"


@pytest.mark.parametrize("nodes", [(16,), NODES])
@pytest.mark.parametrize("peak", [2, 8, 128])
def test_a_replay_finds_the_peak_in_few_settings(peak, nodes):
    series, truth = sweep(0, "tent", peak, nodes)
    outcome = replay(series.points, 0, Budget(usual_settings([p.place for p in series.points])), 0)
    repeats = Counter(trial.setting for trial in outcome.trials)
    assert len(repeats) <= len(truth) / (2 if len(nodes) == 1 else 3)
    assert max(repeats.values()) <= 10
    assert truth[outcome.choice] >= 0.9 * truth.max()


@pytest.mark.parametrize("limit", [{"runs": 14}, {"runs": 25}, {"node_hours": 12}])
def test_budgets_hold_and_leave_room_to_confirm(limit):
    outcome = replay(sweep(1, "tent", 8)[0].points, 0, Budget(9, **limit), 1)
    assert len(outcome.trials) <= limit.get("runs", 90)
    assert sum(t.node_seconds for t in outcome.trials) <= 3600 * limit.get("node_hours", 99)
    assert outcome.trials[-1].confirms


def test_a_winner_by_luck_is_not_confirmed():
    def measure(batch):
        runs = enumerate(batch.settings * batch.repeats)
        lucky = 0.5 if batch.confirms else 2
        return [Trial(s, (lucky if s else 1) * (100 + n), 1, batch.confirms) for n, s in runs]

    outcome = Search([Place(1, 1, 1), Place(1, 1, 8)], 0, Budget(2)).run(measure)
    assert (outcome.winner, outcome.choice, outcome.is_confirmed) == (1, 0, False)


@pytest.mark.parametrize("hidden", [4, 16, 64])
def test_advice_carries_to_unseen_node_counts(hidden):
    series, truth = sweep(2, "contention", 8, NODES)
    seen = replace(series, points=[p for p in series.points if p.place.nodes != hidden])
    best = advise([seen], Limits(hidden)).best
    means = dict(
        zip((2**n for n in range(9)), truth.reshape(5, 9)[NODES.index(hidden)], strict=True)
    )
    assert means[best.place.stripe_count] >= 0.85 * max(means.values())
    assert bool(best.extrapolated) == (hidden != 16)


def test_advice_keeps_to_limits_and_finds_a_cheaper_setting():
    series = sweep(3, "contention", 128, (64, 512, 1024))[0]
    assert advise([series], Limits(64, max_stripes=20)).best.place.stripe_count == 16
    advice = advise([series], Limits(1024, or_fewer=True))
    assert advice.cheapest.place.nodes < 1024
    assert advice.gain.low > 5


@pytest.mark.parametrize(("known", "nodes"), [("o451423", 64), ("o451107", 32)])
def test_advice_carries_between_the_polaris_node_counts(known, nodes):
    found = advise_page([*shared("ior/polaris").glob(f"*.{known}")], Limits(nodes)).data
    assert found["stripe_count"] in {64: (20, 40, 80, 160), 32: (10, 20, 40)}[nodes]
    assert (found["extrapolated"], found["ranks_per_node"]) == (True, 4)


@pytest.mark.parametrize(
    ("nodes", "collective", "stripes", "is_the_papers"),
    [
        *((2**n, False, s, True) for n, s in enumerate((16, 32, 32, 64, 64, 64, 128), start=3)),
        (8, True, 64, True),
        (256, True, 248, True),
        (32, True, 128, False),
        (2, False, 8, False),
    ],
)
def test_without_measurements_the_counts_source_is_named(nodes, collective, stripes, is_the_papers):
    page = advise_page([], Limits(nodes, collective=collective))
    assert (page.data["stripe_count"], page.data["basis"]) == (stripes, "paper")
    assert ("iotwin's own curve" not in page.cautions[0]) == is_the_papers
    assert page.data["bytes_per_second"]["estimate"] is None


def test_intervals_hold_beyond_the_measured_nodes():
    """A slice of benchmarks/advice_intervals.py, where bandwidth levels off with more nodes."""
    held = []
    for seed, shape in enumerate(SHAPES):
        series, truth = sweep(seed, shape, 8, (*NODES, 256), noise=0.05, repeats=3)
        seen = replace(series, points=series.points[:27])
        for choice, mean in zip(advise([seen], Limits(256)).curve, truth[-9:], strict=True):
            held.append(choice.bytes_per_second.low < mean < choice.bytes_per_second.high)
    assert np.mean(held) > 0.85


@pytest.mark.parametrize(
    ("attribute", "default"),
    [
        (struct.pack("=I28x", 0x0BD60BD0), None),
        (struct.pack("=II16sIHH", 0x0BD10BD0, 1, b"", 2**20, 4, 0xFFFF), 4),
    ],
)
def test_the_directory_gives_the_default(tmp_path, monkeypatch, attribute, default):
    monkeypatch.setattr(directory_layout, "striper_for", lambda _: Lustre())
    monkeypatch.setattr(os, "getxattr", lambda *_: attribute)
    found = advise_page([SWEEP], Limits(16), from_name=NAMES, directory=tmp_path).data
    assert (found["default"] or {}).get("stripe_count") == default
    assert any("setstripe" in line for line in found["lines"]) == bool(default)


def test_rules_are_judged_by_the_data():
    series = sweep(4, "tent", 8, NODES)[0]
    assert [finding.kind for finding in check_rules(series)[:2]] == ["holds", "holds"]
    mirrored = [
        replace(p, place=replace(p.place, nodes=256 // p.place.nodes)) for p in series.points
    ]
    assert (
        check_rules(replace(series, points=sorted(mirrored, key=lambda p: p.place)))[1].kind
        == "fails"
    )


def test_runs_without_a_stripe_count_take_no_part_in_the_collective_rule():
    def with_unknown(peak, collective):
        series = sweep(5, "tent", peak)[0]
        best = max(series.points, key=lambda point: point.mean)
        unknown = replace(best, place=replace(best.place, stripe_count=0))
        known = replace(series, options={"collective": collective})
        return known, replace(known, points=[unknown, *known.points])

    known, mixed = zip(with_unknown(8, "false"), with_unknown(64, "true"), strict=True)
    assert check_collective_rule(mixed) == check_collective_rule(known)


def test_series_are_compared_with_each_other():
    probe = sweep(5, "tent", 8)[0]
    wider = sweep(6, "tent", 64)[0]
    collective = replace(wider, options={"collective": "true", "stripe_size": str(2**20)})
    independent = replace(probe, options=collective.options | {"collective": "false"})
    assert check_collective_rule([independent, collective]).kind == "holds"
    # 16 GiB from 64 ranks on 16 nodes, to 32 stripes.
    assert list(derived(collective.points[5], collective).values()) == [2**28, 32, 2]
    application = replace(wider, options={"workload": "vpic"})
    (transfer,) = transfers([probe, application])
    assert transfer.share_of_best == pytest.approx(8**-0.7, rel=0.2)
    assert "From probe to application" in render_html(trends_page("", [probe, application], []))


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda template: template.name)
def test_sweeps_keep_the_file_size_fixed(template):
    study = template.build(Machine(nodes=4, cores=2, targets=6, servers=0, can_stripe=True))
    assert study["vary"]["stripes"] == [1, 2, 4, 6]
    plans = [lower(*load_workload("ior", ranks=n, params=study["params"])) for n in (2, 8)]
    assert [plan.totals["mpiio"].bytes_written for plan in plans] == [512 * 2**30] * 2


def test_commands_on_recorded_measurements():
    advice = iotwin_json("advise", SWEEP, "--from-name", NAMES, "--nodes", 16)
    assert np.diff(list(advice["bytes_per_second"].values())).min() > 0
    assert (advice["stripe_count"], advice["extrapolated"]) == (16, False)
    page = replay_tuning([SWEEP], Allowance(), from_name=NAMES)
    assert page.data["share_of_best_recorded"] > 0.9
    assert "in a replay" in page.verdict.text and "fresh" in render_html(page)
    refusal = iotwin("tune", "--replay", SWEEP, "--nodes", "4", status=2)
    assert "--nodes: does not apply to --replay" in refusal.stderr


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({}, "nothing to tune"),
        ({"nodes": ["1", "x"]}, "not a count"),
        ({"api": ["posix", "mpio"]}, "Did you mean 'mpiio'"),
        ({"stripes": ["default", "4"]}, "stripes=4 cannot be run"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_made(tmp_path, vary, message):
    with pytest.raises(InputError, match=message):
        start_tuning(Space("ior", vary), site_from(tmp_path), tmp_path / "tune", Allowance())
    assert not any(tmp_path.iterdir())


def test_interface_grouping_and_hints_are_searched(tmp_path):
    vary = {"ranks_per_node": ["4"], "api": ["posix", "mpiio"], "layout": ["n-1", "2"]}
    space = Space("ior", vary | {"hint.cb_nodes": ["default", "2"]})
    start_tuning(space, site_from(tmp_path), tmp_path / "tune", Allowance())
    state = read_state(tmp_path / "tune")
    assert len(state.candidates) == len(state.workloads) == 6
    assert "cb_nodes" in state.workloads[state.candidates[-1].condition.digest]


def test_an_interrupted_search_resumes(tmp_path):
    space = Space("ior", {"transfer": ["16", "1m"]}, {"read": "false"})
    remarks = start_tuning(space, site_from(tmp_path), tmp_path / "tune", Allowance(runs=14))
    assert "Every run has one rank" in remarks[0]

    def interrupt(stage, done, expected):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(RunError, match="iotwin tune --resume"):
        finish_tuning(tmp_path / "tune", interrupt)
    found = finish_tuning(tmp_path / "tune").data
    assert (found["choices"], found["runs"]) == ({"transfer": "1m"}, 14)
    page = report_page([tmp_path / "tune"], ReportOptions())
    assert page.data["tuning"] == found
    assert sum(setting["instances"] for setting in page.data["settings"]) == 14


def test_stored_searches_load_and_newer_ones_are_refused(tmp_path):
    assert read_state(FIXTURES / "tune-1").batches[-1].confirms
    path = shutil.copytree(FIXTURES / "tune-1", tmp_path / "tune") / "tune.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="tuning format 2 is newer"):
        read_state(path.parent)


def test_runs_without_nodes_are_neither_pooled_nor_taken_for_one_node():
    def advice(pattern, **where):
        return advise_page([SWEEP], Limits(16), from_name=pattern, where=where).data

    known, unknown = advice(NAMES), advice("*_{stripe_count}", ranks="64")
    assert unknown["bytes_per_second"] == pytest.approx(known["bytes_per_second"], rel=0.15)
    assert "do not state their nodes" in unknown["cautions"][0]
    assert "not pooled" in advice("*_{stripe_count}")["cautions"][-1]


def test_a_size_is_refused_for_runs_that_end_at_a_deadline():
    runs = [one for point in sweep(0, "tent", 8)[0].points for one in point.repeats]
    series = sort_into_series(replace(one, options={"deadline": "30"}) for one in runs)
    with pytest.raises(InputError, match="deadline"):
        advise(series, Limits(16, bytes=2**30))


def test_a_default_that_leads_by_luck_meets_its_rival_in_fresh_runs():
    batches = []

    def measure(batch):
        batches.append(batch)
        other = 1.3 if batch.confirms else 0.97
        return [
            Trial(setting, (other if setting else 1) * (80 + 40 * (n % 2)), 1, batch.confirms)
            for setting in batch.settings
            for n in range(batch.repeats)
        ]

    assert Search([Place(1, 1, 8), Place(1, 1, 16)], 0, Budget(2)).run(measure).choice == 1
    assert [batch.repeats for batch in batches] == [6, 6, 4]
