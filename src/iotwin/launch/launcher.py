"""The command that starts an MPI job."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from iotwin.launch.engine import describe_engine
from iotwin.model.errors import InputError, RunError

# Without both, MPICH's busy polling makes a barrier a hundred times slower on shared cores.
_MPICH_THROTTLE = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
}


def split_command(text: str, option: str) -> list[str]:
    """The words of a command that a user gave, whose program must exist."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"{error}".lower(), place=option) from None
    if words and shutil.which(words[0]) is None:
        raise InputError(f"no program '{words[0]}' is on the PATH", place=option)
    return words


def matching_mpiexec() -> str:
    """The launcher of the MPI that the engine was built with; another's starts it wrongly."""
    recorded = describe_engine()["launcher"]
    for candidate in (recorded, Path(sys.prefix) / "bin" / "mpiexec", shutil.which("mpiexec")):
        if candidate and Path(candidate).is_file():
            return str(candidate)
    raise RunError("no mpiexec was found", remedy="Load your MPI's module, or give --launcher.")


def available_cores() -> int:
    """Of the Slurm allocation if there is one, else of this machine."""
    allocated = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
    return sum(int(cores) * int(nodes or 1) for cores, nodes in allocated) or len(
        os.sched_getaffinity(0)
    )


@dataclass(frozen=True)
class Launcher:
    """`command` replaces the matching mpiexec; `{ranks}` in it stands where `-n N` would follow."""

    command: str | None = None
    ranks_per_node: int | None = None

    def _own_words(self) -> list[str]:
        return split_command(self.command or os.environ.get("IOTWIN_LAUNCHER", ""), "--launcher")

    def is_local(self) -> bool:
        return not self._own_words() and "SLURM_JOB_ID" not in os.environ

    def oversubscribes(self, ranks: int) -> bool:
        knows_cores = self.is_local() or "SLURM_JOB_ID" in os.environ
        return knows_cores and ranks > available_cores()

    def words(self, ranks: int) -> list[str]:
        """All that precedes the program."""
        words = self._own_words()
        is_open_mpi = "Open MPI" in describe_engine()["mpi"]
        if not words:
            words = [matching_mpiexec()]
            if is_open_mpi:
                words += ["--oversubscribe"] + ["--allow-run-as-root"] * (os.geteuid() == 0)
            if is_open_mpi and self.is_local():
                words += ["--mca", "pml", "ob1", "--mca", "btl", "^tcp,openib,ofi,uct"]
        if not any("{ranks}" in word for word in words):
            words += ["-n", "{ranks}"]
        if (count := self.ranks_per_node) is not None:
            if Path(words[0]).name == "srun":
                words.append(f"--ntasks-per-node={count}")
            else:
                words += ["--map-by", f"ppr:{count}:node"] if is_open_mpi else ["-ppn", str(count)]
        return [word.replace("{ranks}", str(ranks)) for word in words]

    def environment(self, ranks: int) -> dict[str, str]:
        return (_MPICH_THROTTLE if self.oversubscribes(ranks) else {}) | dict(os.environ)
