"""Findings that need a recording of single calls."""

import sys
from dataclasses import replace

import polars as pl
import pytest
import remedies
from recording_support import run_recorded

from iotwin.features.diagnose.job import diagnose_recording
from iotwin.features.diagnose.loaders import find_loaders, loader_notes
from iotwin.recording.calls import MANNERS, NONE, VERBS, Thread
from iotwin.recording.readers.own import recording as reader
from iotwin.recording.reading import read_recording

SEARCH = """
for n in range(30): os.mkdir(f'd{n}'); os.rename(f'd{n}', f'e{n}')
for n in range(30): os.path.exists(f'late{n}'); open(f'late{n}', 'w').close()
for n in range(100): os.path.exists(f'e0/none{n}')"""
CHURN = """
for n in range(30): open('new', 'w').close(); os.replace('new', 'status')
for n in range(30): open('part', 'w').close(); os.replace('part', f'kept{n}')
for n in range(30): os.mkdir(f't{n}'); open(f't{n}/a', 'w').close(); shutil.rmtree(f't{n}')"""
IMPORTS = """
sys.path += [f'{os.getcwd()}/p{n}' for n in range(10)]
for n in range(10): __import__(f'm{n}')"""
TIDYING = """
for place, _, names in os.walk('.'):
    for name in names: os.remove(f'{place}/{name}')"""


@pytest.fixture
def diagnosed(tmp_path, monkeypatch):
    """Runs a script, and takes each of its calls to have cost 4 ms in a run of 10 s."""
    for number in range(10):
        (tmp_path / "work" / f"p{number}").mkdir(parents=True)
    for number in range(30):
        (tmp_path / "work" / "p9" / f"m{number}.py").touch()
    observe = reader.observe

    def priced(*arguments):
        job = observe(*arguments)
        return replace(job, rows=job.rows.with_columns(busy=4_000_000))

    monkeypatch.setattr(reader, "observe", priced)

    def run(script):
        command = [sys.executable, "-IBS", "-c", f"import os, shutil, sys\n{script}"]
        recording, _ = run_recorded(command, tmp_path)
        return diagnose_recording(replace(recording, job=replace(recording.job, run_time=10)))

    return run


def test_only_names_that_never_exist_are_missing(diagnosed, tmp_path):
    job = diagnosed(SEARCH)
    found = {finding.kind: finding for finding in job.faults}
    missing = found.pop("missing_files")
    assert (missing.calls, missing.files) == (100, [str(tmp_path / "work" / "e0")])
    assert (missing.seconds_lost, missing.seconds_explained) == pytest.approx((0.4, 0.4))
    assert list(found) == ["metadata"] and found["metadata"].seconds_lost <= job.io_seconds - 0.4


def test_imports_search_the_directories_that_they_take_nothing_from(diagnosed):
    first = diagnosed(IMPORTS).faults[0]
    assert first.kind == "missing_files" and "of 9 directories" in first.evidence


def test_churn_leaves_out_files_that_stay_and_is_not_counted_as_metadata(diagnosed, tmp_path):
    job = diagnosed(CHURN)
    churn, metadata = job.faults
    assert (churn.kind, metadata.kind) == ("directory_churn", "metadata")
    assert "59 files and 30 directories" in churn.evidence
    assert churn.files == [str(tmp_path / "work")]
    assert churn.seconds_lost + metadata.seconds_lost <= job.io_seconds + 1e-9


def test_walking_a_tree_and_removing_old_files_is_neither(diagnosed):
    job = diagnosed(TIDYING)
    (found,) = job.faults
    assert found.kind == "metadata" and "removing" in found.title
    assert job.io_seconds > 0.15 and job.unexplained_seconds < 0.01


def test_slow_calls_on_software_are_named_though_they_are_left_out(tmp_path):
    script = "import os; os.stat('.')\nfor n in range(500): os.path.exists(f'site-packages/{n}')"
    run_recorded([sys.executable, "-IS", "-c", script], tmp_path)
    recording = read_recording(tmp_path / "recording")
    software = recording.missed.software
    assert software.calls > software.failed >= 500
    missed = replace(recording.missed, software=software._replace(seconds=30))
    assert "30 s in" in diagnose_recording(replace(recording, missed=missed)).notes[-1]


def loader_of(read, decode, compute, wrapped=False):
    """One reader works a batch ahead of its consumer, which a script may have started."""
    consumer, worker, rows, ready, taken = int(wrapped), 1 + wrapped, [], 0, 0

    def add(thread, verb, begin, end, peer=NONE):
        row = {"thread": thread, "verb": VERBS.index(verb), "begin": begin, "end": end}
        row |= {"peer": peer, "file": 0 if verb == "read" else NONE, "busy": end - begin}
        rows.extend([row] * (end > begin))

    for batch in range(20):
        add(worker, "wait", ready, begin := max(ready, taken), consumer)
        add(worker, "read", begin, begin + read)
        ready, free = begin + read + decode, taken + compute * bool(batch)
        add(consumer, "wait", free, ready, worker)
        taken = max(free, ready)
    threads = [Thread(0, n - 1, 0, taken, n < worker) for n in range(worker + 1)]
    add(0, "join", 0, taken * wrapped, consumer)
    same = {"rank": 0, "flags": 0, "object": 0, "count": 1, "size": 1}
    calls = pl.DataFrame(rows).with_columns(manner=MANNERS.index("semaphore"), **same)
    (loader,) = find_loaders(threads, calls.sort("begin"))
    return loader


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_loader_is_blamed_for_what_faster_storage_would_save(wrapped):
    slow = loader_of(read=3, decode=0, compute=1, wrapped=wrapped)
    assert slow.starves and slow.avoidable == 19 * 2
    quick = loader_of(read=3, decode=0, compute=4, wrapped=wrapped)
    assert not quick.is_late and quick.exposed == 1 / 20
    decoding = loader_of(read=1, decode=9, compute=1, wrapped=wrapped)
    assert not decoding.starves and "only 10% of their" in loader_notes([decoding])[0]


@pytest.mark.cluster
@pytest.mark.parametrize("name", ["imports", "loader", "hdf5-columns"])
def test_a_fault_in_a_real_run_comes_first_and_goes_with_its_remedy(name):
    case = remedies.CASES[name]
    before, after = (remedies.diagnosed(case, *case.recorders, fixed) for fixed in (False, True))
    assert before.faults[0].kind == case.kind
    assert case.kind not in [finding.kind for finding in after.faults]
    assert name != "loader" or not after.faults
