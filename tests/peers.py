"""What Darshan, IOR, mdtest and MACSio did, stored so that the tests run without them.

Where the real tools are present the tests also use those, and IOTWIN_STORE_FIXTURES=1 then stores
anew what they did. See "Tests against other tools" in docs/extending.md.
"""

import gzip
import json
import os
import re
import struct
import zlib

from support import FIXTURES, PEERS, darshan_runtime, find_peer

from iotwin.features.record.command import record_environment
from iotwin.recording.readers.darshan import modules
from iotwin.recording.readers.darshan.container import check_container, inflate

STORED = FIXTURES / "peers"
# Logs that are tried only live, since they add little but size to their stored neighbours.
TOO_LARGE = {"view-hinted-dxt", "mdtest-unreduced", "macsio-mif-unreduced", "macsio-sif-unreduced"}
IS_STORING = bool(os.environ.get("IOTWIN_STORE_FIXTURES"))
# Where a test's log comes from. Today's engine is then watched by our own recorder, or by Darshan.
SOURCES = ["stored", "live"] if (PEERS / "lib" / "libdarshan.so").exists() else ["stored"]


def as_json(value):
    return json.loads(json.dumps(value))


def done_by(program, case, observe):
    """What `observe(path of the program)` returns, as JSON has it."""
    path = STORED / f"{program}.json.gz"
    cases = json.loads(gzip.decompress(path.read_bytes())) if path.exists() else {}
    if found := find_peer(program):
        live = as_json(observe(found))
        if IS_STORING:
            cases[case] = live
            path.write_bytes(gzip.compress(json.dumps(cases, sort_keys=True).encode(), mtime=0))
        assert live == cases.get(case), f"{path.name} differs from what {found} does"
    assert case in cases, f"{path.name} lacks {case!r}; store it with the real {program}"
    return cases[case]


def watcher(source, output, settings=()):
    """The words before a command that record it in `output`. `settings` are Darshan's."""
    if source == "live":
        return ["env", *settings, f"DARSHAN_LOGFILE={output}", f"LD_PRELOAD={darshan_runtime()}"]
    return ["env", *map("=".join, record_environment(output, os.environ).items())]


def log_of(source, name, folder, make):
    """The stored Darshan log of this name, or the one that `make(path)` writes into `folder`."""
    stored = STORED / f"{name}.darshan"
    if source == "stored":
        assert stored.exists(), f"{stored.name} is missing; store it with the real Darshan"
        return stored
    make(log := folder / "job.darshan")
    if IS_STORING and name not in TOO_LARGE:
        stored.write_bytes(_anonymous(log, folder))
    return log


def _anonymous(log, folder):
    """The log as if its job had run in /my/job, on a machine with one file system."""
    container = check_container(log)
    assert (container.version, container.byte_order) == ("3.41", "<")
    with log.open("rb") as file:
        header = bytearray(file.read(container.regions[0][0]))
        job, names, *records = (
            b"".join(inflate(container, file, region))
            for region in (container.regions[0], *container.table)
        )
    # The user's id, six more numbers and 1 KiB of hints precede the command and the mounts.
    command = re.sub(rb"/\S*/", b"", job[1080:].partition(b"\n")[0])
    job = bytes(8) + job[8:1080] + command + b"\next4\t/\0"
    names = re.sub(rb"(?s)(.{8})([^\0]*\0)", lambda at: at[1] + _moved(at[2], folder), names)
    for place, module in enumerate(modules.in_header(container.version)):
        if module.startswith("DXT"):
            records[place] = _without_hosts(records[place])
    body = zlib.compress(job, 9)
    for place, region in enumerate([names, *records]):
        packed = zlib.compress(region, 9) if region else b""
        start = len(header) + len(body) if region else 0
        struct.pack_into("<QQ", header, container.table_at + 16 * place, start, len(packed))
        body += packed
    return bytes(header) + body


def _moved(name, folder):
    name = re.sub(rb"/iotwin-run-[^/]*", b"/iotwin-run-1", name)
    inside = bytes(folder.resolve())
    if name.startswith(inside):
        return b"/my/job" + name.removeprefix(inside)
    return re.sub(rb"^/.*/", b"/elsewhere/", name)


def _without_hosts(traces):
    traces, at = bytearray(traces), 0
    while at < len(traces):
        struct.pack_into("64s", traces, at + 24, b"node")
        at += 104 + 32 * sum(struct.unpack_from("<qq", traces, at + 88))
    return traces
