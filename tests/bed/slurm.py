"""Four Slurm nodes, n1 to n4, on this machine's loopback."""

import socket

from bed.host import wait_until

PACKAGES = ("slurmctld", "slurmd", "slurm-client", "munge")
NODES = ("n1", "n2", "n3", "n4")

_CONFIGURATION = """\
ClusterName=bed
SlurmctldHost={name}(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
SlurmctldLogFile={home}/controller.log
SlurmdLogFile={home}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobCompType=jobcomp/filetxt
JobCompLoc={home}/jobs.txt
MailProg=/bin/true
KillWait=5
ReturnToService=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
NodeName=n[1-4] NodeHostname={name} NodeAddr=127.0.0.1 Port=[17001-17004] CPUs=4 RealMemory=1000
PartitionName=debug Nodes=ALL Default=YES State=UP
"""


def start(host):
    home = host.directory / "slurm"
    for folder in ("state", *NODES):
        (home / folder).mkdir(parents=True)
    name = socket.gethostname().partition(".")[0]
    (home / "slurm.conf").write_text(_CONFIGURATION.format(home=home, name=name))
    host.call("mungekey", "--create", "--keyfile", home / "munge.key")
    files = (f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
    # --force accepts a home below a directory that others can write, such as /tmp.
    host.call("munged", "--force", f"--socket={home}/munge.socket", *files)
    host.call("slurmctld")
    for node in NODES:
        host.call("slurmd", "-N", node)
    wait_until(
        lambda: host.call("sinfo", "-hN", "-o", "%t").split() == ["idle"] * len(NODES),
        f"four idle nodes; see the logs in {home}",
    )
