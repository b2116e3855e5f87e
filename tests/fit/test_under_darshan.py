"""Real programs and their twins, both recorded by the real Darshan runtime."""

import os
import subprocess
from pathlib import Path

import pytest
from support import darshan_runtime, peer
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


def recorder(log, mode):
    return ["env", *MODES[mode], f"DARSHAN_LOGFILE={log}", f"LD_PRELOAD={darshan_runtime()}"]


def record_both(program, mode, folder: Path):
    name, *arguments = PROGRAMS[program].split()
    return record_command([peer(name), *arguments], 4, mode, folder)


def record_command(words, ranks, mode, folder):
    original, copy = folder / "original.darshan", folder / "twin.darshan"
    command = [peer("mpiexec"), "-n", str(ranks), *recorder(original, mode), *words]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=120)
    twin = twin_of(original)
    run(twin, folder, wrap=recorder(copy, mode))
    return original, twin, copy


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_the_twins_log_matches(program, mode, tmp_path):
    original, _, copy = record_both(program, mode, tmp_path)
    comparison = compare(original, copy)
    assert comparison.outcome == "match", comparison.having("differs")


@pytest.mark.parametrize("program", ["file-per-process", "strided", "random"])
def test_counters_alone_keep_the_access_pattern(program, tmp_path):
    original, _, copy = record_both(program, "counters", tmp_path)
    before, after = (read_log(log).driven()["posix"] for log in (original, copy))
    exact = program != "random"
    for name in ("CONSEC_WRITES", "CONSEC_READS", "SEQ_WRITES", "SEQ_READS"):
        allowed = 0 if exact else 0.2 * before["WRITES"].sum()
        assert abs(before[name].sum() - after[name].sum()) <= allowed, name
    for name in ("MAX_BYTE_WRITTEN", "MAX_BYTE_READ", *["STRIDE1_STRIDE"] * exact):
        assert sorted(before[name]) == sorted(after[name]), name


@pytest.mark.parametrize("program", ["strided", "random", "collective", "hdf5", "macsio-mif"])
def test_a_trace_keeps_every_offset_in_order(program, tmp_path):
    original, twin, _ = record_both(program, "dxt", tmp_path)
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


@pytest.fixture(scope="module")
def odd_jobs(tmp_path_factory):
    darshan_runtime()
    built = tmp_path_factory.mktemp("built") / "odd_jobs"
    command = [peer("mpicc"), "-w", Path(__file__).with_name("odd_jobs.c"), "-o", built]
    subprocess.run(command, env=os.environ | {"MPICH_CC": "cc"}, check=True, timeout=120)
    return built


def posix_of(log):
    """Of the job's files, and not those of the MPI library."""
    usage = read_recording(log).usage.at("posix")
    return usage.where(usage.write.bytes > 1000).totals()


@pytest.mark.parametrize("mode", MODES)
def test_posix_calls_beside_mpiio_are_kept(odd_jobs, mode, tmp_path):
    original, twin, copy = record_command([odd_jobs, "both-layers"], 2, mode, tmp_path)
    assert posix_of(copy).bytes_written == 16_779_264
    assert compare(original, twin).outcome == compare(original, copy).outcome == "match"


@pytest.mark.parametrize("mode", MODES)
def test_a_view_is_sieved_as_in_the_job(odd_jobs, mode, tmp_path):
    original, _, copy = record_command([odd_jobs, "view"], 2, mode, tmp_path)
    job, twin = posix_of(original), posix_of(copy)
    assert twin.writes == job.writes == 64
    # A read that meets the end of the file is tried again, as the ranks' race decides.
    assert 64 <= twin.reads <= 80
    assert twin.bytes_written == pytest.approx(job.bytes_written, rel=0.01)
    assert compare(original, copy).outcome == "match"


@pytest.mark.parametrize("mode", ["counters", "dxt"])
def test_a_view_that_was_not_sieved_reaches_storage_in_pieces(odd_jobs, mode, tmp_path):
    (tmp_path / "hints").write_text("romio_ds_write disable\n")
    command = ["env", f"ROMIO_HINTS={tmp_path}/hints", odd_jobs, "view"]
    original, _, copy = record_command(command, 2, mode, tmp_path)
    assert posix_of(copy).write_histogram == posix_of(original).write_histogram
    assert posix_of(copy).writes == 65_536
