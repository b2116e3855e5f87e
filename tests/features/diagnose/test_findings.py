import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_logs import MIB, above, assert_accounted, made_log, merged, posix, records
from support import shared

from iotwin.features.diagnose import fleet
from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.change import explain_change
from iotwin.features.diagnose.detail import heat_maps
from iotwin.features.diagnose.job import diagnose_activity, diagnose_recording
from iotwin.features.diagnose.pages.job import job_page
from iotwin.page.html import render_html
from iotwin.recording.reading import read_recording
from iotwin.support.bins import spread_over_bins


def public(pattern):
    (path,) = shared("darshan").glob(pattern)
    return diagnose_recording(read_recording(path))


def kinds(job):
    return [finding.kind for finding in job.findings]


def test_the_slow_ost_of_badost_is_named_with_its_cost():
    first = public("pydarshan/sample-badost.darshan").findings[0]
    assert (first.kind, first.targets) == ("slow_target", [14])
    assert first.seconds_lost == pytest.approx(760, abs=10)


@pytest.mark.parametrize(
    ("pattern", "present", "absent"),
    [
        ("pydarshan/sample-goodost.darshan", [], ["slow_target"]),
        ("imbalanced_io/*.darshan", ["narrow_striping", "partial_log"], []),
        ("skew_io/skew-app.darshan", ["narrow_striping", "few_aggregators"], ["rank_imbalance"]),
        ("e3sm*/*only.darshan", ["collective_wait", "amplification"], ["few_aggregators"]),
        ("*/treddy_mpi-io-test*", [], ["cached_reads"]),
        ("cache_demo/*.1.darshan", ["cached_reads"], []),
        ("cache_demo/*.3.darshan", [], ["cached_reads", "narrow_striping"]),
        ("hdf5_collective/*comparison_id*", ["independent_io"], []),
        ("hdf5_collective/*collio*", ["collective_wait"], ["independent_io"]),
        ("hdf5_collective/*collmd*", ["collective_wait"], ["independent_io"]),
    ],
)
def test_logs_whose_cause_is_known(pattern, present, absent):
    found = kinds(public(pattern))
    assert found[: len(present[:1])] == present[:1]
    assert set(present) <= set(found) and not set(absent) & set(found)


def striped_job(seed, slowness=None, stripes=1, job_id=1, ost_of=lambda rank: rank):
    """64 ranks with a file each on 16 OSTs, whose times vary by a fifth."""
    noise = np.random.default_rng(seed).lognormal(0, 0.2, 64)
    osts = {rank + 1: [(ost_of(rank) + n) % 16 for n in range(stripes)] for rank in range(64)}
    slow = [max((slowness or {}).get(ost, 1) for ost in own) for own in osts.values()]
    rows = [posix(rank + 1, rank, 10 * noise[rank] * slow[rank]) for rank in range(64)]
    return made_log(64, rows, osts, job_id=job_id)


@pytest.mark.parametrize("stripes", [1, 2, 4])
def test_slow_targets_are_told_from_their_neighbours_and_from_noise(stripes):
    for seed in range(10):
        assert diagnose_recording(striped_job(seed, stripes=stripes)).findings == []
        job = diagnose_recording(striped_job(seed, {5: 6}, stripes))
        assert [(f.kind, f.targets) for f in job.findings] == [("slow_target", [5])]
    assert sorted(diagnose_recording(striped_job(0, {2: 6, 9: 8})).findings[0].targets) == [2, 9]


def test_a_crowded_target_is_called_crowded_if_its_files_suffer():
    def piled(rank):
        return 0 if rank < 16 else 1 + rank % 15

    (found,) = diagnose_recording(striped_job(0, {0: 5}, ost_of=piled)).findings
    assert (found.kind, found.targets) == ("crowded_target", [0]) and "lfs" in found.remedy
    assert diagnose_recording(striped_job(0, ost_of=piled)).findings == []
    (found,) = diagnose_recording(striped_job(0, ost_of=lambda rank: 3)).findings
    assert (found.targets, found.confidence, found.least_seconds) == ([3], "low", 0)


def test_files_that_one_rank_uses_in_turn_crowd_nothing():
    rows = [posix(file, 0, 1.0) for file in range(1, 9)]
    job = diagnose_recording(made_log(8, rows, dict.fromkeys(range(1, 9), (3,))))
    assert "crowded_target" not in kinds(job)


def test_mounts_stand_in_for_targets_and_a_lone_slow_rank_is_a_straggler():
    rows = [posix(rank + 1, rank, 50.0 if rank % 4 == 2 else 5.0) for rank in range(8)]
    names = {rank + 1: f"/t{rank % 4}/f{rank}" for rank in range(8)}
    mounts = tuple((f"/t{n}", "ext4") for n in range(4))
    (finding,) = diagnose_recording(made_log(8, rows, names=names, mounts=mounts)).findings
    assert (finding.targets, finding.seconds_lost) == (["/t2"], pytest.approx(45))
    assert kinds(diagnose_recording(made_log(8, rows))) == ["straggler"]


def test_a_loss_counts_only_until_another_rank_is_slowest():
    small = posix(1, 0, 100.0, 512, 2**19)
    (finding,) = diagnose_recording(made_log(2, [small, posix(2, 1, 60.0)])).findings
    assert (finding.kind, finding.seconds_lost) == ("small_requests", pytest.approx(40))
    assert diagnose_recording(made_log(2, [small, posix(2, 1, 100.0)])).findings == []


def test_one_stalled_call_and_a_short_share_of_the_run_are_no_pattern():
    assert (
        diagnose_recording(made_log(1, [posix(1, 0, 20.0, 40, 99, F_MAX_WRITE_TIME=19.99)])).faults
        == []
    )
    assert (
        diagnose_recording(made_log(1, [posix(1, 0, 20.0, 40, 10**6)], run_time=9000)).faults == []
    )


def test_an_impossible_time_counts_as_unknown():
    job = diagnose_recording(made_log(2, [posix(1, 0, 1e300), posix(2, 1, 5.0)], run_time=10))
    assert job.io_seconds == 5


def test_overlapping_estimates_are_not_added():
    rows = [posix(1, 0, 100.0, 512, 2**19), *(posix(r + 1, r, 0.001, 8, 1) for r in range(1, 8))]
    job = diagnose_recording(made_log(8, rows))
    assert kinds(job) == ["small_requests", "rank_imbalance"]
    assert job.seconds_lost == job.findings[0].seconds_lost <= job.io_seconds


def test_writing_more_in_the_same_way_is_not_blamed_on_a_finding():
    def job(calls, size=512):
        return made_log(1, [posix(1, 0, calls / 1e4, size, calls)])

    more = explain_change(job(10**5), job(10**6))
    assert (more.direction, more.cause) == (1, None)
    assert explain_change(job(10**6), job(500, MIB)).cause.kind == "small_requests"


COUNTERS = ["OPENS", "STATS", "FSYNCS", "SEQ_WRITES", "CONSEC_READS"]
COUNTERS += ["FILE_NOT_ALIGNED", "FILE_ALIGNMENT"]
COUNTERS += ["MAX_BYTE_READ", "MAX_BYTE_WRITTEN", "SLOWEST_RANK", "FASTEST_RANK_BYTES"]
TIMES = ["READ", "WRITE", "META", "MAX_WRITE", "SLOWEST_RANK", "FASTEST_RANK"]
ODD_TIMES = st.sampled_from([0, -2663.0, 1e-9, 1.0, 500.0, 1e300, float("nan"), float("inf")])
ODD_RECORDS = st.builds(
    lambda row, counters, times: row | counters | times,
    st.builds(
        posix,
        st.integers(1, 4),
        st.integers(-1, 3),
        st.just(1.0),
        st.sampled_from([0, 1, 5000, 2**30]),
        st.sampled_from([0, 1, 10**6]),
        st.sampled_from(["READ", "WRITE"]),
    ),
    st.dictionaries(st.sampled_from(COUNTERS), st.sampled_from([-1, 0, 1, 4096, 2**50])),
    st.dictionaries(
        st.sampled_from([*(f"F_{name}_TIME" for name in TIMES), "F_VARIANCE_RANK_BYTES"]), ODD_TIMES
    ),
)


def odd_records_above(*kinds):
    sizes, ways = st.sampled_from([0, 100, 2**24]), st.sampled_from(["READ", "WRITE"])
    parts = ODD_TIMES, sizes, st.sampled_from([1, 64]), ways, st.sampled_from(kinds)
    return st.lists(st.builds(above, st.integers(1, 4), st.integers(-1, 3), *parts), max_size=4)


@pytest.mark.filterwarnings("error")
@settings(max_examples=100)
@given(
    st.lists(ODD_RECORDS, max_size=6),
    st.sampled_from([None, {1: [0], 2: [1], 3: [], 4: [-1]}]),
    odd_records_above("COLL_", "INDEP_"),
    odd_records_above(""),
)
def test_no_counters_give_a_loss_beyond_the_run(rows, osts, mpiio, h5d):
    layers = {"mpiio": records("mpiio", mpiio), "h5d": records("h5d", h5d)}
    activity = Activity(made_log(4, rows, osts, run_time=1000, **layers))
    job = diagnose_activity(activity)
    assert all(0 <= f.seconds_lost <= job.seconds_lost for f in job.findings)
    assert job.seconds_lost <= job.io_seconds <= 1000.001
    assert_accounted(job_page(job, activity).data["jobs"][0])
    json.dumps(job_page(job, activity).data, allow_nan=False)


def test_targets_slow_across_jobs_are_told_from_those_slow_in_one():
    slowness = [{3: 3} | ({7: 8} if n == 4 else {}) for n in range(16)]
    jobs = [diagnose_recording(striped_job(n, slow, job_id=n)) for n, slow in enumerate(slowness)]
    scores = {score.id: score for score in fleet.score_targets(jobs)}
    accused = {ost: s.verdict for ost, s in scores.items() if s.verdict.startswith("slow")}
    assert accused == {3: "slow_across_jobs", 7: "slow_in_some_jobs"}
    assert (scores[7].slow_in, scores[7].jobs) == (1, 16)
    assert scores[3].peb["median"] <= scores[3].leb["median"] < 0.4 < scores[7].leb["median"]
    copies = fleet.score_targets([jobs[0]] * 20)
    assert (copies[0].id, copies[0].verdict) == (3, "slow_in_some_jobs")


@given(st.lists(st.tuples(st.floats(0, 10), st.floats(0, 10), st.integers(1, 999)), max_size=6))
def test_spreading_over_bins_keeps_each_bins_share(spans):
    start, end = np.sort(np.array([span[:2] for span in spans]).reshape(-1, 2).round(3)).T
    amount = np.array([span[2] for span in spans], float)
    expected = np.zeros(10)
    for a, b, volume in zip(start, end, amount, strict=True):
        overlap = np.clip(np.minimum(b, np.arange(1, 11)) - np.maximum(a, np.arange(10)), 0, None)
        expected += volume * (overlap / (b - a) if b > a else np.arange(10) == min(int(a), 9))
    grid = spread_over_bins(np.zeros(len(spans), int), start, end, amount, (1, 10))
    assert grid[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("folder", "source"), [("openpmd_dxt", "DXT"), ("e3sm*", "HEATMAP")])
def test_the_heat_map_holds_the_bytes_that_were_written(folder, source):
    log = read_recording(next(shared("darshan").glob(f"{folder}/*.darshan")), single_calls=True)
    heat = heat_maps(log)[0]
    assert (heat.layer, heat.source) == ("mpiio", source)
    assert heat.written.sum() == pytest.approx(log.usage.at("mpiio").write.bytes.sum(), rel=1e-4)


def test_names_stay_text_in_the_page():
    hostile = "/scratch/<script>$x$</script>\udcff"
    log = made_log(4, [merged(1, [10**7] * 4)], {1: [3]}, {1: hostile})
    html = render_html(job_page(diagnose_recording(log), Activity(log)))
    assert "&lt;script&gt;" in html and "<script>$" not in html
