"""Stand-ins for the commands of PBS, LSF and Flux, and for a Slurm with a second cluster.

Each takes only options that its manual has, and answers in the manual's form. A job only queues;
`Queue` starts or ends it. They show that iotwin agrees with the manuals as we read them, no more.
"""

import json
import os
import sys
from argparse import REMAINDER, ArgumentParser
from fnmatch import fnmatch
from pathlib import Path

PROGRAMS = {
    "pbs": ("qsub", "qselect", "qstat"),
    "lsf": ("bsub", "bjobs"),
    "flux": ("flux",),
    "slurm": ("sbatch", "squeue", "sinfo"),
}


class Queue:
    def __init__(self, folder):
        self.path = Path(folder) / "jobs.json"

    @classmethod
    def install(cls, folder, scheduler):
        folder.mkdir()
        for name in PROGRAMS[scheduler]:
            call = f'exec "{sys.executable}" -S "{__file__}" "{folder}" {name} "$@"'
            (folder / name).write_text(f"#!/bin/sh\n{call}\n")
            (folder / name).chmod(0o755)
        (folder / "jobs.json").write_text("{}")
        return cls(folder)

    def jobs(self):
        return json.loads(self.path.read_text())

    def change(self, number, **values):
        jobs = self.jobs()
        jobs[number] = jobs.get(number, {}) | values
        self.path.write_text(json.dumps(jobs))

    def add(self, given, name, script):
        number = str(101 + len(self.jobs()))
        job = {"given": vars(given), "name": name, "script": script, "state": "queued"}
        self.change(number, cwd=os.getcwd(), environment=dict(os.environ), **job)
        return number

    def active(self):
        return {n: job for n, job in self.jobs().items() if job["state"] in ("queued", "running")}

    def start(self, scheduler, number):
        """Runs the job to its end, on one node."""
        import subprocess

        job, folder = self.jobs()[number], self.path.parent
        (folder / "nodes").write_text("localhost\nlocalhost\n")
        (script := folder / "script").write_text(job["script"])
        script.chmod(0o755)
        own = {
            "pbs": {"PBS_JOBID": f"{number}.head", "PBS_NODEFILE": str(folder / "nodes")}
            | {"PBS_O_WORKDIR": job["cwd"]},
            "lsf": {"LSB_JOBID": number, "LSB_MCPU_HOSTS": "localhost 2 "},
            "flux": {"FLUX_URI": f"local:///{number}"},
        }[scheduler]
        # PBS starts a job in the user's home.
        place = folder if scheduler == "pbs" else job["cwd"]
        done = subprocess.run([script], env=job["environment"] | own, cwd=place, timeout=120)
        self.change(number, state="failed" if done.returncode else "completed")


def parsed(words, switches, valued, rest="*"):
    parser = ArgumentParser(allow_abbrev=False, add_help=False)
    for flag in switches.split():
        parser.add_argument(flag, action="store_true")
    for flag in valued.split():
        parser.add_argument(flag, action="append")
    parser.add_argument("rest", nargs=rest)
    return parser.parse_args(words)


def qsub(queue, words):
    given = parsed(words, "-V", "-l -N -v -A -q -j -o -W -a")
    name = (given.N or ["job"])[0]
    print(f"{queue.add(given, name, Path(given.rest[0]).read_text())}.head")


def qselect(queue, words):
    given = parsed(words, "", "-N -q")
    print(*(f"{n}.head\n" for n, job in queue.active().items() if job["name"] in given.N), sep="")


def qstat(queue, words):
    given, status = parsed(words, "-f -x", ""), 0
    for name in given.rest:
        job = queue.jobs()[name.removesuffix(".head")]
        ending = {"completed": 0, "failed": 1, "timeout": -29}.get(job["state"])
        if ending is not None and not given.x:
            print(f"qstat: {name} Job has finished, use -x or -H to obtain", file=sys.stderr)
            status = 35
            continue
        print(f"Job Id: {name}\n    Job_Name = {job['name']}")
        print(f"    job_state = {({'queued': 'Q', 'running': 'R'}).get(job['state'], 'F')}")
        # Long values are folded anywhere.
        mark = job["given"]["v"][0]
        print(f"    Variable_List = PBS_O_HOME=/home/me,{mark[:4]}\n\t{mark[4:]},PBS_O_LANG=C")
        print("" if ending is None else f"    Exit_status = {ending}\n")
    sys.exit(status)


def bsub(queue, words):
    given = parsed(words, "", "-J -P -q -W -o -w -b -n -R")
    number = queue.add(given, (given.J or ["job"])[0], sys.stdin.read())
    print(f"Job <{number}> is submitted to default queue <normal>.")


def bjobs(queue, words):
    given = parsed(words, "-noheader", "-o -J")
    jobs = {n: queue.jobs()[n] for n in given.rest}
    jobs = jobs or {n: job for n, job in queue.active().items() if fnmatch(job["name"], given.J[0])}
    if not jobs:
        print(f"Job <{given.J[0]}> is not found", file=sys.stderr)
        sys.exit(255)
    *fields, delimiter = given.o[0].split()
    states = {"queued": "PEND", "running": "RUN", "completed": "DONE"}
    for number, job in jobs.items():
        values = {"jobid": number, "job_name": job["name"], "pend_reason": "-", "exit_reason": "-"}
        values["stat"] = states.get(job["state"], "EXIT")
        if job["state"] == "timeout":
            values["exit_reason"] = "TERM_RUNLIMIT: job killed after reaching LSF run time limit"
        print(delimiter.removeprefix("delimiter=").strip("'").join(map(values.get, fields)))


def flux(queue, words):
    match words:
        case ["batch", *words]:
            valued = "--job-name --nodes --setattr --queue --time-limit --output --begin-time"
            given = parsed(words, "", f"{valued} --dependency", REMAINDER)
            script = Path(given.rest[0]).read_text()
            script = script.replace('"$@"', " ".join(f"'{word}'" for word in given.rest[1:]))
            print(f"ƒ{queue.add(given, (given.job_name or ['job'])[0], script)}")
        case ["jobs", *words]:
            given = parsed(words, "--no-header", "--count --format")
            for number in given.rest or queue.active():
                job = queue.jobs()[number]
                state = {"queued": "SCHED", "running": "RUN"}.get(job["state"], "INACTIVE")
                result = job["state"].upper() * (state == "INACTIVE")
                form = given.format[0].replace("{id.dec}", number)
                print(form.format(state=state, name=job["name"], result=result))
        case ["job", "id", "--to=dec", name]:
            print(name.removeprefix("ƒ"))
        case ["getattr", "jobid"]:
            print(f"ƒ{os.environ['FLUX_URI'].rpartition('/')[2]}")
        case ["getattr", "parent-uri"]:
            print("local:///system")
        case ["hostlist", "--expand", "instance"]:
            print(os.environ.get("STAND_IN_HOSTS", "localhost"))
        case ["resource", "list", "--states=all", "--no-header", "--format={ncores}"]:
            print(4)
        case ["run", *words]:
            given = parsed(words, "", "-n --nodes --requires", REMAINDER)
            os.execvp("mpiexec", ["mpiexec", "-n", given.n[0], *given.rest])
        case _:
            sys.exit(f"flux: no such command: {words}")


def sbatch(queue, words):
    valued = "--nodes --ntasks-per-node --job-name --comment --dependency --chdir --output"
    given = parsed(words, "--parsable --test-only", f"{valued} --open-mode --clusters")
    if not given.test_only:
        print(f"{queue.add(given, given.job_name[0], '')};far")


def squeue(queue, words):
    """All jobs lie in a hidden partition of the cluster `far`."""
    given = parsed(words, "--all", "--name --format --clusters")
    if given.clusters == ["far"]:
        print("CLUSTER: far")
    print("JOBID|STATE|REASON|COMMENT")
    if given.clusters == ["far"] and given.all and "SQUEUE_PARTITION" not in os.environ:
        for number, job in queue.active().items():
            print(f"{number}|PENDING|Priority|{job['given']['comment'][0]}")


def sinfo(queue, words):
    """Two sockets of 16 cores, each with two threads."""
    assert "--format=%P %c %X %Y" in words
    print("PARTITION CPUS SOCKETS CORES\nbatch* 64 2 16")


if __name__ == "__main__":
    globals()[sys.argv[2]](Queue(sys.argv[1]), sys.argv[3:])
