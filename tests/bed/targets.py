"""Storage targets: ext4 on loop devices, each with its own bandwidth."""

from bed.host import BedError, call

PACKAGES = ("e2fsprogs", "iproute2", "mount", "util-linux")


def paths(host):
    return sorted(host.directory.glob("t[0-9]*"), key=lambda path: int(path.name[1:]))


def start(host, rates, size):
    for number, rate in enumerate(rates):
        image, point = host.image(f"t{number}", size), host.directory / f"t{number}"
        # A journal's thread, like lazy initialisation, would write from outside the cgroup.
        call("mkfs.ext4", "-q", "-m", "0", "-O", "^has_journal", "-E", "lazy_itable_init=0", image)
        point.mkdir()
        call("mount", "-o", "loop,noatime", image, point)
        (point / "lost+found").rmdir()
        throttle(host, point.name, rate)


def throttle(host, name, bytes_per_second):
    """`name` is a target (t0) or a Ceph OSD (osd0)."""
    point, block = host.directory / name, host.directory / "ceph" / name / "block"
    if point in paths(host):
        host.limit(point.stat().st_dev, bytes_per_second)
    elif block.is_block_device():
        host.limit(block.stat().st_rdev, bytes_per_second)
    else:
        raise BedError(f"{host.directory} has no target '{name}'")
