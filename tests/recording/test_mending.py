"""Logs as Darshan really writes them. The fixtures are of small programs on 2 ranks: one MPI-IO
call of 2.5 GiB, and a rank that only asks a stream's descriptor for the size of another's file."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT
from twins import DEMO_LOG, twin_of, twin_text

from iotwin.features.compare.command import compare
from iotwin.plan.plan import lower
from iotwin.recording.readers.darshan import BINS, read_log
from iotwin.recording.readers.darshan.mending import mended
from iotwin.recording.readers.darshan.recording import recording_of
from iotwin.running.darshan_setup import darshan_configuration
from iotwin.support.errors import InputError
from iotwin.workload.file import format_workload, parse_workload
from iotwin.workload.totals import size_bin

LOGS = ROOT / "tests" / "fixtures" / "darshan"
GIB = 2**30


def test_a_huge_call_keeps_its_bytes():
    twin = twin_of(LOGS / "huge-call.darshan")
    assert lower(twin).totals["mpiio"].bytes_written == 2_684_354_560
    assert any("taken from the POSIX layer" in note for note in twin.notes)


def test_a_huge_call_is_made_as_two_and_the_twin_says_so(tmp_path):
    """MPI counts in an int, so the engine moves less than 2 GiB at a time."""
    log, path = LOGS / "huge-call.darshan", tmp_path / "twin.yaml"
    path.write_text(format_workload(twin := twin_of(log)))
    differing = {d.quantity for d in compare(log, path).having("differs")}
    assert differing == {"writes", "independent_writes", "write_histogram"}
    assert lower(twin).totals["mpiio"].writes == 3
    assert "split" in [lack.kind for lack in twin.lacks]


def written(records, sizes_by_rank, counter, infix=""):
    made = replace(records, words=np.zeros((len(sizes_by_rank), records.words.shape[1]), np.int64))
    made.ids[:], made.ranks[:] = 7, range(len(made))
    for rank, sizes in enumerate(sizes_by_rank):
        made[counter][rank], made["BYTES_WRITTEN"][rank] = len(sizes), sum(sizes)
        for at, count in Counter(size_bin(max(size, 0)) for size in sizes).items():
            made[f"SIZE_WRITE_{infix}{BINS[at]}"][rank] = count
    return made


def log_of(seen, beneath, counter="INDEP_WRITES"):
    log = read_log(DEMO_LOG)
    mpiio, posix = written(log.mpiio, seen, counter, "AGG_"), written(log.posix, beneath, "WRITES")
    return replace(log, mpiio=mpiio, posix=posix, heatmaps={})


def pieces(sizes, most=2 * GIB - 4096):
    return [min(most, size - at) for size in sizes for at in range(0, size, most)]


def wrapped(sizes):
    return [(size + 2 * GIB) % (4 * GIB) - 2 * GIB for size in sizes]


SIZES = st.sampled_from([100, 2**20, GIB, 2 * GIB, 3 * GIB + 8, 4 * GIB, 5 * GIB, 11 * GIB])


@given(st.lists(st.lists(SIZES, min_size=1, max_size=4), min_size=1, max_size=4), st.booleans())
def test_calls_of_any_size_give_their_bytes(sizes, is_collective):
    seen, true = list(map(wrapped, sizes)), list(map(sum, sizes))
    if is_collective:
        log = mended(log_of(seen, [pieces([sum(true)], GIB)], "COLL_WRITES"))
    else:
        log = mended(log_of(seen, list(map(pieces, sizes))))
        assert log.mpiio.bytes("WRITE").tolist() == true
    assert bool(log.notes) == (seen != sizes)
    assert recording_of(log).driven.write.bytes.sum() == sum(true)
    assert log.mpiio.calls("WRITE").tolist() == list(map(len, sizes))


def test_a_huge_datatype_whose_size_mpi_left_undefined():
    log = mended(log_of([[-32766]] * 2, [pieces([3 * GIB])] * 2))
    assert (
        lower(parse_workload(twin_text(recording_of(log)))).totals["mpiio"].bytes_written == 6 * GIB
    )


def test_without_posix_records_the_bytes_are_called_an_estimate():
    log = mended(log_of([wrapped([3 * GIB])], []))
    assert log.mpiio.bytes("WRITE").tolist() == [3 * GIB]
    assert "estimate" in log.notes[0]


def test_4_gib_of_the_programs_own_calls_are_no_overflow():
    assert not mended(log_of([[100]], [[100, *[GIB] * 4]])).notes


def test_bytes_that_no_overflow_explains_are_refused():
    log = log_of([[2**20]], [[2**20]])
    log.mpiio["BYTES_WRITTEN"][:] = -GIB
    with pytest.raises(InputError, match="damaged"):
        mended(log)


def test_merged_records_of_one_rank_are_added_up():
    log = read_log(DEMO_LOG)
    twice = replace(log.posix, words=np.concatenate([log.posix.words] * 2))
    twin = parse_workload(
        twin_text(recording_of(mended(replace(log, posix=twice, mpiio=log.mpiio.where(slice(0))))))
    )
    totals = lower(twin).totals["posix"]
    assert totals.bytes_written == 2 * log.posix.bytes("WRITE").sum()
    assert totals.writes == 2 * log.posix.calls("WRITE").sum()
    assert any("darshan-merge" in note for note in twin.notes)


def test_a_killed_job_ends_with_its_last_call():
    log = read_log(DEMO_LOG)
    killed = mended(replace(log, job=replace(log.job, end=0, run_time=0)))
    assert killed.job.run_time == pytest.approx(log.job.run_time, rel=0.2)


@pytest.mark.parametrize("name", ["idle-rank", "idle-rank-unreduced"])
def test_an_idle_rank_matches_its_twin_but_not_one_with_more_opens(name, tmp_path):
    log, path = LOGS / f"{name}.darshan", tmp_path / "twin.yaml"
    path.write_text(format_workload(twin := twin_of(log)))
    assert compare(log, path).outcome == "match"
    path.write_text(format_workload(twin.but(steps=twin.steps * 3)))
    assert ("posix", "opens") in [
        (d.layer, d.quantity) for d in compare(log, path).having("differs")
    ]


def test_darshan_gets_room_for_one_ranks_files(tmp_path):
    workload = """
        iotwin: 1
        ranks: 100
        files: {f: {path: 'f.{i}'}}
        steps:
        - for: {n: 2000}
          do: [{open: 'f[rank*2000 + n]', mode: write, do: [{write: {sizes: [[1, 1]]}}]}]
    """
    lines = darshan_configuration(lower(parse_workload(workload)), [tmp_path]).splitlines()
    assert "MAX_RECORDS 3024 POSIX,DXT_POSIX" in lines
    assert sum(int(line.split()[1]) for line in lines if "MEM " in line) < 12
