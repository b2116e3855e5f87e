"""Recording small programs, and looking at their calls."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from iotwin.features.record.command import record_environment
from iotwin.recording.calls import MANNERS, VERBS
from iotwin.recording.reading import read_recording
from iotwin.workload.backends import APIS

PROGRAMS = Path(__file__).parent / "features" / "record" / "programs"


def run_recorded(command, folder, status=0, prefix=()):
    """Runs it in `folder`/work. Returns the Recording of what lies there, and the output."""
    (work := folder / "work").mkdir(exist_ok=True)
    variables = record_environment(folder / "recording", os.environ)
    done = subprocess.run(
        [*prefix, "env", *map("=".join, variables.items()), *command],
        cwd=work,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    return read_recording(folder / "recording", only=[work]), done.stdout + done.stderr


def record_script(script, folder, status=0):
    return run_recorded([sys.executable, "-I", "-c", script], folder, status)[0]


def calls_of(recording, *verbs, **wanted):
    """Rows as objects, with words for numbers and `name` for the file's last part."""
    rows, found = recording.calls.rows, []
    for values in rows.tolist():
        row = dict(zip(rows.dtype.names, values, strict=True))
        row |= {"verb": VERBS[row["verb"]], "manner": MANNERS[row["manner"]]}
        row["layer"] = APIS[row["layer"]]
        row["name"] = Path(recording.files.names[row["file"]]).name if row["file"] >= 0 else ""
        if (not verbs or row["verb"] in verbs) and wanted.items() <= row.items():
            found.append(SimpleNamespace(**row))
    return found


def transfers_of(recording, *verbs, **wanted):
    """The offset and size of each single call."""
    return [
        (row.start + n * (row.size if row.stride < 0 else row.stride), row.size)
        for row in calls_of(recording, *verbs, **wanted)
        for n in range(row.count)
    ]
