"""Calling a site's own programs, such as sbatch and lfs."""

import subprocess
from collections.abc import Mapping, Sequence

from iotwin.support.errors import RunError

_SECONDS = 120


def run_tool(command: Sequence[str], environment: Mapping[str, str] | None = None) -> str:
    """Its standard output. A failure carries the end of what it said."""
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except OSError as error:
        raise RunError(f"cannot be started: {error.strerror}", place=command[0]) from None
    except subprocess.TimeoutExpired:
        raise RunError(f"gave no answer in {_SECONDS} s", place=command[0]) from None
    if done.returncode != 0:
        said = " ".join((done.stderr or done.stdout).split())[-400:]
        cause = said.replace(f"{command[0]}: ", "") or f"ended with status {done.returncode}"
        raise RunError(cause, place=command[0])
    return done.stdout
