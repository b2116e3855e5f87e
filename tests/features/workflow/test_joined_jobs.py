import pytest
from support import shared, workload
from workflow_support import moved, run

from iotwin.features.workflow.inference.dataflow import Job
from iotwin.features.workflow.inference.joining import join_jobs
from iotwin.features.workflow.page import workflow_report
from iotwin.fit import fit_twin
from iotwin.plan.plan import lower
from iotwin.recording.reading import read_recording
from iotwin.workload.file import format_workload


def job_of(path):
    log = read_recording(path, single_calls=True)
    twin = fit_twin([log])
    names = dict(zip(log.files.ids.tolist(), log.files.names, strict=True))
    files = {key: names[record] for key, record in twin.record_ids.items()}
    return Job(str(log.job.job_id), twin.workload, files, log.job.start, log.job.end)


def job(label, start, end, reads=None, writes=None, ranks=1):
    """Its ranks each read and write their own `size` bytes of one file."""
    steps = ["{open: i, do: [read: {bytes: size, start: rank*size}]}"] * bool(reads)
    steps += ["{open: o, do: [write: {bytes: size, start: rank*size}]}"] * bool(writes)
    twin = workload(
        f"ranks: {ranks}\nparams: {{size: 100}}\nsteps: [{', '.join(steps)}, barrier: all]\n"
        "files: {i: {path: i, origin: prepared}, o: {path: o}}"
    )
    return Job(label, twin, {("i", 0): reads, ("o", 0): writes}, start, end)


def flows(joined):
    return {link.path.rpartition("/")[2]: (link.writers, link.readers) for link in joined.links}


def awaits(joined):
    return [[str(s.await_) for s in task.do[0].do if s.await_] for task in joined.workload.steps]


@pytest.mark.parametrize("reverse", [False, True])
def test_the_public_pq_workflow(tmp_path, reverse):
    paths = sorted(shared("darshan/pydarshan").glob("pq_app_*"), reverse=reverse)
    jobs = list(map(job_of, paths))
    joined = join_jobs(jobs)
    assert flows(joined) == {
        "A": (["71296"], ["71317", "71326"]),
        "B": (["71303"], ["71326"]),
        "C": (["71326"], ["71344"]),
        "Z": (["71310"], []),
    }
    assert sum(map(len, awaits(joined))) == 4
    text = format_workload(joined.workload)
    assert "/home" not in text and not any(job.label in text for job in jobs)
    assert lower(joined.workload).preparation is None

    results = run(joined.workload, tmp_path, verify=True)
    totals = results.manifest.repeats[0].totals
    assert (totals["posix"].bytes_read, totals["mpiio"].bytes_written) == (32_300, 8000)
    alias = dict(joined.aliases)
    times = {row["task"]: row for row in workflow_report(results)[1]["workflow"]["timeline"]}
    working = results.rows.filter(results.rows["phase"].is_in(["read", "write"]))
    rows = {label: working.filter(instance=n) for n, (label, _) in enumerate(joined.aliases)}
    assert set(times) == set(alias.values())
    for (writer,), readers in flows(joined).values():
        assert all(rows[writer]["end"].max() <= rows[reader]["start"].min() for reader in readers)


def test_files_decide_among_jobs_whose_times_tie():
    jobs = [job("1", 5, 5, "y"), job("2", 5, 5, "x", "y"), job("3", 5, 5, None, "x")]
    assert [label for label, _ in join_jobs(jobs).aliases] == ["3", "2", "1"]


def test_a_job_that_ended_before_the_writer_began_read_an_older_file(tmp_path):
    joined = join_jobs([job("old", 0, 1, "x"), job("w", 5, 6, None, "x"), job("new", 7, 8, "x")])
    assert flows(joined) == {"x": (["w"], ["new"])}
    assert moved(run(joined.workload, tmp_path)) == (200, 100)


def test_restarts_that_rewrite_one_file_form_a_chain_even_in_one_second():
    joined = join_jobs([job(label, 0, 0, "state", "state") for label in "abc"])
    assert flows(joined) == {"state": (["a", "b", "c"], ["b", "c"])}
    assert lower(joined.workload).totals["posix"].files == 1


def test_jobs_that_ran_at_once_get_ranks_of_their_own(tmp_path):
    jobs = [job("a", 0, 9, None, "x"), job("b", 1, 9, None, "y", 2), job("c", 10, 11, "y", None, 3)]
    joined = join_jobs(jobs)
    results = run(joined.workload, tmp_path)
    assert results.rows.filter(phase="write").sort("rank")["instance"].to_list() == [0, 1, 1]
    # c reads more of y than b wrote, so the rest is prepared.
    assert moved(results) == (300, 300)


@pytest.mark.parametrize("earlier", [{"reads": "x"}, {"writes": "x"}])
def test_a_job_that_overwrites_a_file_waits_for_its_earlier_users(tmp_path, earlier):
    short, over = job("short", 1, 2, writes="y"), job("over", 10, 11, writes="x")
    joined = join_jobs([job("user", 0, 9, **earlier), short, over])
    assert awaits(joined) == [[], [], ["ended[0]"]]
    assert flows(joined)["x"][1] == []
    assert joined.workload.graph.tasks.split()[-1] == "job1"
    rows = run(joined.workload, tmp_path).rows
    working = rows.filter(rows["phase"].is_in(["read", "write"]))
    assert working.filter(instance=0)["end"].max() <= working.filter(instance=2)["start"].min()


def test_jobs_that_wrote_one_file_side_by_side_still_do():
    joined = join_jobs([job("a", 0, 9, writes="log"), job("b", 1, 9, writes="log")])
    assert awaits(joined) == [[], []] and joined.workload.ranks == 2


def test_a_job_awaits_none_that_another_wait_implies():
    joined = join_jobs([job(str(n), 2 * n, 2 * n + 1, writes="log") for n in range(4)])
    assert awaits(joined) == [[], ["ended[0]"], ["ended[1]"], ["ended[2]"]]
