"""A cluster on one machine, for tests. Needs root. docs/testbed.md has examples."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

# `python tests/bed` puts this directory on the path, not the one that holds the package.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bed import ceph, grid_engine, priced, slurm, targets
from bed.host import BedError, Host, install
from iotwin.support.errors import InputError
from iotwin.support.units import parse_size


def size(text):
    try:
        return parse_size(text.removesuffix("/s"))
    except InputError as error:
        raise argparse.ArgumentTypeError(error.cause) from None


def rates(text):
    return [size(part) for part in text.split(",") if part]


def up(given):
    host = Host.claim(given.directory)
    try:
        # Inside the bed there is no network to install from.
        packages = targets.PACKAGES + priced.PACKAGES + ceph.PACKAGES * bool(given.ceph)
        install(packages + slurm.PACKAGES * given.slurm + grid_engine.PACKAGES * given.grid_engine)
        host.start()
        targets.start(host, given.targets, given.size)
        if given.slurm:
            slurm.start(host)
        if given.grid_engine:
            grid_engine.start(host)
        if given.ceph:
            ceph.start(host, given.ceph)
    except BaseException:
        host.remove()
        raise
    return host


def execute(given):
    host = Host(given.directory)
    os.execvpe("sh", host.inside(*given.command), host.environment())


def run(given):
    given.directory = tempfile.mkdtemp(prefix="iotwin-bed-")
    host = up(given)
    try:
        sys.exit(subprocess.run(host.inside(*given.command), env=host.environment()).returncode)
    finally:
        host.remove()


def parser():
    top = argparse.ArgumentParser(prog="python tests/bed", description=__doc__)
    verbs = top.add_subparsers(required=True)

    def verb(name, action, summary, *, directory=True, parts=False, command=False):
        one = verbs.add_parser(name, help=summary, description=summary)
        one.set_defaults(action=action)
        if directory:
            one.add_argument("directory")
        if parts:
            one.add_argument(
                "--targets",
                type=rates,
                default="40MB,40MB,40MB,40MB",
                help="bytes per second of t0, t1, ...; 0 is unlimited (default: %(default)s)",
            )
            one.add_argument("--size", type=size, default="2GiB", help="of each target")
            one.add_argument("--slurm", action="store_true", help="start four nodes")
            one.add_argument("--grid-engine", action="store_true", help="start two nodes")
            one.add_argument("--ceph", type=size, metavar="RATE", help="CephFS; each OSD's rate")
        if command:
            one.add_argument("command", nargs="+", help="after --")
        return one

    verb("up", up, "Bring a bed up in a new directory.", parts=True)
    verb("exec", execute, "Run a command inside a bed.", command=True)
    change = verb(
        "throttle",
        lambda given: targets.throttle(Host(given.directory), given.target, given.rate),
        "Change a target's bandwidth while it is mounted.",
    )
    change.add_argument("target", help="t0, t1, ... or osd0, osd1, ...")
    change.add_argument("rate", type=size)
    verb("down", lambda given: Host(given.directory).remove(), "End and remove all of a bed.")
    verb("run", run, "Up, exec and down in one.", directory=False, parts=True, command=True)
    return top


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments = parser().parse_args()
    try:
        arguments.action(arguments)
    except BedError as failure:
        sys.exit(f"bed: {failure}")
    except KeyboardInterrupt:
        sys.exit("bed: interrupted")
