"""CephFS on loopback: a monitor, a metadata server and four throttled OSDs, mounted with FUSE."""

import json
import os
import uuid

from bed import targets
from bed.host import call, wait_until

PACKAGES = ("ceph-mon", "ceph-osd", "ceph-mds", "ceph-fuse", "attr")
OSDS = range(4)
_ADDRESS = "v2:127.0.0.1:13300"
_OSD_BYTES = 2 * 2**30

_CONFIGURATION = """\
[global]
fsid = {fsid}
mon_host = {address}
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr1 = false
ms_mon_client_mode = crc
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
osd_pool_default_size = 1
mon_allow_pool_size_one = true
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0
osd_crush_update_on_start = false
osd_class_update_on_start = false
paxos_propose_interval = 0.1
# With early replies, a write just after a new layout stalls for up to 5 s.
mds_early_reply = false
run_dir = {home}
crash_dir = {home}
admin_socket = {home}/$name.$pid.asok
pid_file = {home}/$name.pid
log_file = {home}/$name.log
mon_cluster_log_file = {home}/cluster.log
keyring = {home}/keyring
mon_data = {memory}/mon
mds_data = {home}/mds
osd_data = {home}/osd$id
"""


def mount_point(host):
    return host.directory / "cephfs"


def start(host, bytes_per_second):
    """The pool `data` spreads over all OSDs by hash; the pool `ostN` lies on OSD N alone."""
    home, fsid = host.directory / "ceph", uuid.uuid4()
    (home / "mds").mkdir(parents=True)
    (home / "keyring").touch()
    text = _CONFIGURATION.format(home=home, memory=host.memory, fsid=fsid, address=_ADDRESS)
    (home / "ceph.conf").write_text(text)
    monmap = home / "monmap"
    host.call("monmaptool", "--create", "--fsid", fsid, "--addv", "a", f"[{_ADDRESS}]", monmap)
    host.call("ceph-mon", "-i", "a", "--mkfs", "--monmap", monmap)
    host.call("ceph-mon", "-i", "a")

    identities = [uuid.uuid4() for _ in OSDS]
    commands = []
    for n, identity in zip(OSDS, identities, strict=True):
        commands += [
            f"osd new {identity} {n}",
            f"osd crush add osd.{n} 1 root=default host=h{n}",
            f"osd crush rule create-replicated only{n} h{n} osd",
            f"osd pool create ost{n} 1 1 replicated only{n}",
        ]
    commands += ["osd pool create meta 8", "osd pool create data 64", "fs new bed meta data"]
    commands += [f"fs add_data_pool bed ost{n}" for n in OSDS]
    # One client for all: each start of it costs a second.
    host.call("ceph", input="\n".join(commands) + "\n")
    for n, identity in zip(OSDS, identities, strict=True):
        (home / f"osd{n}").mkdir()
        device = call("losetup", "--find", "--show", host.image(f"osd{n}", _OSD_BYTES)).strip()
        (home / f"osd{n}" / "block").symlink_to(device)
        host.call("ceph-osd", "-i", n, "--mkfs", "--osd-uuid", identity)
        host.call("ceph-osd", "-i", n)
    host.call("ceph-mds", "-i", "a")

    def is_active():
        servers = json.loads(host.call("ceph", "fs", "get", "bed", "-f", "json"))["mdsmap"]["info"]
        return any(server["state"] == "up:active" for server in servers.values())

    wait_until(is_active, f"the metadata server; see the logs in {home}", seconds=180)
    mount_point(host).mkdir()
    host.call("ceph-fuse", mount_point(host))
    # With Ceph's 4 MiB objects, even a small file of one stripe would spread over the OSDs.
    layout = b"stripe_unit=1048576 stripe_count=1 object_size=16777216"
    os.setxattr(mount_point(host), "ceph.dir.layout", layout)
    for n in OSDS:
        targets.throttle(host, f"osd{n}", bytes_per_second)
