"""Random programs under the recorder: the twin, recorded in turn, makes the same calls."""

import os
from itertools import groupby

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from recording_support import calls_of, record_script
from twins import calls_made_by, twin_text

from iotwin.recording.calls import Flag
from iotwin.workload.file import parse_workload

_FLAGS = Flag.CREATE | Flag.TRUNCATE | Flag.APPEND | Flag.EXCLUSIVE | Flag.SYNC | Flag.DATA_SYNC
_PRELUDE = """
import os
held = {}
def attempt(call):
    try:
        exec(call, globals())
    except (OSError, KeyError):
        pass
"""
_BEFORE = {"a": 5000, "d/a": 0, "d/b": 70_000, "d/e/a": 10, "d/unnamed": 3}

names = st.sampled_from(["a", "b", "d", "e", "d/a", "d/b", "d/e", "e/a", "e/b", "d/e/a", "e/e/a"])
slots, sizes = st.integers(0, 2), st.sampled_from([1, 100, 4096, 65_536])
offsets = st.sampled_from([0, 100, 4096, 69_000])
_WRITING = [os.O_CREAT, os.O_CREAT | os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_DSYNC]
flags = st.just(os.O_RDONLY) | st.builds(
    lambda mode, extras: (
        mode | sum(set(extras) - {os.O_CREAT}) | os.O_CREAT * (os.O_CREAT in extras)
    ),
    st.sampled_from([os.O_WRONLY, os.O_RDWR]),
    st.lists(st.sampled_from(_WRITING), max_size=3),
)


def line(text, *parts):
    return st.builds(text.format, *parts)


calls = st.one_of(
    line("held[{}] = os.open({!r}, {})", slots, names, flags),
    line("held[{}] = os.open({!r}, os.O_RDWR | os.O_CREAT)", slots, names),
    line("os.close(held.pop({}))", slots),
    line("os.write(held[{}], bytes({}))", slots, sizes),
    line("os.read(held[{}], {})", slots, sizes),
    line("os.pwrite(held[{}], bytes({}), {})", slots, sizes, offsets),
    line("os.pread(held[{}], {}, {})", slots, sizes, offsets),
    line("os.ftruncate(held[{}], {})", slots, offsets),
    line("os.{}(held[{}])", st.sampled_from(["fsync", "fdatasync"]), slots),
    line("os.{}({!r})", st.sampled_from(["stat", "listdir", "mkdir", "rmdir", "unlink"]), names),
    line("os.utime({!r})", names),
    line("os.{}({!r}, {!r})", st.sampled_from(["rename", "link"]), names, names),
)
loops = st.builds(lambda body, times: body * times, st.lists(calls, max_size=8), st.integers(1, 4))
programs = st.lists(loops, min_size=6, max_size=16).map(lambda parts: sum(parts, []))  # noqa: RUF017


def story(recording):
    """What storage is asked, with a number for each name. A run of transfers is one entry."""
    numbers, told = {}, []

    def number(row):
        return numbers.setdefault(row, len(numbers))

    synced = {call.handle for call in calls_of(recording, "sync")}
    folders = {c.handle for c in calls_of(recording, "open") if c.flags & Flag.DIRECTORY} - synced
    for call in calls_of(recording):
        is_bare = call.handle in folders and call.verb == "open"
        if call.name in ("", "work") or call.name.startswith("iotwin-run"):
            continue
        is_refused = call.verb == "mkdir" and call.flags & Flag.FAILED
        if is_bare or is_refused or call.verb in ("stat", "lookup"):
            told.append(("lookup", number(call.file), 0))
        elif call.handle >= 0 and (call.flags & Flag.FAILED or call.handle in folders):
            continue
        elif call.verb in ("read", "write"):
            stride = call.size if call.stride < 0 else call.stride
            places = (call.start + n * stride for n in range(call.count))
            told += [(call.verb, number(call.file), start, call.size) for start in places]
        elif call.verb != "close":
            to, length = call.to >= 0 and number(call.to), call.size * (call.verb != "open")
            told.append(
                (call.verb, number(call.file), call.manner, call.flags & _FLAGS, to, length)
            )
    runs = groupby(told, lambda entry: entry[:2] if len(entry) == 4 else entry)
    return [(key, len(run := list(own)), sum(e[-1] for e in run), run[0][2]) for key, own in runs]


@settings(
    max_examples=int(os.environ.get("IOTWIN_EXAMPLES", 6)),
    derandomize=True,
    phases=[Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(program=programs)
def test_the_twin_makes_the_calls_of_any_program(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    for name, size in _BEFORE.items():
        (path := folder / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(size))
    script = _PRELUDE + "".join(f"attempt({call!r})\n" for call in ["os.stat('a')", *program])
    recording = record_script(script, folder)
    twin = parse_workload(twin_text(recording))
    assert {lack.kind for lack in twin.lacks} <= {"failed"}
    assert story(calls_made_by(twin, folder)) == story(recording)
