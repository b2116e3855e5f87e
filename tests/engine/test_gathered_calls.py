"""Calls that carry several extents, through MPI-IO's file views."""

import pytest
from kept_runs import run_and_keep
from support import peer, workload

from iotwin.plan.plan import lower
from iotwin.running.execution import RunSettings, execute
from iotwin.support.errors import InputError
from iotwin.transform.variant import Change, transform


def on_one_file(steps, family="api: mpiio", ranks=2):
    files = f"{{f: {{path: f.dat, {family}}}}}"
    return workload(f"ranks: {ranks}\nfiles: {files}\nsteps: [{{open: f, do: [{steps}]}}]")


@pytest.mark.parametrize("collective", [False, True])
def test_unequal_ranks_write_and_read_what_was_planned(collective, tmp_path):
    access = (
        "{sizes: [[7, 2500*rank], [3, rank]], start: 7*rank, stride: 21, gather: 1000 + rank, "
        f"collective: {collective}}}"
    )
    plain = "{if: rank == 1, write: {bytes: 100, start: 1m}}"
    steps = f"write: {access}, barrier: all, {plain}, barrier: all, read: {access}"
    plan = lower(on_one_file(steps, ranks=3))
    execution = execute(plan, RunSettings({"": tmp_path}, verify=True, stall_seconds=20), tmp_path)
    assert execution.failure is None
    assert execution.measurement.totals == plan.totals
    assert plan.totals["mpiio"].reads == 3 + 5
    assert execution.measurement.verified_bytes == 2 * (7 * 7500 + 9) + 100


@pytest.mark.parametrize("collective", [False, True])
@pytest.mark.parametrize("gather", ["", "gather: 2, ", "gather: all, "])
def test_non_blocking_calls_keep_their_data_until_they_complete(collective, gather, tmp_path):
    access = (
        "{sizes: [[5000, 1 + 2*rank]], start: 40000*k + 5000*rank, stride: 10000, "
        f"{gather}collective: {collective}, nonblocking: true}}"
    )
    write, read = (f"{{for: {{k: 2}}, {way}: {access}}}" for way in ("write", "read"))
    plan = lower(on_one_file(f"{write}, compute: 1ms, complete: f, barrier: all, {read}"))
    execution = execute(plan, RunSettings({"": tmp_path}, verify=True, stall_seconds=20), tmp_path)
    assert execution.failure is None
    assert execution.measurement.totals == plan.totals
    assert execution.measurement.verified_bytes == 2 * 8 * 5000


@pytest.mark.slow
@pytest.mark.parametrize(("sieving", "writes"), [("enable", 2), ("disable", 200)])
def test_romio_sees_all_extents_of_a_call(sieving, writes, tmp_path):
    step = "write: {sizes: [[8, 100]], start: 8*rank, stride: 16, gather: 100}"
    made = on_one_file(step, f"api: mpiio, hints: {{romio_ds_write: {sieving}}}")
    wrap = [peer("strace"), "-ff", "-y", "-e", "trace=pwrite64", "-o", str(tmp_path / "trace")]
    run_and_keep(made, tmp_path / "run", wrap=wrap)
    assert sum(path.read_text().count("f.dat>") for path in tmp_path.glob("trace.*")) == writes


def test_another_interface_gets_blocking_calls():
    step = "{for: {k: 3}, write: {bytes: 8, start: 16*k, gather: all, nonblocking: true}}"
    variant = transform(on_one_file(f"{step}, complete: f"), Change(api="posix"))
    assert variant.plan.totals["posix"].writes == 6 and "non-blocking" in str(variant.losses)


def test_reading_beyond_the_end_fails(tmp_path):
    read = "read: {sizes: [[8, 4]], start: 0, stride: 16, gather: 4}"
    steps = f"{{if: rank == 0, write: 20}}, barrier: all, {read}, barrier: all, write: 99"
    failure = execute(lower(on_one_file(steps)), RunSettings({"": tmp_path}), tmp_path).failure
    assert "the file ends" in str(failure)


@pytest.mark.parametrize(
    ("step", "api", "words"),
    [
        ("write: {sizes: [[8, 4]], gather: 2}", "posix", "needs api mpiio"),
        ("write: {sizes: [[8, 4]], gather: 2}", "stdio", "needs api mpiio"),
        ("write: {bytes: 8, nonblocking: true}", "posix", "needs api mpiio"),
        ("{for: {k: 2}, write: {bytes: 1g, gather: all}}", "mpiio", "a call of"),
        (
            "write: {bytes: 8, gather: 1, nonblocking: true}, {if: rank, complete: f}",
            "mpiio",
            "deadlock",
        ),
        ("write: {sizes: [[8, 4]], gather: 0}", "mpiio", "at least 1"),
        ("write: {sizes: [[8, 4]], gather: 2, stride: 7}", "mpiio", "overlap"),
        ("write: {sizes: [[8, 4]], gather: 2, stride: 8, block: 16}", "mpiio", "overlap"),
        ("write: {sizes: [[8, 4]], gather: 2, order: backward}", "mpiio", "ascending"),
        ("write: {sizes: [[1g, 4]], gather: 2}", "mpiio", "a call of"),
        ("{if: rank == 0, write: {sizes: [[8, 4]], gather: 2}}", "mpiio", "deadlock"),
    ],
)
def test_refused_before_any_io(step, api, words):
    with pytest.raises(InputError, match=words):
        lower(on_one_file(step, f"api: {api}"))


def test_a_transform_keeps_gathered_calls_or_names_their_loss():
    step = "write: {sizes: [[8, 100]], start: 8*rank, stride: 8*ranks, gather: 50, pause: 1ms}"
    for change, writes in [
        (Change(collective=True), 4),
        (Change(volume=0.5), 2),
        (Change(ranks=4), 8),
        (Change(layout="n-n"), 4),
        (Change(api="posix"), 200),
        (Change(api="hdf5"), 200),
    ]:
        made = transform(on_one_file(step), change)
        assert [layer.writes for layer in made.plan.totals.values()] == [writes]
        assert made.plan.compute_seconds == 0.002
        assert any("gather" in loss for loss in made.losses) == bool(change.api)
