import subprocess

import h5py
import polars as pl
import pytest
from support import IOTWIN
from workflow_support import moved, run, sizes_below

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.running.engine import describe_engine
from iotwin.running.results.stored import read_results
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError

needs_hdf5 = pytest.mark.skipif(not describe_engine()["hdf5"], reason="the engine has no HDF5")
APIS = ["posix", "mpiio", pytest.param("hdf5", marks=needs_hdf5)]
SIZE = {"size": 2500, "transfer": 1000}


def plan_of(name, ranks=None, node_of=None, **params):
    return lower(load_workload(name, ranks=ranks, params=params)[0], Binding(node_of=node_of))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("dl-training", SIZE | {"files": 7, "epochs": 2, "evict": True}, (35_000, 0)),
        ("producer-consumer", SIZE | {"files": 3}, (7500, 7500)),
        (
            "checkpoint-restart",
            SIZE | {"checkpoints": 2, "error_rate": 0, "final_restart": True, "writers": 2},
            (10_000, 10_000),
        ),
        (
            "app",
            {
                "read": "a:b",
                "inputs": "prepared",
                "read_size": 2501,
                "write_size": 3,
                "transfer": 999,
            },
            (5002, 3),
        ),
    ],
)
def test_each_preset_runs_over_each_interface(tmp_path, name, params, expected, api):
    results = run(name, tmp_path, ranks=2, params=params | {"api": api})
    assert moved(results) == expected
    assert list(results.manifest.repeats[0].totals) == [api]
    assert results.manifest.warnings == []


@needs_hdf5
def test_a_shared_hdf5_file_holds_one_whole_dataset(tmp_path):
    run("app", tmp_path, ranks=3, params={"api": "hdf5", "write_size": 10_001}, keep=True)
    with h5py.File(next(tmp_path.glob("scratch/*/output"))) as file:
        assert file["data"].shape == (10_001,) and file["data"][-64:].any()


def test_training_reads_an_existing_tree_once_an_epoch_and_changes_nothing(tmp_path):
    tree = tmp_path / "data {set}"
    for number in range(9):
        (tree / f"class{number % 2}").mkdir(parents=True, exist_ok=True)
        (tree / f"class{number % 2}" / f"{number}.jpg").write_bytes(b"x" * 2**number)
    before = {path: path.stat().st_mtime_ns for path in tree.rglob("*")}
    rows = run("dl-training", tmp_path, ranks=2, params={"dataset": tree}).rows.filter(
        phase="epoch"
    )
    # Sizes are powers of two, so a sum says which files were read.
    shares = rows.sort("instance", "rank")["bytes_read"].to_numpy().reshape(3, 2)
    assert all(first & second == 0 and first | second == 511 for first, second in shares)
    assert len({first for first, _ in shares}) > 1
    assert before == {path: path.stat().st_mtime_ns for path in tree.rglob("*")}


def history(results):
    rows = results.rows.filter(pl.col("phase").is_in(["checkpoint", "crash", "restart"]))
    return rows.filter(rank=0).sort("start").select("phase", "instance").rows()


def test_one_seed_gives_one_crash_sequence_and_no_torn_checkpoint_is_read(tmp_path):
    params = SIZE | {"checkpoints": 16, "error_rate": "40%", "writers": 2, "files_per_rank": 2}
    runs = [run("checkpoint-restart", tmp_path, ranks=2, seed=s, params=params) for s in (1, 1, 2)]
    assert history(runs[0]) == history(runs[1]) != history(runs[2])
    for results in runs[1:]:
        expected, latest = [], None
        for phase, number in (event for event in history(results) if event[0] != "restart"):
            latest = number if phase == "checkpoint" else latest
            expected.append((phase, number))
            expected += [("restart", latest)] * (phase == "crash" and latest is not None)
        assert history(results) == expected
        restarts = results.rows.filter(phase="restart")
        assert set(restarts["bytes_read"]) == {4 * 2500}
        assert (restarts["file_index"] // 4 == restarts["instance"]).all()


@pytest.mark.parametrize("rate", [0, 10, 50, 100])
def test_crashes_come_at_the_error_rate(rate):
    phases = plan_of("checkpoint-restart", size=2, checkpoints=10_000, error_rate=rate).phases
    crashes = phases["crash"].bytes_written if "crash" in phases else 0
    assert crashes == pytest.approx(100 * rate, abs=150 * (0 < rate < 100))


def test_staging_copies_complete_checkpoints_while_the_job_goes_on(tmp_path):
    params = SIZE | {"checkpoints": 8, "error_rate": 30, "stagers": 1, "interval": "30ms"}
    roots = {name: tmp_path / name for name in ("fast", "slow")}
    results = run(
        "checkpoint-restart", tmp_path, ranks=2, params=params, roots=roots, keep=True, time_scale=1
    )
    fast = sizes_below(roots["fast"])
    assert set(fast.values()) == {2500, 1250}
    assert sizes_below(roots["slow"]) == {f"staged/{n}": s for n, s in fast.items() if s == 2500}
    staging, writing = (results.rows.filter(phase=name) for name in ("stage-write", "checkpoint"))
    assert set(staging["rank"]) == {1} and staging["start"].min() < writing["start"].max()


@pytest.mark.parametrize("node_of", [[0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 2, 2, 1, 0]])
@pytest.mark.parametrize("placement", ["same-node", "other-node"])
def test_pairs_follow_the_real_nodes(placement, node_of):
    plan = plan_of("producer-consumer", len(node_of), node_of, placement=placement)
    teams = {team.name: team.selected.tolist() for team in plan.program.teams}
    # Pairs are numbered node by node.
    producers, consumers = (sorted(node_of[r] for r in teams[t]) for t in ("producer", "consumer"))
    assert {p == c for p, c in zip(producers, consumers, strict=True)} == {placement == "same-node"}


@pytest.mark.cluster
@pytest.mark.parametrize("placement", ["same-node", "other-node"])
@pytest.mark.parametrize("distribution", ["block", "cyclic"])
def test_producer_and_consumer_share_a_node_or_not_as_asked(tmp_path, placement, distribution):
    launcher = f"srun --mpi=pmi2 --distribution={distribution}"
    command = [
        "salloc",
        "-N2",
        "--ntasks-per-node=2",
        IOTWIN,
        "run",
        "producer-consumer",
        "--dir",
        tmp_path,
    ]
    command += ["--set", f"placement={placement}", "--set", "size=64k", "-o", tmp_path / "results"]
    subprocess.run([*command, "--launcher", launcher], check=True, timeout=120)
    rows = read_results(tmp_path / "results").rows
    pairs = rows.filter(phase="produce").join(rows.filter(phase="consume"), on="file_index")
    assert len(pairs) == 2 and rows["node"].n_unique() == 2
    assert set(pairs["node"] == pairs["node_right"]) == {placement == "same-node"}


def test_cmp2_grows_with_its_nodes():
    one, three = (plan_of("cmp2", nodes=nodes, size=600, iterations=1) for nodes in (1, 3))
    assert (one.ranks, three.ranks) == (8, 24)
    assert (one.totals["posix"].files, three.totals["posix"].files) == (8, 24)
    assert three.totals["posix"].bytes_written == 24 * 600
    assert not three.uncertain


@pytest.mark.parametrize(
    ("name", "ranks", "params", "cause"),
    [
        ("producer-consumer", 3, {}, "even number"),
        ("producer-consumer", 4, {"placement": "other-node"}, "two nodes"),
        ("producer-consumer", 4, {"placement": "same-node", "role": "producer"}, "role=both"),
        ("checkpoint-restart", 2, {"writers": 2, "stagers": 1}, "more writers"),
        ("checkpoint-restart", 2, {"stage_every": 2}, "needs 'stagers'"),
        ("dl-training", 2, {"dataset": "/nonexistent"}, "cannot scan"),
        ("dl-training", 2, {"dataset": ".", "size": 5}, "generated data set"),
        ("app", 2, {"write_dirs": "/scratch"}, "takes names"),
        ("app", 2, {"write_sharing": "some"}, "per-process"),
    ],
)
def test_what_cannot_be_honoured_is_refused(name, ranks, params, cause):
    with pytest.raises(InputError, match=cause):
        plan_of(name, ranks, **params)
