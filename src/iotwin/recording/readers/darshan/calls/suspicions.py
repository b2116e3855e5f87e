"""What Darshan does not record, and a log's reasons to think that it matters for this job."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.readers.darshan.calls.pools import Pool
from iotwin.recording.readers.darshan.counters import SHARED, Records
from iotwin.recording.readers.darshan.log import STANDARD_STREAMS, Log
from iotwin.workload.lacks import Lack, weight

_WAYS = ("READ", "WRITE")
# A suspicion is kept if slow storage could make it this share of the job's time.
_LEAST_SHARE = 0.02
_FEWEST_REQUESTS = 12
# A file that is made is often looked for, cut to nothing and removed; one that is read, examined.
_UNSEEN_PER_OUTPUT, _UNSEEN_PER_INPUT = 3, 1
_STDIO_BUFFER = 4096
_MANY_INPUTS = 16
_SHORT_JOB_SECONDS = 10


def suspicions(log: Log, pool: Pool) -> Iterator[Lack]:
    sized = (_names, _flags, partial(_threads, pool), _views, _offsets, _buffers, _streams)
    least = _LEAST_SHARE * log.job.run_time
    for lack in (lack for reason in sized for lack in reason(log)):
        if weight(lack, _busy_ranks(log)) > least:
            yield lack
    yield from _mapped(log)
    yield from _start(log)


def _opens(records: Records) -> NDArray[Any]:
    return np.asarray(records.total("OPENS") - records.total("FDOPENS")).clip(0)


def _calls(records: Records) -> NDArray[Any]:
    return np.asarray(records.calls("READ").astype(float) + records.calls("WRITE"))


def _bytes(records: Records) -> NDArray[Any]:
    return np.asarray(records.bytes("READ").astype(float) + records.bytes("WRITE"))


def _ids(*modules: Records) -> NDArray[np.uint64]:
    return np.concatenate([records.file_ids for records in modules])


def _files(*modules: Records) -> int:
    return len(set(_ids(*modules).tolist()).difference(STANDARD_STREAMS))


def _members(log: Log, records: Records) -> NDArray[Any]:
    return np.where(records.ranks == SHARED, log.job.ranks, 1)


def _busy_ranks(log: Log) -> int:
    ranks = np.concatenate([records.ranks for records in log.driven().values()])
    return log.job.ranks if SHARED in ranks else max(len(np.unique(ranks)), 1)


def _slowest(log: Log, records: Records, seconds: NDArray[Any]) -> float:
    """The most that one rank has of the records' seconds, and no more than the job took."""
    is_own = records.ranks != SHARED
    own = np.bincount(records.ranks[is_own], seconds[is_own]).max(initial=0)
    return min(float(own + seconds[~is_own].sum() / log.job.ranks), log.job.run_time)


def _names(log: Log) -> Iterator[Lack]:
    driven = log.driven().values()
    files = _files(*driven)
    outputs = _files(*(records.where(records.bytes("READ") == 0) for records in driven))
    outputs = max(outputs, _files(*(one.where(one.bytes("WRITE") > 0) for one in driven)))
    unseen = _UNSEEN_PER_OUTPUT * outputs + _UNSEEN_PER_INPUT * (files - outputs)
    stats = log.posix.total("STATS").sum()
    seen = stats + sum(_opens(records).sum() for records in (log.posix, log.stdio))
    spent = sum(_slowest(log, one, one["F_META_TIME"]) for one in (log.posix, log.stdio))
    cost = weight(Lack(kind="metadata", sentence="", requests=unseen), _busy_ranks(log))
    if unseen > _FEWEST_REQUESTS or cost > 0.05 * log.job.run_time:
        # With glibc 2.33 and later, it wraps none of the functions that programs call for a stat.
        also = "" if stats else ", and it saw no stats"
        yield Lack(
            kind="metadata",
            sentence="Darshan records no directory calls, unlinks, truncations, failed lookups or "
            f"open flags{also}. The metadata requests for {{files}} of the files are a guess.",
            files=files,
            requests=unseen,
            seconds=min(spent * unseen / max(seen, unseen), log.job.run_time),
        )


def _flags(log: Log) -> Iterator[Lack]:
    posix, stdio = log.driven()["posix"], log.driven()["stdio"]
    reopenings = 0
    for records in (posix, stdio):
        extent = (records["MAX_BYTE_WRITTEN"] + 1.0) * _members(log, records)
        again = np.maximum(_opens(records) - _members(log, records), 0)
        reopenings += int(again[records.bytes("WRITE") > extent].sum())
    if reopenings > _FEWEST_REQUESTS:
        yield Lack(
            kind="flags",
            sentence="Files were opened again and written from the start. Darshan records no open "
            "flags, so whether the job truncated them, appended or overwrote is a guess.",
            requests=reopenings,
        )


def _threads(pool: Pool, log: Log) -> Iterator[Lack]:
    posix = log.driven()["posix"]
    own = posix.where(posix.ranks != SHARED)
    inputs = own.where((own.bytes("READ") > 0) & (own.bytes("WRITE") == 0))
    if pool.files:
        pooled = posix.where(np.isin(posix.ids, np.fromiter(pool.files, np.uint64)))
        yield Lack(
            kind="threads",
            sentence="A rank's threads did I/O side by side. The twin has as many as were seen at "
            "once, but the job may have had more, or have waited for them more or less.",
            requests=int(_calls(pooled).sum() + _opens(pooled).sum()),
            seconds=_slowest(log, pooled, pooled.total("F_READ_TIME", "F_WRITE_TIME")),
        )
    elif np.bincount(inputs.ranks).max(initial=0) >= _MANY_INPUTS:
        evidence = "several at a time" if _are_open_together(inputs) else "one after another"
        yield Lack(
            kind="threads",
            sentence=f"A rank read many input files, {evidence}. If threads read them ahead of "
            "compute, which Darshan does not record, the twin waits where the job did not.",
            requests=int(_calls(inputs).sum() + _opens(inputs).sum()),
        )


def _are_open_together(inputs: Records) -> bool:
    """Whether a tenth of a rank's files were first opened before the one before was closed."""
    opened, closed = (inputs[f"F_{call}_START_TIMESTAMP"] for call in ("OPEN", "CLOSE"))
    order = np.lexsort((closed, opened, inputs.ranks))
    is_beside = (opened[order][1:] < closed[order][:-1]) & (np.diff(inputs.ranks[order]) == 0)
    return bool(is_beside.mean() > 0.1)


def _views(log: Log) -> Iterator[Lack]:
    if not len(log.mpiio):
        return
    viewed = np.isin(log.mpiio.ids, log.mpiio.ids[log.mpiio.total("VIEWS") > 0])
    is_seen = np.isin(log.mpiio.ids, log.posix.ids[_calls(log.posix) > 0])
    if (hidden := log.mpiio.where(viewed & ~is_seen & (_calls(log.mpiio) > 0))).words.size:
        yield Lack(
            kind="views",
            sentence="The job set MPI-IO file views, and the log shows neither them nor the calls "
            "beneath. The twin's calls are contiguous.",
            requests=int(_calls(hidden).sum()),
        )
    above = log.mpiio.where(is_seen & viewed)
    posix, is_beneath = log.posix_layer
    beneath = posix.where(is_beneath & np.isin(posix.ids, above.ids))
    calls, volume = (
        int(sum(abs(float(of(beneath, way).sum()) - of(above, way).sum()) for way in _WAYS))
        for of in (Records.calls, Records.bytes)
    )
    asked = _calls(above).sum()
    if volume > 0.05 * _bytes(above).sum() or calls > max(_FEWEST_REQUESTS, 0.05 * asked):
        yield Lack(
            kind="views",
            sentence=f"File views, data sieving or aggregation turned {asked:,.0f} MPI-IO calls "
            f"into {_calls(beneath).sum():,.0f} POSIX calls. The twin's views and hints are "
            "inferred from those, so what its own calls become may differ.",
            requests=calls,
            bytes=volume,
        )


def _offsets(log: Log) -> Iterator[Lack]:
    """DXT has the offsets, but for those within a view."""
    posix = log.posix
    traced = [trace.file_id for traces in log.traces.values() for trace in traces]
    viewed = log.mpiio.ids[log.mpiio.total("VIEWS") > 0]
    is_unknown = ~np.isin(posix.ids, np.array(traced, np.uint64)) | np.isin(posix.ids, viewed)
    jumps = _calls(posix) - posix.total("CONSEC_READS", "CONSEC_WRITES")
    jumps -= _opens(posix) * sum(posix.calls(way) > 0 for way in _WAYS)
    jumps -= posix.total("STRIDE1_COUNT") * ~np.isin(posix.ids, log.mpiio.ids)
    count = int(np.maximum(jumps, 0)[is_unknown].sum())
    if count > max(_FEWEST_REQUESTS, 0.05 * _calls(posix).sum()):
        yield Lack(
            kind="offsets",
            sentence="Many calls jumped to offsets that the log does not hold, so the twin's "
            "seeks on disk may differ in number and length.",
            requests=count,
        )


def _buffers(log: Log) -> Iterator[Lack]:
    stdio = log.driven()["stdio"]
    requests = int(np.minimum(_calls(stdio), _bytes(stdio) // _STDIO_BUFFER).sum())
    if requests > _FEWEST_REQUESTS:
        yield Lack(
            kind="buffering",
            sentence="Darshan records neither the sizes of stdio calls nor their buffers, so the "
            "twin's bytes may reach storage in more or fewer requests.",
            requests=requests,
        )


def _streams(log: Log) -> Iterator[Lack]:
    streams = np.array(STANDARD_STREAMS, np.uint64)
    volumes = [(_bytes(one), np.isin(one.ids, streams)) for one in (log.posix, log.stdio)]
    volume = int(sum(moved[is_stream].sum() for moved, is_stream in volumes))
    if volume > 0.05 * sum(moved.sum() for moved, _ in volumes):
        sentence = "The standard streams are left out, though they may have led to files."
        yield Lack(kind="streams", sentence=sentence, bytes=volume)


def _mapped(log: Log) -> Iterator[Lack]:
    """Darshan counts mappings only if it was built to."""
    posix = log.driven()["posix"]
    if files := _files(posix.where(posix.total("MMAPS") > 0)):
        sentence = "{files} of the files <was|were> mapped into memory, where Darshan sees no I/O."
        yield Lack(kind="mapped", sentence=sentence, files=files)
        return
    moving = _ids(*(one.where(_bytes(one) > 0) for one in (log.posix, log.mpiio, log.stdio)))
    idle = _files(posix.where((_opens(posix) > 0) & ~np.isin(posix.ids, moving)))
    if idle > 0.25 * _files(*log.counted):
        yield Lack(
            kind="mapped",
            sentence="{files} of the files <was|were> opened, but moved no bytes. "
            "If they were mapped into memory, copied by the kernel, handed to a child or used "
            "through stdio's unlocked calls, Darshan missed that I/O.",
            files=idle,
        )


def _start(log: Log) -> Iterator[Lack]:
    """Loading libraries and starting MPI take about a second."""
    has_mpi = log.job.ranks > 1 or len(log.mpiio.ids)
    if has_mpi and log.job.run_time < _SHORT_JOB_SECONDS and _files(*log.counted):
        yield Lack(
            kind="start",
            sentence="The job was short, and its log begins when MPI_Init returns. The twin lacks "
            "the time to load the program and start its MPI, and the failed lookups with which "
            "programs search for libraries and settings.",
        )
