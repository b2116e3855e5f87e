"""BeeGFS layouts through its own tool: `beegfs` from version 8, `beegfs-ctl` before."""

import errno
import os
import re
import shutil
from pathlib import Path

from iotwin.running.placement.layout import ALL_TARGETS, Layout
from iotwin.running.tools import run_tool
from iotwin.support.errors import InputError, RunError
from iotwin.support.units import parse_size

_SMALLEST_CHUNK = 64 * 1024
# For each tool: its three verbs, and its flags for the count and the size.
_DIALECTS = {
    "beegfs": ("entry set", "entry create file", "entry info --retro", "num-targets", "chunk-size"),
    "beegfs-ctl": ("--setpattern", "--createfile", "--getentryinfo", "numtargets", "chunksize"),
}


def parse_entry(text: str) -> Layout:
    size = re.search(r"Chunksize: *(\d{1,10} ?[KMGkmg]?)", text)
    count = re.search(r"Number of storage targets:.*actual: *(\d{1,5})", text)
    if size is None or count is None:
        raise OSError(errno.EINVAL, f"no stripe pattern is in '{' '.join(text.split())[:200]}'")
    targets = re.findall(r"^\s*\+ (\d+)(?: @.*)?$", text, re.MULTILINE)
    return Layout(int(count[1]), parse_size(size[1]), tuple(targets))


def _check_root() -> None:
    if os.geteuid() != 0:
        raise InputError(
            "BeeGFS lets only root choose targets, or give files layouts that differ",
            remedy="One stripe count and size for all files, without targets, can be had where "
            "the metadata servers set sysAllowUserSetPattern.",
        )


class BeeGFS:
    name = "BeeGFS"
    # Each costs a start of the tool.
    most_observed = 64

    def __init__(self) -> None:
        self._tool = next(filter(shutil.which, _DIALECTS), "beegfs")
        self._set, self._create, self._show, self._count, self._size = _DIALECTS[self._tool]

    def is_target(self, text: str) -> bool:
        return text.isascii() and text.isdigit()

    def check(self, wanted: Layout) -> None:
        if shutil.which(self._tool) is None:
            raise InputError("placement on BeeGFS needs 'beegfs' or 'beegfs-ctl' on the PATH")
        if wanted.stripes == ALL_TARGETS:
            raise InputError("BeeGFS needs a stripe count of 1 or more")
        size = wanted.stripe_size or _SMALLEST_CHUNK
        if size < _SMALLEST_CHUNK or size.bit_count() != 1:
            raise InputError("BeeGFS's chunk size is a power of two, from 64 KiB")
        if wanted.targets:
            _check_root()
        if 0 < len(wanted.targets) < (wanted.stripes or 1):
            raise InputError(
                f"BeeGFS must be told all {wanted.stripes} targets of a file, or none",
                remedy="List at least that many with --target.",
            )

    def set_default(self, directory: Path, wanted: Layout) -> None:
        self._call(self._set, wanted, directory)

    def create(self, path: Path, wanted: Layout) -> None:
        _check_root()
        stripes, verb = wanted.stripes or len(wanted.targets) or None, self._create
        if self._tool == "beegfs-ctl" and not wanted.targets:
            verb += " --storagepoolid=inherit"  # It insists on either targets or a pool.
        self._call(verb, Layout(stripes, wanted.stripe_size, wanted.targets), path)

    def read(self, path: Path) -> Layout:
        return parse_entry(self._call(self._show, Layout(), path))

    def _call(self, verb: str, wanted: Layout, path: Path) -> str:
        values = {
            self._count: wanted.stripes,
            self._size: wanted.stripe_size,
            "targets": ",".join(wanted.targets),
        }
        flags = [f"--{flag}={value}" for flag, value in values.items() if value]
        try:
            return run_tool([self._tool, *verb.split(), *flags, str(path)])
        except RunError as error:
            raise OSError(errno.EIO, str(error)) from None
