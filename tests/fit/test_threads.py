"""Twins of programs that do several things at once."""

import numpy as np
import pytest
from recording_support import record_script, run_recorded

from iotwin.fit.operations import NO_FILE, Form, Operation
from iotwin.fit.replay.threads.demand import Demand, capacity_of
from iotwin.fit.replay.threads.pools import Item, Pool
from iotwin.fit.replay.threads.strands import Strand, Wait, side_by_side
from iotwin.fit.twin import fit_twin
from iotwin.plan.plan import lower
from iotwin.running.execution import RunSettings, execute
from iotwin.workload.visitor import nested


def pool_of(releases, verb="read"):
    """Four workers, and for each moment and count that many quick items."""
    items = []
    for moment, count in releases:
        for begin in moment + 1e-4 * np.arange(count):
            call = Operation(Form(verb), NO_FILE, 0, begin=begin, end=begin + 5e-5)
            items.append(Item([call], begin, call.end, moment))
    return Pool([], 4, items)


def wait(begin, end):
    return Wait(begin, end, "semaphore", 1, end, 0)


def test_a_consumer_that_never_blocked_takes_items_at_the_pace_of_its_producers():
    # In each second, 48 items pass a queue of 8, four at a time, and a checkpoint follows.
    releases = [(epoch + 0.05 * n, 4 if n else 16) for epoch in (0, 1) for n in range(9)]
    pool = pool_of(releases)
    # The workers of each epoch end while the queue is still full.
    pool.members = [Strand([], epoch, epoch + 0.41, False, 0) for epoch in (0.0, 1.0)]
    demand = Demand(pool, [])
    epochs = demand.epochs([0.6, 1.6], 2.0)
    assert demand.reads_ahead
    assert capacity_of(epochs, 4) == 8
    for number, epoch in enumerate(epochs):
        assert epoch.takes == pytest.approx(number + np.repeat(0.05 * np.arange(12), 4))
    assert len(epochs) == 2


def test_batches_that_were_awaited_are_no_read_ahead():
    demand = Demand(pool_of([(0, 9), (1, 9)]), [wait(0, 0.001), wait(1, 1.001)])
    assert (demand.is_awaited, demand.reads_ahead) == (True, False)
    assert [len(batch.items) for batch in demand.batches] == [9, 9]


def test_items_that_trickle_in_during_one_request_are_one_batch():
    demand = Demand(pool_of([(0.01 * n, 1) for n in range(9)], "write"), [wait(0, 0.1)])
    assert len(demand.batches) == 1


def test_a_child_in_the_background_does_not_make_a_row_of_others_parallel():
    server, *row = (Strand([], *span, True, 0) for span in [(0, 99), *np.c_[1:31, 1.5:31]])
    assert side_by_side([server, *row]) == ([[child] for child in row], [server])


def twin_that_runs(recording, tmp_path):
    twin = fit_twin([recording]).workload
    (scratch := tmp_path / "twin").mkdir()
    execution = execute(lower(twin), RunSettings({"": scratch}, time_scale=0), scratch)
    assert execution.failure is None
    return twin, execution.measurement.totals["posix"]


def spawns_in(twin):
    return [step for step in nested(twin.steps) if step.spawn]


LOADER = """
import queue, threading, time
open("samples", "wb").write(bytes(40_000))
ready = queue.Queue(4)
def load():
    with open("samples", "rb", buffering=0) as file:
        for _ in range(40):
            ready.put(file.read(1000))
threading.Thread(target=load).start()
time.sleep(0.2)
for _ in range(40):
    ready.get()
    time.sleep(0.02)
"""


def test_a_recorded_loader_reads_ahead_through_a_queue(tmp_path):
    twin, totals = twin_that_runs(record_script(LOADER, tmp_path), tmp_path)
    assert (totals.reads, totals.bytes_read, totals.opens) == (40, 40_000, 2)
    (queue,) = twin.queues.values()
    assert queue.capacity <= 8
    assert ("queue", "inferred") in [(entry.quantity, entry.basis) for entry in twin.fit]


TANGLED = """
import os, random, threading, time
from concurrent.futures import ThreadPoolExecutor
chance, locks = random.Random(SEED), [threading.Lock() for _ in range(5)]
def work(number, verb, pause):
    time.sleep(pause)
    folder = f"d{number % 2}/e{number}"
    with locks[number]:
        os.makedirs(folder, exist_ok=True)
        with open(f"{folder}/new", "wb") as file:
            file.write(bytes(100))
        if verb == 0 or not os.path.exists(f"{folder}/old"):
            os.replace(f"{folder}/new", f"{folder}/old")
        open(f"{folder}/old", "rb").read()
        if verb == 1:
            for name in os.listdir(folder):
                os.unlink(f"{folder}/{name}")
            os.rmdir(folder)
def job():
    return chance.randrange(5), chance.randrange(3), chance.random() / 200
with ThreadPoolExecutor(3) as pool:
    for _ in range(4):
        futures = [pool.submit(work, *job()) for _ in range(9)]
        (alone := threading.Thread(target=work, args=job())).start()
        work(*job())
        [future.result() for future in futures], alone.join()
"""


@pytest.mark.parametrize("seed", range(3))
def test_threads_that_use_each_others_names_give_a_twin_that_runs(seed, tmp_path):
    recording = record_script(TANGLED.replace("SEED", str(seed)), tmp_path)
    twin, totals = twin_that_runs(recording, tmp_path)
    assert (totals.bytes_written, totals.bytes_read) == (4400, 4400)
    assert spawns_in(twin)


def test_children_in_a_row_are_no_threads_and_a_window_of_them_is_a_pool(tmp_path):
    script = """
    echo data >source
    for n in $(seq 20); do cp source copy$n; done
    seq 9 | xargs -P 3 -I N sh -c 'sleep 0.3; echo N >partN'
    cat part* | sort >sorted
    """
    twin, totals = twin_that_runs(run_recorded(["sh", "-c", script], tmp_path)[0], tmp_path)
    assert totals.bytes_written == 21 * 5 + 2 * 18
    assert [step.workers for step in spawns_in(twin) if step.workers] == [3]
    copying = next(step for step in nested(twin.steps) if step.read)
    assert not any(copying is one for spawn in spawns_in(twin) for one in nested(spawn.do))
