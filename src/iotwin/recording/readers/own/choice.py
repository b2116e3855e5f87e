"""Which names are the job's own, and which belong to the system, its software or MPI."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from iotwin.recording.readers.own.images import Contents, Defined
from iotwin.support.text import legible

_SYSTEM = ("proc", "sys", "dev", "run", "etc", "usr", "bin", "sbin", "lib", "lib64", "boot", "var")
_SCRATCH = ("/dev/shm", "/var/tmp")
# Only these parts of a prefix, since it may be a home or a project directory.
_INSTALLED = (
    *("bin", "sbin", "lib", "lib64", "libexec", "share", "etc", "include", "ssl", "conda-meta"),
    *("pyvenv.cfg", "x86_64-conda-linux-gnu"),
)
_IN_PREFIX = re.compile(r"(.*)/(?:s?bin|lib(?:64|exec)?)/")
_BY_NAME = re.compile(
    r".*?/(?:site-packages|dist-packages|__pycache__)(?=/|$)"
    r"|.*?/(?:ompi\.|prte(?:run)?\.|pmix[-._]|openmpi-sessions-)(?=[^/]*\d)"
    r"|.*/(?:mpich_shar_tmp|mpich_shm_|ucx\.conf$|python\d+\.zip$)"
    r"|/dev/shm/(?:sem\.|sm_segment|vader_segment|ucx_|psm|fi_shm|__KMP_|pym-|torch_)"
)


class Choice:
    def __init__(self, contents: Contents, only: Sequence[Path] = ()) -> None:
        images = contents.images
        self._links = dict(
            filter(
                None,
                (
                    _linked_folders(image.names[numbers[0]], real)
                    for image in images
                    for numbers, real in image.defined[Defined.ALIAS]
                ),
            )
        )
        self._real_folder = cache(self._resolve)
        self._reason_of_folder = cache(self._reason_of)
        loaded = {os.path.normpath(path) for one in images for path in one.texts(Defined.SOFTWARE)}
        prefixes = {found[1] for path in loaded if (found := _IN_PREFIX.match(path))}
        prefixes |= {
            name.removesuffix("/pyvenv.cfg").removesuffix("/bin")
            for image in images
            for name in image.names
            if name.endswith("/pyvenv.cfg")
        }
        folders = {f"{prefix}/{part}" for prefix in prefixes for part in _INSTALLED}
        self._software = {self.real(path) for path in loaded | folders}
        self._software |= {f"/{name}" for name in _SYSTEM}
        searches = {text for image in images for text in image.texts(Defined.SEARCH)}
        # The directories of PATH.
        self.searched = {
            self.real(one) for text in searches for one in text.split(":") if "/" in one
        }
        self.only = {self.real(legible(os.path.abspath(path))) for path in only}
        self.only |= {legible(os.path.realpath(path)) for path in only}

    def real(self, name: str) -> str:
        """Without the links to directories that the job was seen to pass through."""
        folder, _, last = name.rpartition("/")
        return self._links.get(name) or f"{self._real_folder(folder)}/{last}"

    def _resolve(self, folder: str) -> str:
        return self.real(folder).rstrip("/") if folder else ""

    def reason(self, name: str) -> str | None:
        """The directory, or beginning of a name, for which a real name is left out."""
        if name in self.only:
            return None
        if name in self._software:
            return self._reason_of_folder(name.rpartition("/")[0]) or name
        if (found := _BY_NAME.match(name)) and not any(
            top.startswith(found[0]) for top in self.only
        ):
            return self._reason_of_folder(found[0].rpartition("/")[0]) or found[0]
        return self._reason_of_folder(name.rpartition("/")[0])

    def _reason_of(self, folder: str) -> str | None:
        if (folder or "/") in self.only:
            return None
        if folder in _SCRATCH and not self.only:
            return None
        if not folder:
            return "everything else" if self.only else None
        above = self._reason_of_folder(folder.rpartition("/")[0])
        return above or (folder if folder in self._software else None)

    def leads_to_software(self) -> set[str]:
        """The directories above it, which loaders and interpreters look at on their way."""
        return {str(parent) for path in self._software for parent in Path(path).parents}


def _linked_folders(name: str, real: str) -> tuple[str, str] | None:
    """What is left of both without their common end. A link to a file has none, and is kept."""
    given, found = name.split("/"), real.split("/")
    common = len(os.path.commonprefix([given[::-1], found[::-1]]))  # noqa: RUF071
    if not 0 < common < min(len(given), len(found)) - 1 or name.startswith(("/proc/", "/dev/fd/")):
        return None
    return "/".join(given[:-common]), "/".join(found[:-common])
