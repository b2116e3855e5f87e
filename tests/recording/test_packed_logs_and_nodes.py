import gzip
import lzma
import shutil

import pytest
from made_logs import DEMO_LOG
from support import shared

from iotwin.recording.nodes import Nodes, Stay, nodes_of
from iotwin.recording.readers.darshan import container, read_log
from iotwin.recording.reading import find_recordings, read_recording
from iotwin.support.errors import InputError

PACKED = gzip.compress(DEMO_LOG.read_bytes())


def test_a_packed_log_is_found_once_and_read_like_the_plain_one(tmp_path):
    for name in ("a.darshan.gz", "b.darshan.gz", "renamed"):
        (tmp_path / name).write_bytes(PACKED)
    (tmp_path / "notes.gz").write_bytes(gzip.compress(b"no log"))
    shutil.copy(DEMO_LOG, tmp_path / "b.darshan")
    found = find_recordings([tmp_path])
    assert [path.name for path in found] == ["a.darshan.gz", "b.darshan", "renamed"]
    plain, packed = read_recording(DEMO_LOG), read_recording(found[0])
    assert (packed.job, packed.driven.totals()) == (plain.job, plain.driven.totals())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.darshan.gz", PACKED[:-4], "gzip data is cut short"),
        ("spoilt.darshan.gz", PACKED[:-8] + bytes(8), "fails its checksum"),
        ("short.darshan.gz", gzip.compress(DEMO_LOG.read_bytes()[:-9]), "cut short, at"),
        ("old.darshan.gz", gzip.compress(b"2.05" + DEMO_LOG.read_bytes()[4:]), "has format 2.05"),
        ("text.darshan.gz", gzip.compress(b"# darshan log"), "holds something else"),
        ("job.darshan.xz", lzma.compress(b"any"), "unpacked with 'xz -d'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_packed_log_that_cannot_be_read_is_found_and_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    (path,) = find_recordings([tmp_path])
    with pytest.raises(InputError, match=message):
        read_recording(path)


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "UNPACKED_LIMIT", 1000)
    (path := tmp_path / "job.darshan.gz").write_bytes(PACKED)
    with pytest.raises(InputError, match="unpack it with gunzip"):
        read_recording(path)


def test_nodes_are_counted_only_where_every_rank_names_its_host():
    assert (
        read_recording(shared("darshan/apmpi/darshan-apmpi-2nodes-64mpi.darshan")).count_nodes()
        == 2
    )
    assert read_recording(shared("darshan/pydarshan/sample-goodost.darshan")).count_nodes() is None
    (traced,) = shared("darshan/mpi_io_test_with_dxt").glob("*.darshan")
    hosts = {trace.host for trace in read_log(traced, traces=True).traces["posix"]}
    assert read_recording(traced).count_nodes() == len(hosts)


def test_processes_of_one_launch_share_their_nodes():
    workers = [Stay((1, 7), 0, 100, 1, 1)] * 8
    others = [Stay((1, 7), 100, 50, 1, 1), Stay((1, 8), 0, 9, 9, None), Stay((1, 9), 0, 9, 9, 2)]
    assert nodes_of(workers + others, 4) == [
        *[Nodes(0.25, "ranks_per_node")] * 8,
        *(Nodes(1, "log"), Nodes(3, "ranks_per_node"), Nodes(2, "log")),
    ]
    assert sum(nodes.number for nodes in nodes_of(workers, 64)) == 1
    assert nodes_of([*workers[:2], others[1]], None) == [(1, "ranks"), (1, "ranks"), (9, "ranks")]
