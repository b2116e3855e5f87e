import numpy as np
import pytest
from made_logs import MIB, made_log, posix
from support import shared

from iotwin.features.replicate.command import replicate
from iotwin.fit import fit_twin
from iotwin.recording.readers.darshan.log import SEGMENT, Trace
from iotwin.workload.lacks import Lack, settled


def lacks_of(rows, run_time=2, **fields):
    return made_log(1, rows, run_time=run_time, **fields).calls.lacks


def kinds_of(rows, **fields):
    return {lack.kind for lack in lacks_of(rows, **fields)}


def timed(file, seconds, begin, end, way="READ", **counters):
    moments = {"OPEN_START": begin, f"{way}_START": begin, f"{way}_END": end, "CLOSE_END": end}
    counters |= {f"F_{name}_TIMESTAMP": moment for name, moment in moments.items()}
    return posix(file, 0, seconds, way=way, **counters)


def test_a_plain_job_lacks_nothing():
    assert not lacks_of([timed(1, 0.5, 0.1, 0.7, "WRITE")])


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("mapped", posix(1, 0, 0.1, MMAPS=1)),
        ("mapped", posix(1, 0, 0.0, calls=0)),
        ("offsets", posix(1, 0, 0.1, calls=999, CONSEC_WRITES=0)),
        ("flags", posix(1, 0, 0.1, OPENS=64, MAX_BYTE_WRITTEN=4 * MIB - 1)),
    ],
)
def test_each_lack_has_its_own_evidence(kind, row):
    assert kinds_of([row]) == {kind}


@pytest.mark.parametrize("calls", [0, 10_000])
@pytest.mark.parametrize(("run_time", "is_named"), [(2, True), (200, False)])
def test_a_short_mpi_job_lacks_its_start_whatever_it_moved(calls, run_time, is_named):
    lacks = made_log(2, [posix(1, 0, 0.1, calls=calls)], run_time=run_time).calls.lacks
    assert ("start" in {lack.kind for lack in lacks}) == is_named


def test_unseen_metadata_grows_with_the_files():
    def metadata(files):
        rows = [posix(n + 1, 0, 0.001, calls=1, F_META_TIME=0.001) for n in range(files)]
        return [lack for lack in lacks_of(rows) if lack.kind == "metadata"]

    (few,), (many,) = metadata(20), metadata(200)
    assert many.requests == 10 * few.requests and many.seconds == pytest.approx(0.2)
    assert not metadata(2)


def test_more_time_in_calls_than_passed_shows_threads():
    (lack,) = lacks_of([timed(n, 0.9, 0.5, 1.5) for n in (1, 2)])
    assert (lack.kind, lack.seconds) == ("threads", pytest.approx(1.8))
    assert not lacks_of([timed(n, 0.4, 0.5, 1.5) for n in (1, 2)])
    synced = timed(1, 1.0, 0.5, 0.6, "WRITE", FSYNCS=1) | {"F_CLOSE_END_TIMESTAMP": 1.6}
    assert not lacks_of([synced])


@pytest.mark.parametrize(("begin", "kinds"), [(0.6, {"threads"}), (0.9, set())])
def test_traced_calls_that_overlap_show_threads(begin, kinds):
    rows, traces = [], []
    for file, start in ((1, 0.5), (2, begin)):
        rows.append(timed(file, 0.4, 0.1, 1.9, size=MIB, calls=1))
        reads = np.array([(0, MIB, start, start + 0.4)], SEGMENT)
        traces.append(Trace(file, 0, "node", reads[:0], reads))
    assert kinds_of(rows, traces={"posix": traces}) == kinds


def test_views_lead_where_posix_is_unlike_mpiio():
    (log,) = shared("darshan/pydarshan").glob("*macsio*.darshan")
    (views,) = (lack for lack in replicate([log]).workload.lacks if lack.kind == "views")
    assert views.bytes > 40 * 10**6


def test_lacks_are_added_up_and_the_weightiest_comes_first():
    files = Lack(kind="metadata", sentence="Of {files} files.", files=600, requests=1000)
    slow, lost = (
        Lack(kind="threads", sentence="Slow.", seconds=5),
        Lack(kind="partial", sentence=""),
    )
    first, second, third = settled([slow, files, lost, files], 20, 1)
    assert (first, third.share) == (lost, 0.25)
    assert (second.sentence, second.requests) == ("Of 1,200 files.", 2000)


def test_notes_keep_only_what_the_source_lost():
    log = made_log(1, [posix(1, 0, 0.1, MMAPS=1)], partial=("POSIX",))
    twin = fit_twin([log]).workload
    assert [lack.kind for lack in twin.lacks] == ["partial", "mapped"]
    assert twin.notes == [twin.lacks[0].sentence]
