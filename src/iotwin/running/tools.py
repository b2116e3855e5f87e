"""Calling a site's own programs, such as those of its scheduler and its file system."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from iotwin.support.errors import RunError

_SECONDS = 120


def run_tool(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    *,
    cwd: Path | None = None,
    stdin: str = "",
    harmless: str | None = None,
) -> str:
    """Its standard output. A failure carries the end of what it said, unless every line of its
    complaint has the pattern `harmless`."""
    try:
        done = subprocess.run(
            command,
            env=environment,
            cwd=cwd,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except OSError as error:
        raise RunError(f"cannot be started: {error.strerror}", place=command[0]) from None
    except subprocess.TimeoutExpired:
        raise RunError(f"gave no answer in {_SECONDS} s", place=command[0]) from None
    lines = (done.stderr or done.stdout).strip().splitlines()
    is_excused = harmless and lines and all(re.search(harmless, line) for line in lines)
    if done.returncode != 0 and not is_excused:
        said = " ".join((done.stderr or done.stdout).split())[-400:]
        cause = said.replace(f"{command[0]}: ", "") or f"ended with status {done.returncode}"
        raise RunError(cause, place=command[0])
    return done.stdout
