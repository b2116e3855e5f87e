"""Profiles of Darshan logs, at the layer that a twin drives."""

import re
from collections.abc import Sequence
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from iotwin.features.compare.profile import Bounds, LayerProfile, Profile, RankBytes, View
from iotwin.features.diagnose.activity import Activity
from iotwin.recording.by_rank import count_opens, count_syncs, deal, record_bytes
from iotwin.recording.readers.darshan import SHARED, Log, Records
from iotwin.workload.totals import LayerTotals

# Open MPI's session files, lock tests and shared file pointers, and ROMIO's shared file pointers.
_MPI_FILE = re.compile(
    r"/ompi\.[^/]*/|/openmpi-sessions-|/(?:prte|pmix)[._][^/]*/|_cid-[-\d]+\.sm$"
    r"|\.locktest\.\d+$|-\d+-\d+\.lock$|\.shfp\.[\d.]+$"
)
_RUN_DIRECTORY = "/iotwin-run-"

# Records, and the number of ranks of the log that they come from.
Part = tuple[Records, int]


def log_profile(name: str, logs: Sequence[Log], *, from_hdf5: bool = False) -> Profile:
    """Several logs are the processes of one job. With `from_hdf5`, a file that HDF5 wrote counts
    only at that layer, as it does in a Workload that calls HDF5."""
    views = [View(_layers(logs, set(), from_hdf5))]
    if incidental := _incidental_files(logs):
        note = f"{len(incidental):,} files that its MPI library or launcher used are left out."
        views.append(View(_layers(logs, incidental, from_hdf5), note))
    cautions = []
    if partial := sorted({m for log in logs for m in log.partial if not m.startswith("DXT")}):
        cautions.append(
            f"{name} is partial ({', '.join(partial)}): the job did more than it shows, "
            "and only what was recorded is compared."
        )
    if len(jobs := {log.job.job_id for log in logs}) > 1:
        cautions.append(f"The logs in {name} bear {len(jobs):,} job ids, but count as one job.")
    start = min(log.job.start for log in logs)
    return Profile(
        name,
        "log",
        sum(log.job.ranks for log in logs),
        views,
        run_seconds=max(log.job.start - start + log.job.run_time for log in logs),
        io_seconds=max(float(Activity(log).rank_seconds.max()) for log in logs),
        cautions=cautions,
        has_partial_hdf5=bool({"H5D", "H5F"} & set(partial)),
    )


def _incidental_files(logs: Sequence[Log]) -> set[int]:
    """In the log of an iotwin run, all that lies outside the run's directories is incidental."""
    names = {
        file_id: log.names.get(file_id, "")
        for log in logs
        for records in log.driven().values()
        for file_id in records.ids.tolist()
    }
    is_run = any(_RUN_DIRECTORY in name for name in names.values())
    return {
        file_id
        for file_id, name in names.items()
        if _MPI_FILE.search(name) or (is_run and _RUN_DIRECTORY not in name)
    }


def _layers(logs: Sequence[Log], left_out: set[int], from_hdf5: bool) -> dict[str, LayerProfile]:
    def parts(each: Sequence[Records], hidden: set[int]) -> list[Part]:
        ids = np.fromiter(hidden, np.uint64)
        return [
            (records.where(~np.isin(records.file_ids, ids)), log.job.ranks)
            for records, log in zip(each, logs, strict=True)
        ]

    layers = {}
    hdf5 = {i for log in logs for i in (*log.h5f.ids.tolist(), *log.h5d.file_ids.tolist())}
    if hdf5:
        datasets, files = [log.h5d for log in logs], [log.h5f for log in logs]
        layers["hdf5"] = _hdf5_layer(parts(datasets, left_out), parts(files, left_out))
    driven = [log.driven() for log in logs]
    # Without HDF5's records, its files cannot be told from the rest.
    for layer in ("stdio",) if from_hdf5 and not hdf5 else driven[0]:
        hidden = left_out | hdf5 if from_hdf5 else left_out
        layers[layer] = _byte_layer(layer, parts([each[layer] for each in driven], hidden))
    return layers


def _transfers(parts: Sequence[Part]) -> LayerTotals:
    totals = LayerTotals()
    moving = [records.file_ids[record_bytes(records) > 0] for records, _ in parts]
    totals.files = len(np.unique(np.concatenate(moving)))
    for records, _ in parts:
        totals.bytes_read += int(records.bytes("READ").sum())
        totals.bytes_written += int(records.bytes("WRITE").sum())
        totals.reads += int(records.calls("READ").sum())
        totals.writes += int(records.calls("WRITE").sum())
        if records.module != "STDIO":
            for way, bins in (("READ", totals.read_histogram), ("WRITE", totals.write_histogram)):
                bins[:] = (records.histogram(way).sum(axis=0) + bins).tolist()
    return totals


def _byte_layer(layer: str, parts: Sequence[Part]) -> LayerProfile:
    def total(*names: str) -> int:
        return sum(int(records.known(name).sum()) for records, _ in parts for name in names)

    totals = _transfers(parts)
    opens = [_opens(*part) for part in parts]
    totals.opens = sum(int(counts.sum()) for counts in opens)
    totals.syncs = sum(int(count_syncs(records).sum()) for records, _ in parts)
    if layer == "mpiio":
        totals.collective_reads = total("COLL_READS", "SPLIT_READS")
        totals.collective_writes = total("COLL_WRITES", "SPLIT_WRITES")
    else:
        totals.seeks = total("SEEKS")
    openers = [
        (records.where(n > 0), ranks) for (records, ranks), n in zip(parts, opens, strict=True)
    ]
    return LayerProfile.of(layer, totals, _ranks_per_file(openers), _rank_bytes(parts))


def _opens(records: Records, ranks: int) -> NDArray[np.int64]:
    """A file that was used was also opened, even if by a call that Darshan did not see."""
    used = records.calls("READ") + records.calls("WRITE") > 0
    return np.maximum(count_opens(records), used * np.where(records.ranks == SHARED, ranks, 1))


def _hdf5_layer(datasets: Sequence[Part], files: Sequence[Part]) -> LayerProfile:
    totals = _transfers(datasets)
    totals.opens = sum(int(count_opens(records).sum()) for records, _ in files)
    totals.syncs = sum(int(count_syncs(records).sum()) for records, _ in files)
    # Darshan notes whether a dataset was ever accessed collectively, not how often.
    unknown = [
        f"{mode}_{way}s" for mode in ("collective", "independent") for way in ("read", "write")
    ]
    sharing = _ranks_per_file(files) if totals.opens else None
    unknown += [] if totals.opens else ["opens", "syncs"]
    return LayerProfile.of("hdf5", totals, sharing, _rank_bytes(datasets), unknown)


def _ranks_per_file(parts: Sequence[Part]) -> NDArray[np.int64]:
    ids = np.concatenate([records.ids for records, _ in parts])
    ranks = np.concatenate([np.where(records.ranks == SHARED, n, 1) for records, n in parts])
    return np.bincount(np.unique(ids, return_inverse=True)[1], ranks).astype(np.int64)


def _rank_bytes(parts: Sequence[Part]) -> RankBytes:
    each = [_rank_bytes_of_log(*part) for part in parts]
    known = [one.exact for one in each if one.exact is not None]
    if len(known) == len(each):
        return RankBytes.of(np.concatenate(known))
    volumes = [float(record_bytes(records).sum()) for records, _ in parts]
    busy = [(volume, one.active_ranks) for volume, one in zip(volumes, each, strict=True) if volume]
    least, most = (
        sum(volumes) ** 2 / sum(volume**2 / getattr(active, end) for volume, active in busy)
        for end in ("low", "high")
    )
    busiest = Bounds(max(one.busiest.low for one in each), max(one.busiest.high for one in each))
    return RankBytes(None, Bounds(least, most), busiest)


def _rank_bytes_of_log(records: Records, ranks: int) -> RankBytes:
    """Each record is a vector of bytes by rank. Of a merged one, the variance gives the length
    of its departure from the mean, and two entries are given. The triangle inequality then
    bounds the length of their sum."""
    dealt = deal(records, ranks, "bytes")
    estimate, volumes = dealt.by_rank(), record_bytes(records)
    merged = records.ranks == SHARED
    squared_means = volumes**2 / ranks
    explained = (dealt.amounts**2).sum(axis=0) + (ranks - 2) * dealt.others**2 - squared_means
    squares = records["F_VARIANCE_RANK_BYTES"] * ranks
    recorded = squares >= explained - 1e-9 * squared_means
    recorded &= squares <= (ranks - 1 + 1e-9) * squared_means
    uneven = merged & (volumes > 0) & ((squares != 0) | ~recorded) & (ranks > 1)
    if not uneven.any():
        return RankBytes.of(estimate)

    # A variance that contradicts the other counters is taken for unknown: it could be anything.
    lengths = np.sqrt(np.where(recorded, np.maximum(squares, 0), (ranks - 1) * squared_means))
    unexplained = np.sqrt(np.maximum(lengths**2 - explained, 0))
    total = float(volumes.sum())
    mean = total / ranks
    certain = dealt.by_rank((~uneven).astype(np.float64))
    low, high = 0.0, total * sqrt(1 - 1 / ranks)
    for known, terms in ((certain, lengths), (estimate, unexplained)):
        length = float(np.linalg.norm(known - known.mean()))
        reach = length + float(terms[uneven].sum())
        longest = max(length, float(terms[uneven & recorded].max(initial=0)))
        low, high = max(low, 2 * longest - reach), min(high, reach)
    low = min(low, high)
    least, most = (total**2 / (total * mean + length**2) for length in (high, low))

    named = np.bincount(dealt.named[0][uneven], dealt.amounts[0][uneven], ranks)
    at_least = max(float((certain + named).max()), total / most)
    at_most = min(float(estimate.max() + unexplained[uneven].sum()), mean + high, total)
    return RankBytes(None, Bounds(least, most), Bounds(at_least, max(at_most, at_least)))
