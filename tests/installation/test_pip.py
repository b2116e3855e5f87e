"""Installs the committed state of the checkout as users do. Needs PyPI, git and a compiler.

IOTWIN_TEST_OPENMPI names the prefix of an Open MPI.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]


class Venv:
    """A new environment that sees only the system's programs and those in `folders`."""

    def __init__(self, place, *folders, **variables):
        self.place = place
        self.bin = place / "venv" / "bin"
        path = os.pathsep.join(map(str, [*folders, "/usr/bin", "/bin"]))
        kept = (
            "PIP_",
            "HOME",
            "SSL_",
            "REQUESTS_",
            "CURL_",
            "HTTP",
            "http",
            "NO_PROXY",
            "no_proxy",
        )
        self.environment = {k: v for k, v in os.environ.items() if k.startswith(kept)}
        self.environment |= {"PATH": path, "CMAKE_BUILD_PARALLEL_LEVEL": "2", **variables}
        if not folders and shutil.which("mpicc", path=path):
            pytest.skip("the system has an MPI of its own")
        subprocess.run([sys.executable, "-m", "venv", place / "venv"], check=True)

    def run(self, program, *words):
        done = subprocess.run(
            [self.bin / program, *words],
            env=self.environment,
            cwd=self.place,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def install(self, requirement):
        self.run("pip", "install", "--no-compile", requirement)

    def checks(self):
        """What `doctor` says, once the demo has run."""
        assert self.run("iotwin", "demo").endswith("iotwin-demo/report.html\n")
        answer = json.loads(self.run("iotwin", "doctor", "--json"))
        return {check["name"]: check for check in answer["checks"]}


def test_a_wheel_built_from_the_sdist_needs_no_mpi(tmp_path):
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    builder = Venv(tmp_path / "builder")
    builder.install("build")
    builder.run("python", "-m", "build", "-o", tmp_path / "dist", tmp_path / "clone")
    shutil.rmtree(tmp_path / "clone")
    (wheel,) = (tmp_path / "dist").glob("iotwin-*-py3-none-*.whl")

    user = Venv(tmp_path / "user")
    user.install(wheel)
    checks = user.checks()
    assert str(user.bin / "mpiexec") in checks["mpi"]["detail"]
    assert checks["trace"]["ok"] and not checks["hdf5"]["ok"]
    user.run("iotwin", "kit", "iotwin-demo/twin.yaml", "-o", "kit")
    assert (user.place / "kit" / "engine" / "main.cpp").is_file()


def test_a_git_url_needs_no_mpi(tmp_path):
    user = Venv(tmp_path)
    user.install(f"git+file://{ROOT}")
    assert "MPICH" in user.checks()["engine"]["detail"]


def test_open_mpi_on_the_path_is_used_without_the_hdf5_of_another_mpi(tmp_path):
    prefix = Path(os.environ.get("IOTWIN_TEST_OPENMPI") or pytest.skip("no IOTWIN_TEST_OPENMPI"))
    user = Venv(tmp_path, prefix / "bin", HDF5_ROOT=sys.prefix)
    user.install(f"git+file://{ROOT}")
    checks = user.checks()
    assert "Open MPI" in checks["engine"]["detail"]
    assert "built without" in checks["hdf5"]["detail"]
    assert not (user.bin / "mpiexec").exists()
