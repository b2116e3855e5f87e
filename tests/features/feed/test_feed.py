from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import iotwin, iotwin_json

from iotwin.features.feed.page import _doubts
from iotwin.features.feed.search import Search
from iotwin.running.supervisor import Interrupted
from iotwin.support.errors import InputError

SMALL = ("--set", "files=32", "--set", "size=10", "--set", "batch=1", "--set", "epochs=1")


def feeding(limit, beyond=None):
    def run(count):
        if count > limit and beyond:
            raise beyond
        return None, SimpleNamespace(is_fed=count <= limit)

    return run


@settings(max_examples=100, derandomize=True)
@given(limit=st.integers(0, 300), first=st.integers(1, 300), most=st.integers(1, 300))
def test_the_search_finds_the_limit_in_few_runs(limit, first, most):
    (search := Search()).carry_out(feeding(limit), first, most)
    assert search.fed == min(limit, most)
    assert (search.starved, bool(search.stopped)) == (
        (limit + 1, False) if limit < most else (None, True)
    )
    assert len(search.trials) <= 2 * most.bit_length()


def test_a_run_that_cannot_be_had_leaves_a_lower_bound():
    (search := Search()).carry_out(feeding(5, InputError("no room")), 1, 100)
    assert (search.fed, search.starved, search.stopped) == (4, None, "the run of 8 failed: no room")


def test_an_answer_from_an_invalid_run_is_doubted():
    run = SimpleNamespace(cache_use={}, broken_rules=["uncached: the files lay in memory."])
    assert "in memory" in _doubts(Search({1: (run, None)}, fed=1))["invalid"]


def test_an_interruption_ends_the_search():
    with pytest.raises(Interrupted):
        Search().carry_out(feeding(5, Interrupted("interrupted")), 1, 100)


@pytest.mark.slow
def test_a_slow_loader_feeds_none_and_is_suspected(tmp_path):
    slow = ("--set", "workers=1", "--set", "preprocess=40ms", "--results", tmp_path / "r")
    found = iotwin_json("feed", "training", "--dir", tmp_path, *SMALL, *slow)
    assert (found["accelerators"], found["starved"], found["doubts"]) == (0, 1, ["node", "loader"])
    again = iotwin_json("report", tmp_path / "r" / "1")["training"]["train"]
    assert again["utilisation"] == pytest.approx(found["runs"][0]["utilisation"])


@pytest.mark.slow
def test_a_system_that_keeps_up_gives_a_lower_bound(tmp_path):
    found = iotwin_json("feed", "training", "--dir", tmp_path, *SMALL, "--most", 1, "--floor", "5%")
    assert (found["accelerators"], found["starved"], found["stopped"]) == (1, None, "--most is 1")


@pytest.mark.slow
def test_the_deadline_ends_a_run_and_leaves_no_files(tmp_path):
    long = ("--set", "compute=1min", "--deadline", "3s")
    done = iotwin("feed", "training", "--dir", tmp_path, *SMALL, *long, status=1)
    assert "the deadline passed" in done.stdout
    assert list(tmp_path.iterdir()) == []
