"""Reading traces: stored ones, cut-off ones and damaged ones."""

import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES
from tracing_support import trace_events, trace_twin

from iotwin.features.trace.pages.page import trace_page
from iotwin.recording.readers import blocks
from iotwin.recording.readers.hdf5 import is_trace
from iotwin.recording.readers.hdf5.reader import FORMAT, Trace
from iotwin.recording.readers.hdf5.summary import summarise
from iotwin.recording.reading import read_recording
from iotwin.support.errors import InputError

FIXTURE = FIXTURES / "trace-v1" / "varied.h5trace"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("format") / "one.h5trace"


def test_version_1_still_loads():
    assert is_trace(FIXTURE) and is_trace(FIXTURE.parent) and not is_trace(FIXTURES)
    recording = read_recording(FIXTURE.parent)
    moved = recording.usage.totals()
    assert not recording.missed.gaps
    assert (moved.writes, moved.bytes_written, moved.reads, moved.bytes_read) == (
        135,
        18913,
        5,
        856,
    )


def test_version_2_still_loads():
    path = FIXTURES / "trace-v2"
    series = next(a for a in Trace(path).arrays if a.storage and a.chunks == (128, 64))
    assert series.storage == ("if_set", "incremental", False, (2**20, 521), 4, (-1, 64), (1,))
    recording = read_recording(path)
    assert (recording.usage.totals().writes, recording.usage.totals().reads) == (45, 15)
    assert {one.points for one in recording.calls.selections} == {-1, 40}
    assert sum(one.storing.compressibility is not None for one in recording.calls.objects) == 2


def test_version_1_says_what_it_lacks():
    assert any("format 1" in lack.sentence for lack in read_recording(FIXTURE).calls.lacks)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:8] + b"\3" + data[9:], "trace format 3 is newer"),
        (lambda data: b"a text file", "is not an iotwin trace"),
        (lambda data: b"", "empty"),
        (lambda data: data[:40] + b"\xff" + data[41:], "is damaged.*checksum"),
    ],
)
def test_refusals(scratch, change, cause):
    scratch.write_bytes(change(FIXTURE.read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_recording(scratch)


@given(st.lists(st.integers(0, 2**64 - 1)))
def test_numbers_decode(numbers):
    def coded(number):
        return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + coded(number >> 7)

    for times in (1, 200):
        data = b"".join(map(coded, numbers)) * times
        assert blocks.decode_numbers(data).tolist() == numbers * times
        for endless in (b"\x80", b"\x80" * 10 + b"\0"):
            with pytest.raises(blocks.DamageError, match="does not end"):
                blocks.decode_numbers(data + endless)


@settings(max_examples=15)
@given(st.integers(3000, FIXTURE.stat().st_size - 1))
def test_a_cut_off_trace_is_a_prefix_and_incomplete(scratch, length):
    scratch.write_bytes(FIXTURE.read_bytes()[:length])
    events = trace_events(scratch)
    assert not Trace(scratch).is_complete
    assert events.equals(trace_events(FIXTURE).head(events.height))


@pytest.mark.parametrize("trace", [FIXTURE, FIXTURES / "trace-v2" / "mixture.h5trace"])
@given(st.data())
def test_nonsense_under_a_valid_checksum_is_refused_or_read(scratch, trace, data):
    with trace.open("rb") as file:
        block = data.draw(st.sampled_from(list(blocks.whole_blocks(file, FORMAT))))
    content = bytearray(trace.read_bytes())
    content[block.offset + data.draw(st.integers(0, block.size - 1))] = data.draw(
        st.integers(0, 255)
    )
    checksum = zlib.crc32(content[block.offset : block.offset + block.size])
    struct.pack_into("<I", content, block.offset - 4, checksum)
    scratch.write_bytes(content)
    with suppress(InputError):
        page = trace_page(summarise(Trace(scratch)))
        assert page.data["events"] >= len(page.data["operations"])
        trace_twin(scratch)
