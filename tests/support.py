"""What tests share: the command line, the public data and the peer tools."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from iotwin.workload.file import parse_workload

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
FIXTURES = ROOT / "tests" / "fixtures"
IOTWIN = Path(sys.executable).with_name("iotwin")
SHARED_DATA = Path(os.environ.get("IOTWIN_TEST_DATA", ROOT.parent / "shared" / "data"))


def shared(relative):
    """A path in the public test data; skips the test without it."""
    if not (SHARED_DATA / relative).exists():
        pytest.skip(f"the public data set {relative} is absent; IOTWIN_TEST_DATA names its folder")
    return SHARED_DATA / relative


def peer(program):
    """A tool from PATH, or from IOTWIN_PEERS/bin; skips the test without it."""
    extra = Path(os.environ.get("IOTWIN_PEERS", "/nonexistent"), "bin")
    found = shutil.which(program, path=f"{extra}{os.pathsep}{os.environ['PATH']}")
    return found or pytest.skip(f"{program} is neither on PATH nor in IOTWIN_PEERS/bin")


def darshan_runtime():
    """libdarshan.so, built for the engine's MPI; skips the test without it."""
    library = Path(os.environ.get("IOTWIN_PEERS", "/nonexistent"), "lib", "libdarshan.so")
    return library if library.exists() else pytest.skip("no lib/libdarshan.so in IOTWIN_PEERS")


def iotwin(*arguments, status=0, **options):
    """Runs the real command, and checks its exit status."""
    done = subprocess.run(
        [IOTWIN, *map(str, arguments)], capture_output=True, text=True, timeout=280, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def iotwin_json(*arguments, **options):
    return json.loads(iotwin(*arguments, "--json", **options).stdout)


def workload(text):
    """A Workload from YAML without its header, which keeps line numbers as they are typed."""
    return parse_workload(text + "\niotwin: 1\n", "test.yaml")
