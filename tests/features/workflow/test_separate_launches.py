import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import workload
from workflow_support import attempt, moved, run

from iotwin.support.errors import InputError


def launch(folder, role, **params):
    params = {"role": role, "size": 5000, "wait": "30s"} | params
    return attempt("producer-consumer", folder, ranks=1, params=params, token="pair")


def once_started(folder):
    """Returns when a launch's ranks are running."""
    deadline = time.monotonic() + 60
    while not any(folder.glob(".iotwin-records-*/run/status.*")):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_clean(*directories):
    return not any(any(directory.iterdir()) for directory in directories)


def test_the_papers_three_stage_chain(tmp_path):
    stages = [
        {"write": "a", "write_sharing": 2, "write_size": "32k", "write_dirs": "fast"},
        {"read": "a", "read_sharing": 2, "read_size": "32k", "read_dirs": "fast"}
        | {"write": "b", "write_sharing": "per-process", "write_size": "16k"},
        {"read": "b", "read_sharing": "per-process", "read_size": "16k"}
        | {"write": "c", "write_sharing": 2, "write_size": "32k", "last": True},
    ]
    fast = {"fast": tmp_path / "fast"}
    results = [
        run("app", tmp_path, ranks=4, params=params | {"wait": "5s"}, token="chain", roots=roots)
        for params, roots in zip(stages, (fast, fast, {}), strict=True)
    ]
    assert list(map(moved, results)) == [(0, 2**16), (2**16, 2**16), (2**16, 2**16)]
    assert results[1].manifest.kept and not results[2].manifest.kept
    assert is_clean(tmp_path / "scratch", tmp_path / "fast")


def test_the_consumer_may_start_first(tmp_path):
    with ThreadPoolExecutor() as pool:
        consumer = pool.submit(launch, tmp_path, "consumer")
        once_started(tmp_path)
        assert launch(tmp_path, "producer")[1] is None
        results, failure = consumer.result()
    assert failure is None and moved(results) == (5000, 0)
    assert is_clean(tmp_path / "scratch")


def test_a_failed_consumer_leaves_the_files_for_another_try(tmp_path):
    launch(tmp_path, "producer")
    assert launch(tmp_path, "consumer", size=6000)[1] is not None
    assert launch(tmp_path, "consumer")[1] is None
    assert is_clean(tmp_path / "scratch")


def test_a_consumer_without_a_producer_says_what_it_waited_for(tmp_path):
    _, failure = launch(tmp_path, "consumer", wait="200ms")
    assert "file.0" in str(failure) and "deadline" in str(failure)
    assert is_clean(tmp_path / "scratch")


def test_a_consumer_learns_at_once_that_its_producer_failed(tmp_path):
    broken = workload("ranks: 1\nfiles: {f: {path: f}}\nsteps: [meta: {stat: f}]")
    with ThreadPoolExecutor() as pool:
        consumer = pool.submit(launch, tmp_path, "consumer")
        once_started(tmp_path)
        assert attempt(broken, tmp_path, token="pair")[1] is not None
        assert "another job of this run has failed" in str(consumer.result()[1])
    assert is_clean(tmp_path / "scratch")


def test_a_consumer_needs_a_token(tmp_path):
    with pytest.raises(InputError, match="--token"):
        attempt("producer-consumer", tmp_path, params={"role": "consumer"})
