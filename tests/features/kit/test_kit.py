import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import FIXTURES, ROOT, iotwin, iotwin_json, workload

from iotwin.features.compare.command import compare
from iotwin.features.kit.command import make_kit
from iotwin.features.replicate.command import replicate
from iotwin.recording.readers.darshan import read_log
from iotwin.running.engine import describe_engine, engine_path
from iotwin.running.installed import DEMO_LOG
from iotwin.running.results.stored import read_results
from iotwin.support.errors import InputError

WORKLOAD = """iotwin: 1
description: A remark for the reader.
ranks: 2
params: {gap: 0s, size: 8k}
files:
  input: {path: "in put/$(x) 'y'{i}", origin: prepared}
  out: {path: "-rf/deep/out", api: mpiio}
steps:
- {phase: read, open: "input[rank]", do: [read: 4k]}
- {phase: write, open: out, do: [write: {bytes: size, start: rank*size, collective: true}]}
- compute: gap
"""


def new_kit(folder, text=WORKLOAD, **options):
    (folder / "project-osprey.yaml").write_text(text)
    make_kit(folder / "project-osprey.yaml", folder / "the kit", **options)
    return folder / "the kit"


def command(kit, *words):
    storage, results = kit.with_name("some storage"), kit.with_name("results")
    return [kit / "run.sh", "--dir", storage, "-o", results, "--engine", engine_path(), *words]


def run(kit, *words, status=0):
    done = subprocess.run(command(kit, *words), capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.skipif(not describe_engine()["pnetcdf"], reason="the engine lacks PnetCDF")
def test_a_kit_asks_for_its_library_and_counts_its_layer(tmp_path):
    steps = "define: {name: d, shape: [2, 8]}, write: {name: d, start: [rank, 0], count: [1, 8]}"
    files = "{f: {path: f.nc, api: pnetcdf}}"
    text = f"{{iotwin: 1, ranks: 2, files: {files}, steps: [{{open: f, do: [{steps}]}}]}}"
    kit = new_kit(tmp_path, text)
    assert 'IOTWIN_LIBRARIES "pnetcdf"' in (kit / "CMakeLists.txt").read_text()
    assert "with its PnetCDF" in (kit / "README.txt").read_text()
    run(kit)
    assert read_results(tmp_path / "results").manifest.repeats[0].totals["pnetcdf"].writes == 2
    assert compare(kit / "workload.yaml", tmp_path / "results").outcome == "match"


def test_files_that_the_plan_does_not_list_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("iotwin.plan.walk.FEW_ITERATIONS", 0)
    text = r"""{iotwin: 1, ranks: 1, files: {f: {path: 'a+^[$\.{i}'}},
      steps: [{for: {k: 12}, alike: true, open: 'f[k]', do: [write: 1]}]}"""
    kit = new_kit(tmp_path, text)
    assert (kit / "plan/files.list").read_bytes().count(b"\0") == 2
    run(kit)
    assert not any((tmp_path / "some storage").iterdir())


def test_results_come_back_and_nothing_is_left(tmp_path):
    kit = new_kit(tmp_path, ranks=3, params={"size": "16k"})
    run(kit, "--repeat", "2")
    assert not any((tmp_path / "some storage").iterdir())
    results = read_results(tmp_path / "results")
    written = [repeat.totals["mpiio"].bytes_written for repeat in results.manifest.repeats]
    assert written == [3 * 16384] * 2 and not results.manifest.warnings
    assert compare(kit / "workload.yaml", tmp_path / "results").outcome == "match"
    assert "already exists" in run(kit, status=2).stderr


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_openmps_threads_are_not_taken_for_the_cores(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    run(new_kit(tmp_path))
    assert not read_results(tmp_path / "results").manifest.oversubscribed


def test_a_kit_names_nothing_of_this_machine(tmp_path):
    kit = new_kit(tmp_path)
    contents = b"".join(path.read_bytes() for path in kit.rglob("*") if path.is_file())
    for private in ("osprey", tmp_path, ROOT, sys.prefix):
        assert str(private).encode() not in contents
    disclosed = (kit / "DISCLOSURE.txt").read_text()
    assert "A remark for the reader." in disclosed and "-rf/deep/out" in disclosed
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=kit, check=True)


def test_the_kit_of_a_twin_names_nothing_of_the_original(tmp_path):
    make_kit(replicate([DEMO_LOG]).workload, tmp_path / "kit")
    contents = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    ids = [key for key, name in read_log(DEMO_LOG).names.items() if name.startswith("/")]
    for private in ("simulation", "/tmp/demo", "demo.darshan", "history.", "input.dat", *ids):
        assert str(private).encode() not in contents
    assert not any(key.to_bytes(8, "little") in contents for key in ids)


def test_a_changed_kit_is_reported(tmp_path):
    kit = new_kit(tmp_path)
    with (kit / "engine" / "main.cpp").open("a") as source:
        source.write("// faster\n")
    run(kit)
    assert "checksums" in read_results(tmp_path / "results").manifest.warnings[0]


@pytest.mark.parametrize(
    "words",
    [
        ["--repeat", "0"],
        ["--time-scale", "fast"],
        ["--nonsense", "1"],
        ["--repeat"],
        ["--dir", "s3://b"],
    ],
)
def test_bad_options_are_refused_before_any_io(tmp_path, words):
    assert words[0] in run(new_kit(tmp_path), *words, status=2).stderr
    assert not (tmp_path / "results").exists()


def test_too_little_space_is_refused(tmp_path):
    kit = new_kit(
        tmp_path,
        WORKLOAD.replace("bytes: size,", "bytes: size, transfer: 1m,"),
        params={"size": "1p"},
    )
    assert "KiB free" in run(kit, status=2).stderr


def test_an_interrupted_run_cleans_up_and_is_incomplete(tmp_path):
    kit = new_kit(tmp_path, params={"gap": "100s"})
    with subprocess.Popen(
        command(kit), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as job:
        deadline = time.monotonic() + 60
        while not any(tmp_path.glob("some storage/*/-rf/deep/out")) and time.monotonic() < deadline:
            time.sleep(0.05)
        job.send_signal(signal.SIGTERM)
        assert job.wait(30) == 1
    assert not any((tmp_path / "some storage").iterdir())
    assert not read_results(tmp_path / "results").is_complete


@pytest.mark.parametrize(
    "change, complaint",
    [
        (("origin: prepared", "origin: external"), "osprey.yaml:6: 'input' needs files"),
        (("origin: prepared", "origin: prepared, root: ' x'"), "cannot name the root"),
        (("rank*size", "seat*size"), "--ranks-per-node"),
        (("rank*size", "rnak*size"), "osprey.yaml:10: unknown name"),
    ],
)
def test_what_a_kit_cannot_honour_is_refused(tmp_path, change, complaint):
    with pytest.raises(InputError, match=complaint):
        new_kit(tmp_path, WORKLOAD.replace(*change))
    assert not (tmp_path / "the kit").exists()


def test_stored_results_still_load():
    results = read_results(FIXTURES / "kit-results-v1")
    assert results.is_complete and not results.manifest.warnings
    assert results.rows["bytes_written"].sum() == 16384


@pytest.mark.parametrize(
    "name, content, complaint",
    [
        ("kit.json", json.dumps({"version": 2}), "kit format 2 is newer"),
        ("kit.json", "[", "is damaged"),
        ("conditions.txt", "repeats=many", "conditions.txt"),
        ("run1/facts.0", "", "records of some ranks are missing"),
        ("run1/complete.json", "[1]", "is damaged"),
        ("conditions.txt", "repeats=1\n", "is cut short"),
    ],
)
def test_damaged_results_are_refused(tmp_path, name, content, complaint):
    results = Path(shutil.copytree(FIXTURES / "kit-results-v1", tmp_path / "results"))
    (results / name).write_text(content)
    with pytest.raises(InputError, match=complaint):
        read_results(results)


def cuts_of(path):
    """At every record's boundary or line's end, and just beside it. None removes the file."""
    data = path.read_bytes()
    step = {"rows": 208, "facts": 48, "status": 256}.get(path.stem)
    lines = [at + 1 for at, byte in enumerate(data.rstrip()) if byte == 10]
    ends = [*range(0, len(data), step)] if step else [0, *lines[-2:]]
    return [None, *(data[:end] for end in [*ends[:2], *ends[2:][-3:], ends[-1] - 2])]


@pytest.mark.parametrize("age", ["present", "released"])
def test_no_cut_or_missing_file_passes_for_whole(tmp_path, age):
    results = tmp_path / "results"
    if age == "present":
        run(new_kit(tmp_path, WORKLOAD + "- {phase: idle, compute: 1us}\n"))
    else:
        shutil.copytree(FIXTURES / "kit-results-v1", results)
    assert read_results(results).is_complete
    for path in [path for path in results.rglob("*") if path.is_file()]:
        if (age, path.name) == ("released", "workload.yaml"):
            continue
        whole = path.read_bytes()
        zeroed = [whole[:-48] + bytes(48)] * (age == "present" and path.stem in ("rows", "facts"))
        for content in [*cuts_of(path), *zeroed]:
            path.unlink() if content is None else path.write_bytes(content)
            with suppress(InputError):
                assert not read_results(results).is_complete, (path.name, content)
        path.write_bytes(whole)


def test_results_tell_the_nodes_that_the_ranks_had(tmp_path):
    results = Path(shutil.copytree(FIXTURES / "kit-results-v1", tmp_path / "results"))
    kit = json.loads((results / "kit.json").read_text())
    (results / "kit.json").write_text(json.dumps(kit | {"ranks_per_node": 1}))
    manifest = read_results(results).manifest
    assert manifest.node_of == [0, 0]
    assert manifest.warnings == [
        "The kit was made for 2 nodes with up to 1 rank on each, but ran on 1 with up to 2."
    ]


def test_a_kit_for_two_nodes_is_refused_on_one(tmp_path):
    kit = new_kit(tmp_path, ranks_per_node=1)
    assert "this is one machine" in run(kit, status=2).stderr
    said = run(kit, "--launcher", describe_engine()["launcher"], status=2).stderr
    assert "needs 2 node(s)" in said
    assert not (tmp_path / "results").exists() and not any((tmp_path / "some storage").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    "full, options", [("out", "size=4k"), ("out", "size=20k"), ("some storage", "nr_inodes=5")]
)
def test_a_full_disk_is_named(tmp_path, full, options):
    kit = new_kit(tmp_path)
    (tmp_path / full).mkdir()
    mounting = ["unshare", "-rm", "sh", "-c"]
    mount = f"mount -t tmpfs -o {options} none '{full}'"
    if subprocess.run([*mounting, mount], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("no tmpfs can be mounted")
    script = f'{mount} && ! "$@" && ls -A "some storage"'
    done = subprocess.run(
        [*mounting, script, "sh", *command(kit, "-o", "out/results")],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0 and "iotwin-kit" not in done.stdout
    assert f"run.sh: the disk that holds {tmp_path / full}" in done.stderr


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_kit_builds_and_runs_without_python(tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for folder in (Path(sys.prefix) / "bin", *map(Path, os.get_exec_path())):
        for program in folder.iterdir() if folder.is_dir() else ():
            is_python = program.name.startswith(("python", "pypy", "iotwin"))
            if not is_python and not os.path.lexists(tools / program.name):
                (tools / program.name).symlink_to(program)
    (tmp_path / "job.yaml").write_text(WORKLOAD)
    iotwin("kit", tmp_path / "job.yaml", "-o", tmp_path / "kit")
    environment = {name: text for name, text in os.environ.items() if name.startswith("CMAKE_")}
    # The installation has already built these sources with optimisation, which takes twice as long.
    environment |= {"PATH": str(tools), "CMAKE_BUILD_TYPE": "None"}
    script = """
        if command -v python || command -v python3; then exit 1; fi
        sha256sum --quiet -c SHA256SUMS
        cmake -S . -B build
        cmake --build build -j 2
        ./run.sh --dir ../storage -o ../results
    """
    subprocess.run(["/bin/sh", "-ec", script], cwd=tmp_path / "kit", env=environment, check=True)
    assert iotwin_json("report", tmp_path / "results")["totals"]["mpiio"]["bytes_written"] == 16384


@pytest.mark.cluster
@pytest.mark.parametrize("words", [[], ["--launcher", "srun --mpi=pmi2"]])
def test_the_batch_script_runs_on_two_nodes(tmp_path, words):
    kit = new_kit(tmp_path, WORKLOAD.replace("rank*size", "seat*size"), ranks=4, ranks_per_node=2)
    submit = ["sbatch", "--wait", "job.slurm", *command(kit, *words)[1:]]
    done = subprocess.run(submit, cwd=kit, timeout=200)
    assert done.returncode == 0, next(kit.glob("slurm-*.out")).read_text()
    results = read_results(tmp_path / "results")
    assert results.is_complete and len(set(results.manifest.hosts)) == 2


def test_a_twin_is_not_packed_for_other_ranks(tmp_path):
    twin = workload("ranks: 4\nfit: [{quantity: gaps, basis: observed}]\nsteps: [{barrier: all}]")
    with pytest.raises(InputError, match="twin of 4 ranks"):
        make_kit(twin, tmp_path / "kit", ranks=2)
