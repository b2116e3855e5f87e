"""Fitting a twin to what was recorded of a job, or of a workflow of jobs."""

import gc
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from iotwin.fit import fit_twin
from iotwin.fit.jobs import eras_of
from iotwin.plan.plan import Plan, lower
from iotwin.recording.model import Recording
from iotwin.recording.reading import find_recordings, read_recording, source_of
from iotwin.running.workloads import measure_files
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.units import counted
from iotwin.workload.model import Workload

if TYPE_CHECKING:
    from iotwin.features.workflow.offer import JoinedJobs

Level = Literal["bytes", "hdf5"]
MOST_LOGS = 100_000


@dataclass(frozen=True)
class Replica:
    """`workload` may leave the site. The rest tells of the inputs, and is never stored."""

    workload: Workload
    plan: Plan  # The twin has been lowered, so it is known to be runnable.
    inputs: list[Path]  # With directories replaced by their logs.
    cautions: list[str]
    joined: "JoinedJobs | None" = None


def replicate(
    inputs: Sequence[Path | str],
    *,
    level: Level | None = None,
    workflow: bool = False,
    only: Sequence[Path | str] = (),
) -> Replica:
    """The twin of an HDF5 trace, or of recordings or Darshan logs given as files or directories.

    The logs are of one job, unless `workflow` joins several by the files that they pass on.
    `only` keeps a recording's files below those directories.
    """
    given, folders = list(map(Path, inputs)), list(map(Path, only))
    if not given:
        raise InputError("give at least one recording, Darshan log or trace")
    if level not in (None, "bytes", "hdf5"):
        raise InputError(f"unknown level '{level}'", remedy=did_you_mean(level, ["bytes", "hdf5"]))
    if traces := [path for path in given if source_of(path) == "trace"]:
        if len(given) > 1 or workflow or level == "bytes":
            raise InputError(
                "an HDF5 trace makes one twin on its own, at the hdf5 level",
                place=traces[0],
                remedy="Leave out other inputs, --workflow and --level bytes.",
            )
        return _replica(fit_twin([read_recording(traces[0], only=folders)]).workload, given)

    # Names alone tell of most logs, and far sooner than their contents.
    names = (name for path in given for _, _, own in os.walk(path) for name in own)
    _check_count(sum(name.endswith(".darshan") for name in names))
    _check_count(len(paths := find_recordings(given)))
    if level == "hdf5" and (workflow or len(paths) > 1):
        raise InputError(
            "--level hdf5 takes one log, and no --workflow", remedy="Use --level bytes."
        )
    if level == "hdf5":
        from iotwin.fit.series.fit import fit_mesh

        log = read_recording(paths[0], single_calls=True, only=folders)
        return _replica(fit_mesh(log, measure_files), paths)
    # The samples of several recordings would not hold the same files.
    is_alone = len(paths) == 1 and not workflow
    found = (read_recording(p, single_calls=True, only=folders, may_sample=is_alone) for p in paths)
    logs = list(_of_few_jobs(found) if workflow else found)
    left_out = [] if only else _left_out(logs)
    if workflow:
        joined = _join(logs)
        return Replica(joined.workload, lower(joined.workload), paths, left_out, joined)
    workload, jobs = fit_twin(logs).workload, len({log.job.job_id for log in logs})
    logs.clear()  # Lowering needs the room.
    gc.collect()
    replica = _replica(workload, paths)
    replica.cautions.extend(left_out)
    if jobs > 1:
        replica.cautions.append(
            f"These logs have {jobs:,} job ids, but overlap in time and are taken as one job. "
            "If some wait for others' files, give --workflow."
        )
    return replica


def _check_count(logs: int) -> None:
    if logs > MOST_LOGS:
        raise InputError(
            f"{logs:,} logs are more than the limit of {MOST_LOGS:,}",
            remedy="Give the logs of one job, or of a part of it.",
        )


def _of_few_jobs(logs: Iterable[Recording]) -> Iterator[Recording]:
    """Stops reading at the first job too many."""
    from iotwin.features.workflow.offer import MAX_JOBS

    ids = set()
    for log in logs:
        ids.add(log.job.job_id)
        if len(ids) > MAX_JOBS:
            raise InputError(
                f"these logs are of more than {MAX_JOBS:,} jobs, which is a workflow's limit",
                remedy="Give the logs of fewer jobs, or leave out --workflow for one job.",
            )
        yield log


def _left_out(logs: list[Recording]) -> list[str]:
    """It names directories, so it is for the terminal alone."""
    calls = sum((Counter(dict(log.missed.left_out)) for log in logs), Counter[str]())
    listed = ", ".join(f"{place} ({counted(n, 'call')})" for place, n in calls.most_common())
    said = (
        f"The twin leaves out the calls on these, as not the job's own data: {listed}. "
        "To choose for yourself, give --only DIR for each directory of data."
    )
    return [said] * bool(calls)


def _replica(workload: Workload, inputs: list[Path]) -> Replica:
    return Replica(workload, lower(workload), inputs, [])


def _join(logs: list[Recording]) -> "JoinedJobs":
    """Logs with one job id make one task, unless they ran one after another as job steps."""
    from iotwin.features.workflow.offer import Job, join_jobs

    by_id = defaultdict(list)
    for log in logs:
        by_id[log.job.job_id].append(log)
    jobs = []
    for job_id, own in by_id.items():
        eras = eras_of(own)
        for step, era in enumerate(eras):
            twin = fit_twin(era, renames=False)
            names = {
                i: name
                for log in era
                for i, name in zip(log.files.ids.tolist(), log.files.names, strict=True)
            }
            jobs.append(
                Job(
                    label=f"{job_id}.{step}" if len(eras) > 1 else str(job_id),
                    twin=twin.workload,
                    files={file: names[i] for file, i in twin.record_ids.items()},
                    start=era[0].job.start,
                    end=max(log.job.end for log in era),
                )
            )
    return join_jobs(jobs)
