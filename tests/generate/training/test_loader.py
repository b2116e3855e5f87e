from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iotwin.features.presets.command import new_workload
from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.support.errors import InputError
from iotwin.transform.variant import Change, transform


def plan_of(name="training", ranks=1, **params):
    return lower(new_workload(name, params, ranks=ranks))


def reads_of(plan):
    calls = (call for rank in range(plan.ranks) for call in list_operations(plan, rank))
    return [(c["path"], c["offset"], c["bytes"]) for c in calls if c["operation"] == "read"]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    reading=st.sampled_from(["stream", "sample", "kept_open"]),
    ranks=st.integers(1, 2),
    files=st.integers(4, 9),
    samples_per_file=st.integers(3, 7),
    batch=st.integers(1, 3),
    workers=st.integers(0, 5),
    transfer=st.integers(2, 25),
)
def test_an_epoch_reads_its_samples_and_no_byte_twice(ranks, **params):
    plan = plan_of(ranks=ranks, size=10, epochs=1, **params)
    reads = reads_of(plan)
    touched = Counter((path, at + n) for path, at, size in reads for n in range(size))
    step = params["batch"] * ranks
    assert len(touched) == params["files"] * params["samples_per_file"] // step * step * 10
    assert set(touched.values()) == {1}
    assert max(size for *_, size in reads) <= params["transfer"]


@pytest.mark.parametrize(("shuffle", "orders"), [("each_epoch", 3), ("once", 2), ("never", 1)])
def test_shuffling_decides_the_order_of_each_epoch(shuffle, orders):
    paths = [path for path, *_ in reads_of(plan_of(files=32, workers=1, epochs=2, shuffle=shuffle))]
    assert len({tuple(paths[:32]), tuple(paths[32:]), tuple(sorted(paths[:32]))}) == orders


def test_a_stream_reads_whole_buffers_whatever_the_samples_are():
    plan = plan_of(reading="stream", files=2, samples_per_file=8, size=100, transfer=256, workers=1)
    assert [size for *_, size in reads_of(plan)][:4] == [256, 256, 256, 32]


def test_sizes_vary_as_asked_and_keep_their_mean():
    sizes = plan_of(files=512, size=100_000, size_stdev=20_000).files[0].initial_size
    assert sizes.mean() == pytest.approx(100_000, rel=1e-3)
    assert sizes.std() == pytest.approx(20_000, rel=0.02)


def test_varied_steps_keep_their_mean():
    plan = plan_of(files=256, batch=1, epochs=1, compute="10ms", compute_stdev="3ms")
    assert plan.compute_seconds == pytest.approx(2.56, rel=1e-3)


@pytest.mark.parametrize(
    ("schedule", "count"),
    [({}, 5), ({"checkpoint_after": 2, "checkpoint_every": 2}, 2), ({"checkpoint_steps": 3}, 10)],
)
def test_checkpoints_are_synced_and_come_when_due(schedule, count):
    plan = plan_of(ranks=2, files=112, epochs=5, checkpoint_size=1000, **schedule)
    assert (plan.totals["posix"].bytes_written, plan.totals["posix"].syncs) == (1000 * count, count)
    assert plan.compute_seconds == pytest.approx(5 * 7 * 0.02)


def test_evaluation_reads_its_own_files_when_due():
    plan = plan_of(files=16, size=10, epochs=4, eval_files=6, eval_after=2, eval_every=2)
    assert plan.phases["evaluate-load"].bytes_read == 2 * 60


def test_the_data_set_grows_with_the_accelerators():
    assert plan_of("unet3d", 3, least_steps=500, epochs=1).totals["posix"].files == 500 * 7 * 3


def test_an_existing_data_set_is_read_whole(tmp_path):
    for number in range(4):
        (tmp_path / f"{number}").write_bytes(bytes(20 + 2 * number))
    plan = plan_of(dataset=str(tmp_path), samples_per_file=2, batch=2, epochs=1)
    assert plan.totals["posix"].bytes_read == 92


@pytest.mark.parametrize(
    ("params", "complaint"),
    [({"files": 15}, "too few samples"), ({"dataset": "/", "size": 4}, "generated data set")],
)
def test_bad_parameters_are_refused(params, complaint):
    with pytest.raises(InputError, match=complaint):
        plan_of(**params)


@pytest.mark.parametrize(
    ("name", "ranks", "gibibytes"),
    [("8b", 8, 105), ("70b", 64, 911), ("405b", 512, 5288), ("1t", 1024, 15426)],
)
def test_language_models_have_their_published_sizes(name, ranks, gibibytes):
    plan = plan_of(f"llama3-{name}", None, writes=1, reads=1)
    totals = plan.totals["posix"]
    assert (plan.ranks, totals.syncs, totals.bytes_read) == (
        ranks,
        totals.files,
        totals.bytes_written,
    )
    assert totals.bytes_written / 2**30 == pytest.approx(gibibytes, rel=0.004)


def test_checkpoints_that_are_only_read_are_prepared():
    plan = plan_of("llama3-8b", 2, writes=1, reads=3, shift=True)
    written = plan.totals["posix"].bytes_written
    assert plan.preparation.totals["posix"].bytes_written == 2 * written
    assert plan.totals["posix"].bytes_read == 3 * written


@pytest.mark.parametrize(("scaling", "files"), [("weak", 96), ("strong", 64)])
def test_more_accelerators_read_samples_of_the_same_size(scaling, files):
    workload = new_workload("training", {"files": 64, "size": 100, "batch": 1}, ranks=2)
    plan = transform(workload, Change(ranks=3, scaling=scaling)).plan
    assert plan.files[0].initial_size.tolist() == [100] * files
    assert plan.workload.training == workload.training
