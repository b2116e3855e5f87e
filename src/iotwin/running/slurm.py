"""Submitting batch jobs, and asking Slurm about them. Slurm's word on how a job ended is only an
explanation: a wrapper can hide a failure, and the controller forgets jobs within minutes."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from iotwin.running.tools import run_tool
from iotwin.support.errors import InputError, RunError, did_you_mean
from iotwin.support.units import parse_seconds
from iotwin.workload.fields import Strict, Text

DEFAULT_TEMPLATE = "#!/bin/bash\n{modules}\nexec {command}\n"
# A job that pends for one of these reasons will not start by waiting.
HOPELESS = ("PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit", "BadConstraints")
_FIELD = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_FIELDS = ("command", "modules", "nodes", "ranks_per_node", "run")
# iotwin finds and orders its jobs by these.
_OWN_OPTIONS = ("--job-name", "-J", "--comment", "--dependency", "-d", "--array", "-a", "--wrap")


def limit_minutes(text: str) -> int:
    """A time limit as Slurm writes it (90, 1:30:00, 2-12), or with a unit (90min, 2h)."""
    if clock := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}(?::\d\d?){0,2})", text.strip(), re.ASCII):
        parts = [int(part) for part in clock[2].split(":")]
        units = (3600, 60, 1) if clock[1] or len(parts) == 3 else (60, 1)
        seconds: float = int(clock[1] or 0) * 86400 + sum(map(int.__mul__, parts, units))
    else:
        seconds = parse_seconds(text)
    if seconds <= 0:
        raise InputError("a time limit must be above 0")
    return int(-(-seconds // 60))


def _limit(text: str) -> str:
    try:
        limit_minutes(text)
    except InputError:
        raise ValueError(f"'{text}' is no time limit; write 30min, 2h or 1:30:00") from None
    return text


def _line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("expected one line of text")
    return text


def _option(text: str) -> str:
    if not text.startswith("-") or " " in text.partition("=")[0]:
        raise ValueError(f"write an option of sbatch as one word, such as --qos=debug: '{text}'")
    if text.partition("=")[0] in _OWN_OPTIONS or text[:2] in _OWN_OPTIONS:
        raise ValueError(f"iotwin needs {text.partition('=')[0]} for itself")
    return text


Line = Annotated[Text, AfterValidator(_line)]
ONE_OR_MORE = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])


class SlurmOptions(Strict):
    account: Line | None = None
    partition: Line | None = None
    time: Annotated[Text, AfterValidator(_limit)] | None = None
    modules: Annotated[list[Line], ONE_OR_MORE] = []
    options: Annotated[list[Annotated[Line, AfterValidator(_option)]], ONE_OR_MORE] = []
    # A batch script of the user's own, with {command} in it.
    template: Path | None = None


@dataclass(frozen=True)
class Job:
    id: str
    state: str
    reason: str
    comment: str


def check_template(template: str, options: SlurmOptions) -> None:
    for name in (named := set(_FIELD.findall(template))) - set(_FIELDS):
        raise InputError(f"unknown field {{{name}}}", remedy=did_you_mean(name, _FIELDS))
    if "command" not in named or not template.startswith("#!"):
        raise InputError("a batch template begins with #! and holds the field {command}")
    if options.modules and "modules" not in named:
        raise InputError("modules are listed, but the template has no field {modules}")


def batch_script(
    template: str, options: SlurmOptions, command: Sequence[str], **counts: int
) -> str:
    loads = [shlex.join(["module", "load", name]) + " || exit" for name in options.modules]
    if loads:
        # `module` is a shell function, which a job inherits only from some logins.
        loads.insert(0, "type module >/dev/null 2>&1 || . /etc/profile")
    values = {"command": shlex.join(command), "modules": "\n".join(loads)} | counts
    return _FIELD.sub(lambda field: str(values[field[1]]), template)


def resources(options: SlurmOptions, nodes: int, ranks_per_node: int) -> list[str]:
    """The arguments of sbatch, which take precedence over a template's #SBATCH lines."""
    values = {
        "nodes": nodes,
        "ntasks-per-node": ranks_per_node,
        "account": options.account,
        "partition": options.partition,
        "time": options.time and limit_minutes(options.time),
    }
    return [f"--{name}={value}" for name, value in values.items() if value] + options.options


def cores_of_a_node(options: SlurmOptions) -> int:
    """The fewest in the partition, or else in the default one."""
    _require_slurm()
    rows = [row.split() for row in run_tool(["sinfo", "-he", "-o", "%P %c"]).splitlines()]
    named = (options.partition or "").split(",")
    chosen = [row for row in rows if row[0].rstrip("*") in named]
    chosen = chosen or [row for row in rows if row[0].endswith("*")] or rows
    return min((int(row[1].rstrip("+")) for row in chosen), default=1)


def _require_slurm() -> None:
    if shutil.which("sbatch") is None:
        raise InputError("no program 'sbatch' is on the PATH", place="slurm")


def sbatch(arguments: Sequence[str], script: Path) -> str:
    """Returns the job's id."""
    _require_slurm()
    # Inside an allocation, its own variables would shape the new job's steps.
    kept = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_MPI_TYPE", "SLURM_CLUSTERS")
    environment = {k: v for k, v in os.environ.items() if k in kept or not k.startswith("SLURM_")}
    answer = run_tool(["sbatch", "--parsable", *arguments, str(script)], environment)
    return answer.strip().rpartition("\n")[2].partition(";")[0]


def active_jobs(name: str) -> list[Job]:
    listed = run_tool(["squeue", "--noheader", f"--name={name}", "--format=%i|%T|%r|%k"])
    rows = (line.split("|", 3) for line in listed.splitlines())
    return [Job(*row) for row in rows if len(row) == 4]


def final_state(job: str) -> str:
    """Such as TIMEOUT or CANCELLED; empty if Slurm no longer knows."""
    account = ["sacct", "--noheader", "--parsable2", "--format=state", f"--jobs={job}"]
    queue = ["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}"]
    for command in (queue, account, [*account, "--completion"]):
        with suppress(RunError):
            if words := run_tool(command).split():
                return words[0]
    return ""


def allocated_nodes() -> list[str]:
    """Of the allocation that this process is in; none outside one."""
    if "SLURM_JOB_NODELIST" not in os.environ:
        return []
    return run_tool(["scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]]).split()
