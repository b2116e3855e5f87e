"""DFTracer's traces. The fixture is what release 2.2 saw of the data of three epochs of
benchmarks/programs/inputs/training.py, whose 4 threads read 80 samples of 2,816,902 bytes."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT
from twins import calls_made_by, twin_of

from iotwin.plan.plan import lower
from iotwin.recording.calls import VERBS
from iotwin.recording.reading import read_recording
from iotwin.support.errors import InputError

TRAINING = ROOT / "tests" / "fixtures" / "dftracer" / "training.pfw.gz"
CREATE, REPLACE = 0o102, 0o1101


def lines(*calls, pid=7, start=0):
    """Each call is a name, a file and its other arguments."""
    events = (
        {"name": name, "cat": "STDIO" if name in ("fopen", "fwrite", "fclose") else "POSIX"}
        | {"pid": pid, "tid": pid, "ts": str(start + 10 * at), "dur": 5, "ph": "X"}
        | {"args": {"hostname": "n1", "fname": f"/my/{file}", **given}}
        for at, (name, file, given) in enumerate(calls)
    )
    return "[\n" + "".join(json.dumps(event) + "\n" for event in events)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "job.pfw"

    def save(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def transfers(recording):
    rows = recording.calls.rows
    moves = (row for row in rows if VERBS[row["verb"]] in ("read", "write"))
    return [(VERBS[row["verb"]], row["start"], row["size"], row["count"]) for row in moves]


def threads_that_read(recording):
    rows = recording.calls.rows
    return len(set(rows["thread"][rows["verb"] == VERBS.index("read")]))


@pytest.mark.slow
def test_a_threaded_loader_keeps_its_bytes_calls_and_threads(tmp_path):
    recording = read_recording(TRAINING)
    seen = recording.driven.totals()
    assert (seen.bytes_read, seen.reads, threads_that_read(recording)) == (3 * 2_816_902, 480, 12)
    assert any("duplicated 3 descriptors" in sentence for sentence in recording.missed.unseen)
    twin = twin_of(TRAINING)
    assert "unexplained" not in [lack.kind for lack in twin.lacks]
    copy = calls_made_by(twin, tmp_path)
    made = copy.driven.totals()
    assert (made.reads, made.writes, made.opens) == (seen.reads, seen.writes, seen.opens)
    assert made.bytes_read == pytest.approx(seen.bytes_read, rel=1e-4)
    assert threads_that_read(copy) == 4  # The engine uses its threads again.


def test_offsets_follow_each_descriptor(saved):
    trace = lines(
        ("open", "a", {"flags": 0, "ret": 3}),
        ("open", "a", {"flags": 0, "ret": 4}),
        ("lseek", "a", {"fd": 3, "offset": 500, "whence": 0, "ret": "500"}),
        ("read", "a", {"fd": 4, "count": 10, "ret": 10}),
        ("pread64", "a", {"fd": 3, "count": 20, "offset": 90, "ret": 20}),
        ("read", "a", {"fd": 3, "count": 99, "ret": 30}),
    )
    expected = [("read", 0, 10, 1), ("read", 90, 20, 1), ("read", 500, 30, 1)]
    assert transfers(read_recording(saved(trace))) == expected


def test_without_descriptors_a_write_goes_to_the_opening_for_writing(saved):
    write = ("write", "a", {"count": 5, "ret": 5})
    trace = lines(("open", "a", {"flags": REPLACE}), write, ("open", "a", {"flags": 0}), write)
    assert transfers(read_recording(saved(trace))) == [("write", 0, 5, 1), ("write", 5, 5, 1)]


@pytest.mark.parametrize("nameless", [{"fname": ""}, {"fname": None, "fhash": ""}])
def test_transfers_without_a_file_are_reported(saved, nameless):
    write = {"count": 512, "ret": 512}
    trace = lines(("write", "a", write), *[("write", "", write | nameless)] * 2)
    recording = read_recording(saved(trace))
    assert recording.driven.totals().bytes_written == 512
    assert "no file for 2 calls, which moved 1 KiB" in " ".join(recording.missed.unseen)


def test_a_stream_gathers_small_writes(saved):
    writes = [("fwrite", "a", {"size": 8, "count": 2, "ret": 2})] * 513
    trace = lines(("fopen", "a", {"mode": "w"}), *writes, ("fclose", "a", {}))
    assert transfers(read_recording(saved(trace))) == [
        ("write", 0, 4096, 1),
        ("write", 4096, 4096, 1),
        ("write", 8192, 16, 1),
    ]


def test_which_names_were_there(saved):
    trace = lines(
        ("mkdir", "data", {}),
        ("mkdir", "out", {}),
        ("open", "absent", {"flags": 0}),
        ("unlink", "out/old", {}),
        ("open", "data/in", {"flags": CREATE}),
        ("read", "data/in", {"count": 9, "ret": 9}),
        ("__xstat", "out/new", {}),
        ("open", "out/new", {"flags": REPLACE}),
    )
    files = read_recording(saved(trace)).files
    found = {name for name, existed in zip(files.names, files.existed, strict=True) if existed}
    assert found == {"/my/data", "/my/data/in"}


def test_a_directory_is_one_job_with_a_rank_for_each_process(tmp_path):
    for pid in (7, 8):
        calls = ("creat", f"f{pid}", {}), ("write", f"f{pid}", {"count": pid, "ret": pid})
        (tmp_path / f"{pid}.pfw").write_text(lines(*calls, pid=pid, start=pid))
    assert lower(twin_of(tmp_path)).bytes_by_rank["posix"].tolist() == [7, 8]


def test_a_trace_that_is_cut_short_is_partial(saved):
    for whole in (TRAINING.read_bytes(), gzip.decompress(TRAINING.read_bytes())):
        assert read_recording(saved(whole[: len(whole) // 2])).missed.gaps


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no POSIX or stdio calls"),
        ("[\nnonsense\n", r"job.pfw:2: .*no event"),
        ('{"name":"read","cat":"POSIX","pid":1,"ph":1}\n', "DFTRACER_INC_METADATA"),
        ('{"a":' * 10**5 + "\n", "no event"),
    ],
    ids=["empty", "foreign", "without arguments", "deep"],
)
def test_refusals(saved, text, said):
    with pytest.raises(InputError, match=said) as raised:
        read_recording(saved(text))
    assert raised.value.place


NAMES = ["open", "close", "read", "write", "pwrite", "lseek", "unlink", "rename", "fsync", "mkdir"]
NUMBERS = st.sampled_from([0, 2, 5, CREATE, REPLACE])
GIVEN = st.fixed_dictionaries(
    {"newpath": st.just("/my/b"), "count": st.just(600), "ret": NUMBERS},
    optional=dict.fromkeys(("flags", "offset", "fd"), NUMBERS),
)


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from("ab"), GIVEN), min_size=1))
def test_any_calls_keep_their_bytes(saved, calls):
    totals = read_recording(saved(lines(*calls))).driven.totals()
    assert totals.bytes_read == sum(given["ret"] for name, _, given in calls if name == "read")
    assert totals.bytes_written == sum(given["ret"] for name, _, given in calls if "write" in name)
