"""The formulas, against cases small enough to work out by hand."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from simulated_pairs import simulate
from support import FIXTURES, iotwin, iotwin_json

from iotwin.features.burst.command import burst
from iotwin.features.burst.model import Bursts
from iotwin.features.stragglers.pages.conclusions import conclusions, headline
from iotwin.features.stragglers.pages.survey import survey_page
from iotwin.features.stragglers.pair_table import REQUIRED
from iotwin.features.stragglers.survey import Survey
from iotwin.running.machine_map import read_machine_map
from iotwin.support.errors import InputError


def table(rows, *more):
    return pl.DataFrame(rows, [*REQUIRED, *more], orient="row")


# In bytes per second: 120, 60 and 30; then 240, 120 and 120.
SMALL = table(
    [
        ("r", "1", "s", "a", "0", 120, 1.0),
        ("r", "1", "s", "b", "1", 120, 2.0),
        ("r", "1", "s", "c", "2", 120, 4.0),
        ("r", "2", "s", "a", "1", 120, 0.5),
        ("r", "2", "s", "a", "2", 120, 1.0),
        ("r", "2", "s", "b", "0", 120, 1.0),
    ]
)


def machine(tmp_path, text):
    (tmp_path / "map.csv").write_text(text)
    return read_machine_map(tmp_path / "map.csv")


def test_leb_is_relative_to_the_instance_and_peb_to_the_setting():
    survey = Survey(SMALL)
    assert survey.scored["leb"].to_list() == [1, 0.5, 0.25, 1, 0.5, 0.5]
    assert survey.scored["peb"].to_list() == [0.5, 0.25, 0.125, 1, 0.5, 0.5]
    last = survey.components["target"].row(2, named=True)
    assert [last[f"leb_{name}"] for name in ("min", "median", "max")] == [0.25, 0.375, 0.5]
    assert (last["peb_mean"], last["verdict"]) == (0.3125, "undecided")


def test_aggregate_eb_and_eab(tmp_path):
    survey = Survey(SMALL, machine(tmp_path, "target,peak\n0,200\n1,200B/s\n2,200\n"))
    assert survey.bursts["bytes_per_second"].to_list() == [360 / 4, 360 / 1]
    assert survey.bursts["eab"].to_list() == approx([90 / 600, 360 / 600])
    # Nodes: 120, 60 and 30 of 200; then 240 of 400 and 120 of 200.
    assert survey.settings["eb"].item() == approx(0.6)


def test_gains_from_removing_stragglers():
    gains = Survey(SMALL).pair_instances.select("gain_one", "gain_two", "gain_all")
    assert gains.rows() == [(1, 3, 3), (0, 1, 1)]


def test_ranks_of_one_pair_are_merged():
    rows = [("r", "1", "s", "a", "0", 100, 1.0), ("r", "1", "s", "a", "0", 100, 4.0)]
    assert Survey(table(rows)).scored["bytes_per_second"].to_list() == [50]


def test_sequences_end_where_the_next_begins():
    start = datetime(2024, 1, 1)
    seconds = [1.0] * 5 + [9.0, 8.0] + [1.0] * 13
    rows = [
        ("r", str(i), "s", "a", "0", 1, time, start + timedelta(seconds=20 * i))
        for i, time in enumerate(seconds)
    ]
    found = Survey(table(rows, "start")).sequences.filter(threshold=0.1).drop("threshold")
    assert found.rows() == [(False, 5, 100), (True, 2, 40), (False, 13, 260)]


@pytest.mark.parametrize("night", [1, 2])
def test_a_slow_hour_is_found_only_if_it_is_there(night):
    rows = [
        ("r", f"{day} {hour}", "s", "a", "0", 1, (night if hour == 3 else 1) + day / 100, time)
        for day in range(1, 15)
        for hour in (3, 9, 15)
        for time in [datetime(2024, 1, day, hour)]
    ]
    hours, weekdays = Survey(table(rows, "start")).rhythms
    assert (hours.differs, weekdays.differs) == (night == 2, None)


def test_scattered_nodes_are_measured_and_correlated(tmp_path):
    nodes = "".join(f"n{i},{i},{2 * i},0,r{i // 4}\n" for i in range(12))
    rows = [
        (str(run), "1", "s", f"n{node}", str(node), 10, 1 / run)
        for run in range(2, 12)
        for node in (0, 1, run)
    ]
    survey = Survey(table(rows), machine(tmp_path, "node,x,y,z,router\n" + nodes))
    # n0, n1 and n5 are 3, 15 and 12 hops apart.
    assert survey.node_sets.filter(run="5").select("distance", "routers").row(0) == (10, 2)
    assert survey.correlations[0].low > 0.9


def test_sharing_ratio_and_limiting_stage():
    rows = [
        *(("r", "1", "files=shared", node, "0", 100, 3.0) for node in "ab"),
        *(("r", "2", "files=independent", node, "0", 100, 2.0) for node in "ab"),
        ("r", "3", "alone", "a", "0", 100, 2.0),
    ]
    survey = Survey(table(rows))
    assert survey.sharing["setting", "ratio"].rows() == [("files=*", approx(1.5))]
    stages = survey.stages.select("stage", "eab", "limits").rows()
    assert stages == [("pipeline", 0.5, True), ("target", 1, False)]


@pytest.mark.parametrize(
    ("buffer", "compute", "stall", "efficiency"),
    [
        (0, 90, 10, 0.9),
        (100, 20, 0, 1),
        (40, 24, 6, 0.8),
        # Output outruns storage, so efficiency is the drain rate over the fill rate.
        (1000, 4, 6, 0.4),
    ],
)
def test_burst_model(buffer, compute, stall, efficiency):
    bursts = Bursts(100, 10, buffer)
    assert (bursts.stall_seconds(compute), bursts.efficiency(compute)) == approx(
        (stall, efficiency)
    )


@settings(derandomize=True, max_examples=50)
@given(st.integers(1, 1000), st.integers(1, 1000), st.integers(0, 2000), st.floats(0.01, 0.99))
def test_the_shortest_interval_gives_exactly_the_wanted_efficiency(size, speed, buffer, wanted):
    bursts = Bursts(size, speed, buffer)
    assert bursts.efficiency(bursts.shortest_interval(wanted)) == approx(wanted)


def test_burst_command():
    found = iotwin_json("burst", "--size", "1TB", "--bandwidth", "20GB/s", "--buffer", "500GB")
    assert found["synchronous"]["shortest_interval_seconds"] == approx(450)
    assert found["buffered"]["shortest_interval_seconds"] == approx(225)


def test_burst_takes_a_measured_bandwidth(tmp_path):
    SMALL.write_csv(tmp_path / "pairs.csv")
    assert burst(450, tmp_path / "pairs.csv", interval=2).data["synchronous"]["efficiency"] == 0.5
    from_ior = burst(1, FIXTURES / "ior-output/two-tests.txt").data["bytes_per_second"]
    assert from_ior == approx((97.33 + 36.15) / 2 * 2**20)
    with pytest.raises(InputError, match="--efficiency"):
        burst(1, 1.0, efficiency=90)


def test_a_bandwidth_in_bits_is_refused():
    assert "bits" in iotwin("burst", "--size", "1TB", "--bandwidth", "100Gb/s", status=2).stderr


def test_sharing_is_found_between_underscores_and_across_runs():
    rows = [
        ("r", "1", "small_shared", "a", "0", 100, 3.0),
        ("r", "2", "small_fpp", "a", "0", 100, 2.0),
        ("r", "3", "shared_large", "a", "0", 100, 4.0),
        ("later", "1", "fpp_large", "a", "0", 100, 2.0),
    ]
    assert Survey(table(rows)).sharing["setting", "ratio"].rows() == [
        ("*_large", 2),
        ("small_*", approx(1.5)),
    ]


def test_the_slowest_hour_is_not_one_that_was_measured_once():
    visits = [(day, hour, hour) for day in range(1, 11) for hour in (1, 2)] + [(1, 3, 100)]
    rows = [
        (f"{day} {hour}", "1", "s", "a", "0", 100, float(seconds), datetime(2024, 1, day, hour))
        for day, hour, seconds in visits
    ]
    assert "lowest at 2:00" in dict(conclusions(Survey(table(rows, "start"))))["Hour"]


def sharing_study(shared_on, independent_on):
    """Sharing costs a factor of 1.5, and target 0 has a third of the others' speed."""
    noise = iter(np.exp(np.random.default_rng(1).normal(0, 0.03, 99)))
    return table(
        [
            ("r", f"{name} {i}", name, "a", str(on), 100, cost * (1 if on else 3) * next(noise))
            for name, cost, places in (("shared", 1.5, shared_on), ("fpp", 1, independent_on))
            for i, on in enumerate(places)
        ]
    )


def test_the_sharing_ratio_is_free_of_a_slow_target():
    survey = Survey(sharing_study([0] * 12 + [1, 2] * 2, [0] * 2 + [1, 2] * 7))
    low, estimate, high = survey.sharing_summary["low", "estimate", "high"].row(0)
    assert 1.3 < low < 1.5 < high < 1.7
    assert estimate == approx(1.5, rel=0.05)


def test_sharing_is_undecided_where_each_kind_has_a_target_of_its_own():
    survey = Survey(sharing_study([0] * 8, [1] * 8))
    assert survey.sharing_summary["estimate"].item() is None
    assert "undecided" in dict(conclusions(survey))["Sharing"]
    shown, _ = survey_page("", survey, []).sections[-1].blocks
    assert [*shown.rows[0][2:]] == ["undecided", "-", "-", "-"]


def bursts(setting, size, seconds):
    return [("r", str(i), setting, "a", "0", size, time) for i, time in enumerate(seconds)]


@pytest.mark.parametrize(
    "others",
    [
        bursts("freak", 100, [0.05] + [1.0] * 5),
        bursts("one freak", 100, [0.05]),
        bursts("one of two", 100, [0.05, 1.0]),
        bursts("two of four", 100, [0.05, 0.05, 1.0, 1.0]),
        bursts("cached", 1, [0.0005] * 6),
        bursts("tiny transfers", 100, [20.0] * 6),
    ],
)
def test_the_peak_is_what_storage_sustains(others):
    assert Survey(table(bursts("large", 100, [1.0] * 6) + others)).peak == approx(100)


def test_neither_turns_nor_unsynced_writes_raise_the_peak():
    start = datetime(2024, 1, 1)
    rows = [("r", "1", "turns", str(n), "0", 100, 1.0, start + timedelta(0, n)) for n in range(20)]
    rows.append(("r", "2", "unsynced", "0", "0", 9000, 2.0, start))
    pairs = table(rows, "start").with_columns(launch="instance", unsynced=pl.col("instance") == "2")
    assert Survey(pairs).peak == approx(100)


@pytest.mark.parametrize("slow_until", [0, 10, 24])
def test_low_spells_are_told_only_of_what_is_slow_at_times(slow_until):
    def speed(target, instance, node):
        return np.where((target == 2) & (instance < slow_until), 0.5, 1)

    told = dict(conclusions(Survey(simulate(1, speed, 4, 24, noise=0.03, tail=0))))
    expected = "Target 2 was low in 42% of its measures, and for at most 10 measures in a row."
    assert told.get("Low spells") == (expected if slow_until == 10 else None)


def test_a_fault_that_cannot_be_placed_is_still_the_headline():
    pairs = simulate(1, lambda target, *_: np.where(target == 2, 0.5, 1), 4, 24, noise=0.03)
    verdict = headline(Survey(pairs.with_columns(node="n" + pl.col("target"))))
    assert verdict.tone == "bad"
    assert verdict.text.endswith("cannot tell target 2 from node n2")


def test_a_suspect_node_leaves_no_green_headline():
    pairs = simulate(3, lambda *at: np.where(at[2] == 1, 0.2, 1), 4, 24, noise=0.03, tail=0)
    # It alone has twice the bytes, so its slowness may be that of its load.
    twice = pl.when(pl.col("node") == "n1").then(2).otherwise(1)
    verdict = headline(Survey(pairs.with_columns(pl.col("bytes", "seconds") * twice)))
    assert verdict.tone == "caution"
    assert "node n1" in verdict.text


def test_scores_are_explained_where_they_first_appear():
    sections = survey_page("", Survey(SMALL), []).sections
    text = repr([section.blocks for section in sections])
    for score in ("LEB", "PEB", "EAB"):
        assert text[text.index(score) :].startswith(f"{score} (")
