"""Deep nesting and absurd counts in graphs, IOR's output and traces."""

import json
import re
import struct
import zlib

import pytest
from support import FIXTURES
from workflow_support import imported_text

from iotwin.features.tune.sweeps import read_sweeps
from iotwin.plan.plan import lower
from iotwin.recording.readers import blocks
from iotwin.recording.readers.hdf5.reader import FORMAT
from iotwin.recording.reading import read_recording
from iotwin.support.errors import InputError

DEEP = "[" * 100_000 + "]" * 100_000
HUGE = 10**30
TRACE = FIXTURES / "trace-v1" / "varied.h5trace"


def wfformat(size):
    tasks = [{"id": "t", "name": "t", "outputFiles": ["f"]}]
    specification = {"tasks": tasks, "files": [{"id": "f", "sizeInBytes": size}]}
    return json.dumps({"schemaVersion": "1.5", "workflow": {"specification": specification}})


GRAPHS = {
    "deep": f'{{"schemaVersion": "1.5", "workflow": {DEEP}}}',
    "huge file": wfformat(HUGE),
    "endless number": wfformat(0).replace(": 0", ": " + "9" * 100_000),
    "huge data": f"TASK T1 a 1\nDATA D1 d {HUGE}\nPARENT T1 CHILD D1\n",
    "huge segments": f'{{"subtype": "pc", "block_size": 5, "segment_count": {HUGE}}}',
}


@pytest.mark.parametrize("name", GRAPHS)
def test_an_absurd_graph_is_refused(tmp_path, name):
    with pytest.raises(InputError):
        lower(imported_text(tmp_path, GRAPHS[name]))


def test_deeply_nested_ior_output_is_refused(tmp_path):
    (tmp_path / "ior.json").write_text(f'{{"Version": "4.0", "Began": "", "tests": {DEEP}}}')
    with pytest.raises(InputError):
        read_sweeps([tmp_path / "ior.json"])


@pytest.mark.parametrize("digits", [30, 400, 100_000])
@pytest.mark.parametrize("field", ["nodes", "tasksPerNode", "segmentCount", "repetitions"])
def test_an_absurd_count_in_ior_output_gives_no_absurd_setting(tmp_path, field, digits):
    text = (FIXTURES / "ior-output" / "two-tests.json").read_text()
    (tmp_path / "ior.json").write_text(re.sub(rf'(?<="{field}": )\d+', "9" * digits, text))
    try:
        points = [p for one in read_sweeps([tmp_path / "ior.json"]).series() for p in one.points]
    except InputError as error:
        assert "ior.json" in str(error)
    else:
        assert all(max(p.place.nodes, p.ranks, p.place.bytes, p.mean) < 2**63 for p in points)


@pytest.mark.parametrize("claim", ["size", "events"])
def test_an_absurd_count_in_a_trace_is_refused(tmp_path, claim):
    with TRACE.open("rb") as file:
        block = next(b for b in blocks.whole_blocks(file, FORMAT) if b.kind == blocks.Kind.EVENTS)
    content = bytearray(TRACE.read_bytes())
    struct.pack_into("<I", content, block.offset - 8 * (claim == "size"), 2**32 - 1)
    checksum = zlib.crc32(content[block.offset : block.offset + block.size])
    struct.pack_into("<I", content, block.offset - 4, checksum)
    (tmp_path / "one.h5trace").write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        read_recording(tmp_path / "one.h5trace")
