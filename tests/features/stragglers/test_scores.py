"""The formulas, against cases small enough to work out by hand."""

from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support import FIXTURES, iotwin, iotwin_json

from iotwin.features.burst.command import burst
from iotwin.features.burst.model import Bursts
from iotwin.features.stragglers.pages.conclusions import conclusions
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
    assert survey.sharing.rows() == [("files=*", approx(1.5))]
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
    assert Survey(table(rows)).sharing.rows() == [("*_large", 2), ("small_*", approx(1.5))]


def test_the_slowest_hour_is_not_one_that_was_measured_once():
    visits = [(day, hour, hour) for day in range(1, 11) for hour in (1, 2)] + [(1, 3, 100)]
    rows = [
        (f"{day} {hour}", "1", "s", "a", "0", 100, float(seconds), datetime(2024, 1, day, hour))
        for day, hour, seconds in visits
    ]
    assert "lowest 2:00" in dict(conclusions(Survey(table(rows, "start"))))["Hour"]
