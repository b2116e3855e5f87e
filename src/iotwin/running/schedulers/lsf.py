"""IBM Spectrum LSF 10."""

import os
import re
from collections import Counter
from collections.abc import Sequence

from iotwin.running.schedulers.interface import OWN_LOG, Job, Request, Scheduler, flags, run_in
from iotwin.running.tools import run_tool


def _rows(fields: str, *choice: str) -> list[list[str]]:
    """Some versions call it a failure when there is no such job."""
    command = ["bjobs", "-noheader", "-o", f"{fields} delimiter='|'", *choice]
    listed = run_tool(command, harmless=r"Job <.*> is not found|No \w* ?job found")
    count = len(fields.split())
    return [row for line in listed.splitlines() if len(row := line.split("|", count - 1)) == count]


class Lsf(Scheduler):
    title = "LSF"
    telltale = "bsub"
    program = "bsub"
    own_options = ("-J", "-w", "-K", "-I")
    marker = "LSB_JOBID"
    variables = r"LSB_(JOBID|HOSTS|MCPU_HOSTS|DJOB_.*)|CSM_ALLOCATION_ID|BSUB_(QUIET|STDERR)"
    number_in_shell = "$LSB_JOBID"
    hosts_in_shell = 'cat "${LSB_DJOB_HOSTFILE:-/dev/null}"'
    kit_script = "job.lsf"
    kit_command = "OPTIONS='{options}' bsub < job.lsf"

    @classmethod
    def hosts(cls) -> dict[str, int]:
        pairs = re.findall(r"(\S+) +(\d+)(?!\S)", os.environ.get("LSB_MCPU_HOSTS", ""))
        slots: Counter[str] = Counter()
        # Where jsrun is at home, the first host only runs the script.
        for host, count in pairs["CSM_ALLOCATION_ID" in os.environ :]:
            slots[host] += int(count)
        return slots

    @classmethod
    def directives(cls, nodes: int, each: int | None) -> list[str]:
        return [f"#BSUB -n {nodes * (each or 1)}", f'#BSUB -R "span[ptile={each or 1}]"']

    def submit(self, request: Request) -> str:
        each = request.ranks_per_node
        size = {"-n": request.nodes * each, "-R": f"span[ptile={each}]"}
        values = {
            "-J": request.run_name,
            "-P": self.account,
            "-q": self.partition,
            "-W": self.minutes,
            "-o": OWN_LOG,
            "-w": " && ".join(f"ended({job})" for job in request.awaited),
            "-b": request.begin("%Y:%m:%d:%H:%M") if request.pause >= 60 else None,
        }
        is_sized = {"-n", "-nnodes"} & set(self.words)
        arguments = [*flags(values if is_sized else values | size), *self.words]
        # Only in a script on its standard input does bsub read the #BSUB lines.
        return self._send(request, arguments, r"^Job <(\d+)> is sub", request.script.read_text())

    def jobs(self, name: str, known: Sequence[str] = ()) -> list[Job]:
        jobs = []
        for job, state, title, reason in _rows(
            "jobid stat job_name pend_reason", "-J", f"{name}-*"
        ):
            if state in ("PEND", "PSUSP", "WAIT", "PROV"):
                jobs.append(Job(job, run_in(title, name), "queued", reason.strip("-; ")))
            elif state not in ("DONE", "EXIT"):
                jobs.append(Job(job, run_in(title, name), "running"))
        return jobs

    def ending(self, job: str) -> str:
        state, reason = next(iter(_rows("stat exit_reason", job)), ["", ""])
        if state != "EXIT":
            return "COMPLETED" * (state == "DONE")
        if re.search("RUNLIMIT|run time limit", reason):
            return "TIMEOUT"
        return "KILLED" if "killed" in reason else "FAILED"

    def withdrawal(self, name: str, known: Sequence[str] = ()) -> str:
        return f'bkill -J "{name}-*" 0'
