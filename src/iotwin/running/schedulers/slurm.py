"""Slurm. The id of a job that was sent with --clusters is NUMBER@CLUSTER."""

import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from iotwin.running.schedulers.interface import (
    Allocation,
    Job,
    Request,
    Scheduler,
    number_of,
    run_in,
)
from iotwin.running.tools import run_tool
from iotwin.support.errors import RunError

_HOPELESS = ("PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit", "BadConstraints")
# Each would hide jobs or nodes from a question.
_FILTERS = ("SQUEUE_", "SINFO_", "SACCT_", "SLURM_CLUSTERS")


def _ask(command: Sequence[str], clusters: str = "") -> list[str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_FILTERS)}
    return run_tool([*command, *_at(clusters)], environment).splitlines()


def _at(clusters: str) -> list[str]:
    return [f"--clusters={clusters}"] if clusters else []


def _clusters_of(jobs: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(job.partition("@")[2] for job in jobs if "@" in job))


def _node_kinds(*choice: str, clusters: str = "") -> list[tuple[str, int, int]]:
    """The partition, CPUs and cores of each kind of node. A CPU may be a hardware thread."""
    listed = _ask(["sinfo", "--all", "--exact", "--format=%P %c %X %Y", *choice], clusters)
    rows = (re.fullmatch(r"(\S+) (\d+) (\d+) (\d+)", line.strip()) for line in listed)
    return [(r[1], int(r[2]), min(int(r[2]), int(r[3]) * int(r[4]))) for r in rows if r]


@cache
def _expanded(nodes: str) -> list[str]:
    return _ask(["scontrol", "show", "hostnames", nodes])


def _allocated_cpus() -> list[int]:
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
    return [int(cpus) for cpus, nodes in runs for _ in range(int(nodes or 1))]


class Slurm(Scheduler):
    title = "Slurm"
    telltale = "sbatch"
    program = "sbatch"
    own_options = ("--job-name", "--comment", "--dependency", "--array", "--wrap")
    marker = "SLURM_JOB_ID"
    variables = r"SLURM_(?!(CONF|CONF_SERVER|MPI_TYPE|CLUSTERS|JWT)$).*|SBATCH_(WAIT|ARRAY_INX)"
    slots_in_shell = (
        """echo "${SLURM_JOB_CPUS_PER_NODE-}" | tr , '\\n' | """
        "awk -F '[(x)]+' '{ print $1 * ($2 ? $2 : 1) }'"
    )
    kit_script = "job.slurm"
    kit_command = "sbatch job.slurm {options}"

    @classmethod
    def words_of(cls, option: str) -> list[str]:
        if " " in option.partition("=")[0]:
            raise ValueError(
                f"write an option of sbatch as one word, such as --qos=debug: '{option}'"
            )
        if option[:2] in ("-J", "-d", "-a"):
            raise ValueError(f"iotwin needs {option[:2]} for itself")
        return [option]

    @classmethod
    def hosts(cls) -> dict[str, int]:
        nodes = os.environ.get("SLURM_JOB_NODELIST")
        return dict(zip(_expanded(nodes), _allocated_cpus(), strict=False)) if nodes else {}

    @classmethod
    def allocation(cls) -> Allocation:
        count = os.environ.get("SLURM_JOB_NUM_NODES", "")
        return Allocation(int(count) if count.isdecimal() else None, sum(_allocated_cpus()))

    @classmethod
    def threads_of_a_core(cls) -> int:
        if not (nodes := os.environ.get("SLURM_JOB_NODELIST")):
            return 1
        most = max((cpus // cores for _, cpus, cores in _node_kinds(f"--nodes={nodes}")), default=1)
        asked = os.environ.get("SLURM_THREADS_PER_CORE", "")
        return max(1, min(most, int(asked))) if asked.isdecimal() else most

    @classmethod
    def directives(cls, nodes: int, each: int | None) -> list[str]:
        sizes = {"nodes": nodes, "ntasks-per-node": each}
        return [f"#SBATCH --{name}={count}" for name, count in sizes.items() if count]

    def _named_clusters(self) -> str:
        found = (re.fullmatch(r"(?:-M|--clusters?=)(.+)", option) for option in self.options)
        named = [os.environ.get(name) for name in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")]
        return next(filter(None, reversed([*named, *(one[1] for one in found if one)])), "")

    def cores_of_a_node(self) -> int:
        """The fewest in the partition, or else in the default one."""
        rows = _node_kinds(clusters=self._named_clusters())
        named = (self.partition or "").split(",")
        chosen = [row for row in rows if row[0].rstrip("*") in named]
        chosen = chosen or [row for row in rows if row[0].endswith("*")] or rows
        return min((cores for _, _, cores in chosen), default=1)

    def prepared(self, script: str, base: Path, directory: Path) -> str:
        return script

    def _resources(self, request: Request) -> list[str]:
        values = {
            "nodes": request.nodes,
            "ntasks-per-node": request.ranks_per_node,
            "account": self.account,
            "partition": self.partition,
            "time": self.minutes,
        }
        return [f"--{name}={value}" for name, value in values.items() if value] + self.words

    def check(self, request: Request) -> None:
        arguments = ["--test-only", *self._resources(request), str(request.script)]
        run_tool([self.program, *arguments], request.environment)

    def submit(self, request: Request) -> str:
        # Jobs of one name start one after another, but only within one cluster.
        dependency, cluster = "singleton", "".join(_clusters_of(request.known)[-1:])
        if request.ahead and request.spacing >= 60:
            minutes = math.ceil(request.spacing / 60)
            dependency += f",after:{number_of(request.ahead[-1])}+{minutes}"
        arguments = [
            *("--parsable", *self._resources(request), *_at(cluster)),
            *[f"--begin=now+{math.ceil(request.delay)}"] * (request.delay > 0),
            f"--job-name={request.name}",
            f"--comment=run-{request.run}",
            f"--dependency={dependency}",
            f"--chdir={request.base}",
            f"--output={str(request.script.parent).replace('%', '%%')}/job-%j.log",
            *("--open-mode=append", str(request.script)),
        ]
        return self._send(request, arguments, r"^\d+(?:;\S+)?$").replace(";", "@")

    def jobs(self, name: str, known: Sequence[str] = ()) -> list[Job]:
        question = ["squeue", "--all", f"--name={name}", "--format=%i|%T|%r|%k"]
        elsewhere = ",".join(_clusters_of(known)) or self._named_clusters()
        is_here = not elsewhere or any("@" not in job for job in known)
        lines = (_ask(question) if is_here else []) + (
            _ask(question, elsewhere) if elsewhere else []
        )
        jobs, suffix = [], ""
        for line in lines:
            if line.startswith("CLUSTER: "):
                suffix = f"@{line.split()[1]}"
            elif row := re.fullmatch(r"(\d+)\|(.*?)\|(.*?)\|(.*)", line):
                job, run = row[1] + suffix, run_in(row[4], "run")
                if row[2] != "PENDING":
                    jobs.append(Job(job, run, "running"))
                else:
                    jobs.append(Job(job, run, "stuck" if row[3] in _HOPELESS else "queued", row[3]))
        return jobs

    def ending(self, job: str) -> str:
        number, _, cluster = job.partition("@")
        account = ["sacct", "--noheader", "--parsable2", "--format=state", f"--jobs={number}"]
        queue = ["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={number}"]
        for command in (queue, account, [*account, "--completion"]):
            with suppress(RunError):
                lines = (line for line in _ask(command, cluster) if not line.startswith("CLUSTER:"))
                if words := " ".join(lines).split():
                    return words[0]
        return ""

    def withdrawal(self, name: str, known: Sequence[str] = ()) -> str:
        return " ".join(["scancel", *_at(",".join(_clusters_of(known))), f"--name={name}"])
