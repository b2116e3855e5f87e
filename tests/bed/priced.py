"""Storage that counts every request and charges for it by a price list. See docs/testbed.md."""

import hashlib
import os
import subprocess
import tempfile
from array import array
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bed.host import BedError, call, install, wait_until

PACKAGES = ("fuse3", "libfuse3-dev", "gcc", "libc6-dev")
NAME_CACHE_SECONDS = 1
_SOURCE = Path(__file__).with_suffix(".c")


class PriceList(NamedTuple):
    """Microseconds for each request, and the rate of a link that all share; 0 is unlimited."""

    metadata: int = 0
    data: int = 0
    jump: int = 0
    sync: int = 0
    bytes_per_second: int = 0
    client_cache: bool = False


PRICE_LISTS = {
    "free": PriceList(),
    "narrow": PriceList(bytes_per_second=10_000_000),
    "distant": PriceList(metadata=500, data=2000, jump=2000, sync=10_000),
    "crowded": PriceList(metadata=8000, bytes_per_second=200_000_000, client_cache=True),
}


class Counts(NamedTuple):
    lookups: int = 0
    creates: int = 0
    opens: int = 0
    unlinks: int = 0
    renames: int = 0
    links: int = 0
    mkdirs: int = 0
    rmdirs: int = 0
    listings: int = 0
    truncations: int = 0
    reads: int = 0
    writes: int = 0
    jumps: int = 0
    syncs: int = 0
    bytes_read: int = 0
    bytes_written: int = 0

    @classmethod
    def of(cls, tally):
        """From a storage's tally file, or a copy of it."""
        return cls._make(array("q", tally.read_bytes()))

    def since(self, earlier):
        return self._make(now - then for now, then in zip(self, earlier, strict=True))

    def quantities(self):
        """The five by which a twin is judged."""
        return {
            "metadata": sum(self[: self._fields.index("reads")]),
            "data": self.reads + self.writes,
            "jumps": self.jumps,
            "syncs": self.syncs,
            "bytes": self.bytes_read + self.bytes_written,
        }


class Storage(NamedTuple):
    path: Path
    # The same files, free of charge and uncounted.
    backing: Path
    # Always holds the counts since mounting.
    tally: Path

    def counts(self):
        return Counts.of(self.tally)


def _server():
    digest = hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:12]
    built = _SOURCE.parents[2] / "build" / f"priced-{digest}"
    if not built.exists():
        install(PACKAGES)
        built.parent.mkdir(exist_ok=True)
        fresh = built.with_suffix(f".{os.getpid()}")
        # Debian's compiler, since a conda environment's does not see Debian's libraries.
        options = ("-O2", "-std=c2x", "-D_GNU_SOURCE", "-I/usr/include/fuse3")
        call("gcc", *options, _SOURCE, "-o", fresh, "-lfuse3", env={"PATH": "/usr/bin:/bin"})
        fresh.replace(built)
    return built


@contextmanager
def priced_storage(prices):
    """Mounts new, empty storage with a PriceList, and removes it with all its files afterwards."""
    with tempfile.TemporaryDirectory(prefix="iotwin-priced-") as directory:
        base = Path(directory).resolve()
        storage = Storage(base / "mount", base / "backing", base / "tally")
        storage.path.mkdir()
        storage.backing.mkdir()
        words = [_server(), storage.backing, storage.path, storage.tally]
        with (base / "log").open("w") as log:
            server = subprocess.Popen([*words, *(str(int(n)) for n in prices)], stderr=log)
        try:
            wait_until(lambda: server.poll() is not None or storage.path.is_mount(), "a mount", 20)
            if server.returncode is not None:
                raise BedError(f"priced storage did not start: {(base / 'log').read_text()}")
            yield storage
        finally:
            # Lazily, and then by force, since a process may still have a file open.
            with suppress(BedError):
                call("fusermount3", "-u", "-z", storage.path, seconds=20)
            server.kill()
            server.wait(20)
