"""Watches one launch of the engine until it completes, and explains it if it does not."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from iotwin.plan.files import index_lanes
from iotwin.plan.plan import Plan
from iotwin.plan.scope import render
from iotwin.plan.terms import ints
from iotwin.running import processes
from iotwin.running.results import records
from iotwin.running.results.records import State
from iotwin.support.errors import RunError

LOG = "launcher.log"
_POLL_SECONDS = 0.05
_STOPPED_SECONDS = 5
_SILENT_SECONDS = 60
_AFTER_FAILURE_SECONDS = 3
_MOST_FILES_CHECKED = 10_000


class Interrupted(RunError):
    """Ctrl-C or SIGTERM ended the run."""


class Supervisor:
    """Only the engine's completion record counts as success: launchers exit 0 too readily."""

    def __init__(
        self,
        plan: Plan,
        directory: Path,
        *,
        stall_seconds: float,
        path_in: Callable[[str], Path],
        on_progress: Callable[[int], None],
    ) -> None:
        self.plan = plan
        self.directory = directory
        self.stall_seconds = stall_seconds
        self.path_in = path_in
        self.on_progress = on_progress
        self.status = records.read_status(directory)
        self.local = processes.LocalRanks(directory)
        self.heartbeat = records.heartbeat_seconds(plan.ranks)
        self.ticks = np.zeros(plan.ranks, np.int64)
        self.last_heard = np.full(plan.ranks, np.inf)
        self.beats = -1
        self.last_progress = time.monotonic()
        self.stopped_since: dict[int, float] = {}
        self.failed_at: float | None = None
        self.log = Path()
        self.printed = ""

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        # The log lies apart from the records, so that it can tell when their disk is full.
        with tempfile.TemporaryDirectory(prefix="iotwin-") as folder:
            self.log = Path(folder, LOG)
            self.supervise(processes.start(command, environment, self.log))
            self.printed = self.log_text()

    def supervise(self, process: subprocess.Popen[bytes]) -> None:
        try:
            self.watch(process)
            self.local.wait(0)
            self.status = records.read_status(self.directory)
            if not records.read_completion(self.directory):
                raise self.explain(process.returncode)
            if process.returncode != 0:
                raise RunError(
                    f"the ranks finished, but the launch ended with status {process.returncode}",
                    remedy=self.log_tail(),
                )
            if records.read_completion(self.directory).get("moved_data"):
                self.check_files_remain()
        except KeyboardInterrupt:
            rank = self.busiest_rank()
            raise Interrupted(
                "interrupted", place="" if rank is None else self.place(rank)
            ) from None
        finally:
            processes.stop(process)
            self.local.kill()
            self.local.close()

    def check_files_remain(self) -> None:
        """Writes to a file that someone has removed still succeed, and may never reach storage."""
        transient = self.plan.spaces_of("unlink") | self.plan.moved_spaces
        for files in () if self.plan.uncertain else self.plan.files:
            # Another launch may remove what this one published.
            if files.family.space in transient or files.family.latest >= 0:
                continue
            written = np.flatnonzero(files.use.bytes_written)
            for row in written[:: len(written) // _MOST_FILES_CHECKED + 1].tolist():
                path = self.path_in(files.roots[row]) / files.paths[row]
                if not path.exists():
                    raise RunError("the file was removed while the run was using it", place=path)

    def watch(self, process: subprocess.Popen[bytes]) -> None:
        next_look = 0.0
        while process.poll() is None:
            self.local.wait(_POLL_SECONDS if not self.local.ended else _POLL_SECONDS / 10)
            if (now := time.monotonic()) < next_look:
                continue
            self.status = records.read_status(self.directory)
            starting = len(self.status) < self.plan.ranks
            next_look = now + self.heartbeat / (5 if starting else 1)
            for rank, pid, lifeline in self.status[["rank", "pid", "lifeline"]].tolist():
                self.local.watch(rank, pid, lifeline)
            self.on_progress(int(self.status["bytes"].sum()))
            if self.lingers_after_failure(now):
                raise self.explain(None)
            self.check_health(now)

    def lingers_after_failure(self, now: float) -> bool:
        """Some launchers leave the other ranks waiting for one that has died."""
        died = self.local.ended and (self.status["state"] != State.FINISHED).any()
        if self.failed_at is None and (died or records.read_first_failure(self.directory)):
            self.failed_at = now
        if self.failed_at is None or records.read_completion(self.directory):
            return False
        return now - self.failed_at > _AFTER_FAILURE_SECONDS

    def check_health(self, now: float) -> None:
        self.stopped_since = {r: self.stopped_since.get(r, now) for r in self.local.stopped()}
        for rank, since in self.stopped_since.items():
            if now - since > _STOPPED_SECONDS:
                raise RunError("the process was stopped by a signal", place=self.place(rank))

        ranks, states = self.status["rank"], self.status["state"]
        self.last_heard[ranks[self.status["ticks"] != self.ticks[ranks]]] = now
        self.last_heard[ranks[states == State.FINISHED]] = now
        self.ticks[ranks] = self.status["ticks"]
        # Another node's writes can take a minute to show on a network file system.
        patience = max(min(self.stall_seconds, 2 * _SILENT_SECONDS), 10 * self.heartbeat)
        if now - self.last_heard.min() > patience:
            cause = f"no sign of life for {patience:.0f} s; it is stopped, or its node is down"
            raise RunError(cause, place=self.place(int(self.last_heard.argmin())))

        beats = int(self.status["beats"].sum()) + len(self.status)
        if beats != self.beats or (states == State.IDLE).any():
            self.beats, self.last_progress = beats, now
        limit = self.stall_seconds if len(self.status) else max(self.stall_seconds, _SILENT_SECONDS)
        if now - self.last_progress > limit + 4 * self.heartbeat:
            busy = self.busiest_rank()
            raise RunError(
                f"no rank has made progress for {limit:.0f} s (--stall-timeout)",
                place="" if busy is None else self.place(busy),
                remedy=self.log_tail(),
            )

    def busiest_rank(self) -> int | None:
        """A rank that is in a call of its own, rather than waiting for others."""
        if not len(self.status):
            return None
        return int(
            self.status["rank"][np.argmin(self.status["state"] * 2 + (self.status["family"] < 0))]
        )

    def place(self, rank: int) -> str:
        """Rank, step and path, as of the rank's last sign of life."""
        parts = [f"rank {rank}"]
        for status in self.status[self.status["rank"] == rank]:
            program = self.plan.program
            parts[0] += f" on {status['host'].decode(errors='replace')}"
            if status["site"] >= 0:
                parts.append(program.places[status["site"]])
            if status["family"] >= 0:
                family, lanes = (
                    program.families[status["family"]],
                    index_lanes(ints(status["index"])),
                )
                root, path = (render(part, lanes)[0] for part in (family.root, family.path))
                parts.append(str(self.path_in(root) / path))
            else:
                parts.append(f"between files in {self.path_in('')}")
        return ", ".join(parts)

    def explain(self, exit_status: int | None) -> RunError:
        if failure := records.read_first_failure(self.directory):
            where = (
                f"rank {failure['rank']} on {failure['host']}",
                failure["step"],
                failure["path"],
            )
            return RunError(failure["cause"], place=", ".join(filter(None, where)))
        log = self.log_text()
        if said := re.search(r"^iotwin-engine: (rank \d+.*?): (.*)", log, re.MULTILINE):
            return RunError(said[2], place=said[1])
        if not len(self.status):
            return RunError(
                f"no rank started; the launcher ended with status {exit_status}",
                remedy=self.log_tail() or "Check that the launcher belongs to the engine's MPI.",
            )
        named = re.search(r"(?:process rank|task|\bRANK) (\d+)\b", log)
        rank = int(named[1]) if named else next(iter(self.local.ended), None)
        signal = re.search(r"[Ss]ignal:? (\d+)|EXIT CODE: (\d+)", log)
        how = f" (signal or status {signal[1] or signal[2]})" if signal else ""
        if rank is None:
            return RunError(
                f"a rank was killed{how}", place=self.path_in(""), remedy=self.log_tail()
            )
        return RunError(f"the process was killed{how}", place=self.place(rank))

    def log_text(self) -> str:
        return self.log.read_text(errors="replace") if self.log.is_file() else self.printed

    def log_tail(self) -> str:
        lines = (line.strip("= ") for line in self.log_text().splitlines())
        return "\n  ".join([line[:300] for line in lines if line][-6:])
