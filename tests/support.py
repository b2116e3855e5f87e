"""What tests share: the command line, the public data and the peer tools."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from importlib.metadata import entry_points
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import pytest

from iotwin.workload.file import parse_workload

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
FIXTURES = ROOT / "tests" / "fixtures"
IOTWIN = Path(sys.executable).with_name("iotwin")
SHARED_DATA = Path(os.environ.get("IOTWIN_TEST_DATA", ROOT.parent / "shared" / "data"))
PEERS = Path(os.environ.get("IOTWIN_PEERS", "/nonexistent"))


def shared(relative):
    """A path in the public test data; skips the test without it."""
    if not (SHARED_DATA / relative).exists():
        pytest.skip(f"the public data set {relative} is absent; IOTWIN_TEST_DATA names its folder")
    return SHARED_DATA / relative


def find_peer(program):
    return shutil.which(program, path=f"{PEERS / 'bin'}{os.pathsep}{os.environ['PATH']}")


def peer(program):
    """A tool from PATH, or from IOTWIN_PEERS/bin; skips the test without it."""
    found = find_peer(program)
    return found or pytest.skip(f"{program} is neither on PATH nor in IOTWIN_PEERS/bin")


def darshan_runtime():
    """libdarshan.so, built for the engine's MPI; skips the test without it."""
    library = PEERS / "lib" / "libdarshan.so"
    return library if library.exists() else pytest.skip("no lib/libdarshan.so in IOTWIN_PEERS")


def iotwin(*arguments, status=0, **options):
    """Runs the real command, and checks its exit status."""
    done = subprocess.run(
        [IOTWIN, *map(str, arguments)], capture_output=True, text=True, timeout=280, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def in_process(*arguments, cwd="."):
    """Like `iotwin`, without the second that a start takes, and without a check of the status."""
    (command,) = entry_points(group="console_scripts", name="iotwin")
    words, output, errors, status = ["iotwin", *map(str, arguments)], StringIO(), StringIO(), 0
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    try:
        with (
            chdir(cwd),
            patch.object(sys, "argv", words),
            redirect_stdout(output),
            redirect_stderr(errors),
        ):
            command.load()()
    except SystemExit as end:
        status = end.code or 0
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return subprocess.CompletedProcess(words, status, output.getvalue(), errors.getvalue())


def refusal_of(*arguments, cwd="."):
    """What a command says as it refuses its input."""
    done = in_process(*arguments, cwd=cwd)
    assert done.returncode == 2, done.stderr
    return done.stderr


def iotwin_json(*arguments, **options):
    return json.loads(iotwin(*arguments, "--json", **options).stdout)


def workload(text):
    """A Workload from YAML without its header, which keeps line numbers as they are typed."""
    return parse_workload(text + "\niotwin: 1\n", "test.yaml")
