"""What `doctor` finds out about a site."""

import json
import os
import socket
import subprocess

import pytest
from bed.fixtures import target_paths
from support import IOTWIN, darshan_runtime

from iotwin.features.doctor import site
from iotwin.features.doctor.anonymity import anonymous
from iotwin.features.doctor.check import Check
from iotwin.running.installed import DEMO_LOG
from iotwin.running.launcher import Launcher


def checks_of(directory):
    return {check.name: check for check in site.check_site(Launcher(), directory)}


def test_names_of_people_and_machines_are_taken_out(monkeypatch, tmp_path):
    (tmp_path / "nodes").write_text("cn0041.hpc.example.org\n")
    monkeypatch.setattr(socket, "gethostname", lambda: "login2")
    for name, value in {
        "USER": "ada",
        "PBS_JOBID": "1",
        "PBS_NODEFILE": tmp_path / "nodes",
    }.items():
        monkeypatch.setenv(name, str(value))
    said = (
        "cn[0041-0044], cn0007.hpc.example.org, login2, gpu7, 10.1.2.3: /home/bob/x /p/ada_1 adapt"
    )
    checks = [Check("mpi", False, said, said), Check("engine", True, "MPICH 8.1.28.15")]
    mpi, engine = anonymous(checks, Launcher("mpiexec -hosts gpu[6-7]"))
    assert mpi.detail == mpi.remedy == "HOST, " * 4 + "HOST: /home/USER/x /p/USER_1 adapt"
    assert engine == checks[1]


def test_ranks_that_stay_on_one_node_are_found_out(monkeypatch, tmp_path):
    monkeypatch.setattr(site, "allocated_node_count", lambda: 2)
    monkeypatch.setattr(Launcher, "check_nodes", lambda self, ranks: None)
    monkeypatch.setattr(site, "_darshan_runtime", lambda: None)
    checks = checks_of(tmp_path)
    assert checks["nodes"].required and "1 of the allocation's 2" in checks["nodes"].detail
    assert not any(check.ok for check in checks.values())


@pytest.mark.parametrize(
    ("log", "said"), [(None, "wrote no log"), (DEMO_LOG, "shows 0 of the 16,384 bytes")]
)
def test_a_darshan_that_misses_the_trial_is_found_out(monkeypatch, tmp_path, log, said):
    body = f'symlink("{log}", getenv("DARSHAN_LOGFILE"));' if log else ""
    code = "#include <stdlib.h>\n#include <unistd.h>\n"
    code += f"__attribute__((destructor)) static void end(void) {{ {body} }}"
    command = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libdarshan.so"]
    subprocess.run(command, input=code, text=True, check=True, timeout=60)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    check = checks_of(tmp_path)["darshan_runtime"]
    assert not check.ok and said in check.detail


@pytest.mark.slow
def test_darshan_must_log_the_trial(monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(darshan_runtime().parent))
    assert checks_of(tmp_path)["darshan_runtime"].ok
    monkeypatch.setenv("DARSHAN_DISABLE", "1")
    assert "wrote no log" in checks_of(tmp_path)["darshan_runtime"].detail
    assert not os.listdir(tmp_path)


@pytest.mark.cluster
def test_doctor_tries_every_node_of_an_allocation(tmp_path):
    command = ["salloc", "-Q", "-N3", IOTWIN, "doctor", "--json", "--dir", target_paths()[0]]
    said = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=200)
    checks = {check["name"]: check for check in json.loads(said)["checks"]}
    for name in ("nodes", "shared_directory"):
        assert checks[name]["ok"] and "each of 3 nodes" in checks[name]["detail"]
