"""Grid Engine. A job asks for slots of a parallel environment, whose rule lays them on nodes."""

import os
import re
import shutil
import socket
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from iotwin.running.schedulers.interface import (
    OWN_LOG,
    Job,
    Request,
    Scheduler,
    flags,
    listed_in,
    run_in,
)
from iotwin.running.tools import run_tool
from iotwin.support.errors import RunError

# The codes of qacct's field `failed`, from sge_status(5).
_FAILURES = {"37": "TIMEOUT", "100": "KILLED"}


def _fields(command: Sequence[str]) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) +(\S+)", run_tool(command), re.MULTILINE))


def _environments(nodes: int, each: int) -> list[list[str]]:
    """The requests that give every node its ranks, with the least waste first."""
    fitting = []
    for name in run_tool(["qconf", "-spl"]).split():
        settings = _fields(["qconf", "-sp", name])
        rule = settings.get("allocation_rule", "")
        if nodes == 1 and rule == "$pe_slots":
            fitting.append((each, name))
        # Without control_slaves, mpiexec may start nothing on the other nodes.
        elif rule.isdecimal() and int(rule) >= each and settings.get("control_slaves") == "TRUE":
            fitting.append((nodes * int(rule), name))
    return [["-pe", name, str(slots)] for slots, name in sorted(fitting)]


class GridEngine(Scheduler):
    title = "Grid Engine"
    telltale = "qconf"
    program = "qsub"
    own_options = ("-N", "-hold_jid", "-t", "-sync", "-b")
    marker = "SGE_JOB_SPOOL_DIR"
    variables = r"SGE_JOB_SPOOL_DIR|PE_HOSTFILE|PE|NSLOTS|NHOSTS"
    number_in_shell = "$JOB_ID"
    hosts_in_shell = """awk '{ while ($2-- > 0) print $1 }' "${PE_HOSTFILE:-/dev/null}\""""
    kit_script = "job.sge"
    kit_command = "qsub job.sge {options}"

    @classmethod
    def current_job(cls) -> str:
        return os.environ.get("JOB_ID", "")

    @classmethod
    def hosts(cls) -> dict[str, int]:
        slots: Counter[str] = Counter()
        # A host has a line for each of its queues.
        for host, count, *_ in (row for row in listed_in("PE_HOSTFILE") if len(row) > 1):
            slots[host] += int(count) if count.isdecimal() else 1
        return slots or {socket.gethostname(): 1}

    @classmethod
    def directives(cls, nodes: int, each: int | None) -> list[str]:
        rule = f"# Its allocation rule must put {each or 1} on each node."
        return [f"#$ -pe mpi {nodes * (each or 1)}", rule]

    def _resources(self, request: Request) -> list[str]:
        limit = self.minutes and f"h_rt={self.minutes * 60}"
        words = flags({"-P": self.account, "-q": self.partition, "-l": limit}) + self.words
        if "-pe" in words or request.nodes * request.ranks_per_node == 1:
            choices: list[list[str]] = [[]]
        else:
            choices = _environments(request.nodes, request.ranks_per_node)
        refusal = RunError(
            f"no parallel environment has a rule of {request.ranks_per_node} or more slots on "
            "each node; name one with an option such as '-pe mpi 64'"
        )
        for choice in choices:
            try:
                verify = [self.program, *words, *choice, "-w", "v", str(request.script)]
                run_tool(verify, request.environment)
                return words + choice
            except RunError as error:
                refusal = error
        raise refusal

    def check(self, request: Request) -> None:
        self._resources(request)

    def submit(self, request: Request) -> str:
        # By default the queue's shell reads the script, whatever its first line says.
        named = request.script.read_text().partition("\n")[0][2:].split() or ["sh"]
        shell = shutil.which(named[-1]) if named[0].endswith("/env") else named[0]
        own = {"-N": request.run_name, "-S": shell, "-j": "y", "-o": OWN_LOG}
        order = {"-hold_jid": ",".join(request.awaited), "-a": request.begin("%Y%m%d%H%M.%S")}
        arguments = ["-terse", "-V", "-cwd", *flags(own | order), *self._resources(request)]
        return self._send(request, [*arguments, str(request.script)], r"^\d+$")

    def jobs(self, name: str, known: Sequence[str] = ()) -> list[Job]:
        # The user's defaults could hide some states.
        try:
            listed = ElementTree.fromstring(run_tool(["qstat", "-xml", "-s", "prs"]))
        except ElementTree.ParseError as error:
            raise RunError(f"gave no XML: {error}", place="qstat") from None
        jobs = []
        for entry in listed.iter("job_list"):
            if (run := run_in(entry.findtext("JB_name", ""), name)) is None:
                continue
            job, state = entry.findtext("JB_job_number", ""), entry.findtext("state", "")
            if "E" in state:
                jobs.append(Job(job, run, "stuck", f"it is in error; 'qstat -j {job}' says why"))
            elif "q" in state:
                jobs.append(Job(job, run, "queued", "held" * ("h" in state)))
            else:
                jobs.append(Job(job, run, "running"))
        return jobs

    def ending(self, job: str) -> str:
        record = _fields(["qacct", "-j", job])
        is_well = record.get("failed") == record.get("exit_status") == "0"
        return _FAILURES.get(record.get("failed", ""), "COMPLETED" if is_well else "FAILED")

    def withdrawal(self, name: str, known: Sequence[str] = ()) -> str:
        return f'qdel "{name}-*"'
