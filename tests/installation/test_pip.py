"""Installs the committed state of the checkout as users do. Needs PyPI, git and a compiler.

IOTWIN_TEST_OPENMPI names the prefix of an Open MPI. IOTWIN_TEST_TOOLS names a directory with the
prefixes python-3.11 to python-3.14, and gcc-8, which also has MPICH and HDF5 1.10.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT
from twins import public_path

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]


class Venv:
    """A new environment that sees only the system's programs and those in `folders`."""

    def __init__(self, place, *folders, python=sys.executable, **variables):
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
        subprocess.run([python, "-m", "venv", place / "venv"], check=True)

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


def tool(name):
    return Path(os.environ.get("IOTWIN_TEST_TOOLS") or pytest.skip("no IOTWIN_TEST_TOOLS"), name)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, with no MPI on the machine. It holds no code for one Python only."""
    place = tmp_path_factory.mktemp("wheel")
    subprocess.run(["git", "clone", "-q", ROOT, place / "clone"], check=True)
    builder = Venv(place / "builder")
    builder.install("build")
    builder.run("python", "-m", "build", "-o", place / "dist", place / "clone")
    shutil.rmtree(place / "clone")
    (built,) = (place / "dist").glob("iotwin-*-py3-none-*.whl")
    return built


@pytest.fixture(scope="module")
def user(wheel, tmp_path_factory):
    made = Venv(tmp_path_factory.mktemp("user"))
    made.install(wheel)
    return made


def test_a_wheel_built_from_the_sdist_needs_no_mpi(user):
    checks = user.checks()
    assert "/venv/bin/mpiexec" in checks["mpi"]["detail"]
    assert checks["trace"]["ok"] and not checks["hdf5"]["ok"]


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_a_public_log_becomes_a_twin_that_runs(wheel, tmp_path, version):
    log = public_path("mpi-io-test-x86_64-3.4.7")
    user = Venv(tmp_path, python=tool(f"python-{version}") / "bin" / "python")
    assert user.run("python", "-V").startswith(f"Python {version}.")
    user.install(wheel)
    user.run("iotwin", "replicate", log, "-o", "twin.yaml")
    user.run("iotwin", "run", "twin.yaml", "--dir", "scratch", "-o", "results")
    said = user.run("iotwin", "compare", log, "results")
    assert said.startswith("A and B match in their MPI-IO calls")
    shutil.rmtree(tmp_path / "venv")


def test_a_kit_builds_with_gcc_8_and_its_old_hdf5_takes_no_lock(user, tmp_path):
    prefix, kit = tool("gcc-8"), tmp_path / "kit"
    (tmp_path / "one.yaml").write_text(
        "{iotwin: 1, ranks: 1, files: {f: {path: f, api: hdf5}},"
        " steps: [{open: f, do: [define: {name: d, shape: [64]}]}]}"
    )
    user.run("iotwin", "kit", tmp_path / "one.yaml", "-o", kit)
    (compiler,) = prefix.glob("bin/*-conda-linux-gnu-gcc")
    environment = os.environ | {"CC": str(compiler), "CXX": f"{str(compiler)[:-2]}++"}
    environment |= {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "HDF5_ROOT": str(prefix)}

    def run(*command):
        done = subprocess.run(command, cwd=kit, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    assert "CXX compiler identification is GNU 8." in run("cmake", "-S", ".", "-B", "build")
    run("cmake", "--build", "build", "-j", "2")
    assert '"1.10.' in run("build/iotwin-engine", "about")
    (tmp_path / "refuse.c").write_text("int flock(int file, int how) { return -1; }")
    run(compiler, "-shared", "-fPIC", tmp_path / "refuse.c", "-o", tmp_path / "refuse.so")
    environment["LD_PRELOAD"] = str(tmp_path / "refuse.so")
    assert "Done." in run("./run.sh", "--dir", "disk")


def test_open_mpi_on_the_path_is_used_without_the_hdf5_of_another_mpi(tmp_path):
    prefix = Path(os.environ.get("IOTWIN_TEST_OPENMPI") or pytest.skip("no IOTWIN_TEST_OPENMPI"))
    user = Venv(tmp_path, prefix / "bin", HDF5_ROOT=sys.prefix)
    user.install(f"git+file://{ROOT}")
    checks = user.checks()
    assert "Open MPI" in checks["engine"]["detail"]
    assert "built without" in checks["hdf5"]["detail"]
    assert not (user.bin / "mpiexec").exists()
