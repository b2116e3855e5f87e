"""Scorecards of one real run, whose times are then set by the test."""

import json
from dataclasses import replace

import polars as pl
import pytest
from support import FIXTURES, iotwin, workload

from iotwin import run
from iotwin.features.scorecard.export import figures_table
from iotwin.features.scorecard.page import scorecard_page
from iotwin.features.scorecard.scores import score
from iotwin.page.html import render_html
from iotwin.running.results.stored import read_results
from iotwin.running.suites.file import Requirements
from iotwin.running.suites.results import EntryResults, read_suite_results
from iotwin.support.errors import InputError

STORED = FIXTURES / "suite-results-1"
REAL = read_suite_results(STORED / "run")
(ENTRY,) = REAL.entries
(RESULT,) = ENTRY.settings


def measured(seconds, broken=(), results=RESULT.results, **values):
    """Three repeats, within 1% of `seconds`, that write 100 bytes."""
    shape = RESULT.setting.shape.model_copy(update={"nodes": int(values.get("nodes", 1))})
    repeats = [
        replace(RESULT.repeats[0], seconds=one, write_seconds=one, write_bandwidth=100 / one)
        for one in (0.99 * seconds, seconds, 1.01 * seconds)
    ]
    setting = RESULT.setting.model_copy(update={"values": values, "shape": shape})
    return replace(RESULT, setting=setting, repeats=repeats, broken=[*broken], results=results)


def system(label, *entries, weights=(1, 1), scaling=None, **require):
    described = [
        ENTRY.entry.model_copy(
            update={
                "name": f"w{number}",
                "weight": weights[number],
                "scaling": scaling,
                "require": Requirements(**require),
                "settings": [one.setting for one in results],
            }
        )
        for number, results in enumerate(entries)
    ]
    suite = REAL.suite.model_copy(update={"entries": described})
    return replace(REAL, label=label, suite=suite, entries=[*map(EntryResults, described, entries)])


def page_of(*systems):
    return scorecard_page(score(systems))


def test_the_score_is_a_weighted_geometric_mean():
    page = page_of(
        system("A", [measured(1)], [measured(8)], weights=(2, 1)),
        system("B", [measured(8)], [measured(1)], weights=(2, 1)),
    )
    assert [one["score"]["value"] for one in page.data["systems"]] == pytest.approx([100, 50])
    assert [row["leaders"] for row in page.data["workloads"]] == [["A"], ["B"]]
    assert page.verdict.text == "A scores highest: 100, against 50 for B." and not page.failed


def test_overlapping_intervals_are_too_close_to_call():
    page = page_of(*(system(n, [measured(s)]) for n, s in {"A": 1.02, "B": 1, "C": 1.2}.items()))
    assert page.data["leaders"] == ["B", "A"] and "too close to call" in page.verdict.text


@pytest.mark.parametrize(
    "require, verdict",
    [
        ({}, "valid"),
        ({"seconds": 11, "write_bandwidth": 9}, "pass"),
        ({"seconds": 10.1}, "too close to call"),
        ({"seconds": 9.9}, "too close to call"),
        ({"seconds": 11, "write_bandwidth": 11}, "fail"),
        ({"read_bandwidth": 1}, "fail"),
    ],
)
def test_a_threshold_passes_only_if_the_whole_interval_does(require, verdict):
    page = page_of(system("A", [measured(10)], **require))
    assert page.data["systems"][0]["verdict"] == verdict
    assert page.failed == (verdict not in ("pass", "valid"))


def test_an_invalid_result_gives_no_figure_and_no_score():
    card = score([system("A", [measured(1, ["cache: so."])]), system("B", [measured(9)])])
    page = scorecard_page(card)
    assert page.failed and page.data["leaders"] == ["B"]
    assert page.verdict.text == "Has an invalid result: A."
    assert figures_table(card).filter(system="A")["value"].is_null().all()


def test_a_system_counts_with_its_best_valid_tuning_at_each_size():
    def results(*times):
        settings = ((nodes, stripes) for nodes in "12" for stripes in "14")
        return [
            measured(abs(time), ["cache: so."] * (time < 0), nodes=nodes, stripes=stripes)
            for time, (nodes, stripes) in zip(times, settings, strict=True)
        ]

    systems = {"=A": results(2, 1, 4, -1), "<b>$B$": results(4, 8, 8, 4)}
    card = score([system(label, found, scaling="weak") for label, found in systems.items()])
    page = scorecard_page(card)
    chosen = [row["results"]["=A"]["setting"]["stripes"] for row in page.data["workloads"]]
    assert chosen == ["4", "1"] and card.scores["<b>$B$"].value == pytest.approx(50)
    html = render_html(page)
    assert html.count("<svg") == 4 and "weak scaling" in html and "<b>" not in html


def test_where_a_deadline_fixes_the_time_the_work_decides():
    timed = workload("ranks: 1\nsteps: [{for: {n: 9}, deadline: 1s, do: [compute: 1ms]}]")

    def moved(factor):
        rows = pl.concat(
            RESULT.results.rows.filter(repeat=0).with_columns(repeat=n) for n in range(3)
        )
        rows = rows.with_columns(pl.col("bytes_written") * factor)
        return [measured(1, results=replace(RESULT.results, workload=timed, rows=rows))]

    scores = score([system("A", moved(1)), system("B", moved(4))]).scores
    assert (scores["A"].value, scores["B"].value) == pytest.approx((25, 100))


def test_results_of_another_suite_are_refused():
    with pytest.raises(InputError, match="the entry 'w0' differs in its 'require'"):
        score([system("A", [measured(1)]), system("B", [measured(1)], seconds=5)])


def test_the_command_exports_and_fails_as_an_acceptance_test(tmp_path):
    words = [STORED / "run", STORED / "kit", "--json", "--export", tmp_path / "card.csv"]
    data = json.loads(iotwin("report", *words, status=1).stdout)
    # The stored suite asks for 1 TB/s.
    assert [one["verdict"] for one in data["systems"]] == ["fail", "fail"]
    table = pl.read_csv(tmp_path / "card.csv").filter(figure="write_bandwidth")
    assert table["system"].n_unique() == 2 and (table["high"] < table["threshold"]).all()


def test_passing_with_a_slow_setting_does_not_cost_the_lead():
    def tuned(label, seconds, bandwidth):
        """The slower setting writes faster, and then takes long to read."""
        slow = measured(5 * seconds, api="mpiio")
        repeats = [replace(one, write_bandwidth=bandwidth) for one in slow.repeats]
        settings = [measured(seconds, api="posix"), replace(slow, repeats=repeats)]
        return system(label, settings, write_bandwidth=300)

    card = score([tuned("A", 1, 400), tuned("B", 2, 200)])
    page = scorecard_page(card)
    assert [one["verdict"] for one in page.data["systems"]] == ["pass", "fail"]
    assert page.data["leaders"] == ["A"] and card.scores["B"].value == pytest.approx(50)
    assert "api=mpiio; fastest: 1 s" in page.sections[0].blocks[0].rows[1][2].text
    table = figures_table(card).filter(system="A", figure="seconds")
    assert table.select("counts", "fastest").rows() == [(False, True), (True, False)]


def test_unfinished_settings_are_not_passed_over_in_silence():
    unfinished = replace(measured(1, ["complete: no."], api="mpiio"), repeats=[])
    page = page_of(system("A", [measured(2, api="posix"), unfinished]))
    assert any(caution.startswith("A has") and "to go" in caution for caution in page.cautions)


def test_no_accelerator_is_more_than_always_busy():
    one = measured(1)
    repeats = [replace(one.repeats[0], utilisation=share) for share in (0.9, 0.95, 0.99)]
    page = page_of(system("A", [replace(one, repeats=repeats)]))
    assert page.data["workloads"][0]["results"]["A"]["figures"]["utilisation"]["high"] == 1


def test_what_flatters_utilisation_is_said(tmp_path):
    short = {"files": "16", "size": "4k", "epochs": "1", "compute": "1ms"}
    run("training", tmp_path / "scratch", tmp_path / "results", ranks=1, params=short)
    page = page_of(system("A", [measured(1, results=read_results(tmp_path / "results"))]))
    assert any("short epochs flatter utilisation" in caution for caution in page.cautions)
