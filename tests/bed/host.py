"""What a bed takes from the machine: a directory, a cgroup, a network namespace and mounts.

Everything lies below the bed's directory or in its cgroup, which is how teardown knows what is
the bed's own.
"""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

MARKER = "iotwin-bed.json"
_CGROUPS = Path("/sys/fs/cgroup")
_ADMIN_PATH = "/usr/sbin:/sbin"


class BedError(Exception):
    pass


def call(*command, seconds=120, **options):
    options.setdefault("env", os.environ | {"PATH": f"{os.environ['PATH']}:{_ADMIN_PATH}"})
    words = list(map(str, command))
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=seconds, **options)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BedError(str(error)) from None
    if done.returncode:
        raise BedError(f"{' '.join(words)} failed: {(done.stderr or done.stdout).strip()[-800:]}")
    return done.stdout


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise BedError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return found


def install(packages):
    """Installs those Debian packages that are missing, without starting their services."""
    listed = call("dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\n").splitlines()
    if not (missing := [name for name in packages if f"{name} installed" not in listed]):
        return
    policy = Path("/usr/sbin/policy-rc.d")
    if own_policy := not policy.exists():
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
    try:
        quiet = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-y", "-q")
        call(*quiet, "update", seconds=300)
        call(*quiet, "install", "--no-install-recommends", *missing, seconds=900)
    finally:
        if own_policy:
            policy.unlink()


class Host:
    def __init__(self, directory):
        self.directory = Path(directory).resolve()
        if not (self.directory / MARKER).is_file():
            raise BedError(f"{directory} is not a test bed")
        self.cgroup = Path(json.loads((self.directory / MARKER).read_text())["cgroup"])
        self.network = self.directory / "network"
        self.memory = self.directory / "memory"

    @classmethod
    def claim(cls, directory):
        """Takes a new or empty directory; `start` then fills it."""
        directory = Path(directory).resolve()
        if os.geteuid() != 0:
            raise BedError("the test bed needs root")
        # The daemons' configuration files have no quoting, and a socket's path is short.
        if not re.fullmatch(r"[\w./-]{1,70}", str(directory), re.ASCII):
            raise BedError(f"{directory}: use up to 70 letters, digits and . / - _")
        if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
            raise BedError(f"{directory} exists and is not an empty directory")
        directory.mkdir(parents=True, exist_ok=True)
        parent = _CGROUPS / "blkio" if (_CGROUPS / "blkio").is_dir() else _CGROUPS
        cgroup = parent / f"iotwin-bed-{secrets.token_hex(4)}"
        (directory / MARKER).write_text(json.dumps({"cgroup": str(cgroup)}))
        return cls(directory)

    def start(self):
        self.cgroup.mkdir()
        if not any((self.cgroup / name).exists() for name in ("blkio.reset_stats", "io.max")):
            raise BedError(f"{self.cgroup.parent} has no I/O controller enabled for its children")
        self.memory.mkdir()
        call("mount", "-t", "tmpfs", "-o", "size=75%", "iotwin-bed", self.memory)
        self.network.touch()
        call("unshare", f"--net={self.network}", "ip", "link", "set", "lo", "up")
        # Without a second address, getaddrinfo finds no IPv4 and Slurm does not start.
        self.call("ip", "addr", "add", "127.0.0.2/8", "dev", "lo")

    def environment(self):
        own = {
            "IOTWIN_BED": str(self.directory),
            "SLURM_CONF": str(self.directory / "slurm" / "slurm.conf"),
            "SGE_ROOT": str(self.directory / "grid-engine"),
            "SGE_CELL": "default",
            "CEPH_CONF": str(self.directory / "ceph" / "ceph.conf"),
            "PATH": f"{os.environ['PATH']}:{_ADMIN_PATH}",
            # The nodes claim more cores than the machine has, so MPICH must not poll busily.
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
        }
        return os.environ | own

    def inside(self, *command):
        """The words that run a command in the bed's cgroup and network namespace."""
        join = ("sh", "-c", 'echo $$ > "$0" && exec "$@"', self.cgroup / "cgroup.procs")
        return list(map(str, (*join, "nsenter", f"--net={self.network}", *command)))

    def call(self, *command, **options):
        return call(*self.inside(*command), env=self.environment(), **options)

    def image(self, name, size):
        """A sparse file in memory: backing it with a disk would add that disk's noise."""
        with (path := self.memory / f"{name}.img").open("xb") as file:
            file.truncate(size)
        return path

    def limit(self, device, bytes_per_second):
        """Throttles the bed's reads and writes on one block device; 0 lifts the limit."""
        number = f"{os.major(device)}:{os.minor(device)}"
        if (self.cgroup / "io.max").exists():
            rate = bytes_per_second or "max"
            (self.cgroup / "io.max").write_text(f"{number} rbps={rate} wbps={rate}")
            return
        for direction in ("read", "write"):
            setting = self.cgroup / f"blkio.throttle.{direction}_bps_device"
            setting.write_text(f"{number} {bytes_per_second}")

    def _processes(self):
        with suppress(FileNotFoundError):
            return list(map(int, (self.cgroup / "cgroup.procs").read_text().split()))
        return []

    def _kill_all(self):
        for pid in (found := self._processes()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not found

    def _mounts(self):
        points = (line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines())
        return [point for point in points if point.startswith(f"{self.directory}/")][::-1]

    def remove(self):
        if os.getpid() in self._processes():
            raise BedError("a bed cannot be taken down from inside")
        wait_until(self._kill_all, "the bed's processes to end")
        for line in call("losetup", "--list", "-n", "--raw", "-O", "NAME,BACK-FILE").splitlines():
            device, _, image = line.partition(" ")
            if image.startswith(f"{self.memory}/"):
                call("losetup", "--detach", device)
        for point in self._mounts():
            call("umount", "--lazy", "--no-canonicalize", point)
        wait_until(self._remove_cgroup, "the bed's cgroup to empty")
        shutil.rmtree(self.directory)

    def _remove_cgroup(self):
        with suppress(OSError):
            self.cgroup.rmdir()
        return not self.cgroup.exists()
