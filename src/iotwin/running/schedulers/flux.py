"""Flux. An allocation is a Flux instance of its own. iotwin writes ids in decimal."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from iotwin.running.schedulers.interface import OWN_LOG, Job, Request, Scheduler, run_in
from iotwin.running.tools import run_tool
from iotwin.support.errors import RunError

_COUNT_CORES = ("resource", "list", "--states=all", "--no-header", "--format={ncores}")


def _flux(*words: str) -> str:
    return run_tool(["flux", *words]).strip()


@cache
def _hosts_of(instance: str) -> dict[str, int]:
    """Each gets the mean of the cores."""
    hosts = dict.fromkeys(_flux("hostlist", "--expand", "instance").split())
    cores = _flux(*_COUNT_CORES).split()
    return {host: sum(map(int, filter(str.isdecimal, cores))) // len(hosts) for host in hosts}


class Flux(Scheduler):
    title = "Flux"
    telltale = "flux"
    program = "flux batch"
    own_options = ("--job-name", "--dependency", "--wrap", "--quiet")
    marker = "FLUX_URI"
    variables = r"FLUX_JOB_.*"
    launcher = "flux run"
    number_in_shell = "$(flux job id --to=dec $(flux getattr jobid))"
    slots_in_shell = f"flux {' '.join(_COUNT_CORES)}"
    kit_script = "job.flux"
    kit_command = "flux batch job.flux {options}"

    @classmethod
    def current_job(cls) -> str:
        # An instance that another scheduler has started is no job of Flux's.
        with suppress(RunError):
            return _flux("job", "id", "--to=dec", _flux("getattr", "jobid"))
        return ""

    @classmethod
    def hosts(cls) -> dict[str, int]:
        return _hosts_of(os.environ[cls.marker])

    @classmethod
    def directives(cls, nodes: int, each: int | None) -> list[str]:
        return [f"#flux: --nodes={nodes}"]

    @contextmanager
    def from_outside(self) -> Iterator[None]:
        parent = _flux("getattr", "parent-uri")
        own, os.environ[self.marker] = os.environ[self.marker], parent
        try:
            yield
        finally:
            os.environ[self.marker] = own

    def submit(self, request: Request) -> str:
        values = {
            "job-name": request.run_name,
            # Whole nodes, since no number of slots is given.
            "nodes": request.nodes,
            "setattr": self.account and f"system.bank={self.account}",
            "queue": self.partition,
            "time-limit": self.minutes and f"{self.minutes}m",
            "output": OWN_LOG,
            "begin-time": request.pause and f"+{math.ceil(request.pause)}s",
        }
        arguments = [f"--{name}={value}" for name, value in values.items() if value]
        arguments += [f"--dependency=afterany:{job}" for job in request.awaited]
        job = self._send(request, [*arguments, *self.words, str(request.script)], r"^\S+$")
        return _flux("job", "id", "--to=dec", job)

    def jobs(self, name: str, known: Sequence[str] = ()) -> list[Job]:
        jobs = []
        listed = _flux("jobs", "--no-header", "--count=0", "--format={id.dec} {state} {name}")
        for job, state, title in (
            row for one in listed.split("\n") if len(row := one.split()) == 3
        ):
            if (run := run_in(title, name)) is not None:
                is_on = state in ("RUN", "CLEANUP")
                jobs.append(Job(job, run, "running") if is_on else Job(job, run, "queued", state))
        return jobs

    def ending(self, job: str) -> str:
        return _flux("jobs", "--no-header", "--format={result}", job)

    def withdrawal(self, name: str, known: Sequence[str] = ()) -> str:
        return f"flux pkill {name}"
