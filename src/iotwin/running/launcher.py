"""The command that starts an MPI job."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from iotwin.running.engine import QUICK_START, describe_engine
from iotwin.support.errors import InputError, RunError

# Without both, MPICH's busy polling makes a barrier a hundred times slower on shared cores.
_MPICH_THROTTLE = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
}
# Far beyond this, mpiexec deadlocks.
_MOST_RANKS_ON_A_CORE = 128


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


def allocated_node_count() -> int | None:
    count = os.environ.get("SLURM_JOB_NUM_NODES", "")
    return int(count) if count.isdecimal() else None


def available_cores() -> int:
    """Of the Slurm allocation if there is one, else of this machine."""
    allocated = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
    return sum(int(cores) * int(nodes or 1) for cores, nodes in allocated) or len(
        os.sched_getaffinity(0)
    )


@dataclass(frozen=True)
class Launcher:
    """`command` replaces the matching mpiexec; `{ranks}` in it stands where `-n N` would follow.

    `hosts` chooses among an allocation's nodes, for the matching mpiexec and for srun.
    """

    command: str | None = None
    ranks_per_node: int | None = None
    hosts: tuple[str, ...] = ()

    def _own_words(self) -> list[str]:
        return split_command(self.command or os.environ.get("IOTWIN_LAUNCHER", ""), "--launcher")

    def is_local(self) -> bool:
        return not self._own_words() and "SLURM_JOB_ID" not in os.environ

    def workspace(self) -> Path:
        """For records that all ranks must reach: other nodes cannot see this one's /tmp."""
        return Path(tempfile.gettempdir()) if self.is_local() else Path.cwd()

    def oversubscribes(self, ranks: int) -> bool:
        knows_cores = self.is_local() or "SLURM_JOB_ID" in os.environ
        return knows_cores and ranks > available_cores()

    def check_nodes(self, ranks: int) -> None:
        """Refuses a job that is too large for the nodes at hand."""
        if self.is_local() and ranks > _MOST_RANKS_ON_A_CORE * available_cores():
            raise InputError(
                f"{ranks:,} ranks are too many for the {available_cores()} cores of this machine",
                remedy="Use fewer with -n or 'iotwin transform --ranks', or run in an allocation.",
            )
        # Short of nodes, mpiexec wraps around and puts more ranks on each than were asked for.
        present = 1 if self.is_local() else allocated_node_count()
        needed = -(-ranks // (self.ranks_per_node or ranks))
        if present is not None and needed > present:
            raise InputError(
                f"{ranks:,} ranks at {self.ranks_per_node:,} on each need {needed:,} nodes, but "
                + ("this is one machine" if self.is_local() else f"the allocation has {present:,}"),
                remedy="Run inside a large enough Slurm allocation, or give --launcher with hosts.",
            )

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
        if self.ranks_per_node is not None:
            words += self._layout_words(words, ranks, self.ranks_per_node, is_open_mpi)
        return [word.replace("{ranks}", str(ranks)) for word in words]

    def _layout_words(
        self, given: list[str], ranks: int, count: int, is_open_mpi: bool
    ) -> list[str]:
        if Path(given[0]).name == "srun":
            words = [f"--ntasks-per-node={count}"]
            if any(word.startswith(("-N", "--nodes", "-w", "--nodelist")) for word in given):
                return words
            # To srun the count is only a ceiling: it would spread over the whole allocation.
            words.append(f"--nodes={-(-ranks // count)}")
            return words + [f"--nodelist={','.join(self.hosts)}"] * bool(self.hosts)
        words = ["--map-by", f"ppr:{count}:node"] if is_open_mpi else ["-ppn", str(count)]
        if self.hosts and not self._own_words():
            listed = ",".join(f"{host}:{count}" for host in self.hosts)
            words += ["--host" if is_open_mpi else "-hosts", listed]
        return words

    def environment(self, ranks: int) -> dict[str, str]:
        defaults = _MPICH_THROTTLE if self.oversubscribes(ranks) else {}
        return defaults | (QUICK_START if self.is_local() else {}) | dict(os.environ)
