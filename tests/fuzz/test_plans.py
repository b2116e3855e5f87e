"""The engine's reader of Plans, given well-formed nonsense, deep nesting and absurd counts."""

import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES

from iotwin.plan.plan import lower
from iotwin.plan.plan_file import MAGIC, PLAN_VERSION, encode_program
from iotwin.running.engine import engine_path
from iotwin.workload.file import read_workload

START = MAGIC + struct.pack("<q", PLAN_VERSION)
HEAD = struct.Struct("<cq")


@pytest.fixture(scope="module")
def plan():
    return encode_program(lower(read_workload(FIXTURES / "workload-v1.yaml")).program)


def places_of_integers(plan):
    at = len(START)
    while at < len(plan):
        tag, number = HEAD.unpack_from(plan, at)
        at += HEAD.size
        if tag == b"i":
            yield at - 8
        elif tag == b"a":
            yield from range(at, at + 8 * number, 8)
        at += number * {b"s": 1, b"a": 8}.get(tag, 0)


def listed(folder, content):
    """The status and complaint of `list`, which is cut off once it has shown that it works."""
    (folder / "plan").write_bytes(content)
    script = '"$0" list plan --rank 0 | head -n 9999 >/dev/null; exit ${PIPESTATUS[0]}'
    command = ["bash", "-c", script, engine_path()]
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=60)
    return done.returncode, done.stderr.decode(errors="replace")


@settings(max_examples=200)
@given(st.data(), st.sampled_from([-(2**63), -1, 0, 1, 2, 3, 99, 2**31, 2**63 - 1]))
def test_any_integer_is_followed_or_refused(tmp_path_factory, plan, data, value):
    changed = bytearray(plan)
    struct.pack_into("<q", changed, data.draw(st.sampled_from([*places_of_integers(plan)])), value)
    status, complaint = listed(tmp_path_factory.getbasetemp(), changed)
    assert status in (0, 2, 128 + 13) and (status == 2) == bool(complaint), complaint


@pytest.mark.parametrize("tag", [b"s", b"a", b"l", b"m"])
def test_an_absurd_count_is_refused(tmp_path, tag):
    status, complaint = listed(tmp_path, START + HEAD.pack(tag, 2**61))
    assert status == 2 and "cut short" in complaint


def test_deep_nesting_is_refused(tmp_path):
    status, complaint = listed(tmp_path, START + HEAD.pack(b"l", 1) * 100_000)
    assert status == 2 and "nested too deeply" in complaint
