"""The command that starts an MPI job."""

import os
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from iotwin.running.engine import QUICK_START, describe_engine
from iotwin.running.launchers import BY_PROGRAM, dialect_of
from iotwin.running.launchers.interface import Layout
from iotwin.running.schedulers import enclosing
from iotwin.support.errors import InputError, RunError

# Without both, MPICH's busy polling makes a barrier a hundred times slower on shared cores.
_MPICH_THROTTLE = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
}
# Far beyond this, mpiexec deadlocks.
_MOST_RANKS_ON_A_CORE = 128
_SIBLINGS = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"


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


def spelt_out(command: str | None) -> str | None:
    """In a study, a bare name stands for the command that suits the engine's MPI."""
    if command in BY_PROGRAM:
        return BY_PROGRAM[command].spelt_out(describe_engine()["mpi"])
    return None if command == "mpiexec" else command


def allocated_node_count() -> int | None:
    return scheduler.allocation().nodes if (scheduler := enclosing()) else None


def allocated_nodes() -> list[str]:
    """Of the allocation that this process is in; none outside one."""
    return list(scheduler.hosts()) if (scheduler := enclosing()) else []


def available_slots() -> int:
    """How many ranks can run side by side: in the allocation if there is one, else here."""
    scheduler = enclosing()
    return (scheduler.allocation().slots if scheduler else 0) or len(os.sched_getaffinity(0))


def available_cores() -> int:
    """Likewise, but the hardware threads of a core count as one."""
    if (scheduler := enclosing()) and (slots := scheduler.allocation().slots):
        return max(1, slots // scheduler.threads_of_a_core())
    threads = os.sched_getaffinity(0)
    try:
        return len({Path(_SIBLINGS.format(thread)).read_text() for thread in threads})
    except OSError:
        return len(threads)


@dataclass(frozen=True)
class Launcher:
    """`command` replaces the matching mpiexec; `{ranks}` in it stands where `-n N` would follow.

    `hosts` chooses among an allocation's nodes, where the launcher has a way to.
    """

    command: str | None = None
    ranks_per_node: int | None = None
    hosts: tuple[str, ...] = ()
    # Of launches that run beside this one.
    other_ranks: int = 0

    def _own_words(self) -> list[str]:
        return split_command(self.command or os.environ.get("IOTWIN_LAUNCHER", ""), "--launcher")

    def is_local(self) -> bool:
        return not self._own_words() and enclosing() is None

    def workspace(self) -> Path:
        """For records that all ranks must reach: other nodes cannot see this one's /tmp."""
        return Path(tempfile.gettempdir()) if self.is_local() else Path.cwd()

    def oversubscribes(self, ranks: int) -> bool:
        knows_cores = self.is_local() or enclosing() is not None
        return knows_cores and ranks + self.other_ranks > available_slots()

    def check_nodes(self, ranks: int) -> None:
        """Refuses a job that is too large for the nodes at hand."""
        if self.is_local() and ranks > _MOST_RANKS_ON_A_CORE * available_slots():
            raise InputError(
                f"{ranks:,} ranks are too many for the {available_slots()} cores of this machine",
                remedy="Use fewer with -n or 'iotwin transform --ranks', or run in an allocation.",
            )
        # Short of nodes, mpiexec wraps around and puts more ranks on each than were asked for.
        present = 1 if self.is_local() else allocated_node_count()
        needed = -(-ranks // (self.ranks_per_node or ranks))
        if present is not None and needed > present:
            raise InputError(
                f"{ranks:,} ranks at {self.ranks_per_node:,} on each need {needed:,} nodes, but "
                + ("this is one machine" if self.is_local() else f"the allocation has {present:,}"),
                remedy="Run inside a large enough allocation, or give --launcher with hosts.",
            )

    def words(self, ranks: int) -> list[str]:
        """All that precedes the program."""
        own, scheduler = self._own_words(), enclosing()
        usual = scheduler.launcher if scheduler else None
        words = own or (usual.split() if usual else [matching_mpiexec()])
        dialect = dialect_of(words, describe_engine()["mpi"])
        # An mpiexec of the user's own may come with its hosts.
        hosts = self.hosts if not own or dialect.name in BY_PROGRAM else ()
        if not own:
            unknown = scheduler.hosts() if scheduler and scheduler.hosts_in_shell else {}
            words += dialect.defaults(is_local=self.is_local(), hosts={} if hosts else unknown)
        if not any("{ranks}" in word for word in words):
            words += ["-n", "{ranks}"]
        if self.ranks_per_node is not None:
            words += dialect.layout(Layout(ranks, self.ranks_per_node, hosts), words)
        return [word.replace("{ranks}", str(ranks)) for word in words]

    def environment(self, ranks: int) -> dict[str, str]:
        defaults = _MPICH_THROTTLE if self.oversubscribes(ranks) else {}
        return defaults | (QUICK_START if self.is_local() else {}) | dict(os.environ)
