"""What programs do with names, and with the flags of an open, seen from outside."""

import re

import pytest
from support import peer, workload

from iotwin.plan.plan import lower
from iotwin.running.execution import RunSettings, execute
from iotwin.support.errors import InputError
from iotwin.transform.variant import Change, transform


def job(files, steps, ranks=1, more=""):
    return workload(f"ranks: {ranks}\nfiles: {{{files}}}\nsteps: [{steps}]\n{more}")


def run(made, folder, **settings):
    """The Plan, and what was counted. The run must leave nothing behind."""
    plan = lower(made)
    (storage := folder / "storage").mkdir()
    execution = execute(plan, RunSettings({"": storage}, stall_seconds=30, **settings), folder)
    assert execution.failure is None
    assert not list(storage.iterdir())
    assert plan.uncertain or execution.measurement.totals == plan.totals
    return plan, execution.measurement.totals


def traced(made, folder):
    """The system calls that name a path with "at-" in it, or a descriptor of one."""
    wrap = [peer("strace"), "-ff", "-y", "-s0", "-o", str(folder / "trace")]
    run(made, folder, wrap=wrap)
    text = "".join(path.read_text() for path in sorted(folder.glob("trace.*")))
    text = re.sub(r"AT_FDCWD<[^>]*>, |/[^\"<>]*iotwin-run-\w+/", "", text)
    return [line for line in text.splitlines() if re.search(r'["<]at-', line)]


OPENS = [
    ("exclusive", "O_WRONLY O_CREAT O_EXCL"),
    ("truncate", "O_WRONLY O_CREAT O_TRUNC"),
    ("append", "O_WRONLY O_CREAT O_APPEND"),
    ("append, existing, sync", "O_WRONLY O_APPEND O_SYNC"),
    ("data_sync", "O_WRONLY O_CREAT O_DSYNC"),
    ("", "O_WRONLY O_CREAT"),
]


@pytest.mark.parametrize("api", ["posix", "stdio"])
def test_an_open_is_one_call_with_its_flags(api, tmp_path):
    steps = ", ".join(f"{{open: f, flags: [{flags}], do: [write: 9]}}" for flags, _ in OPENS)
    calls = traced(job(f"f: {{path: at-f, api: {api}}}", steps), tmp_path)
    seen = [set(re.findall(r"O_\w+", call)) for call in calls if call.startswith("openat")]
    # fopen's "wx" truncates too.
    seen[0].discard("O_TRUNC")
    assert seen == [set(flags.split()) for _, flags in OPENS]


def test_the_buffer_of_a_stream_sets_its_system_calls(tmp_path):
    steps = (
        "{for: {k: 2}, open: 'f[k]', flags: [truncate], buffer: k*64k, "
        "do: [write: {sizes: [[1k, 128]]}]}"
    )
    calls = traced(job("f: {path: 'at-{i}', api: stdio}", steps), tmp_path)
    writes = [call for call in calls if call.startswith("write")]
    assert [sum(f"at-{k}" in call for call in writes) for k in range(2)] == [128, 2]


@pytest.mark.parametrize("api", ["posix", "mpiio"])
def test_looking_at_the_cache_asks_nothing_of_the_storage(api, tmp_path):
    files = f"f: {{path: at-f, api: {api}, origin: prepared}}"
    calls = traced(job(files, "{open: f, do: [read: 64k]}"), tmp_path)
    # Open MPI also opens a file of its own beside it, to try a lock.
    assert sum(call.startswith("open") and 'at-f"' in call for call in calls) == 1
    assert sum("AT_STATX_DONT_SYNC" in call for call in calls) == 1
    assert not any(re.match(r"(new)?fstat(at)?\(", call) for call in calls)


def test_calls_on_names_are_made_once_each(tmp_path):
    files = (
        "d: {path: at-d, origin: directory}, e: {path: 'at-d/e{i}', origin: prepared, count: 3}, "
        "x: {path: at-no/x}, g: {path: at-g}, here: {path: ., origin: directory}"
    )
    steps = (
        "meta: {lookup: x}, meta: {mkdir: d}, meta: {list: d}, meta: {list: here}, "
        "meta: {link: e, to: g}, {open: g, flags: [existing], do: [meta: {truncate: 77}]}"
    )
    calls = traced(job(files, steps), tmp_path)
    expected = [
        *("stat.*at-no/x.*ENOENT", "mkdir.*EEXIST", "open.*O_DIRECTORY"),
        *("getdents.* 5 entries", "getdents.* 0 entries", "link.*= 0", "open.*at-g", "ftrunc.*77"),
    ]
    calls = [call for call in calls if not re.match(r"close|fstat\(|newfstatat\(\d", call)]
    assert len(calls) == len(expected)
    assert all(map(re.search, expected, calls)), calls
    assert lower(job(files, steps)).directories == [("", "at-d")]


@pytest.mark.parametrize("api", ["posix", "stdio", "mpiio"])
def test_short_reads_count_what_they_got(api, tmp_path):
    files = f"f: {{path: f, api: {api}, origin: prepared, size: 250}}"
    steps = "{open: f, do: [read: {sizes: [[100, 4]], start: 0, short: true}]}"
    plan, totals = run(job(files, steps), tmp_path, verify=True)
    assert not plan.uncertain
    assert (totals[api].reads, totals[api].bytes_read, totals[api].seeks) == (4, 250, 0)


@pytest.mark.parametrize("api", ["posix", "stdio", "mpiio"])
def test_truncating_and_rewriting_verifies(api, tmp_path):
    steps = (
        "{open: f, do: [write: 900]}, {open: f, flags: [truncate], do: [write: 300]}, "
        "{open: f, do: [read: all, meta: {truncate: 100}, "
        "read: {bytes: 1k, start: 0, short: true}]}"
    )
    plan, totals = run(job(f"f: {{path: f, api: {api}}}", steps), tmp_path, verify=True)
    assert plan.uncertain and plan.disk_bytes == 900
    assert totals[api].bytes_read == 400


def test_what_ranks_append_adds_up(tmp_path):
    steps = (
        "{for: {k: 3}, open: f, flags: [append], do: [write: 10 + rank]}, barrier: all, "
        "{open: f, do: [read: 63]}"
    )
    plan, _ = run(job("f: {path: f}", steps, ranks=2), tmp_path)
    assert plan.disk_bytes == 63 and not plan.uncertain
    with pytest.raises(InputError, match="holds only 63"):
        lower(job("f: {path: f}", steps.replace("63", "64"), ranks=2))


def test_a_renamed_directory_takes_its_files_along(tmp_path):
    files = (
        "tmp: {path: tmp}, sub: {path: tmp/sub}, f: {path: 'tmp/sub/f{i}'}, "
        "done: {path: 'out/step{i}'}, g: {path: 'out/step{i}/sub/f0'}"
    )
    steps = (
        "{for: {k: 3}, do: [meta: {mkdir: tmp}, meta: {mkdir: sub}, "
        "{for: {j: 2}, open: 'f[j]', do: [write: 50]}, meta: {rename: tmp, to: 'done[k]'}]}, "
        "{open: 'g[1]', do: [read: 50, read: all]}"
    )
    plan, totals = run(job(files, steps), tmp_path)
    assert plan.directories == [("", "out")]
    assert plan.disk_bytes == 300
    assert plan.totals["posix"].bytes_read == totals["posix"].bytes_read == 100


def test_a_file_is_open_twice_unlinked_and_made_again(tmp_path):
    steps = (
        "{for: {k: 2}, open: f, flags: [exclusive], do: [write: 40, "
        "{open: same, do: [meta: {unlink: f}, read: 40]}]}"
    )
    plan, _ = run(job("f: {path: f}, same: {path: f, api: stdio}", steps), tmp_path, verify=True)
    assert plan.disk_bytes == 40


@pytest.mark.parametrize(
    ("api", "steps", "words"),
    [
        ("mpiio", "{open: f, flags: [append]}", "'append' needs api posix or stdio"),
        ("hdf5", "{open: f, flags: [truncate]}", "'truncate' needs api"),
        ("posix", "{open: f, buffer: 4k}", "'buffer' needs api stdio"),
        ("posix", "{open: f, mode: read, flags: [truncate]}", "a mode that writes"),
        ("posix", "{open: f, flags: [exclusive, existing]}", "contradicts"),
        ("posix", "{open: f, do: [write: {bytes: 1, short: true}]}", "only a read"),
        ("mpiio", "{open: f, do: [meta: {truncate: rank}]}", "different values"),
        ("posix", "meta: {lookup: out}", "does not stay inside"),
        ("posix", "{open: f, flags: [append]}", "'verify' cannot follow .* 'append'"),
        ("posix", "meta: {link: f, to: 'f[1]'}", "'verify' cannot follow .* linked"),
        (
            "hdf5",
            "{open: f, do: [define: {name: d, type: f64, shape: [4]}, write: {name: d, count: [4]},"
            " read: {name: d, type: f32, count: [4]}]}",
            "'verify' cannot follow 'd', which is moved as another type",
        ),
    ],
)
def test_refused_before_any_io(api, steps, words):
    files = f"f: {{path: 'f{{i}}', api: {api}}}, out: {{path: ../x}}"
    with pytest.raises(InputError, match=words):
        lower(job(files, steps, ranks=2, more="verify: true"))


def test_transforms_keep_the_keys_or_say_what_is_lost():
    def variant(step, **change):
        steps = f"meta: {{lookup: 'f[rank]'}}, {{open: 'f[rank]', {step}}}"
        return transform(job("f: {path: 'f{i}', api: stdio}", steps, ranks=2), Change(**change))

    flagged = "flags: [truncate, sync], buffer: 1k, do: [write: 800]"
    through_mpi = variant(flagged, api="mpiio")
    assert "flag 'sync'" in str(through_mpi.losses) and "buffer" in str(through_mpi.losses)
    assert "truncate" in str(through_mpi.workload.to_dict()["steps"])
    assert "'truncate'" in str(variant(flagged, layout="n-1").losses)
    assert "flag 'truncate'" in str(variant(flagged, api="hdf5").losses)
    for step, change, key in [
        ("flags: [append], do: [write: 8]", {"api": "mpiio"}, "append"),
        ("do: [write: 8, meta: {truncate: 4}]", {"layout": "n-1"}, "truncate"),
        ("do: [write: 8, meta: {truncate: 4}]", {"api": "hdf5"}, "truncate"),
        ("do: [write: 8, read: {bytes: 9, short: true}]", {"layout": "n-1"}, "short"),
    ]:
        with pytest.raises(InputError, match=f"'{key}'"):
            variant(step, **change)


def test_parents_are_made_where_they_are_missing(tmp_path):
    steps = "{for: {k: 3}, meta: {mkdir: 'd[k//2]', parents: true}}, {open: f, do: []}"
    calls = traced(job("d: {path: 'at-a/b/c{i}'}, f: {path: at-a/f}", steps), tmp_path)
    made = re.findall(r'mkdir\w*\("at-(.*)".*= (?:-1 )?(\w+)', "\n".join(calls))
    assert made == [
        *(("a/b/c0", "ENOENT"), ("a/b", "ENOENT"), ("a", "0"), ("a/b", "0"), ("a/b/c0", "0")),
        *(("a/b/c0", "EEXIST"), ("a/b/c1", "0")),
    ]


def test_looking_at_the_cache_ends_no_mapping_before_the_close(tmp_path):
    """That would make FUSE write out what the file has cached."""
    steps = "{open: f, do: [write: 8k, read: {bytes: 8k, start: 0}, write: 77]}"
    run(job("f: {path: f}", steps), tmp_path, wrap=[peer("strace"), "-o", str(tmp_path / "trace")])
    calls = re.findall(r"^(mincore|munmap|pwrite64)", (tmp_path / "trace").read_text(), re.M)
    assert calls[calls.index("mincore") :][:4] == ["mincore", "mincore", "pwrite64", "munmap"]
