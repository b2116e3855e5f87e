import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_logs import DEMO_LOG, MIB, made_log, merged, posix
from support import FIXTURES

from iotwin.recording.files import Mount
from iotwin.recording.readers.darshan.log import STANDARD_STREAMS
from iotwin.recording.reading import read_recording, source_of
from iotwin.recording.usage import UNKNOWN, Usage

TRACE = next(FIXTURES.rglob("*.h5trace"))


def test_each_source_is_recognised_and_says_which_layers_it_watched():
    assert [source_of(path) for path in (DEMO_LOG, TRACE, FIXTURES)] == ["log", "trace", None]
    log, trace = read_recording(DEMO_LOG), read_recording(TRACE)
    assert log.sees_bytes and set(log.driven.layer) <= {"mpiio", "posix", "stdio"}
    assert not trace.sees_bytes and set(trace.driven.layer) == {"hdf5"}
    assert 0 < np.nanmax(trace.usage.write.last) <= trace.job.run_time


def test_a_summed_record_is_one_row():
    usage = made_log(65_536, [merged(1, [10] * 65_536)]).usage
    assert (usage.rank.tolist(), usage.members.tolist()) == ([0], [65_536])


def test_what_cannot_be_true_is_unknown():
    garbage = {
        "F_META_TIME": -2663.0,
        "F_MAX_WRITE_TIME": 1e300,
        "F_CLOSE_END_TIMESTAMP": -1.0,
        "F_WRITE_END_TIMESTAMP": 1e18,
        "FILE_ALIGNMENT": -1,
        "DUPS": -1,
    }
    usage = made_log(1, [posix(1, 0, 2.0, **garbage)]).usage
    assert (usage.seconds[0], usage.write.longest[0], usage.opens[0]) == (2, 0, 1)
    assert np.isnan([usage.closed, usage.write.last, usage.read.first]).all()
    assert (usage.alignment[0], usage.read.reach[0]) == (UNKNOWN, UNKNOWN)
    assert usage.write.reach[0] == 256 * MIB


def test_rows_name_their_files_by_number_and_streams_are_not_driven():
    rows = [posix(9, 0, 1.0), posix(STANDARD_STREAMS[1], 0, 1.0), posix(3, 0, 1.0)]
    recording = made_log(1, rows, {9: [4, 2]}, {3: "/scratchpad/in"})
    files = [recording.files[row] for row in recording.driven.file]
    assert [(file.name, file.mount, file.targets) for file in files] == [
        ("/scratch/f9", Mount("/scratch", "lustre"), (2, 4)),
        ("/scratchpad/in", Mount(), ()),
    ]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 4), st.integers(0, 10**9)), max_size=5))
def test_bytes_are_dealt_only_to_the_ranks_of_their_row(rows):
    rank, members, written = np.array(rows, np.int64).reshape(-1, 3).T
    columns = {"rank": rank, "members": members, "is_summed": members > 1, "write.bytes": written}
    expected = np.zeros(9)
    for first, count, volume in rows:
        expected[first : first + count] += volume / count
    dealt = Usage.of([{"file": rank, **columns}]).deal("bytes", 9)
    assert dealt.by_rank() == pytest.approx(expected, abs=1e-3)
