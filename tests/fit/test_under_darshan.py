"""The main job: Darshan's log of a real program, its twin, and what the twin is seen to do."""

import os
import subprocess
from itertools import product
from pathlib import Path

import pytest
from peers import SOURCES, TOO_LARGE, log_of, watcher
from support import peer
from twins import run, twin_of

from iotwin.features.compare.command import compare
from iotwin.plan.plan import lower
from iotwin.recording.readers.darshan import read_log
from iotwin.recording.reading import read_recording
from iotwin.running.engine import list_operations

pytestmark = pytest.mark.slow

MACSIO = "macsio --interface hdf5 --part_size 100K --num_dumps 3 --parallel_file_mode"
PROGRAMS = {
    "file-per-process": "ior -F -b 4m -t 256k -e",
    "strided": "ior -b 256k -t 64k -s 8",
    "random": "ior -z -b 2m -t 64k",
    "reordered": "ior -F -C -b 1m -t 256k -i 3",
    "synced-writes": "ior -Y -b 1m -t 256k",
    "collective": "ior -a MPIIO -c -b 1m -t 256k -s 2 -e",
    "independent": "ior -a MPIIO -F -b 1m -t 256k -e",
    "hdf5": "ior -a HDF5 -b 1m -t 256k",
    "hdf5-collective": "ior -a HDF5 -c -b 1m -t 256k -i 2",
    "mdtest": "mdtest -n 50 -w 4096 -e 4096",
    "macsio-mif": f"{MACSIO} MIF 2",
    "macsio-sif": f"{MACSIO} SIF 1",
}
MODES = {
    "counters": [],
    "dxt": ["DXT_ENABLE_IO_TRACE=1"],
    "unreduced": ["DARSHAN_DISABLE_SHARED_REDUCTION=1"],
}


@pytest.fixture(params=SOURCES)
def source(request):
    return request.param


def cases(names, modes):
    return [
        (name, mode, source)
        for name, mode, source in product(names, modes, SOURCES)
        if source == "live" or f"{name}-{mode}" not in TOO_LARGE
    ]


def log_of_command(name, words, ranks, mode, source, folder):
    """`words` gives the command, and is called only if it must run."""

    def make(log):
        command = [peer("mpiexec"), "-n", str(ranks), *watcher(source, log, MODES[mode]), *words()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=120)

    return log_of(source, f"{name}-{mode}", folder, make)


def log_of_program(program, mode, source, folder):
    name, *arguments = PROGRAMS[program].split()
    return log_of_command(program, lambda: [peer(name), *arguments], 4, mode, source, folder)


def record_twin(log, mode, source, folder):
    run(twin_of(log), folder, wrap=watcher(source, folder / "twin", MODES[mode]))
    return folder / "twin"


def posix_of(log):
    """Of the job's files, and not those of the MPI library."""
    usage = read_recording(log).usage.at("posix")
    return usage.where(usage.write.bytes > 1000)


@pytest.mark.parametrize(("program", "mode", "source"), cases(PROGRAMS, MODES))
def test_the_twins_log_matches(program, mode, source, tmp_path):
    original = log_of_program(program, mode, source, tmp_path)
    comparison = compare(original, record_twin(original, mode, source, tmp_path))
    assert comparison.outcome == "match", comparison.having("differs")


@pytest.mark.parametrize("program", ["file-per-process", "strided", "random"])
def test_counters_alone_keep_the_access_pattern(program, source, tmp_path):
    original = log_of_program(program, "counters", source, tmp_path)
    copy = record_twin(original, "counters", source, tmp_path)
    exact = program != "random"
    for way in ("read", "write"):
        before, after = posix_of(original)[way], posix_of(copy)[way]
        # Unlike Darshan, our recorder counts a first call at offset 0 as consecutive.
        allowed = 4 * (source == "stored") if exact else 0.2 * before.calls.sum()
        assert abs(before.consecutive.sum() - after.consecutive.sum()) <= allowed
        assert abs(before.sequential.sum() - after.sequential.sum()) <= allowed
        assert before.reach.max() == after.reach.max()
    if source == "live":
        before, after = (read_log(log).driven()["posix"] for log in (original, copy))
        for name in ("MAX_BYTE_WRITTEN", "MAX_BYTE_READ", *["STRIDE1_STRIDE"] * exact):
            assert sorted(before[name]) == sorted(after[name]), name


@pytest.mark.parametrize("program", ["strided", "random", "collective", "hdf5", "macsio-mif"])
def test_a_trace_keeps_every_offset_in_order(program, source, tmp_path):
    original = log_of_program(program, "dxt", source, tmp_path)
    twin = twin_of(original)
    log = read_log(original, traces=True)
    for rank in range(4):
        recorded = sorted(
            (start, direction, offset, length)
            for layer, records in log.driven().items()
            for trace in log.traces.get(layer, ())
            if trace.rank == rank and trace.file_id in records.ids.tolist()
            for direction, segments in (("write", trace.writes), ("read", trace.reads))
            for offset, length, start, _ in segments.tolist()
        )
        replayed = [
            (call["operation"], call["offset"], call["bytes"])
            for call in list_operations(lower(twin), rank)
            if call["operation"] in ("read", "write")
        ]
        assert replayed == [call[1:] for call in recorded]


def odd_job(name, mode, source, folder, hints=""):
    """Its log, and the record of its twin."""

    def words():
        built = folder / "odd_jobs"
        command = [peer("mpicc"), "-w", Path(__file__).with_name("odd_jobs.c"), "-o", built]
        subprocess.run(command, env=os.environ | {"MPICH_CC": "cc"}, check=True, timeout=120)
        (folder / "hints").write_text(hints)
        return ["env", f"ROMIO_HINTS={folder}/hints"] * bool(hints) + [
            built,
            name.removesuffix("-hinted"),
        ]

    original = log_of_command(name, words, 2, mode, source, folder)
    return original, record_twin(original, mode, source, folder)


@pytest.mark.parametrize("mode", MODES)
def test_posix_calls_beside_mpiio_are_kept(mode, source, tmp_path):
    original, copy = odd_job("both-layers", mode, source, tmp_path)
    assert posix_of(copy).totals().bytes_written == 16_779_264
    assert compare(original, twin_of(original)).outcome == "match"
    assert compare(original, copy).outcome == "match"


@pytest.mark.parametrize("mode", MODES)
def test_a_view_is_sieved_as_in_the_job(mode, source, tmp_path):
    original, copy = odd_job("view", mode, source, tmp_path)
    job, twin = posix_of(original).totals(), posix_of(copy).totals()
    assert twin.writes == job.writes == 64
    # A read that meets the end of the file is tried again, as the ranks' race decides.
    assert 64 <= twin.reads <= 80
    assert twin.bytes_written == pytest.approx(job.bytes_written, rel=0.01)
    assert compare(original, copy).outcome == "match"


@pytest.mark.parametrize(("name", "mode", "source"), cases(["view-hinted"], ["counters", "dxt"]))
def test_a_view_that_was_not_sieved_reaches_storage_in_pieces(name, mode, source, tmp_path):
    logs = odd_job(name, mode, source, tmp_path, hints="romio_ds_write disable\n")
    job, twin = (posix_of(log).totals() for log in logs)
    assert twin.write_histogram == job.write_histogram
    assert twin.writes == 65_536
