"""Twins of recordings: what they keep, what they hide, and how long they are."""

import json
import re
import subprocess
import sys

import pytest
from recording_support import calls_of, record_script, run_recorded, transfers_of
from support import iotwin
from twins import calls_made_by, twin_text

from iotwin.plan.plan import lower
from iotwin.recording.calls import Flag
from iotwin.workload.file import parse_workload

_CHECKPOINTS = """
import os, random
random.seed(1)
os.mkdir("{0}")
log = os.open("{0}/{1}.log", os.O_WRONLY | os.O_CREAT)
for step in range({2}):
    os.write(log, bytes(random.randrange(2000, 3000)))
    os.mkdir("{0}/{1}")
    with open("{0}/{1}/{0}", "wb") as file:
        file.write(bytes(random.randrange(50_000, 60_000)))
    os.rename("{0}/{1}", f"{0}/{1}{{step}}")
    open(f"{0}/{1}{{step}}/{0}", "rb").read()
"""
_MPI = """
#include <mpi.h>
#include <fcntl.h>
#include <unistd.h>
int main(int count, char** words) {
  static char data[4096];
  int rank, sizes[] = {4, 6, 64}, part[] = {3, 2, 32}, starts[] = {0, 1, 0};
  MPI_File file; MPI_Datatype block; MPI_Request request; MPI_Info info;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  starts[2] = 32 * rank;
  MPI_Type_create_subarray(3, sizes, part, starts, MPI_ORDER_C, MPI_BYTE, &block);
  MPI_Type_commit(&block);
  MPI_Info_create(&info);
  MPI_Info_set(info, "romio_cb_write", "enable");
  MPI_File_open(MPI_COMM_WORLD, "cube", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
  MPI_File_set_view(file, 100, MPI_BYTE, block, "native", MPI_INFO_NULL);
  for (int step = 0; step < 3; step++) {
    MPI_File_write_all(file, data, 192, MPI_BYTE, MPI_STATUS_IGNORE);
  }
  MPI_File_close(&file);
  MPI_File_open(MPI_COMM_WORLD, "plain", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_iwrite_at(file, 4096 * rank, data, 4096, MPI_BYTE, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  // The ranks pass a baton, and the second computes while it holds it.
  if (rank) MPI_Recv(data, 1, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), usleep(400000);
  int own = open(rank ? "second" : "cube", O_WRONLY | O_CREAT, 0666);
  if (write(own, data, 77) < 0 || close(own)) return 1;
  if (!rank) MPI_Send(data, 1, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  return MPI_Finalize();
}
"""


def checkpoints(folder, *names, steps=12):
    folder.mkdir()
    return record_script(_CHECKPOINTS.format(*names or ("a", "b"), steps), folder)


def test_names_leave_no_mark_on_the_twin(tmp_path):
    recording = checkpoints(tmp_path / "classified", "zirconium", "warhead")
    text = twin_text(recording)
    assert not re.search("classified|zirconium|warhead|pytest|python|tmp", text)
    assert not {str(number) for number in recording.files.ids} & set(re.findall(r"\d+", text))
    # Two runs differ in their times, so the other names are given to the same one.
    renamed = checkpoints(tmp_path / "open", "b", "a")
    assert parse_workload(twin_text(renamed)).files == parse_workload(text).files


def test_other_names_give_the_same_twin(tmp_path):
    recording = checkpoints(tmp_path / "job")
    text = twin_text(recording)
    names = recording.files.names
    names[:] = ["/".join(part[::-1].swapcase() for part in name.split("/")) for name in names]
    vars(recording.files).pop("parents", None)
    vars(recording.files).pop("_mount_of", None)
    assert twin_text(recording) == text


def test_noise_in_sizes_does_not_lengthen_the_twin(tmp_path):
    short = twin_text(checkpoints(tmp_path / "short", steps=30))
    text = twin_text(recording := checkpoints(tmp_path / "long", steps=300))
    assert len(text) < 1.5 * len(short)
    twin = parse_workload(text)
    assert any("mean" in (entry.note or "") for entry in twin.fit)
    made = calls_made_by(twin, tmp_path)
    for way in ("read", "write"):
        wanted, got = ([size for _, size in transfers_of(one, way)] for one in (recording, made))
        assert len(got) == len(wanted)
        assert sum(got) == pytest.approx(sum(wanted), rel=1e-3)


def test_files_that_happen_to_stay_unread_are_written_like_the_others(tmp_path):
    script = """
import random
random.seed(1)
for number in range(150):
    open(str(number), "wb").write(bytes(random.randrange(5000, 6000)))
for number in sorted(random.sample(range(150), 100)):
    open(str(number), "rb").read()
"""
    assert twin_text(record_script(script, tmp_path)).count("write: ") == 1


def test_inputs_read_at_random_become_a_shuffle(tmp_path):
    for number in range(60):
        (path := tmp_path / "work" / str(number % 3) / str(number)).parent.mkdir(0o777, True, True)
        path.write_bytes(bytes(1000 + number))
    script = """
import glob, random
random.seed(1)
for epoch in range(20):
    for name in random.sample(sorted(glob.glob("*/*")), 60):
        open(name, "rb").read()
"""
    text = twin_text(record_script(script, tmp_path))
    assert "perm(" in text and len(text) < 4000
    made = calls_made_by(parse_workload(text), tmp_path)
    sizes = [size for _, size in transfers_of(made, "read") if size]
    assert sorted(sizes) == sorted([*range(1000, 1060)] * 20)


def test_views_hints_and_waits_of_mpi_are_kept(tmp_path):
    (tmp_path / "cube.c").write_text(_MPI)
    subprocess.run(["mpicc", "-w", "cube.c", "-o", "cube"], cwd=tmp_path, check=True)
    recording, _ = run_recorded(["mpiexec", "-n", "2", tmp_path / "cube"], tmp_path)
    twin = parse_workload(text := twin_text(recording))
    assert not twin.lacks
    assert all(word in text for word in ("gather: all", "nonblocking: true", "romio_cb_write"))
    made = calls_made_by(twin, tmp_path)
    for way in ("read", "write"):
        wanted = sorted(transfers_of(recording, way, layer="posix"))
        assert sorted(transfers_of(made, way, layer="posix")) == wanted
    first, second = (c for c in calls_of(made, "write", size=77) if not c.flags & Flag.BENEATH)
    assert (first.first_rank, second.first_rank) == (0, 1) and first.end < second.begin
    assert 0.3 < lower(twin).compute_seconds < recording.job.run_time


def test_what_is_left_out_is_listed_but_not_in_the_twin(tmp_path):
    (tmp_path / "kept").mkdir()
    script = (
        "open('kept/a', 'w').write('1'); open('b', 'w').write('22'); open('/etc/passwd').read()"
    )
    iotwin("record", "-o", "job", "--", sys.executable, "-I", "-c", script, cwd=tmp_path)
    done = iotwin("replicate", "job", "-o", "all.yaml", cwd=tmp_path)
    assert "/etc" in done.stdout + done.stderr
    iotwin("replicate", "job", "--only", "kept", "-o", "kept.yaml", cwd=tmp_path)
    for name, volume in (("all", 3), ("kept", 1)):
        assert "etc" not in (text := (tmp_path / f"{name}.yaml").read_text())
        assert lower(parse_workload(text)).totals["posix"].bytes_written == volume


@pytest.mark.parametrize("make", ["folder.mkdir(0o777, True, True)", "os.makedirs(folder, 511, 1)"])
def test_threads_that_race_for_directories_each_make_their_own(make, tmp_path):
    script = f"""
import os, pathlib, threading
from concurrent.futures import ThreadPoolExecutor
together = threading.Barrier(3)
def store(n):
    together.wait(20)
    folder = pathlib.Path("store", str(n // 6), str(n // 3 % 2))
    {make}
    (folder / str(n)).write_bytes(bytes(100))
with ThreadPoolExecutor(3) as pool:
    for step in range(4):
        list(pool.map(store, range(6 * step, 6 * step + 6)))
"""
    twin = parse_workload(text := twin_text(record_script(script, tmp_path)))
    assert text.count("mkdir") == text.count("parents: true") > 0
    assert not twin.lacks and not lower(twin).directories
    made = calls_made_by(twin, tmp_path)
    assert sum(not call.flags & Flag.FAILED for call in calls_of(made, "mkdir")) == 1 + 4 + 8
    assert len(transfers_of(made, "write")) == 24


def test_advice_on_reading_is_kept_or_listed(tmp_path):
    script = """
import os
for advice in (os.POSIX_FADV_RANDOM, os.POSIX_FADV_SEQUENTIAL, os.POSIX_FADV_DONTNEED):
    os.posix_fadvise(os.open(str(advice), os.O_RDWR | os.O_CREAT), 0, 0, advice)
"""
    twin = parse_workload(twin_text(record_script(script, tmp_path)))
    assert [(lack.kind, lack.requests) for lack in twin.lacks] == [("advice", 1)]
    advice = calls_of(calls_made_by(twin, tmp_path), "advise")
    assert [call.manner for call in advice] == ["random", "sequential"]


def test_a_twin_matches_a_job_that_seeks_and_syncs_its_directory(tmp_path):
    script = """
import mmap, os
file = os.open("a", os.O_RDWR | os.O_CREAT)
for n in range(20):
    os.lseek(file, 100 * n, 0), os.write(file, b"ab")
    os.fsync(folder := os.open(".", os.O_RDONLY)), os.close(folder)
os.lockf(file, os.F_LOCK, 0)
mmap.mmap(file, 0)
"""
    # Without -S an editable install makes Python examine the checkout, which `compare` counts.
    recording = run_recorded([sys.executable, "-I", "-S", "-c", script], tmp_path)[0]
    (tmp_path / "twin.yaml").write_text(text := twin_text(recording))
    assert "leaves out 1 call to take" in text
    answer = json.loads(iotwin("compare", "recording", "twin.yaml", "--json", cwd=tmp_path).stdout)
    assert answer["outcome"] == "match"
    # Nobody saw what went through the mapping.
    assert answer["storage"] == "unknown"
