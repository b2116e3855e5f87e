"""The Darshan reader: whole logs are read, and anything else is refused by name."""

import bz2
import gzip
import os
import struct
import zlib
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, shared
from twins import DEMO_LOG, public_path

from iotwin.recording.readers.darshan import is_darshan_log, modules, read_log
from iotwin.recording.readers.darshan.consistency import check_consistency
from iotwin.recording.readers.darshan.container import check_container, inflate
from iotwin.recording.reading import find_recordings, map_recordings
from iotwin.support.errors import InputError

WHOLE = DEMO_LOG.read_bytes()
REGION_TABLE, MODULE_VERSIONS, HEADER_SIZE = 32, 1072, 1328


def refusal(path):
    with pytest.raises(InputError) as raised:
        read_log(path, traces=True)
    assert str(raised.value).startswith(f"{path}: ")
    return str(raised.value)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "job.darshan"


def test_a_log_holds_what_its_program_did():
    log = read_log(DEMO_LOG)
    driven = log.driven()
    assert log.job.ranks == 4
    assert not log.partial
    assert driven["mpiio"].bytes("WRITE").tolist() == [16 << 20] * 4
    assert sorted(driven["posix"].calls("WRITE").tolist()) == [0, 64, 64, 64, 64]
    assert log.heatmaps["mpiio"].written.sum() == pytest.approx(64 << 20, abs=1000)
    assert all("checkpoint" in log.names[file] for file in driven["mpiio"].ids.tolist())


def test_heat_maps_are_known_by_id_and_not_by_name():
    from iotwin.recording.readers.darshan.decoding import _HEATMAP_IDS

    names = read_log(DEMO_LOG).names
    assert {names[key].lower() for key in _HEATMAP_IDS} == {
        f"heatmap:{layer}" for layer in _HEATMAP_IDS.values()
    }


def test_layouts_traces_and_partial_modules():
    layouts = read_log(public_path("sample-badost")).layouts
    assert len(layouts) == 2048
    assert len({layout.targets for layout in layouts.values()}) == 24
    log = read_log(public_path("partial_data_dxt"), traces=True)
    assert log.partial == ("DXT_POSIX", "DXT_MPIIO")
    assert sum(len(trace.reads) for trace in log.traces["posix"]) == 65_536


def as_bzip2(path, change=lambda region, inflated: inflated):
    """What `darshan-convert --bzip2` makes of a log."""
    log, whole = check_container(path), path.read_bytes()
    converted, moved = bytearray(whole[: log.regions[0][0]]), {}
    with path.open("rb") as file:
        for region in log.regions:
            data = bz2.compress(change(region, b"".join(inflate(log, file, region))))
            moved[region] = len(converted), len(data)
            converted += data
    table = [number for entry in log.table for number in moved.get(entry, (0, 0))]
    struct.pack_into(f"{log.byte_order}{len(table)}Q", converted, log.table_at, *table)
    converted[16] = 1
    return converted


@pytest.mark.parametrize("name", [None, "sample-badost", "partial_data_dxt"])
def test_a_bzip2_log_reads_like_its_original(scratch, name):
    path = public_path(name) if name else DEMO_LOG
    scratch.write_bytes(converted := as_bzip2(path))
    log, original = read_log(scratch), read_log(path)
    assert (log.path, log.job, log.names) == (scratch, original.job, original.names)
    assert (log.partial, log.layouts) == (original.partial, original.layouts)
    for module in ("posix", "mpiio", "stdio"):
        assert np.array_equal(getattr(log, module).words, getattr(original, module).words)
    converted[-20] ^= 1
    scratch.write_bytes(converted)
    assert "damaged" in refusal(scratch)


@pytest.mark.parametrize("name", ["damaged-1", "damaged-2", "damaged-3", "impossible-counters"])
def test_published_damaged_logs(name):
    assert "damaged" in refusal(shared(f"darshan-damaged/{name}.darshan"))


@given(st.integers(0, len(WHOLE) - 1))
def test_any_truncation(scratch, length):
    scratch.write_bytes(WHOLE[:length])
    refusal(scratch)


def flipped(at, bit):
    return WHOLE[:at] + bytes([WHOLE[at] ^ (1 << bit)]) + WHOLE[at + 1 :]


@given(st.integers(0, len(WHOLE) - 1) | st.integers(0, 200), st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_changes_no_counter(scratch, at, bit):
    scratch.write_bytes(flipped(at, bit))
    try:
        log = read_log(scratch)
    except InputError:
        return
    whole = read_log(DEMO_LOG)
    for module in ("posix", "mpiio", "stdio"):
        assert np.array_equal(getattr(log, module).words, getattr(whole, module).words)


@pytest.mark.parametrize("version", [0, 1, 2, 3, 5, 200])
def test_a_wrong_module_version(scratch, version):
    at = MODULE_VERSIONS + 4
    scratch.write_bytes(WHOLE[:at] + struct.pack("<I", version) + WHOLE[at + 4 :])
    refusal(scratch)


def test_a_damaged_trace_is_refused_and_only_a_newer_one_skipped(scratch):
    path = FIXTURES / "darshan" / "huge-call.darshan"
    log, whole = check_container(path), path.read_bytes()
    place = modules.MODULES.index("DXT_POSIX")
    scratch.write_bytes(
        as_bzip2(path, lambda region, data: data[:-8] if region == log.table[place + 1] else data)
    )
    with pytest.raises(InputError, match=r"damaged.*DXT_POSIX records cannot be read\n"):
        read_log(scratch, traces=True)
    at = MODULE_VERSIONS + 4 * place
    scratch.write_bytes(whole[:at] + struct.pack("<I", 9) + whole[at + 4 :])
    assert list(read_log(scratch, traces=True).traces) == ["mpiio"]


def test_names_that_stop_half_way(scratch):
    """They have a good checksum."""
    at, size = struct.unpack_from("<QQ", WHOLE, REGION_TABLE)
    broken = zlib.compress(b"\1" * 40)
    header = WHOLE[:REGION_TABLE] + struct.pack("<QQ", at, len(broken))
    scratch.write_bytes(header.ljust(HEADER_SIZE, b"\0") + WHOLE[HEADER_SIZE:at] + broken)
    assert size > len(broken)
    assert "damaged" in refusal(scratch)


@given(st.data())
def test_damage_beneath_a_good_checksum_is_an_input_error_at_worst(scratch, data):
    log = check_container(DEMO_LOG)
    victim = data.draw(st.sampled_from(log.regions))

    def spoilt(region, inflated):
        if region == victim:
            at = 8 * data.draw(st.integers(0, min(len(inflated) // 8, 40)))
            word = data.draw(st.sampled_from([-1, 0, 3, 2**31, 2**63 - 1, -(2**63)]))
            inflated = inflated[:at] + struct.pack("<q", word) + inflated[at + 8 :]
        return inflated

    scratch.write_bytes(as_bzip2(DEMO_LOG, spoilt))
    with suppress(InputError):
        assert read_log(scratch, traces=True).job.ranks > 0


def test_records_that_mix_in_stdio_are_said_to_be_left_out(scratch):
    path = shared("darshan/release_logs/mpi-io-test-x86_64-3.0.0.darshan")
    posix = check_container(path).table[2]

    def with_an_fopen(region, inflated):
        return inflated[:64] + struct.pack("<q", 1) + inflated[72:] if region == posix else inflated

    scratch.write_bytes(as_bzip2(path, with_an_fopen))
    log = read_log(scratch)
    assert len(log.posix) == len(read_log(path).posix) - 1 and "1 record in which" in log.notes[0]


@pytest.mark.slow
def test_every_release_reads_as_darshans_own_library_reads_it():
    library = pytest.importorskip("darshan.backend.cffi_backend")
    paths = sorted(shared("darshan/release_logs").glob("*.darshan"))
    assert paths
    for path in paths:
        ours, theirs = read_log(path), library.log_open(str(path))
        # Of POSIX records before version 4, the library loses two counters and fails to swap three.
        log, spoilt = check_container(path), set()
        if log.versions[1] < 4:
            spoilt = {"F_VARIANCE_RANK_TIME", "F_VARIANCE_RANK_BYTES"}
            if log.byte_order == ">":
                spoilt |= {"F_META_TIME", "F_MAX_READ_TIME", "F_MAX_WRITE_TIME"}
        assert ours.job.ranks == library.log_get_job(theirs)["nprocs"]
        assert ours.modules == tuple(library.log_get_modules(theirs))
        for records in (one for one in ours.counted if len(one)):
            module = records.module
            names = library.counter_names(module) + library.fcounter_names(module)
            assert [name.split("_", 1)[1] for name in names] == list(records.columns)
            for row in range(len(records)):
                found = library.log_get_generic_record(theirs, module)
                values = found["counters"].tolist() + found["fcounters"].tolist()
                differing = {
                    name
                    for name, value in zip(records.columns, values, strict=True)
                    if records[name][row] != value
                }
                assert differing <= (spoilt if module == "POSIX" else set()), path
            assert library.log_get_generic_record(theirs, module) is None
        library.log_close(theirs)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b"iotwin: 1\n", "not a Darshan log"),
        (gzip.compress(b"text"), "gzip"),
        (bz2.compress(WHOLE), "bzip2"),
        (b"POSIX\t0\t1\tPOSIX_OPENS\t1\n", "part of a log's text"),
        (b"4.00" + WHOLE[4:], "format 4.00"),
        (WHOLE + WHOLE, "does not match the file"),
    ],
    ids=["empty", "text", "gzip", "bzip2", "parsed", "newer", "appended"],
)
def test_foreign_files(scratch, content, said):
    scratch.write_bytes(content)
    assert said in refusal(scratch)


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(tmp_path / "pipe")
    assert "No such file" in refusal(tmp_path / "absent")


@pytest.mark.parametrize(
    ("counter", "value", "said"),
    [("WRITES", 63, "count of writes"), ("BYTES_WRITTEN", 1 << 40, "volume of writes")],
)
def test_counters_that_contradict_each_other(counter, value, said):
    log = read_log(DEMO_LOG)
    posix = replace(log.posix, words=log.posix.words.copy())
    posix[counter][posix["WRITES"].argmax()] = value
    with pytest.raises(InputError, match=said):
        check_consistency(replace(log, posix=posix))


def test_many_logs_in_order_with_an_error_for_each_bad_one(tmp_path):
    from operator import attrgetter

    for number in range(40):
        (tmp_path / f"{number:02}").write_bytes(WHOLE[: 2000 if number % 9 == 0 else None])
    (tmp_path / "notes.txt").write_text("no log")
    assert not is_darshan_log(tmp_path / "notes.txt")
    outcomes = list(map_recordings(attrgetter("job.ranks"), find_recordings([tmp_path])))
    assert [path.name for path, _ in outcomes] == [f"{number:02}" for number in range(40)]
    for number, (path, outcome) in enumerate(outcomes):
        assert outcome.place == str(path) if number % 9 == 0 else outcome == 4
