"""Lustre 2.15 as its source has it, for Python's calls and, run as a script, for `lfs`.

It has four OSTs, of which 2 and 3 are the pool `flash`. The file system's default is one stripe of
1 MiB. Layouts are kept in the file that $LUSTRE names, and $QUOTA has the row of `lfs quota`.
"""

import errno
import json
import os
import struct
import sys

MIB, ANY, V1, V3 = 2**20, 0xFFFF, 0x0BD10BD0, 0x0BD30BD0
POOLS = {"flash": [2, 3]}


def stored():
    with open(os.environ["LUSTRE"]) as file:
        return dict(map(json.loads, file))


def set_layout(path, size=0, count=0, first=ANY, pool=""):
    """lod_verify_striping refuses an OST outside the pool, but not an unknown pool."""
    if first != ANY and first not in POOLS.get(pool, [first]):
        raise OSError(errno.EINVAL, "Invalid argument")
    with open(os.environ["LUSTRE"], "a") as file:
        print(json.dumps([os.path.realpath(path), [size, count, first, pool]]), file=file)


def request_for(path):
    path, layouts = os.path.realpath(path), stored()
    while path not in layouts and path != "/":
        path = os.path.dirname(path)
    return layouts.get(path, [0, 0, ANY, ""])


def layout_of(path):
    """lod_qos_parse_config: 0 is the file system's default, and too many stripes become fewer."""
    size, count, first, pool = request_for(path)
    osts = POOLS.get(pool, [0, 1, 2, 3])
    start = -1 if first == ANY else first - osts[0]
    return (
        size or MIB,
        [osts[(start + n) % len(osts)] for n in range(count or 1)[: len(osts)]],
        pool,
    )


def plain(size, osts, pool=""):
    head = struct.pack("=IIQQIHH", V3 if pool else V1, 1, 7, 7, size, len(osts), 0)
    head += pool.encode().ljust(16, b"\0") if pool else b""
    return head + b"".join(struct.pack("=QQII", 5, 5, 0, ost) for ost in osts)


def parsed(data):
    magic, size, count, first = struct.unpack_from("=I20xIHH", data)
    assert len(data) == {V1: 32, V3: 48}[magic]
    return size, count, first, data[32:].rstrip(b"\0").decode()


def setxattr(path, name, data):
    """ll_adjust_lum takes the first target 0 to mean any."""
    size, count, first, pool = parsed(data)
    path = f"/proc/self/fd/{path}" if isinstance(path, int) else path
    set_layout(path, size, count, first or ANY, pool)


def getxattr(path, name):
    if not os.path.isdir(path):
        return plain(*layout_of(path))
    size, count, _, pool = request_for(path)
    return plain(size, [0] * count, pool)[: 48 if pool else 32]


def ioctl(descriptor, request, data):
    assert request == 1 << 30 | 8 << 16 | ord("f") << 8 | 154
    set_layout(f"/proc/self/fd/{descriptor}", *parsed(data))


def lfs(verb, *words):
    *flags, path = words
    if verb == "setstripe":
        given = dict(zip(flags[::2], flags[1::2], strict=True))
        if (pool := given.get("-p", "")) and pool not in POOLS:
            sys.exit(f"lfs setstripe: pool 'fs.{pool}' does not exist")
        count, first = (int(given.get(flag, -1)) & ANY for flag in ("-c", "-i"))
        set_layout(path, int(given["-S"]), count, first, pool)
        if not os.path.exists(path):
            os.mknod(path)
    elif verb == "getstripe":
        size, osts, pool = layout_of(path)
        print({"-c": len(osts), "-S": size, "-i": osts[0], "-p": pool}[flags[0]])
    elif verb == "osts":
        print("OBDS:", *(f"{n}: fs-OST000{n}_UUID ACTIVE" for n in range(4)), sep="\n")
    elif verb == "pool_list" and path == "fs.flash":
        print("Pool: fs.flash", *(f"fs-OST000{n}_UUID" for n in POOLS["flash"]), sep="\n")
    elif verb == "pool_list":
        print("Pools from fs:\nfs.flash")
    else:
        row = os.environ.get("QUOTA", "8 0 0 -") if flags[1] == "-g" else "8 0 0 -"
        print(f"{path}\n{'':15} {row}       2       0       0       -")
        print("gid 100 is using default file quota setting")


def install(folder, monkeypatch):
    """Puts `lfs` on the PATH."""
    (folder / "layouts").touch()
    (folder / "lfs").write_text(f'#!/bin/sh\nexec {sys.executable} -IS {__file__} "$@"\n')
    (folder / "lfs").chmod(0o755)
    monkeypatch.setenv("LUSTRE", str(folder / "layouts"))
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


if __name__ == "__main__":
    lfs(*sys.argv[1:])
