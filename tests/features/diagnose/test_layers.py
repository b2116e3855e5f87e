"""Time by layer, what explains it, and remedies that fit the job."""

import pytest
import remedies
from bed.fixtures import current_bed
from hypothesis import given
from hypothesis import strategies as st
from made_logs import MIB, above, assert_accounted, made_log, merged, posix, records
from support import shared

from iotwin.features.diagnose.job import diagnose_recording
from iotwin.features.diagnose.pages.findings import job_json, job_verdict
from iotwin.recording.files import Component, File, Layout, Mount
from iotwin.recording.reading import read_recording

GIB = 2**30
NFS = (("/scratch", "nfs"),)


def public(pattern):
    return [diagnose_recording(read_recording(log)) for log in shared("darshan").glob(pattern)]


def job_of(ranks, rows, *, mpiio=(), h5d=(), **fields):
    layers = {"mpiio": records("mpiio", mpiio), "h5d": records("h5d", h5d)}
    return diagnose_recording(made_log(ranks, rows, run_time=200, **layers, **fields))


def by_layer(job, name="seconds"):
    return {line.layer: getattr(line, name) for line in job.layers}


@pytest.mark.slow
def test_every_public_log_is_accounted_for_and_the_healthy_raise_no_alarm():
    jobs = public("**/*.darshan")
    for job in jobs:
        assert_accounted(job_json(job))
        if job.io_seconds > job.run_seconds / 10 and job.unexplained_seconds > job.io_seconds / 2:
            assert "no known cause" in job_verdict(job).text
    names = ("sample-goodost", "example.", "cache_demo.2", "cache_demo.3", "mpi-io-test-x86")
    healthy = [job for job in jobs if job.log.name.startswith(names)]
    assert len(healthy) > 20
    assert all(job_verdict(job).text.startswith("Nothing worth fixing") for job in healthy)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("hdf5_collective/*comparison_id*", "hdf5_collective/*collio*"),
        ("cache_demo/*.4.darshan", "cache_demo/*.5.darshan"),
    ],
)
def test_the_gain_of_a_published_remedy_lies_in_the_range(before, after):
    (slow,), (fast,) = public(before), public(after)
    found = slow.faults[0]
    assert 0 < found.least_seconds < slow.io_seconds - fast.io_seconds < found.most_seconds


def test_pnetcdf_has_the_time_that_mpiio_does_not():
    (job,) = public("*/*ior-PNETCDF*")
    # darshan-parser gives PnetCDF 19.9 ms over 4 ranks, and MPI-IO 18.0 ms.
    assert job.layers[0].layer == "pnetcdf" and 0.0004 < job.layers[0].seconds < 0.001


def test_slow_storage_is_unexplained_and_a_plain_stream_is_not():
    plain, slow = (job_of(1, [posix(1, 0, seconds, calls=256)]) for seconds in (20.0, 100.0))
    assert (plain.unexplained_seconds, job_verdict(plain).tone) == (0, "good")
    assert by_layer(slow, "streaming") == {"posix": pytest.approx(1024 / 50, abs=0.01)}
    assert slow.findings == [] and job_verdict(slow).tone == "caution"
    assert "79.5 s of it has no known cause" in job_verdict(slow).text


def test_a_fast_file_does_not_excuse_a_stalled_one():
    job = job_of(1, [posix(1, 0, 1.0, calls=2500), posix(2, 0, 90.0, calls=1)])
    assert job.unexplained_seconds == pytest.approx(90, abs=0.1)


def test_each_layer_has_only_its_own_time():
    mpiio, h5d = [above(1, 0, 5.0, kind="INDEP_")], [above(1, 0, 50.0, kind="")]
    job = job_of(1, [posix(1, 0, 2.0)], mpiio=mpiio, h5d=h5d)
    assert by_layer(job) == pytest.approx({"hdf5": 45, "mpiio": 3, "posix": 2})
    assert job.io_seconds == 50 and "look at HDF5" in job_verdict(job).text


def test_overlapping_findings_share_no_second():
    rows = [posix(1, 0, 100.0, 512, 2**19), *(posix(r + 1, r, 0.001, 8, 1) for r in range(1, 8))]
    job = job_of(8, rows)
    assert sum(found.seconds_lost for found in job.faults) > 180
    assert sum(found.seconds_explained for found in job.faults) == pytest.approx(100)


@pytest.mark.parametrize(
    ("calls", "kind"), [("INDEP_", "data_sieving"), ("COLL_", "amplification")]
)
def test_bytes_that_mpiio_moves_unasked_cost_their_share(calls, kind):
    mpiio = [above(1, 0, 100.0, MIB, 1, "READ", calls)]
    (found,) = job_of(1, [posix(1, 0, 100.0, MIB, 50, "READ")], mpiio=mpiio).faults
    assert (found.kind, found.seconds_lost) == (kind, pytest.approx(98))
    assert "of 1 MiB" in found.evidence and "read 50 MiB" in found.evidence


def test_reading_to_fill_holes_is_a_cost_of_the_writes():
    both = posix(1, 0, 10.0, calls=8) | posix(1, 0, 30.0, calls=8, way="READ")
    (found,) = job_of(1, [both], mpiio=[above(1, 0, 40.0, MIB, 8, kind="INDEP_")]).faults
    assert (found.kind, found.seconds_lost) == ("data_sieving", pytest.approx(37.5))


def test_reads_that_find_the_holes_empty_are_not_called_reads_of_no_bytes():
    both = posix(1, 0, 10.0, calls=8) | posix(1, 0, 30.0, 0, 8, "READ")
    (found,) = job_of(1, [both], mpiio=[above(1, 0, 40.0, MIB, 8)]).faults
    assert "MPI-IO wrote 32 MiB" in found.evidence and found.seconds_lost == pytest.approx(37.5)


def test_one_mpiio_call_of_many_small_pieces_is_no_stall():
    rows, mpiio = [posix(1, 0, 100.0, 512, 2**16)], [above(1, 0, 100.0, 2**25, 1, kind="INDEP_")]
    assert [found.kind for found in job_of(1, rows, mpiio=mpiio).faults] == ["small_requests"]


def test_chunks_that_hdf5_reads_again_are_not_the_programs_rereads():
    rows = [posix(1, 0, 100.0, MIB, 640, "READ", MAX_BYTE_READ=64 * MIB)]
    (found,) = job_of(1, rows, h5d=[above(1, 0, 100.0, MIB, 64, "READ", "")]).faults
    assert (found.kind, found.seconds_lost) == ("read_amplification", pytest.approx(90))


def gathered(aggregators, times, storage, **fields):
    """Ranks with these times in MPI-IO write 256 MiB each, through the first few."""
    mpiio = [above(1, rank, seconds) for rank, seconds in enumerate(times)]
    rows = [posix(1, r, storage, calls=64 * len(times) // aggregators) for r in range(aggregators)]
    rows[-1]["MAX_BYTE_WRITTEN"] = len(times) * 256 * MIB - 1
    return job_of(len(times), rows, mpiio=mpiio, **fields)


def test_aggregators_are_few_only_where_more_could_help():
    (found,) = gathered(1, [40.0] * 16, 30.0, osts={1: range(16)}).faults
    assert found.kind == "few_aggregators" and "cb_nodes=16" in found.remedy
    assert gathered(8, [40.0] * 16, 38.0, osts={1: range(16)}).faults == []
    assert gathered(1, [40.0] * 16, 38.0, mounts=NFS).faults == []


def test_a_late_rank_is_named_and_its_work_does_not_vanish():
    (found,) = gathered(4, [41.0, 41.0, 1.0, 41.0], 1.0).faults
    assert found.kind == "collective_wait" and "Rank 2 spent 40 s less" in found.evidence
    assert (found.seconds_lost, found.seconds_explained) == pytest.approx((30, 39.5), abs=0.5)


def test_posix_records_that_a_partial_log_lacks_are_not_taken_for_waiting():
    mpiio = [above(1, rank, 40.0) for rank in range(4)]
    job = job_of(4, [posix(1, 1, 0.1, calls=1)], mpiio=mpiio, partial=("POSIX",))
    assert job.faults == [] and by_layer(job) == {"mpiio": 40}


def test_a_wait_of_unknown_cause_is_no_red_alarm_and_large_calls_get_their_own_remedy():
    job = gathered(4, [41.0] * 4, 1.0)
    (found,) = job.faults
    assert (found.kind, found.least_seconds) == ("collective_wait", 0)
    assert "romio_cb_write=disable" in found.remedy
    assert job_verdict(job).tone == "caution" and "cannot tell" in job_verdict(job).text
    assert job_verdict(gathered(4, [41.0, 41.0, 1.0, 41.0], 1.0)).tone == "bad"


def covered(times, size=4 * MIB, has_mpiio=True, opens=1):
    """Each of 16 ranks writes 256 MiB, which together cover a file so many times."""
    calls, end = 256 * MIB // size, {"MAX_BYTE_WRITTEN": 4 * GIB // times - 1, "OPENS": opens}
    rows = [posix(1, rank, 100.0, size, calls) | end for rank in range(16)]
    mpiio = [above(1, rank, 100.0, size, calls, kind="INDEP_") for rank in range(16)]
    job = job_of(16, rows, mpiio=mpiio * has_mpiio, names={1: "/scratch/a.h5"})
    return {found.kind: found for found in job.faults}


def test_a_file_that_is_written_twice_is_no_fight_for_locks():
    assert list(covered(2, size=512)) == ["small_requests"]
    assert "write_sharing" in covered(16, size=512)
    found = covered(2)["redundant_writes"]
    assert found.seconds_lost == pytest.approx(50) and "H5Pset_fill_time" in found.remedy


def test_writing_anew_after_reopening_and_appending_are_not_redundant():
    assert covered(2, opens=2) == {}
    assert "redundant_writes" not in covered(16, has_mpiio=False)


@pytest.mark.parametrize(
    ("seconds", "first", "most"),
    [(5.0, "narrow_striping", 1), (100.0, "small_requests", 96), (2.0, "small_requests", 2)],
)
def test_larger_calls_get_no_more_from_an_ost_than_it_can_take(seconds, first, most):
    """4 GiB take one OST 4 s, unless it has shown itself to be faster."""
    end = {"MAX_BYTE_WRITTEN": 4 * GIB - 1}
    rows = [posix(1, rank, seconds, 512, 2**19) | end for rank in range(16)]
    faults = diagnose_recording(made_log(16, rows, osts={1: [0]})).faults
    small = next(found for found in faults if found.kind == "small_requests")
    assert faults[0].kind == first and small.seconds_lost == pytest.approx(most, rel=0.05)


def progressive(*parts):
    """Of pairs of where a component ends and its targets."""
    starts = [0, *(end for end, _ in parts)]
    components = [
        Component(MIB, len(own), start, end, "", tuple(own))
        for start, (end, own) in zip(starts, parts, strict=False)
    ]
    return Layout(tuple(components), tuple(t for part in components for t in part.targets))


@given(st.integers(0, 40), st.integers(1, 20), st.integers(1, 5), st.integers(1, 5))
def test_each_target_holds_the_stripes_dealt_to_it(size, border, first, second):
    layout = progressive((border * MIB, range(first)), (-1, range(3, 3 + second)))
    places = [n % first if n < border else 3 + n % second for n in range(size)]
    held = File("f", Mount(), layout).bytes_by_target(size * MIB)
    assert held == {target: places.count(target) * MIB for target in places}


@pytest.mark.parametrize(("size", "is_narrow"), [(GIB + 16 * MIB, True), (64 * GIB, False)])
def test_a_progressive_layout_counts_by_the_bytes_it_holds(size, is_narrow):
    row = merged(1, [size // 32] * 32) | {"WRITES": 32, "F_WRITE_TIME": 3200.0}
    row |= {"F_SLOWEST_RANK_TIME": 100.0, "F_FASTEST_RANK_TIME": 100.0}
    job = job_of(32, [row], layouts={1: progressive((GIB, [0]), (-1, range(16)))})
    assert [found.kind for found in job.faults] == ["narrow_striping"] * is_narrow
    assert all("one holds 99%" in found.evidence for found in job.faults)


def test_remedies_name_only_what_the_job_and_its_file_system_have():
    def remedy(*rows, **fields):
        return job_of(4, rows, **fields).faults[0].remedy

    small = [posix(rank + 1, rank, 100.0, 512, 2**19) for rank in range(4)]
    assert not any(word in remedy(*small) for word in ("H5", "chunk", "setvbuf", "MPI"))
    assert "chunks" in remedy(*small, names={n: f"/scratch/{n}.h5" for n in range(1, 5)})
    shifted = [
        posix(rank + 1, rank, 50.0, 2**16, 999, FILE_ALIGNMENT=4096, FILE_NOT_ALIGNED=999)
        for rank in range(4)
    ]
    assert "stripe" in remedy(*shifted) and "stripe" not in remedy(*shifted, mounts=NFS)
    for way, command in (("WRITE", "lfs setstripe -c 4"), ("READ", "lfs migrate -c 4")):
        end = {"MAX_BYTE_READ": GIB} if way == "READ" else {"MAX_BYTE_WRITTEN": GIB}
        said = remedy(*(posix(1, rank, 50.0, way=way) | end for rank in range(4)), osts={1: [0]})
        assert command in said and "striping_factor" not in said


@pytest.mark.cluster
@pytest.mark.parametrize(
    "case", ["sieved-writes", "holes", "one-aggregator", "late-rank", "crowded"]
)
def test_a_fault_planted_in_a_real_program_comes_first(case):
    current_bed()
    planted = remedies.CASES[case]
    if case in ("one-aggregator", "crowded") and not (remedies.PEERS / "bin" / "ior").exists():
        pytest.skip("no bin/ior in IOTWIN_PEERS")
    assert remedies.diagnosed(planted, "record", False).faults[0].kind == planted.kind
