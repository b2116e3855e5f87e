"""A suite run by iotwin, and through its kit."""

import subprocess

import pytest
from bed.host import call, wait_until
from support import iotwin, iotwin_json

from iotwin.features.kit.command import make_suite_kit
from iotwin.features.study.command import site_from
from iotwin.features.suite.command import check_suite, run_suite
from iotwin.running.engine import engine_path
from iotwin.running.studies.status import jobs_by_run
from iotwin.running.studies.store import open_study
from iotwin.running.suites.results import read_suite_results
from iotwin.support.errors import InputError, RunError

WORKLOAD = """iotwin: 1
ranks: 1
params: {gap: 0s}
files: {out: {path: "deep/out{i}", root: fast}}
steps:
- {phase: write, open: "out[rank]", do: [write: 8k]}
- compute: gap
"""
SUITE = """suite: 1
name: Bid
repeats: 2
rules: {durable: true}
workloads:
- {name: climate, workload: osprey.yaml, vary: {stripes: [default, 4]}}
- {name: probe, workload: burst, params: {burst: 4k}, ranks_per_node: 1, nodes: 1, repeats: 1}
"""


def write_suite(folder, text=SUITE):
    (folder / "osprey.yaml").write_text(WORKLOAD)
    (folder / "suite.yaml").write_text(text)
    return folder / "suite.yaml"


def kit_command(folder, *words):
    places = ["--dir", folder / "disk", "-o", folder / "results", "--engine", engine_path()]
    return [folder / "kit" / "run.sh", *places, "--label", "A", *words]


def run_kit(folder, *words, status=0):
    done = subprocess.run(kit_command(folder, *words), capture_output=True, text=True, timeout=200)
    assert done.returncode == status, done.stderr
    return done


def assert_whole(folder):
    results = read_suite_results(folder / "results")
    settings = [setting for entry in results.entries for setting in entry.settings]
    assert results.is_whole and results.label == "A"
    assert [(len(one.repeats), one.broken) for one in settings] == [
        (2, []),
        (0, ["complete: skipped by --skip-striping."]),
        (1, []),
    ]
    assert settings[0].results.manifest.file_systems["fast"].path == str(folder / "flash")
    assert settings[0].results.rows["sync_seconds"].sum() > 0
    assert not [*(folder / "disk").iterdir(), *(folder / "flash").iterdir()]


def test_a_suite_is_interrupted_and_goes_on(tmp_path):
    suite, results = write_suite(tmp_path), tmp_path / "results"
    site = site_from(tmp_path / "disk").model_copy(update={"roots": {"fast": tmp_path / "flash"}})
    with pytest.raises(InputError, match="--skip-striping"):
        check_suite(suite, site)
    checked = check_suite(suite, site, skip_striping=True)

    def interrupt(stage, done, expected):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(RunError, match="the same command continues"):
        run_suite(checked, results, "A", progress=interrupt)
    # The first round has each entry once.
    partial = read_suite_results(results)
    assert [len(entry.settings[0].repeats) for entry in partial.entries] == [1, 1]
    assert not partial.is_whole and partial.entries[0].settings[0].verdict == "invalid"
    with pytest.raises(InputError, match="the label 'A', not 'B'"):
        run_suite(checked, results, "B")
    run_suite(checked, results, "A")
    assert_whole(tmp_path)
    assert (
        read_suite_results(results).entries[1].settings[0].repeats
        == partial.entries[1].settings[0].repeats
    )

    (tmp_path / "osprey.yaml").write_text(WORKLOAD.replace("8k", "4k"))
    with pytest.raises(InputError, match="a Workload has changed"):
        run_suite(check_suite(suite, site, skip_striping=True), results, "A")


def test_a_suites_kit_goes_on_after_a_kill(tmp_path):
    suite = make_suite_kit(write_suite(tmp_path), tmp_path / "kit")
    files = [path for path in (tmp_path / "kit").rglob("*") if path.is_file()]
    assert not any(b"osprey" in path.read_bytes() for path in files)
    assert "cannot be striped" in run_kit(tmp_path, status=2).stderr
    assert "no file has the root 'fats'" in run_kit(tmp_path, "--dir=fats=x", status=2).stderr
    assert not (tmp_path / "results").exists()
    words = ["--skip-striping", "--dir", f"fast={tmp_path / 'flash'}"]
    run_kit(tmp_path, *words)

    # As a kill leaves a repeat.
    repeat, left = tmp_path / "results/repeats/2-1", tmp_path / "flash/iotwin-kit-12345678"
    (repeat / "run1/complete.json").unlink()
    (repeat / "made.list").write_text(f"{left}\n")
    (left / "deep").mkdir(parents=True)
    (left / "deep/out0").touch()
    assert read_suite_results(tmp_path / "results").missing == 1
    assert "other options" in run_kit(tmp_path, "--skip-striping", status=2).stderr
    assert "(1 of 1)" in run_kit(tmp_path, *words).stdout.splitlines()[0]
    assert_whole(tmp_path)
    assert read_suite_results(tmp_path / "results").suite.digest == suite.digest


CACHED = """suite: 1
name: Bid
repeats: 1
workloads:
- {name: loose, workload: ior, params: {block: 1MiB}, nodes: 1}
- {name: strict, workload: ior, params: {block: 1MiB}, nodes: 1, rules: {durable: true}}
"""


@pytest.mark.parametrize("route", ["kit", pytest.param("suite run", marks=pytest.mark.slow)])
def test_only_a_durable_entry_gets_past_the_cache(tmp_path, route):
    suite = write_suite(tmp_path, CACHED)
    if route == "kit":
        make_suite_kit(suite, tmp_path / "kit")
        run_kit(tmp_path)
    else:
        run_suite(check_suite(suite, site_from(tmp_path / "disk")), tmp_path / "results", "A")
    loose, strict = (e.settings[0] for e in read_suite_results(tmp_path / "results").entries)
    assert [rule.partition(":")[0] for rule in loose.broken] == ["uncached"] * 2
    assert (loose.verdict, strict.verdict) == ("invalid", "valid")


ON_NODES = """suite: 1
name: Bid
repeats: 2
workloads: [{name: climate, workload: osprey.yaml, params: {gap: 0.5s}, vary: {nodes: [1, 2]}}]
"""


def assert_on_nodes(folder):
    (entry,) = read_suite_results(folder / "results").entries
    found = [
        (one.broken, len(one.repeats), len(one.results.manifest.hosts)) for one in entry.settings
    ]
    assert found == [([], 2, 1), ([], 2, 2)]
    assert not any((folder / "disk").iterdir())


@pytest.mark.cluster
def test_submitted_rounds_are_cancelled_and_resumed(tmp_path):
    command = ["suite", "run", write_suite(tmp_path, ON_NODES), "--dir", tmp_path / "disk"]
    command += ["-o", tmp_path / "results", "--label", "A", "--slurm"]
    iotwin(*command, "--no-wait")
    study = open_study(tmp_path / "results/study")
    wait_until(study.run(1).finished, "a repeat")
    call("scancel", f"--name={study.job_name}")
    wait_until(lambda: not jobs_by_run(study), "the jobs' end")
    assert not read_suite_results(tmp_path / "results").is_whole
    assert iotwin_json(*command, "--time", "10min")["whole"]
    assert open_study(study.directory).site.slurm.time is not None
    assert_on_nodes(tmp_path)


@pytest.mark.cluster
def test_a_suites_batch_script_gives_each_setting_its_nodes(tmp_path):
    make_suite_kit(write_suite(tmp_path, ON_NODES), tmp_path / "kit")
    words = kit_command(tmp_path, "--launcher", "srun --mpi=pmi2")[1:]
    done = subprocess.run(
        ["sbatch", "--wait", "job.slurm", *words], cwd=tmp_path / "kit", timeout=200
    )
    assert done.returncode == 0, next(tmp_path.glob("kit/slurm-*.out")).read_text()
    assert_on_nodes(tmp_path)


def test_a_kit_takes_any_line_as_its_label_and_spares_a_strangers_file(tmp_path):
    name = "Bid \U0001f469\u200d\U0001f4bb"
    text = SUITE.partition("- {name: climate")[0].replace("Bid", name) + SUITE.splitlines()[-1]
    assert make_suite_kit(write_suite(tmp_path, text), tmp_path / "kit").name == name
    for label in (" ", "A\rskip_striping=true"):
        assert "--label must" in run_kit(tmp_path, "--label", label, status=2).stderr
    (tmp_path / "results").mkdir()
    (notes := tmp_path / "results/suite.txt").write_text("my notes")
    run_kit(tmp_path, status=2)
    assert notes.read_text() == "my notes"
    notes.unlink()
    run_kit(tmp_path, "--label", label := f"{name}\u00a0nfs://a $(b)")
    assert read_suite_results(tmp_path / "results").label == label
