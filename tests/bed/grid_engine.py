"""Two Grid Engine nodes, g1 and g2. It knows a node by its address, so each has a network and a
host name of its own, joined to the bed's network by a bridge."""

import re
import socket
from pathlib import Path

from bed.host import wait_until

PACKAGES = ("gridengine-master", "gridengine-exec", "gridengine-client")
NODES = ("g1", "g2")

_SHARE, _PROGRAMS = Path("/usr/share/gridengine"), Path("/usr/lib/gridengine")
_NETWORK = "10.99.0"
_PARALLEL = """\
pe_name {name}
slots 999
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule {rule}
control_slaves TRUE
job_is_first_task FALSE
urgency_slots min
accounting_summary TRUE
qsort_args NONE
"""
_RULES = {"smp": "$pe_slots", "fill": "$fill_up", "mpi": 2}


def _changed(text, **values):
    text = text.replace("\\\n", "")
    for name, value in values.items():
        text = re.sub(rf"^{name}\s.*", f"{name} {value}", text, flags=re.MULTILINE)
    return text


def start(host):
    root = host.directory / "grid-engine"
    common = root / "default" / "common"
    for folder in (common, root / "spool", root / "master" / "job_scripts", root / "nodes"):
        folder.mkdir(parents=True)
    for name in ("bin", "lib", "util", "utilbin"):
        (root / name).symlink_to(f"/var/lib/gridengine/{name}")
    master = socket.gethostname()
    addresses = [f"{_NETWORK}.{n} {name}" for n, name in enumerate((master, *NODES), start=1)]
    (root / "hosts").write_text("\n".join(["127.0.0.1 localhost", *addresses, ""]))
    # Other commands of the bed find this machine's name on loopback.
    (common / "host_aliases").write_text(f"{master} localhost\n")
    (common / "act_qmaster").write_text(f"{master}\n")

    def named(*command):
        """With the nodes' names, which this machine's own /etc/hosts must not get."""
        mount = ("sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', root / "hosts")
        return host.call("unshare", "--mount", "--propagation=slave", *mount, *command)

    def configure(option, text):
        (root / "change").write_text(text)
        named("qconf", option, root / "change")

    _make_cell(host, root)
    host.call("ip", "link", "add", "name", "nodes", "up", "type", "bridge")
    host.call("ip", "addr", "add", f"{_NETWORK}.1/24", "dev", "nodes")
    named("sge_qmaster")
    named("qconf", "-as", ",".join((master, *NODES)))
    named("qconf", "-ah", ",".join(NODES))
    eager = {"schedule_interval": "0:0:1", "flush_submit_sec": 1, "flush_finish_sec": 1}
    configure("-Msconf", _changed(named("qconf", "-ssconf"), **eager))
    for name, rule in _RULES.items():
        configure("-Ap", _PARALLEL.format(name=name, rule=rule))
    queue = {"qname": "all.q", "hostlist": " ".join(NODES), "slots": 2, "load_thresholds": "NONE"}
    # Each node removes its job's temporary directory, so they must not share one.
    queue["tmpdir"] = ",".join(["/tmp", *(f"[{node}={root / node}]" for node in NODES)])
    configure("-Aq", _changed(named("qconf", "-sq"), pe_list=" ".join(_RULES), **queue))
    for number, node in enumerate(NODES, start=2):
        (root / node).mkdir()
        (network := root / f"{node}.network").touch()
        host.call("unshare", f"--net={network}", "ip", "link", "set", "lo", "up")
        pair = ("type", "veth", "peer", "name", "eth0", "netns", network)
        host.call("ip", "link", "add", "name", node, "up", "master", "nodes", *pair)
        boot = f"ip addr add {_NETWORK}.{number}/24 dev eth0 && ip link set eth0 up"
        boot += f" && hostname {node} && exec sge_execd"
        named("nsenter", f"--net={network}", "unshare", "--uts", "sh", "-c", boot)
    wait_until(
        lambda: "-NA-" not in host.call("qstat", "-f"),
        f"two nodes; see the messages in {root}",
    )


def _make_cell(host, root):
    bootstrap = _changed(
        (_SHARE / "default-bootstrap").read_text(),
        admin_user="none",
        spooling_params=root / "spool",
        qmaster_spool_dir=root / "master",
    )
    (root / "default" / "common" / "bootstrap").write_text(bootstrap)
    settings = _changed(
        (_SHARE / "default-configuration").read_text(),
        execd_spool_dir=root / "nodes",
        mailer="/bin/true",
        min_uid=0,
        min_gid=0,
        load_report_time="00:00:02",
        reporting_params="accounting=true reporting=false flush_time=00:00:01",
    )
    (root / "settings").write_text(settings)
    host.call(_PROGRAMS / "spoolinit", "berkeleydb", "libspoolb", root / "spool", "init")
    resources = _SHARE / "util" / "resources"
    for kind, source in (
        ("configuration", root / "settings"),
        ("complexes", resources / "centry"),
        ("usersets", resources / "usersets"),
        ("managers", "root"),
    ):
        host.call(_PROGRAMS / "spooldefaults", kind, source)
