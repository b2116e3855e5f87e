"""The commands that start ranks in each scheduler's allocation, from iotwin and from a kit."""

import json
import os
import re
import shutil
import socket
import subprocess

import pytest
from bed.stand_ins import Queue
from support import iotwin_json

from iotwin.features.kit.command import make_kit
from iotwin.running import launcher
from iotwin.running.launcher import Launcher, available_slots
from iotwin.running.results.kit import CONDITIONS, read_conditions
from iotwin.support.errors import InputError


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def open_mpi(tmp_path, monkeypatch):
    """What an engine of Open MPI says of itself. Its launchers print their arguments."""
    Queue.install(tmp_path / "bin", "flux")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    for name in ("mpiexec", "srun", "jsrun", "aprun"):
        program(tmp_path / "bin" / name, f'echo {name} "$@"')
    about = {"mpi": "Open MPI v5.0.8", "launcher": str(tmp_path / "bin" / "mpiexec")}
    monkeypatch.setattr(launcher, "describe_engine", lambda: about)
    return about


@pytest.fixture(params=["pbs", "lsf", "grid_engine", "flux"])
def allocation(request, tmp_path, monkeypatch):
    """Of the nodes a and b, with two slots each."""
    (listed := tmp_path / "listed").write_text("a\na\nb\nb\n")
    (queues := tmp_path / "queues").write_text("a 1 x@a UNDEFINED\na 1 y@a <NULL>\nb 2 x@b 0,0\n")
    variables = {
        "pbs": {"PBS_JOBID": "1.head", "PBS_NODEFILE": listed},
        "lsf": {"LSB_JOBID": 1, "LSB_MCPU_HOSTS": "a 2 b 2 ", "LSB_DJOB_HOSTFILE": listed},
        "grid_engine": {"SGE_JOB_SPOOL_DIR": "/spool", "JOB_ID": 1, "PE_HOSTFILE": queues},
        "flux": {"FLUX_URI": "local:///1", "STAND_IN_HOSTS": "a b", "SLURM_JOB_ID": 1},
    }
    for name, value in variables[request.param].items():
        monkeypatch.setenv(name, str(value))
    return request.param


def launch_in(allocation):
    on_both = "--host a:2,b:2 -n 4 --map-by ppr:2:node"
    return "flux run -n 4 --nodes=2" if allocation == "flux" else on_both


def test_an_allocation_is_not_taken_for_one_machine(open_mpi, allocation):
    two_each = Launcher(ranks_per_node=2)
    assert not two_each.is_local() and available_slots() == 4
    command = " ".join(two_each.words(4))
    assert command.endswith(launch_in(allocation)) and "btl" not in command
    assert " ".join(Launcher(None, 2, ("b",)).words(2)).count("host") == 1
    with pytest.raises(InputError, match="the allocation has 2"):
        two_each.check_nodes(5)


def kit_says(folder, about, *words, ranks=4, node_of="0, 0, 1, 1"):
    """Its launchers print their arguments, and answer the trial job with these nodes."""
    make_kit("burst", folder / "kit", ranks=ranks, ranks_per_node=2, params={"burst": "1k"})
    engine = program(folder / "engine", f"echo '{json.dumps(about)}'")
    launching = f"""case $* in
      *"engine layout"*) for last; do :; done; echo '{{"node_of": [{node_of}]}}' >"$last" ;;
      resource*) echo 3; echo 1 ;;
      *) printf '<%s>' "${{0##*/}}" "$@" ;;
    esac"""
    for name in ("flux", "mpiexec", "srun"):
        program(folder / "bin" / name, launching)
    command = [folder / "kit/run.sh", "--dir", folder, "--engine", engine, *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


def launched(said):
    return sorted(word for word in re.findall("<(.*?)>", said.partition("/engine>")[0]))


def oversubscribed(folder):
    return read_conditions(folder / "results" / CONDITIONS)["oversubscribed"]


@pytest.mark.parametrize(("ranks", "expected"), [(4, "false"), (5, "true")])
def test_a_kit_launches_as_iotwin_does(tmp_path, open_mpi, allocation, ranks, expected):
    node_of = ", ".join(str(rank // 2) for rank in range(ranks))
    said = kit_says(tmp_path, open_mpi, ranks=ranks, node_of=node_of)
    assert oversubscribed(tmp_path) == expected
    if ranks == 4:
        assert set(launch_in(allocation).split()) <= set(launched(said)) and "btl" not in said


@pytest.mark.parametrize(("cpus", "expected"), [("1(x2),2", "false"), ("1(x2),1", "true")])
def test_a_kit_counts_slurms_slots(tmp_path, open_mpi, monkeypatch, cpus, expected):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", cpus)
    kit_says(tmp_path, open_mpi)
    assert oversubscribed(tmp_path) == expected


@pytest.mark.parametrize(
    "command", ["mpiexec --tag '* b'", "srun --ntasks={ranks}", "srun -N2", "flux run --nodes=2"]
)
def test_a_kit_takes_a_launcher_as_iotwin_does(tmp_path, open_mpi, monkeypatch, command):
    monkeypatch.setenv("IOTWIN_LAUNCHER", command)
    assert launched(kit_says(tmp_path, open_mpi)) == sorted(Launcher(None, 2).words(4))


@pytest.mark.parametrize(
    ("launcher", "node_of", "complaint"),
    [
        ("srun", "0, 0, 0, 0", "used 1 with up to 4"),
        ("srun", "0, 0, 0, 1", "used 2 with up to 3"),
        ("srun", "0", "a job of 1 rank(s) instead of 4"),
        ("sh -c 'exec sleep 50'", "", "trial job within 10 minutes"),
        ("absent", "", "'absent' is not on the PATH"),
        ("srun 'a", "", "unmatched quote"),
    ],
)
def test_a_kit_refuses_a_wrong_launch(tmp_path, open_mpi, launcher, node_of, complaint):
    if "sleep" in launcher:
        program(tmp_path / "bin/timeout", f'shift 3; exec {shutil.which("timeout")} 0.1 "$@"')
    assert complaint in kit_says(tmp_path, open_mpi, "--launcher", launcher, node_of=node_of)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("command", "added"),
    [
        ("flux run", "--nodes=2 --requires=host:a,b"),
        ("jsrun", "-r 4"),
        ("aprun", "-N 4"),
        ("env A=1 srun", "--ntasks-per-node=4 --nodes=2 --nodelist=a,b"),
        ("mpiexec", "--map-by ppr:4:node"),
    ],
)
def test_each_launcher_gets_its_own_options(open_mpi, command, added):
    assert " ".join(Launcher(command, 4, ("a", "b")).words(8)) == f"{command} -n 8 {added}"


def test_the_node_that_only_runs_the_script_is_not_counted(monkeypatch):
    hosts = "batch1 1 a 42 b 42"
    for name, value in {
        "LSB_JOBID": "1",
        "CSM_ALLOCATION_ID": "1",
        "LSB_MCPU_HOSTS": hosts,
    }.items():
        monkeypatch.setenv(name, value)
    assert (launcher.allocated_node_count(), available_slots()) == (2, 84)


@pytest.mark.parametrize("is_inherited", [True, False])
def test_slurm_names_a_node_only_if_it_started_the_rank(tmp_path, monkeypatch, is_inherited):
    monkeypatch.setenv("SLURMD_NODENAME", "first")
    monkeypatch.setenv("SLURM_TASK_PID", str(2**23 if is_inherited else os.getpid()))
    iotwin_json(
        "run", "burst", "-n", 1, "--set", "burst=1k", "--dir", tmp_path, "-o", tmp_path / "r"
    )
    expected = socket.gethostname().partition(".")[0] if is_inherited else "first"
    assert json.loads((tmp_path / "r" / "manifest.json").read_text())["hosts"] == [expected]
