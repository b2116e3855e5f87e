import pytest
from bed.fixtures import target_paths
from made_logs import MIB, made_log, posix
from peers import IS_STORING, SOURCES, log_of
from planted_faults import HEALTHY, PLANTED, own_files, record
from support import workload

from iotwin.features.compare.command import compare
from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.command import diagnose, diagnose_page
from iotwin.features.diagnose.gains import judge_trial
from iotwin.features.diagnose.job import diagnose_activity
from iotwin.features.diagnose.pages.job import job_page
from iotwin.features.diagnose.remedies import REMEDIES, apply_remedy, synced_before_closing
from iotwin.features.diagnose.trials import TrialSettings, try_remedies
from iotwin.page.html import render_html
from iotwin.plan.plan import lower
from iotwin.support.errors import InputError
from iotwin.workload.totals import moved_bytes


@pytest.mark.parametrize(
    ("kind", "counter", "value"),
    [
        ("small_requests", "writes", 16),
        ("frequent_sync", "syncs", 2),
        ("random_access", "reads", 32768),
        ("misaligned", "writes", 3000),
        ("redundant_reads", "bytes_read", 32 * MIB),
        ("independent_io", "collective_writes", 16),
        ("write_sharing", "files", 4),
    ],
)
def test_a_remedy_removes_its_fault_and_keeps_the_data(kind, counter, value):
    faulty = workload(PLANTED[kind])
    plan = lower(synced_before_closing(apply_remedy(faulty, REMEDIES[kind])))
    (totals,) = plan.totals.values()
    assert getattr(totals, counter) == value
    assert kind == "redundant_reads" or moved_bytes(plan.totals) == moved_bytes(
        lower(faulty).totals
    )


def test_going_collective_fills_the_same_region():
    faulty = workload(PLANTED["independent_io"])
    assert lower(apply_remedy(faulty, REMEDIES["independent_io"])).disk_bytes == 4 * 256 * 50000


def test_a_remedy_that_changes_nothing_is_not_tried():
    with pytest.raises(InputError, match="no accesses"):
        apply_remedy(workload(HEALTHY), REMEDIES["random_access"])


def test_files_that_stay_open_are_synced_too():
    steps = "steps: [{open: f, mode: write}, {write: {bytes: 9, file: f}}, {close: f}]"
    lasting = workload("ranks: 1\nfiles: {f: {path: f}}\n" + steps)
    assert lower(synced_before_closing(lasting)).totals["posix"].syncs == 1


def test_a_gain_needs_an_interval_clear_of_one():
    steady = judge_trial("k", "", [4, 8, 12], [1, 2, 3])
    assert (steady.verdict, steady.speedup.low) == ("gain", pytest.approx(4))
    assert judge_trial("k", "", [1, 1, 1], [2, 2.1, 1.9]).verdict == "loss"
    # Logarithms of 0, 1 and 2 doublings: mean 1, standard error 0.577, t = 4.303.
    noisy = judge_trial("k", "", [1, 2, 4], [1, 1, 1])
    assert (noisy.verdict, noisy.speedup.high) == ("undecided", pytest.approx(2**3.484, rel=1e-3))


def test_a_trial_runs_the_twin_and_leaves_nothing(tmp_path):
    rows = [posix(1, 0, 100.0, 64, 10**7), posix(2, 1, 0.001, 8, 1)]
    activity = Activity(made_log(2, rows))
    job = diagnose_activity(activity)
    tried = try_remedies(job, activity, TrialSettings(tmp_path, None, MIB, 3), lambda *_: None)
    small, imbalance = tried.trials
    assert len(small.seconds_before) == len(small.seconds_after) == 3 and tried.bytes <= MIB
    assert imbalance.verdict == "not_tried" and not any(tmp_path.iterdir())
    assert "Speed-up" in render_html(job_page(job, activity, tried))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*PLANTED, None])
@pytest.mark.parametrize("source", SOURCES)
def test_a_planted_fault_is_the_first_finding(tmp_path, kind, source):
    text = PLANTED.get(kind, HEALTHY)
    if kind == "metadata" and (source == "stored" or IS_STORING):
        text = text.replace("10000", "600")  # A log of all its files takes a megabyte.
    job = workload(text)
    name = f"planted-{kind or 'nothing'}"
    log = log_of(source, name, tmp_path, lambda path: record(job, path, tmp_path))
    assert compare(log, job).outcome == "match", "the log is not of this Workload"
    findings = diagnose([log]).jobs[0].findings
    assert [finding.kind for finding in findings[:1]] == [kind] * bool(kind)


@pytest.mark.cluster
def test_a_throttled_mount_is_a_slow_target(tmp_path):
    from bed.fixtures import throttled

    roots = {f"t{n}": path for n, path in enumerate(target_paths())}
    source = own_files(
        "write: {bytes: 8MiB, transfer: 4MiB}", ranks=4, file=', root: "t{i}", direct: true'
    )
    with throttled("t2", 4_000_000):
        record(source, tmp_path / "job.darshan", tmp_path, roots=roots)
    first = diagnose([tmp_path / "job.darshan"]).jobs[0].findings[0]
    assert (first.kind, first.targets) == ("slow_target", [str(roots["t2"])])


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("kind", "step", "file"),
    [
        ("frequent_sync", "write: {bytes: 4MiB, transfer: 4KiB, syncs: 1024}", ""),
        ("small_requests", "write: {bytes: 4MiB, transfer: 16}", ""),
    ],
)
def test_trying_measures_a_gain_on_throttled_storage(tmp_path, kind, step, file):
    target = target_paths()[0]
    record(own_files(step, file=file), tmp_path / "job.darshan", target)
    page = diagnose_page([tmp_path / "job.darshan"], trial=TrialSettings(target, max_bytes=4 * MIB))
    trial = page.data["jobs"][0]["try"]["trials"][0]
    assert (trial["kind"], trial["verdict"]) == (kind, "gain")
