"""Processes that append to one file get a twin that appends, and others do not.

The logs are Darshan's of `odd_jobs append` and `odd_jobs append-lines`, on 2 ranks.
"""

import pytest
from recorded_jobs import Visit, in_a_row, record
from recording_support import run_recorded
from support import ROOT
from twins import run, twin_of

from iotwin.fit import fit_twin
from iotwin.plan.plan import lower

_APPENDERS = {
    "posix": "dd if=/dev/zero of=out bs=1000 count=100 oflag=append conv=notrunc",
    "stdio": """awk 'BEGIN { for (i = 0; i < 100; i++) printf "%999d\\n", i >> "out" }'""",
}


def sizes_after_a_run(workload, folder):
    (storage := folder / "storage").mkdir()
    run(workload, storage, keep=True)
    made = (path for path in storage.glob("*/[!.]*") if path.is_file())
    return [path.stat().st_size for path in made]


def visit(rank, start=0, at=1.0, way="write", size=1000, count=100, **style):
    return Visit(rank, 1, at, in_a_row(way, start, size, count), call_time=1e-4, **style)


def file_of(*logs):
    """Its size when the twin ends, and whether the twin appends to it."""
    plan = lower(fit_twin(logs).workload)
    (files,) = plan.files
    return int(files.final_size[0]), bool(files.use.bytes_appended[0])


@pytest.mark.parametrize("name", ["append", "append-dxt", "append-lines"])
def test_the_twin_of_a_log_appends_and_says_that_it_guessed(name, tmp_path):
    twin = twin_of(ROOT / "tests" / "fixtures" / "darshan" / f"{name}.darshan")
    assert sizes_after_a_run(twin, tmp_path) == [200_000]
    assert [lack.files for lack in twin.lacks if lack.kind == "flags"] == [1]


@pytest.mark.parametrize("command", _APPENDERS.values(), ids=_APPENDERS)
def test_the_twin_of_a_recording_appends(command, tmp_path):
    recording, _ = run_recorded(["sh", "-c", f"{command} & {command}; wait"], tmp_path)
    assert sizes_after_a_run(fit_twin([recording]).workload, tmp_path) == [200_000]


@pytest.mark.parametrize("style", [{}, {"reduce": False}, {"evidence": "dxt"}], ids=str)
@pytest.mark.parametrize(
    ("visits", "expected"),
    [
        ([visit(0), visit(1, count=30)], (130_000, True)),
        ([visit(0), visit(1), visit(0, at=2), visit(1, at=2)], (400_000, True)),
        ([visit(0, seeks=1), visit(1, 30_000, seeks=1)], (200_000, True)),
        ([visit(0), visit(1), visit(0, at=2, way="read", count=200)], (200_000, True)),
        ([visit(0), visit(1), visit(0, at=2, way="read")], (100_000, False)),
        ([visit(0), visit(1, 100_000)], (200_000, False)),
        ([visit(r, r * 100_000, at) for r in (0, 1) for at in (1, 2, 3)], (200_000, False)),
        ([visit(0), visit(1, 30_000)], (130_000, False)),
        ([visit(0, seeks=1), visit(1, 90_000, seeks=1)], (190_000, False)),
        ([visit(0, seeks=100), visit(1, seeks=100)], (100_000, False)),
    ],
    ids=[
        *("unequal", "reopened", "seeking", "read whole", "read short", "blocks", "blocks again"),
        *("pwrite", "halos", "a seek for each write"),
    ],
)
def test_ranks_append_where_they_seem_to_overwrite_each_other(visits, expected, style):
    assert file_of(record(visits, 2, **style)) == expected


@pytest.mark.parametrize("has_shell", [False, True])
@pytest.mark.parametrize(
    ("apart", "size", "count", "appends"),
    [(0.1, 10**6, 100, True), (5, 1000, 100, True), (5, 10**5, 1, False), (5, 100, 10**4, False)],
    ids=["side by side", "lines in turn", "results in turn", "printed results in turn"],
)
def test_processes_with_logs_of_their_own(apart, size, count, appends, has_shell):
    logs = [record([visit(0, size=size, count=count)], 1, start=n * apart) for n in range(3)]
    logs += [record([], 1, tail=20)] * has_shell
    assert file_of(*logs) == (size * count * (3 if appends else 1), appends)


def test_the_twin_says_where_it_cannot_append():
    visits = [visit(0), visit(0), visit(0, way="read", count=200)]
    logs = [record([one], 1, start=5 * n) for n, one in enumerate(visits)]
    twin = fit_twin([*logs, record([], 1, tail=20)]).workload
    (lack,) = (lack for lack in twin.lacks if lack.kind == "flags")
    assert "overwrites it" in lack.sentence
