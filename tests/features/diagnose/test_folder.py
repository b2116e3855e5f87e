from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
from made_logs import MIB, made_log, posix

from iotwin.features.diagnose.folder.entries import enter_recording
from iotwin.features.diagnose.folder.groups import Grouping
from iotwin.features.diagnose.folder.selection import Selection
from iotwin.features.diagnose.folder.survey import View, survey
from iotwin.features.diagnose.pages.folder import folder_page
from iotwin.features.diagnose.pages.tables import export_tables
from iotwin.page.html import render_html
from iotwin.support.errors import InputError

MOUNTS = (("/scratch", "lustre"), ("/home", "nfs"), ("/", "ext4"))
MARCH = datetime(2026, 3, 1, 12)


def tiny(file, rank, seconds):
    return posix(file, rank, seconds, size=64, calls=1_000_000)


def stream(file, rank, seconds):
    return posix(file, rank, seconds, size=16 * MIB, calls=int(20 * seconds))


def entry(user, program, ranks, seconds, day=0, write=tiny):
    """Each rank writes a file on /scratch for so many seconds."""
    log = made_log(ranks, [write(n + 1, n, seconds) for n in range(ranks)], run_time=1000)
    uid, start = sum(user.encode()), (MARCH + timedelta(day)).timestamp()
    job = replace(log.job, user_id=uid, command=f"./{program} -x", start=start, job_id=day + 1)
    path = Path(f"{user}_{program}_id{job.job_id}-7_3-1-0-99_1.darshan")
    return enter_recording(replace(log, job=job, path=path))


@cache
def centre():
    return [
        entry("ann_b", "wrf", 2, 400, day=0),
        entry("bob", "lammps", 64, 100, day=1),
        entry("bob", "wrf", 8, 50, day=2, write=stream),
        entry("cy", "wrf.exe", 4, 60, day=40),
    ]


def data(entries, *by, ranks_per_node=4, **filters):
    view = View(Selection(**filters), Grouping.parse(by), ranks_per_node)
    return folder_page(survey(entries, [], view)).data


def test_the_ranking_is_by_node_hours_while_jobs_keep_their_order():
    found = data(centre())
    assert [job["user"] for job in found["jobs"]] == ["ann_b", "bob", "cy", "bob"]
    assert [log.partition("_")[0] for log in found["ranking"]] == ["bob", "ann", "cy"]
    bob = found["jobs"][1]
    assert (bob["nodes"], bob["nodes_from"]) == (16, "ranks_per_node")
    assert bob["node_hours_lost"] == pytest.approx(16 * bob["seconds_lost"] / 3600)
    lost = sum(job["node_hours_lost"] for job in found["jobs"])
    for key in ("user", "program", "file_system"):
        rows = [group for group in found["groups"] if group["by"] == key]
        assert sum(row["node_hours_lost"] for row in rows) == pytest.approx(lost)
    assert [row["jobs"] for row in found["periods"]] == [1, 1, 1, 1]


def test_the_folder_says_how_little_its_losses_may_be_and_exports_the_unexplained_time():
    again = entry("di", "x", 1, 90, write=lambda *row: posix(*row, way="READ", MAX_BYTE_READ=MIB))
    page = folder_page(survey([again, entry("ed", "y", 1, 900)], [], View()))
    table, doubt, _ = page.sections[0].blocks
    assert [any(cell.endswith("s?") for cell in row) for row in table.rows] == [False, True]
    assert "0.0624 node-hours" in doubt  # A quarter of the 899 s that small requests lose.
    stalled = entry("fy", "z", 1, 900, write=posix)
    assert export_tables(data([stalled]))["jobs"]["unexplained_seconds"][0] > 890


def test_assumed_nodes_are_never_silent():
    page = folder_page(survey(centre(), [], View()))
    assert "up to" in page.verdict.text
    assert any("4 of 4 jobs" in text and "--ranks-per-node" in text for text in page.cautions)
    assert {job["nodes_from"] for job in page.data["jobs"]} == {"ranks"}


@pytest.mark.parametrize(
    ("filters", "left_out", "users"),
    [
        ({"users": ["bob"], "programs": ["wrf"]}, [2, 1], ["bob"]),
        ({"users": [str(sum(b"cy")), "ann*"]}, [2], ["ann_b", "cy"]),
        ({"programs": ["wrf*"], "until": "2026-03"}, [1, 1], ["ann_b", "bob"]),
        ({"since": "2026-03-02", "until": "2026-03-02"}, [1, 2], ["bob"]),
        ({"since": "2026-03-03T12:01"}, [3], ["cy"]),
        ({"file_systems": ["/scratch/"], "until": "2025"}, [0, 4], []),
    ],
)
def test_each_filter_says_how_many_jobs_it_left_out(filters, left_out, users):
    found = data(centre(), **filters)
    assert [one["left_out"] for one in found["filters"]] == left_out
    assert [job["user"] for job in found["jobs"]] == users


def test_mistakes_in_filters_and_groups_are_named():
    assert "Did you mean 'lammps'?" in data(centre(), programs=["lamps", "wrf"])["cautions"][0]
    for dates in ({"since": "03/04/2026"}, {"until": "2026-02-30"}, {"until": ""}):
        with pytest.raises(InputError, match="year first"):
            Selection(**dates)
    with pytest.raises(InputError, match="later than"):
        Selection(since="2026-04", until="2026-03")
    with pytest.raises(InputError, match="'file-system'"):
        Grouping.parse(["filesystem"])


def test_a_loss_goes_to_the_file_system_that_caused_it_not_the_busiest():
    rows = [stream(1, 0, 300), tiny(2, 0, 100), posix(3, 0, 0.001, calls=1)]
    names = {2: "/home/me/log", 3: "/homework"}
    job = enter_recording(made_log(1, rows, names=names, mounts=MOUNTS, run_time=500))
    (found,) = data([job])["jobs"]
    parts = {part["mount"]: part for part in found["file_systems"]}
    assert [part["io_seconds"] for part in parts.values()] == pytest.approx([300, 100, 0.001])
    assert parts["/home"]["seconds_lost"] == found["seconds_lost"] > 50
    assert (parts["/home"]["bytes_written"], parts["/"]["bytes_written"]) == (64_000_000, 4 * MIB)
    assert data([job], file_systems=["lustre"])["total"]["node_hours_lost"] == 0
    assert data([job], file_systems=["nfs"])["total"]["worst"] == "small_requests"


def test_one_fault_on_two_file_systems_is_divided_by_its_cost():
    rows = [tiny(1, 0, 90), tiny(2, 0, 30)]
    job = enter_recording(made_log(1, rows, names={2: "/home/x"}, mounts=MOUNTS, run_time=200))
    shares = [part.seconds_lost / job.job.seconds_lost for part in job.parts]
    assert shares == pytest.approx([0.75, 0.25], abs=0.01)


def test_a_copy_is_listed_but_costs_nothing():
    first = centre()[0]
    found = data([first, replace(first, job=replace(first.job, log=Path("copy")))])
    assert [job["copy_of"] for job in found["jobs"]] == [None, str(first.job.log)]
    assert found["total"] == data([first])["total"]


def test_unexplained_time_is_not_called_healthy():
    healthy = centre()[2]
    job = replace(healthy.job, io_seconds=500.0, unexplained_seconds=400.0)
    parts = [replace(healthy.parts[0], io_seconds=500.0, unexplained_seconds=400.0)]
    page = folder_page(survey([replace(healthy, job=job, parts=parts)], [], View()))
    assert page.verdict.text == "In 1 of 1 job, most of the I/O time is unexplained"
    assert "Nothing worth" in folder_page(survey([healthy], [], View())).verdict.text


def test_trends_are_told_for_each_group_and_exported():
    rising = [entry("ann", "a", 1, 50 + 40 * week, day=7 * week) for week in range(8)]
    noisy = [entry("bob", "b", 1, 80 + 9 * (week * 5 % 3), day=7 * week) for week in range(8)]
    found = data(rising + noisy, "user", "user,week")
    assert [(row["user"], row["trend"]) for row in found["groups"][:2]] == [
        ("ann", "rising"),
        ("bob", "unclear"),
    ]
    assert (found["period"], found["periods"][0]["period"]) == ("week", "2026-02-23")
    tables = export_tables(found)
    assert (len(tables["groups"]), tables["periods"]["jobs"].to_list()) == (2 + 16, [2] * 8)


@pytest.mark.slow
def test_the_page_draws_the_trend_and_keeps_names_as_text():
    undated = replace(centre()[0], job=replace(centre()[0].job, start=0, program="<b>"), mark=b"")
    html = render_html(folder_page(survey([*centre(), undated], [], View())))
    assert "Over time, by day" in html
    assert "(no date)" in html
    assert "&lt;b&gt;" in html
