"""The priced storage, against calls whose requests are known. Times are only bounded from below."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bed.fixtures import current_bed
from bed.priced import NAME_CACHE_SECONDS, PRICE_LISTS, Counts, PriceList, priced_storage

pytestmark = pytest.mark.cluster


@pytest.fixture(autouse=True)
def _inside_a_bed():
    current_bed()


@pytest.fixture
def free():
    with priced_storage(PRICE_LISTS["free"]) as storage:
        yield storage


def scatter(path):
    """Three writes of which one jumps, a sync, and a read that jumps and meets the end."""
    with path.open("w+b", buffering=0) as file:
        for offset in (0, 100, 1000):
            os.pwrite(file.fileno(), b"x" * 100, offset)
        os.fsync(file.fileno())
        assert os.pread(file.fileno(), 500, 1050) == b"x" * 50


def test_transfers_are_counted(free):
    scatter(free.path / "a")
    assert free.counts()._replace(lookups=0) == Counts(
        creates=1, writes=3, reads=1, jumps=2, syncs=1, bytes_written=300, bytes_read=50
    )
    assert (free.backing / "a").stat().st_size == 1100


def test_each_kind_of_metadata_request_is_counted(free):
    (free.backing / "a").write_text("text")
    for name in "bcdefgh":
        (free.path / name).mkdir()
    for name in "bcdefg":
        (free.path / name).rmdir()
    for _ in range(5):
        assert sorted(os.listdir(free.path)) == ["a", "h"]
    for length in range(4):
        os.truncate(free.path / "a", length)
    for old, new in ("ab", "bc", "cd"):
        os.rename(free.path / old, free.path / new)
    for name in "ef":
        os.link(free.path / "d", free.path / name)
    os.unlink(free.path / "d")
    for _ in range(8):
        os.close(os.open(free.path / "e", os.O_RDONLY))
    counts = free.counts()
    assert counts._replace(lookups=0) == Counts(
        mkdirs=7, rmdirs=6, listings=5, truncations=4, renames=3, links=2, unlinks=1, opens=8
    )
    assert counts.quantities()["metadata"] == 36 + counts.lookups


def test_a_missing_name_is_looked_up_every_time_and_a_known_one_after_a_second(free):
    assert not any((free.path / "missing").exists() for _ in range(3))
    assert free.counts() == Counts(lookups=3)
    (free.backing / "a").touch()
    began = time.monotonic()
    assert all((free.path / "a").exists() for _ in range(100))
    cached = free.counts().lookups
    assert 4 <= cached <= 4 + 2 * int(time.monotonic() - began + 0.1)
    time.sleep(NAME_CACHE_SECONDS + 0.1)
    assert (free.path / "a").exists()
    assert free.counts().lookups > cached


def test_a_client_cache_joins_small_writes():
    with priced_storage(PriceList(client_cache=True)) as storage:
        with (storage.path / "a").open("ab", buffering=0) as file:
            for _ in range(1000):
                file.write(b"x" * 100)
        assert storage.counts().writes < 50
        assert (storage.backing / "a").read_bytes() == b"x" * 100_000


@pytest.mark.parametrize(
    ("prices", "seconds"),
    [
        (PriceList(metadata=100_000), 0.2),
        (PriceList(data=50_000), 0.2),
        (PriceList(jump=100_000), 0.2),
        (PriceList(sync=200_000), 0.2),
        (PriceList(bytes_per_second=1750), 0.2),
    ],
)
def test_each_price_is_charged(prices, seconds):
    with priced_storage(prices) as storage:
        began = time.monotonic()
        scatter(storage.path / "a")
        assert time.monotonic() - began >= seconds


def test_requests_share_one_link():
    with priced_storage(PriceList(bytes_per_second=10**6)) as storage, ThreadPoolExecutor() as pool:
        began = time.monotonic()
        list(pool.map(lambda name: (storage.path / name).write_bytes(bytes(10**5)), "abcd"))
        assert time.monotonic() - began >= 0.4


def test_it_is_removed_after_a_failure_with_a_file_open():
    with pytest.raises(ZeroDivisionError), priced_storage(PRICE_LISTS["free"]) as storage:
        descriptor = os.open(storage.path / "a", os.O_CREAT)
        raise ZeroDivisionError
    assert not storage.path.parent.exists()
    with pytest.raises(OSError, match="not connected"):
        os.read(descriptor, 1)
    os.close(descriptor)
