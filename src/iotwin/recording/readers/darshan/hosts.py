"""A log has no count of nodes, but two optional modules name the host of each rank."""

import struct
from collections.abc import Iterator

from iotwin.recording.readers.darshan.container import (
    inflate,
    is_parsed_text,
    open_log,
    read_header,
)
from iotwin.recording.readers.darshan.log import SEGMENT, Log
from iotwin.recording.readers.darshan.modules import NEWEST, in_header
from iotwin.recording.readers.darshan.reader import read_log

# For each module: the bytes before its first record, and a record's start. That gives the rank,
# the host, and any counts of segments that follow.
_NAMING = {
    "APMPI": (48, "8xq5088x128s"),
    "DXT_POSIX": (0, "8xq8x64sqq"),
    "DXT_MPIIO": (0, "8xq8x64sqq"),
}


def count_nodes(log: Log) -> int | None:
    """None unless every rank's host is named: a rank without I/O leaves no trace."""
    if not _NAMING.keys() & set(log.modules):
        return None
    hosts: dict[int, str] = {}
    for named in _hosts_by_module(log):
        hosts |= {rank: host for rank, host in named.items() if host and 0 <= rank < log.job.ranks}
        if len(hosts) == log.job.ranks:
            return len(set(hosts.values()))
    return None


def _hosts_by_module(log: Log) -> Iterator[dict[int, str]]:
    if is_parsed_text(log.path):
        for traces in read_log(log.path, traces=True).traces.values():
            yield {trace.rank: trace.host for trace in traces}
        return
    with open_log(log.path) as file:
        container = read_header(log.path, file)
        modules = zip(
            in_header(container.version), container.table[1:], container.versions, strict=False
        )
        for name, region, version in modules:
            if name in _NAMING and region[1] and version <= NEWEST.get(name, 1):
                skip, layout = _NAMING[name]
                record = struct.Struct(container.byte_order + layout)
                yield _hosts(inflate(container, file, region), skip, record)


def _hosts(pieces: Iterator[bytes], skip: int, record: struct.Struct) -> dict[int, str]:
    """Passes over the segments, which can fill gigabytes. Empty unless the records fit exactly."""
    hosts, pending = {}, b""
    for piece in pieces:
        pending += piece
        while skip + record.size <= len(pending):
            rank, host, *counts = record.unpack_from(pending, skip)
            if min(counts, default=0) < 0:
                return {}
            hosts[rank] = host.partition(b"\0")[0].decode("latin-1")
            skip += record.size + SEGMENT.itemsize * sum(counts)
        pending, skip = pending[skip:], max(skip - len(pending), 0)
    return {} if pending or skip else hosts
