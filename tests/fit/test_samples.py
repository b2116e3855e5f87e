"""Twins of recordings so long that they are fitted to a sample, with a low limit for "long"."""

from collections import Counter

import pytest
from recording_support import calls_of, record_script
from twins import calls_made_by, twin_text

from iotwin.recording.readers.own import events
from iotwin.recording.reading import read_recording
from iotwin.workload.file import parse_workload

_PRELUDE = """
import os, random
from concurrent.futures import ThreadPoolExecutor
random.seed(1)
def put(name, size, mode="wb"):
    with open(name, mode, 0) as file: file.write(bytes(size))
def get(name):
    with open(name, "rb", 0) as file: file.read()
"""
_REGULAR = """
for folder in "abc":
    os.mkdir(folder)
    for n in range(101): put(f"{folder}/{n}", 100)
for folder in "abc":
    for name in os.listdir(folder): get(f"{folder}/{name}"), os.unlink(f"{folder}/{name}")
    os.rmdir(folder)
for n in range(400): put("log", 30, "ab"), os.path.exists("stop")
get("log")
for n in range(30): put("new", 7), os.rename("new", f"old{n}")
"""
_NOISY = """
for n in range(100): put(str(n), random.randrange(1000, 9000))
with ThreadPoolExecutor(3) as pool:
    for batch in range(30): list(pool.map(get, [str(random.randrange(100)) for _ in range(20)]))
for n in range(100): put("state", random.randrange(10, 9000)), get("state")
for n in range(300): put("log", random.randrange(10, 90), "ab")
get("log")
"""


def totals(recording):
    found = Counter()
    for call in calls_of(recording, "open", "read", "write", "unlink", "rename", "lookup"):
        if call.name != "work" and not call.name.startswith("iotwin-run"):
            found[call.verb] += call.count
            found["bytes"] += call.count * call.size * (call.verb in ("read", "write"))
    return found


def job_and_twin(script, folder, monkeypatch):
    whole = record_script(_PRELUDE + script, folder)
    with monkeypatch.context() as patch:
        patch.setattr(events, "MOST_ROWS", 2500)
        sample = read_recording(folder / "recording", only=[folder / "work"], may_sample=True)
    assert len(calls_of(sample, "open")) < 0.8 * len(calls_of(whole, "open"))
    twin = parse_workload(twin_text(sample))
    (lack,) = twin.lacks
    return totals(whole), totals(calls_made_by(twin, folder)), lack


def test_a_sample_of_regular_loops_has_their_totals(tmp_path, monkeypatch):
    wanted, got, lack = job_and_twin(_REGULAR, tmp_path, monkeypatch)
    assert got == wanted
    assert "by 0 calls and 0 B" in lack.sentence


def test_a_sample_of_a_noisy_pool_says_how_far_it_is_off(tmp_path, monkeypatch):
    wanted, got, lack = job_and_twin(_NOISY, tmp_path, monkeypatch)
    assert got == pytest.approx(wanted, rel=0.05)
    # Evening out noise in sizes rounds too.
    assert abs(got["bytes"] - wanted["bytes"]) == pytest.approx(lack.bytes, abs=1000)
    assert lack.bytes > 1000
