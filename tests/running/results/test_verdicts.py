from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_pairs import FAULTS, simulate, study, titan_blocks

from iotwin.running.results.bandwidth import pair_scores
from iotwin.running.results.verdicts import judge_components, natural_key

FOUR = {"targets": 4, "noise": 0.04, "tail": 0.02, "instances": 24}


def judged(pairs):
    return judge_components(pair_scores(pairs))


def accused(table):
    return dict(
        table.filter(pl.col("verdict").is_in(["slow", "transient"]))["id", "verdict"].rows()
    )


def half_speed(is_hit):
    return lambda *where: np.where(is_hit(*where), 0.5, 1)


@pytest.mark.parametrize("shape", [{}, {"instances": 400, "width": 50, "nodes": 500}])
def test_the_slow_blocks_of_titan_are_found_although_they_are_the_majority(shape):
    found = judged(simulate(1, titan_blocks, **shape))
    assert accused(found["target"]) == {str(t): "slow" for t in range(336) if t // 48 % 2 == 0}
    assert accused(found["node"]) == {}
    slow = found["target"].filter(verdict="slow")
    assert ((slow["speed_low"] <= 0.8) & (slow["speed_high"] >= 0.8)).mean() > 0.95


@pytest.mark.parametrize(
    "shape", [{}, {"noise": 0.3, "tail": 0.1}, {"instances": 500, "width": 8}, {"instances": 5}]
)
def test_a_healthy_machine_is_not_accused(shape):
    assert [accused(table) for table in judged(simulate(2, **shape)).values()] == [{}, {}]


@pytest.mark.parametrize("seed", [9, 21])
@pytest.mark.parametrize(
    ("is_hit", "targets", "nodes"),
    [
        (lambda t, i, n: t == 2, {"2": "slow"}, {}),
        (lambda t, i, n: n == 1, {}, {"n1": "slow"}),
        (lambda t, i, n: t == i // 6, dict.fromkeys("0123", "transient"), {}),
        (lambda t, i, n: t == i // 6 % 2, dict.fromkeys("01", "transient"), {}),
    ],
)
def test_blame_falls_on_the_right_component(seed, is_hit, targets, nodes):
    found = judged(simulate(seed, half_speed(is_hit), **FOUR))
    assert (accused(found["target"]), accused(found["node"])) == (targets, nodes)


def all_accused(found):
    return {(kind, *one) for kind, table in found.items() for one in accused(table).items()}


@pytest.mark.parametrize("design", ["balanced", "unbalanced"])
@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_slow_component_is_accused(design, fault):
    pairs, culprit = study(2, design, fault)
    assert all_accused(judged(pairs)) == {(fault, culprit, "slow")}


@pytest.mark.parametrize("design", ["balanced", "unbalanced"])
def test_unequal_bytes_make_no_node_slow(design):
    assert all_accused(judged(study(1, design, unequal_bytes=True)[0])) == set()


@pytest.mark.parametrize("speed", [0.5, 0.2, 0.02])
def test_a_node_that_always_writes_to_one_target_is_not_told_apart(speed):
    pairs = simulate(3, lambda t, i, n: np.where(t == 2, speed, 1), **FOUR)
    found = judged(pairs.with_columns(node="n" + pl.col("target")))
    assert found["target"]["verdict", "note"].row(2) == ("undecided", "cannot be told from node n2")
    assert found["node"]["verdict", "rival"].row(2) == ("undecided", "target 2")
    assert all_accused(found) == set()


def mostly_tied(seed, is_slow, *visits):
    """Each node writes to its own target, but for the visits, which straggle."""
    pairs = simulate(seed, half_speed(lambda t, i, n: is_slow(t)), 8, 30, noise=0.05, tail=0)
    node, seconds = "n" + pl.col("target"), pl.col("seconds")
    for instance, visitor, factor in visits:
        is_visit = (pl.col("instance") == str(instance)) & (pl.col("target") == "2")
        is_away = (pl.col("instance") == str(instance)) & (pl.col("target") == str(visitor))
        node = pl.when(is_visit).then(pl.lit(f"n{visitor}")).otherwise(node)
        seconds = pl.when(is_visit).then(seconds * factor).otherwise(seconds)
        pairs = pairs.filter(~is_away)
    return judged(pairs.with_columns(node=node, seconds=seconds))


def test_one_measure_does_not_part_a_node_from_its_usual_target():
    found = mostly_tied(1, lambda target: target == 2, (3, 5, 1))
    assert found["target"]["verdict", "rival"].row(2) == ("undecided", "node n2")


def test_a_healthy_pair_is_not_taken_for_a_slow_target_and_a_fast_node():
    found = mostly_tied(1, lambda target: target < 0, (3, 5, 2), (9, 6, 2))
    assert all_accused(found) == set()


def test_a_server_with_one_target_is_not_told_from_it():
    pairs = simulate(3, half_speed(lambda t, i, n: t == 2), **FOUR)
    found = judged(pairs.with_columns(server="oss" + pl.col("target")))
    assert found["server"]["verdict", "rival"].row(2) == ("undecided", "target 2")
    assert all_accused(found) == set()


def test_the_only_node_with_a_heavy_load_is_undecided():
    pairs = simulate(3, half_speed(lambda t, i, n: n == 1), **FOUR)
    factor = pl.when(node="n1").then(8).otherwise(1)
    found = judged(pairs.with_columns(pl.col("bytes", "seconds") * factor))
    assert found["node"]["verdict"].to_list() == ["normal", "undecided", "normal", "normal"]
    assert "load" in found["node"]["note"][1]


def test_writes_for_a_fixed_time_are_judged_by_their_bytes():
    pairs = simulate(3, half_speed(lambda t, i, n: t == 2), **FOUR)
    timed = pairs.with_columns(bytes=pl.col("bytes") / pl.col("seconds"), seconds=1.0)
    assert all_accused(judged(timed)) == {("target", "2", "slow")}


def test_nodes_that_each_met_a_slow_target_once_do_not_share_its_blame():
    pairs = simulate(3, half_speed(lambda t, i, n: t == 2), **FOUR)
    found = judged(pairs.with_columns(node=pl.format("{} {}", "node", "instance")))
    assert all_accused(found) == {("target", "2", "slow")}


@pytest.mark.parametrize(
    ("is_hit", "expected"),
    [
        (lambda t, i, n: (t == 2) & (i < 12), {("target", "2", "transient")}),
        (lambda t, i, n: (t % 4 == 2) & (i < 12), {("server", "2", "transient")}),
        (lambda t, i, n: (t == 2) | (n == 1), {("target", "2", "slow"), ("node", "n1", "slow")}),
    ],
)
def test_spells_and_double_faults_keep_to_their_level(is_hit, expected):
    pairs = simulate(8, half_speed(is_hit), **FOUR | {"targets": 8, "instances": 32})
    found = judged(pairs.with_columns(server=pl.col("target").cast(int) % 4))
    assert all_accused(found) == expected


def test_the_bursts_of_one_launch_are_one_witness():
    pairs = simulate(3, half_speed(lambda t, i, n: (t == 2) & (i < 16)), **FOUR)
    found = judged(
        pairs.with_columns(run=pl.lit("1"), launch=pl.col("instance").cast(int) // 8).cast(
            {"launch": pl.String}
        )
    )
    assert set(found["target"]["note"]) == {"fewer than 4 independent measures"}


def test_targets_that_are_measured_one_at_a_time_are_compared_within_runs():
    pairs = simulate(4, half_speed(lambda t, i, n: t == 1), **FOUR)
    found = judged(pairs.with_columns(instance=pl.format("{} {}", "instance", "target")))
    assert accused(found["target"]) == {"1": "slow"}


def test_a_target_that_two_nodes_share_is_not_slow_for_that():
    pairs = simulate(5, half_speed(lambda t, i, n: t < 2), **FOUR)
    assert accused(judged(pairs.with_columns(pl.col("target").replace("1", "0")))["target"]) == {}


def test_servers_are_judged_by_their_targets():
    pairs = simulate(6, half_speed(lambda t, i, n: t % 6 == 4), targets=18, instances=20)
    found = judged(pairs.with_columns(server=pl.format("oss{}", pl.col("target").cast(int) % 6)))
    assert all_accused(found) == {("server", "oss4", "slow")}


def test_noiseless_measures_are_judged_too():
    pairs = simulate(7, **FOUR).with_columns(seconds=1.0 + (pl.col("target") == "3"))
    assert judged(pairs)["target"]["verdict"].to_list() == ["normal"] * 3 + ["slow"]


@pytest.mark.parametrize(
    "names",
    [["OST2", "OST10", "OST999", "OST1000"], ["OST0001", "OST0009", "OST000a", "OST0010_UUID"]],
)
def test_targets_are_in_the_order_of_their_numbers(names):
    assert all(natural_key(a) < natural_key(b) for a, b in pairwise(names))


FEW = st.integers(0, 3).map(str)
MEASURE = st.tuples(
    *[FEW] * 5,
    st.none() | FEW,
    st.sampled_from([1.0, 2.0**20, 1e19]),
    st.sampled_from([1e-9, 0.5, 1.0, 1e9]),
)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(MEASURE, min_size=1, max_size=40))
def test_every_component_of_any_table_gets_one_verdict(rows):
    names = dict.fromkeys(("run", "instance", "setting", "node", "target", "server"), pl.String)
    pairs = pl.DataFrame(rows, names | {"bytes": float, "seconds": float}, orient="row")
    scored = pair_scores(pairs)
    for kind, table in judge_components(scored).items():
        assert table["id"].to_list() == sorted(scored[kind].drop_nulls().unique())
        assert table["speed", "speed_high"].select(pl.all().is_finite().all()).row(0) == (
            True,
            True,
        )


@pytest.mark.parametrize(("kind", "name"), [("target", "2"), ("node", "n2"), ("server", "2")])
def test_a_component_that_has_almost_stopped_takes_no_other_with_it(kind, name):
    pairs = simulate(9, **FOUR | {"targets": 8}).with_columns(
        server=(pl.col("target").cast(int) % 4).cast(pl.String)
    )
    factor = pl.when(pl.col(kind) == name).then(50).otherwise(1)
    found = judged(pairs.with_columns(pl.col("seconds") * factor))
    assert all_accused(found) == {(kind, name, "slow")}


def test_nodes_that_wait_for_each_other_are_not_called_normal():
    pairs = simulate(3, half_speed(lambda t, i, n: n == 1), **FOUR)
    found = judged(pairs.with_columns(pl.col("seconds").max().over("instance")))
    assert set(found["node"]["verdict", "note"].rows()) == {
        ("undecided", "it ends in step with its peers")
    }
