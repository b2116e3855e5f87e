"""What `iotwin record` wrote, as a Recording."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from iotwin.recording.model import Gap, Job, Missed, Recording
from iotwin.recording.readers.own.calls import read_calls
from iotwin.recording.readers.own.images import Contents, read_contents
from iotwin.recording.readers.own.job import observe
from iotwin.recording.readers.own.unseen import unseen_in
from iotwin.recording.readers.own.usage import LAYERS, read_heatmaps, read_timed, read_usage
from iotwin.support.errors import InputError
from iotwin.support.units import counted

_GAPS = (Gap("MPI-IO", "mpiio", "files"), Gap("POSIX", "posix", "files"))


def read(path: Path, only: Sequence[Path] = (), may_sample: bool = False) -> Recording:
    """With `only`, just the files below those directories."""
    return recording_of(path, read_contents(path), only, may_sample)


def recording_of(
    path: Path,
    contents: Contents,
    only: Sequence[Path],
    may_sample: bool,
    unseen: Sequence[str] = (),
) -> Recording:
    job = observe(contents, only, may_sample)
    if only and not len(job.files):
        folders = " or ".join(map(str, only))
        raise InputError(f"has no calls on files below {folders}", place=path)
    first, cut_short = job.contents.processes[0], job.contents.cut_short
    start, seconds, header = first.epoch / 1e9, job.family.end / 1e9, first.images[0].header
    missed = Missed(
        _GAPS if cut_short else (),
        cause=f"{counted(cut_short, 'process', 'processes')} ended early, or the disk was full",
        remedy="Record a run that ends by itself.",
        unseen=(*unseen, *unseen_in(job.contents, job.choice)),
        left_out=tuple(job.left_out.most_common()),
        software=job.software,
    )
    return Recording(
        path=path,
        source="recording",
        job=Job(
            job.family.ranks,
            start,
            start + seconds,
            seconds,
            first.pid,
            int(header["uid"]),
            header["command"],
            {},
        ),
        layers=LAYERS,
        missed=missed,
        files=job.files,
        heatmaps=read_heatmaps(job),
        read_usage=partial(read_usage, job),
        read_calls=partial(read_calls, job, missed),
        timed=partial(read_timed, job),
        count_nodes=lambda: len({process.host for process in job.contents.processes}),
    )
