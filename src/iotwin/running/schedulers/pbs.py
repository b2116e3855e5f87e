"""PBS Professional and OpenPBS. A job's id is NUMBER.SERVER. Torque's allocations look the same."""

import re
from collections import Counter
from collections.abc import Sequence

from iotwin.running.schedulers.interface import OWN_LOG, Job, Request, Scheduler, flags, listed_in
from iotwin.running.tools import run_tool

# Values of Exit_status: PBS's own are negative, and a signal adds to 256.
_ENDINGS = {"": "", "0": "COMPLETED", "-29": "TIMEOUT", "265": "KILLED", "271": "KILLED"}


def _described(*arguments: str) -> dict[str, dict[str, str]]:
    """The attributes of each job. One may end before it is asked about."""
    text = run_tool(["qstat", "-f", *arguments], harmless="Unknown Job Id|Job has finished")
    blocks = re.split(r"^Job Id: ", text.replace("\n\t", ""), flags=re.MULTILINE)[1:]
    return {b.split()[0]: dict(re.findall(r"^ +(\S+) = (.*)", b, re.MULTILINE)) for b in blocks}


def _size(nodes: int, each: int) -> dict[str, str]:
    """Unless they are scattered, several chunks may share a node."""
    return {"select": f"{nodes}:ncpus={each}:mpiprocs={each}", "place": "scatter"}


class Pbs(Scheduler):
    title = "PBS"
    telltale = "pbsnodes"
    program = "qsub"
    own_options = ("-N", "-J", "-I", "-v", "depend", "block")
    marker = "PBS_JOBID"
    variables = r"PBS_(JOB.*|NODE.*|ENVIRONMENT|TASKNUM|MOMPORT|QUEUE|O_.*)"
    number_in_shell = "${PBS_JOBID%%.*}"
    hosts_in_shell = 'cat "${PBS_NODEFILE:-/dev/null}"'
    kit_script = "job.pbs"
    kit_command = "OPTIONS='{options}' qsub job.pbs"

    @classmethod
    def hosts(cls) -> dict[str, int]:
        return Counter(row[0] for row in listed_in("PBS_NODEFILE"))

    @classmethod
    def directives(cls, nodes: int, each: int | None) -> list[str]:
        return [f"#PBS -l {name}={value}" for name, value in _size(nodes, each or 1).items()]

    def submit(self, request: Request) -> str:
        limit = self.minutes and f"{self.minutes // 60}:{self.minutes % 60:02}:00"
        resources = {**_size(request.nodes, request.ranks_per_node), "walltime": limit}
        arguments = ["-V"]
        for name, value in resources.items():
            if value and not any(f"{name}=" in word for word in self.words):
                arguments += ["-l", f"{name}={value}"]
        arguments += flags(
            {
                "-N": request.name,
                "-v": f"IOTWIN_RUN={request.run}",
                "-A": self.account,
                "-q": self.partition,
                "-j": "oe",
                "-o": OWN_LOG,
                "-W": request.awaited and ":".join(["depend=afterany", *request.awaited]),
                "-a": request.begin("%Y%m%d%H%M.%S"),
            }
        )
        return self._send(request, [*arguments, *self.words, str(request.script)], r"^\d+\S*$")

    def _selection(self, name: str) -> list[str]:
        server = (self.partition or "").partition("@")[2]
        return ["qselect", *flags({"-N": name, "-q": server and f"@{server}"})]

    def jobs(self, name: str, known: Sequence[str] = ()) -> list[Job]:
        ids, jobs = run_tool(self._selection(name)).split(), []
        for job, about in (_described(*ids) if ids else {}).items():
            mark = re.search(r"(?:^|,)IOTWIN_RUN=(\d+)", about.get("Variable_List", ""))
            run, reason = int(mark[1]) if mark else None, about.get("comment", "")
            if about.get("job_state") not in ("Q", "H", "W", "T"):
                jobs.append(Job(job, run, "running"))
            else:
                is_stuck = reason.startswith(("Can Never Run", "job held, too many failed"))
                jobs.append(Job(job, run, "stuck" if is_stuck else "queued", reason))
        return jobs

    def ending(self, job: str) -> str:
        about = next(iter(_described("-x", job).values()), {})
        return _ENDINGS.get(about.get("Exit_status", ""), "FAILED")

    def withdrawal(self, name: str, known: Sequence[str] = ()) -> str:
        return f"qdel $({' '.join(self._selection(name))})"
