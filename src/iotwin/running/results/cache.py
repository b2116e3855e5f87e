"""How much of each phase's traffic went no further than the client's cache."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iotwin.running.platform import Mount
from iotwin.running.results.observation import Observation, Traffic
from iotwin.workload.model import Workload
from iotwin.workload.visitor import nested

# The cache could change a phase's figure if it served more than this share of its bytes,
CACHED_SHARE = 0.1
# and at least so many bytes or calls.
_LEAST_BYTES, _LEAST_CALLS = 2**20, 256
# On these the kernel counts every byte that a process reads from the device or binds for it.
_COUNTING = ("ext2", "ext3", "ext4", "xfs")
# These keep a cache of their own, which the kernel can neither look into nor empty.
_SELF_CACHING = ("gpfs", "zfs", "fuse.ceph-fuse")


@dataclass(frozen=True)
class CacheUse:
    traffic: Traffic
    # Of the bytes read; None if nothing shows it.
    cached_share: float | None
    # Of the bytes written: those that did not reach storage within the phase.
    unstored_share: float
    # Without the engine's tallies the shares are guesses, so even a small one is heeded.
    is_tallied: bool

    @property
    def has_cached_reads(self) -> bool:
        return self._matters(self.cached_share or 0, self.traffic.read, self.traffic.reads)

    @property
    def has_unstored_writes(self) -> bool:
        return self._matters(self.unstored_share, self.traffic.written, self.traffic.writes)

    def _matters(self, share: float, volume: int, calls: int) -> bool:
        if not self.is_tallied:
            return share > CACHED_SHARE
        is_much = share * volume >= _LEAST_BYTES or share * calls >= _LEAST_CALLS
        return is_much and share * volume > CACHED_SHARE * (
            self.traffic.read + self.traffic.written
        )


def cache_use(repeats: Sequence[Observation], workload: Workload) -> dict[str, CacheUse]:
    """By phase, of these repeats together."""
    counted = is_counted(repeats, workload)
    is_direct = all(family.direct for family in workload.files.values())
    is_tallied = all(repeat.platform for repeat in repeats)
    uses = {}
    for name in dict.fromkeys(name for repeat in repeats for name in repeat.phases):
        parts = [repeat.phases[name] for repeat in repeats if name in repeat.phases]
        sums = Traffic(**{k: sum(getattr(p, k) for p in parts) for k in Traffic.model_fields})
        unstored = max(sums.unsynced * (not is_direct), (sums.written - sums.stored) * counted)
        shares = _cached_share(sums, counted), unstored / max(sums.written, 1)
        uses[name] = CacheUse(sums, *shares, is_tallied)
    return uses


def _cached_share(traffic: Traffic, counted: bool) -> float | None:
    if traffic.read and counted:
        return max(1 - traffic.fetched / traffic.read, 0)
    if not traffic.read or not (traffic.sampled_pages or traffic.reread):
        return None
    again = traffic.reread / traffic.read
    return again + (1 - again) * traffic.cached_pages / max(traffic.sampled_pages, 1)


def mounts_of(repeats: Iterable[Observation]) -> list[Mount]:
    platforms = (repeat.platform for repeat in repeats if repeat.platform)
    return list(dict.fromkeys(mount for platform in platforms for mount in platform.mounts))


def is_counted(repeats: Sequence[Observation], workload: Workload) -> bool:
    """Whether the kernel's counts of the storage's traffic should match the Workload's bytes."""
    definitions = (step.define for step in nested([*workload.prepare, *workload.steps]))
    return (
        all(repeat.platform and not repeat.null for repeat in repeats)
        and all(mount.type in _COUNTING for mount in mounts_of(repeats))
        and not reads_elsewhere(workload)
        and not any(d and d.filters and d.filters.deflate for d in definitions)
    )


def reads_elsewhere(workload: Workload) -> bool:
    """Scanned files may lie on any mount, and belong to anybody."""
    return any(family.origin == "scanned" for family in workload.files.values())


def hidden_caches(repeats: Sequence[Observation], workload: Workload) -> list[str]:
    """The mounts that may have served reads from a client's cache unseen."""
    has_reads = any(phase.read for repeat in repeats for phase in repeat.phases.values())
    if not has_reads or all(family.direct for family in workload.files.values()):
        return []
    return [
        f"{mount.point} ({mount.type})"
        for mount in mounts_of(repeats)
        if mount.type in _SELF_CACHING or "fsc" in mount.options
    ]
