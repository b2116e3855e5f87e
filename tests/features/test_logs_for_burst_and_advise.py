from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_logs import MIB, made_log, merged, posix
from support import shared

from iotwin.features.burst import command as bursting
from iotwin.features.tune import logs, sweeps
from iotwin.features.tune.advice import Limits
from iotwin.recording.model import Heatmap, Timed
from iotwin.support.errors import InputError

BURST = 256 * MIB


def written(file, first, last, bursts=1):
    times = {"F_WRITE_START_TIMESTAMP": first, "F_WRITE_END_TIMESTAMP": last}
    return posix(file, 0, 2.0 * bursts, calls=64 * bursts, **times)


def appended(width=None):
    """Five bursts of 2 s into one file, each after 18 s of computation."""
    log = made_log(1, [written(1, 18.0, 100.0, bursts=5)], run_time=101)
    if width is None:
        return log
    moments = np.concatenate([np.linspace(at, at + 1.99, 64) for at in range(18, 100, 20)])
    bins = np.bincount((moments / width).astype(int))[None] * 4 * MIB
    return replace(log, heatmaps={"posix": Heatmap(width, np.zeros(1, int), 0 * bins, bins)})


def traced():
    starts = np.concatenate([at + np.arange(64) / 32 for at in range(18, 100, 20)])
    zeros = np.zeros(len(starts), int)
    calls = Timed(zeros, zeros, zeros + 4 * MIB, starts, starts + 1 / 32)
    return replace(appended(), timed=lambda layer, way: calls)


def checkpoints():
    chatter = written(9, 0.1, 100.0) | {"BYTES_WRITTEN": 640, "F_WRITE_TIME": 0.01}
    rows = [written(n, 20.0 * n - 2, 20.0 * n) for n in range(1, 6)]
    return made_log(1, [*rows, chatter], run_time=101)


def burst(monkeypatch, log, size=None, bandwidth=None, **given):
    monkeypatch.setattr(bursting, "read_recording", lambda *_, **__: log)
    return bursting.burst(size, bandwidth, log=Path("job.darshan"), **given).data


@pytest.mark.parametrize(
    ("make", "source"),
    [(checkpoints, "file timestamps"), (traced, "traced"), (lambda: appended(0.8), "heat map")],
)
def test_bursts_are_read_from_whatever_the_log_has(monkeypatch, make, source):
    found = burst(monkeypatch, make())
    assert found["bytes"] == BURST
    assert found["bytes_per_second"] == pytest.approx(BURST / 2, rel=0.01)
    assert found["interval_seconds"] == pytest.approx(18, rel=0.02)
    assert source in found["sources"]["interval"]


def test_each_figure_can_be_given_instead(monkeypatch):
    found = burst(monkeypatch, checkpoints(), bandwidth=BURST)
    assert (found["synchronous"]["stall_seconds"], found["interval_seconds"]) == (1, 18)
    found = burst(monkeypatch, checkpoints(), size=MIB, interval=5)
    assert (found["bytes"], found["interval_seconds"]) == (MIB, 5)
    assert [text == "as given" for text in found["sources"].values()] == [True, True, False]


@pytest.mark.parametrize("width", [None, 12.8, 25.6, 200])
def test_bursts_that_the_log_cannot_tell_apart_are_not_guessed(monkeypatch, width):
    with pytest.raises(InputError, match="does not tell this job's bursts apart"):
        burst(monkeypatch, appended(width))
    assert burst(monkeypatch, appended(width), size=BURST)["bytes_per_second"] == BURST / 2


def test_one_burst_gives_no_interval_and_a_reader_no_burst(monkeypatch):
    found = burst(monkeypatch, made_log(1, [written(1, 1.0, 3.0)]))
    assert (found["bytes"], found["interval_seconds"]) == (BURST, None)
    with pytest.raises(InputError, match="no timed writes"):
        burst(monkeypatch, made_log(1, [posix(1, 0, 1.0, way="READ")]))


def striped(stripes, seconds, name="job", program="./app"):
    row = merged(1, [2**30] * 64) | dict.fromkeys(
        ("F_SLOWEST_RANK_TIME", "F_FASTEST_RANK_TIME"), seconds
    )
    log = made_log(
        64, [row | {"F_WRITE_TIME": 64 * seconds}], {1: range(stripes)} if stripes else None
    )
    return replace(log, path=Path(name), job=replace(log.job, command=program))


@pytest.fixture
def advise(monkeypatch):
    def ask(job, measured=(), nodes=0, **given):
        read = lambda digest, _: ((log.path, digest(log)) for log in measured)  # noqa: E731
        monkeypatch.setattr(logs, "read_recording", lambda _: job)
        monkeypatch.setattr(logs, "find_recordings", list)
        monkeypatch.setattr(logs, "map_recordings", read)
        monkeypatch.setattr(sweeps, "sees_bytes", bool)
        inputs = [log.path for log in measured]
        return sweeps.advise_page(inputs, Limits(nodes, **given), job=job and job.path).data

    return ask


def test_the_job_is_taken_from_its_log_but_its_nodes_are_not_guessed(advise):
    with pytest.raises(InputError, match="64 ranks, but not on how many nodes"):
        advise(striped(2, 100.0))
    job = advise(striped(2, 100.0), ranks_per_node=16)["job"]
    assert (job["nodes"], job["bytes"], job["collective"]) == (4, 2**36, False)
    assert job["sources"]["stripes_now"] == "2, from the log"
    own_files = made_log(2, [posix(1, 0, 1.0), posix(2, 1, 1.0)])
    with pytest.raises(InputError, match="each have their own files"):
        advise(own_files, nodes=1)


def test_logs_of_the_same_program_are_measurements_of_striping(advise):
    times = {1: 200.0, 2: 100.0, 4: 55.0, 8: 30.0, 16: 45.0, 32: 70.0}
    own = [striped(n, t * f, f"{n}-{f}") for n, t in times.items() for f in (0.98, 1.02)]
    other = [striped(n, 900 / n, f"other-{n}", "./other") for n in range(1, 40, 4)]
    found = advise(own[2], [*other, *own, striped(0, 9.0, "plain")], nodes=4)
    assert (found["stripe_count"], found["default"]["stripe_count"]) == (8, 2)
    assert found["bytes_per_second"]["estimate"] == pytest.approx(2**36 / 30, rel=0.2)
    assert any("plain: it records no Lustre striping" in text for text in found["cautions"])
    assert any("left out" in text and "program=other" in text for text in found["cautions"])
    assert not any("ROMIO" in line for line in found["lines"])
    with pytest.raises(InputError, match="no Lustre striping"):
        advise(None, [striped(0, 9.0)], nodes=4)


def test_the_hints_for_a_job_that_reads_are_about_reading():
    log = shared("darshan/skew_io/skew-autobench-ior.darshan")
    found = sweeps.advise_page([], Limits(32), where={"operation": "read"}, job=log).data
    assert "romio_cb_read enable" in "".join(found["lines"])


def test_a_real_log_gives_its_nodes_and_a_file_system_reached_through_a_link():
    log = shared("darshan/e3sm_io_heatmaps_and_dxt/e3sm_io_heatmap_only.darshan")
    job = logs.logged_job(log, Limits(0), "write")
    assert (job.limits.nodes, job.limits.ranks_per_node, job.limits.default_stripes) == (8, 64, 56)
    assert (job.limits.collective, job.options["file_system"]) == (True, "/projects")
