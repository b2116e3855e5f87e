"""What procurement decks and IO500 ask of IOR and mdtest."""

import os
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kept_runs import run_and_keep, sizes_in
from support import FIXTURES

from iotwin.features.importing import ImportOptions, import_workload
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.running.execution import RunSettings
from iotwin.running.storing import run_and_store
from iotwin.support.errors import InputError
from iotwin.workload.file import format_workload, parse_workload

INI = """[global]
datadir = ./datafiles
[debug]
stonewall-time = 300   # seconds
[ior-easy]
  API = POSIX --posix.odirect
  transferSize = 1m
[mdtest-hard]
n = 400000
[mdtest-easy-stat]
run = FALSE
[mdworkbench]
waitingTime = 0.0
"""


def imported(line, ranks=2, **params):
    workload = import_workload(str(line).split(), ImportOptions(ranks, params, None))
    return parse_workload(format_workload(workload))


def from_text(folder, text, ranks=2, **params):
    (folder / "deck").write_text(text)
    return imported(folder / "deck", ranks, **params)


def offsets(plan, rank, direction):
    return [o["offset"] for o in list_operations(plan, rank) if o["operation"] == direction]


def run(workload, folder):
    return run_and_store(workload, Binding(), RunSettings({"": folder}), None)


def by_phase(results, column):
    return {phase: rows[column].sum() for (phase,), rows in results.rows.group_by("phase")}


def test_each_node_holds_a_tenth_of_its_memory():
    held = lower(imported(FIXTURES / "memory.ior", None)).program.hold_memory
    assert (held.percent, held.bytes, held.per_rank) == (10, 0, False)


@pytest.mark.slow
def test_the_tenth_is_held_while_it_runs(tmp_path):
    (repeat,) = run(imported(FIXTURES / "memory.ior"), tmp_path).manifest.repeats
    tenth = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 10
    assert repeat.held_memory == [pytest.approx(tenth)]
    assert repeat.peak_memory > tenth / 2


def test_the_last_option_on_memory_counts():
    held = lower(imported("ior -M 50% -O memoryPerTask=2GB")).program.hold_memory
    assert (held.percent, held.bytes, held.per_rank) == (0, 2**31, True)
    assert imported("ior -M 0").hold_memory is None


def test_tests_that_hold_different_memory_are_refused(tmp_path):
    with pytest.raises(InputError, match="different amounts of memory"):
        from_text(tmp_path, "IOR START\nRUN\nmemoryPerNode=1g\nRUN\nIOR STOP")


def test_timestamps_compress_as_iors_do_and_end_at_the_deadline(tmp_path):
    line = "ior -w -t 47008 -b 47008 -s 10000000 -D 300 -l timestamp"
    assert lower(imported(line, 1000)).totals["posix"].writes == 10**10
    data = (run_and_keep(imported(line, 1, deadline="5ms"), tmp_path) / "testFile").read_bytes()
    iors = (np.arange(47008 // 8, dtype="<u8") + 1_700_000_000).tobytes()
    ours, theirs = (len(zlib.compress(one)) / len(one) for one in (data[: 2**20], iors))
    assert ours == pytest.approx(theirs, abs=0.03)


def test_a_read_takes_its_count_from_the_status_file(tmp_path):
    line = f"ior -r -F -O stoneWallingStatusFile={tmp_path}/s"
    assert lower(imported(line)).totals["posix"].reads == 2 * 4
    assert "no status file" in " ".join(imported(line).notes)
    (tmp_path / "s").write_text("3")
    plan = lower(imported(line))
    assert (plan.totals["posix"].reads, plan.disk_bytes) == (2 * 3, 2 * 3 * 2**18)


def test_random_blocks_repeat_and_the_last_is_written_first():
    plan = lower(imported("ior -w -z -z -b 8k -t 4k -s 50"))
    first, second = (offsets(plan, rank, "write") for rank in (0, 1))
    assert first[:2] == [99 * 8192, 99 * 8192 + 4096]
    assert len(first) == len(second) == 100
    assert 100 < len({*first, *second}) < 160
    assert {after - start for start, after in zip(second[::2], second[1::2], strict=True)} == {4096}


def test_blocks_of_one_transfer_are_shuffled_across_the_file():
    written = offsets(lower(imported("ior -w -F -z -b 4k -t 4k -s 50")), 0, "write")
    assert written != sorted(written) == list(range(0, 50 * 4096, 4096))


def test_what_gpfs_is_not_told_is_listed():
    (lack,) = imported("ior --posix.gpfs.finegrainwritesharing").lacks
    assert "finegrainwritesharing" in lack.sentence


def test_an_ini_file_is_planned_at_full_size(tmp_path):
    plan = lower(from_text(tmp_path, INI, 2000))
    assert plan.phases["mdtest-hard-write"].bytes_written == 2000 * 400_000 * 3901
    assert plan.phases["ior-easy-read"].reads == 2000 * 9_920_000
    assert "mdtest-easy-stat" not in plan.program.phases
    assert "find" in plan.workload.lacks[0].sentence


def test_direct_writes_and_cached_reads_shrink_alike(tmp_path):
    ini = "[ior-easy]\nblockSize = 6500m\n[ior-easy-write]\nposix.odirect = TRUE"
    phases = lower(from_text(tmp_path, ini, scale="1e-6")).phases
    assert phases["ior-easy-write"].bytes_written == phases["ior-easy-read"].bytes_read == 2 * 6656


def test_later_phases_of_io500_go_as_far_as_the_writes_got(tmp_path):
    ini = INI.replace("--posix.odirect", "")
    results = run(from_text(tmp_path, ini, deadline="20ms"), tmp_path / "run")
    written, read = by_phase(results, "bytes_written"), by_phase(results, "bytes_read")
    for test in ("ior-easy", "ior-hard", "mdtest-hard"):
        assert read[f"{test}-read"] == written[f"{test}-write"] > 0
    opens, calls = by_phase(results, "opens"), by_phase(results, "metadata_calls")
    assert calls["mdtest-easy-delete"] == opens["mdtest-easy-write"] < 10**6
    assert read["ior-rnd4K-easy-read"] > 0
    assert list((tmp_path / "run").iterdir()) == []


@pytest.mark.parametrize(
    ("extra", "complaint"),
    [
        ("[ior-hard]\nsegments = 5", r"unknown key 'segments' in \[ior-hard\]"),
        ("[ior-hart]", "unknown section"),
        ("[ior-hard]\nrun = maybe", "not TRUE or FALSE"),
        ("[ior-hard]\nAPI = DFS", "-a DFS"),
        ("[ior-hard-write]\nrun = FALSE", "needs the files"),
        ("no equals sign", "line 14"),
    ],
)
def test_an_ini_file_that_cannot_be_honoured_is_refused(tmp_path, extra, complaint):
    with pytest.raises(InputError, match=complaint):
        from_text(tmp_path, INI + extra)


def test_mdtest_reads_prepared_files_as_far_as_its_status_file_says(tmp_path):
    (tmp_path / "s").write_text("3")
    workload = imported(f"mdtest -n 1000000 -F -E -X -w 100 -e 60 -N 1 -x {tmp_path}/s")
    assert lower(workload).totals["posix"].bytes_read == 2 * 3 * 60
    tree = run_and_keep(workload, tmp_path / "run") / "test-dir.0-0" / "mdtest_tree.0"
    assert list(sizes_in(tree).values()) == [100] * 6


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("-F", "makes no items"),
        ("-n 5 -k", r"-k \(mknod\)"),
        ("-n 5 -a DFS", "-a DFS"),
        ("-n 5 -d a@b", "several directories"),
        ("-n 5 -w 1 -e 2", "more is read"),
        ("-n 5 -W 5", "files alone"),
        ("-n 5 -I 2", "multiple"),
    ],
)
def test_an_mdtest_line_that_cannot_be_honoured_is_refused(line, complaint):
    with pytest.raises(InputError, match=complaint):
        imported(f"mdtest {line}")


FLAGS = st.sampled_from([f"-{letter}" for letter in "CTErUFDLuSRyYX"])
VALUED = st.builds("-{}={}".format, st.sampled_from("nIwezbNiWp"), st.integers(-1, 3))


@given(st.lists(FLAGS | VALUED, max_size=6))
def test_any_mdtest_line_is_imported_or_refused(words):
    try:
        plan = lower(imported(" ".join(["mdtest", "-n=6", *words])))
    except InputError:
        return
    assert len(plan.program.phases) > 1


def test_a_script_may_ask_for_help(tmp_path):
    assert "showHelp" in " ".join(from_text(tmp_path, "IOR START\nshowHelp=0\nIOR STOP").notes)
