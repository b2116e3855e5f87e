"""The diagnosis of one job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iotwin.features.diagnose import (
    amplification,
    cautions,
    collectives,
    crowding,
    load,
    patterns,
    striping,
    targets,
)
from iotwin.features.diagnose.account import LayerAccount, account_for
from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.findings import seconds_lost
from iotwin.page.findings import Finding, Target
from iotwin.recording.model import Recording
from iotwin.recording.usage import Floats
from iotwin.support.errors import InputError

# Each takes the job's Activity, and yields an Estimate for each fault that it sees.
CHECKS = (
    striping.check_striping,
    amplification.check_sieving,
    amplification.check_read_amplification,
    collectives.check_collectives,
    patterns.check_patterns,
    load.check_imbalance,
    load.check_metadata,
    load.check_redundant_reads,
    load.check_redundant_writes,
)
CAUTIONS = (cautions.check_cached_reads, cautions.check_partial)

# A loss is worth fixing if it is all of: a tenth of the I/O time, which varies that much from run
# to run; a hundredth of the run; and more than a scheduler's hiccup.
_SHARE_OF_IO, _SHARE_OF_RUN, _LEAST_SECONDS = 0.1, 0.01, 0.05
# The share of a run from which its I/O needs an explanation.
_MATTERS = 0.1


@dataclass(frozen=True)
class TargetRates:
    """What one rank got from each target of a file system, among files used alike."""

    system: str
    # Jobs with the same setting ought to get the same rates.
    setting: str
    targets: NDArray[np.generic]
    bytes_per_second: Floats
    slow: Sequence[Target]


@dataclass(frozen=True)
class Diagnosis:
    log: Path
    program: str
    job_id: int
    start: float
    ranks: int
    run_seconds: float
    # Of the slowest rank.
    io_seconds: float
    bytes_read: int
    bytes_written: int
    # With all remedies, of which each rank is credited only with its best.
    seconds_lost: float
    # The worst first, and cautions last.
    findings: Sequence[Finding]
    notes: Sequence[str]
    rates: Sequence[TargetRates]
    # Of `io_seconds`, what neither a known cause nor plain streaming accounts for.
    unexplained_seconds: float = 0.0
    # Where `io_seconds` went, from the top layer down.
    layers: Sequence[LayerAccount] = ()

    @property
    def mostly_unexplained(self) -> bool:
        """Whether I/O matters to the run and most of it has no known cause: never call it fine."""
        matters = self.io_seconds > _MATTERS * self.run_seconds
        return matters and self.unexplained_seconds > self.io_seconds / 2

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.seconds_lost]


def worth_fixing(io_seconds: float, run_seconds: float) -> float:
    """The least loss that is reported."""
    return max(_SHARE_OF_IO * io_seconds, _SHARE_OF_RUN * run_seconds, _LEAST_SECONDS)


def diagnose_recording(recording: Recording) -> Diagnosis:
    return diagnose_activity(Activity(recording))


def diagnose_activity(activity: Activity) -> Diagnosis:
    if not activity.recording.sees_bytes:
        raise InputError(
            "does not show the calls that reach storage, as a Darshan log does",
            place=activity.recording.path,
            remedy="'iotwin report' gives the findings of an HDF5 trace.",
        )
    job, io_seconds = activity.recording.job, float(activity.rank_seconds.max())
    peers = targets.find_peers(activity)
    accusations = [one for group in peers for one in targets.accuse(group)]
    estimates = [*targets.check_targets(activity, accusations), *crowding.check_crowding(activity)]
    explained = sum((estimate.saved for estimate in estimates), np.zeros(activity.ranks))
    estimates += load.check_stragglers(activity, explained)
    estimates += [estimate for check in CHECKS for estimate in check(activity)]
    harmless, notes = [], _notes(activity)
    if activity.recording.source == "recording":
        # This imports polars, which the diagnosis of a log does without.
        from iotwin.features.diagnose.recorded import with_single_calls

        estimates, hidden, remarks = with_single_calls(activity, estimates)
        harmless, notes = [(hidden, np.inf)], notes + remarks

    least = worth_fixing(io_seconds, job.run_time)
    costed = [(estimate, estimate.costed(activity)) for estimate in estimates]
    costed.sort(key=lambda pair: -pair[1].seconds_lost)
    reported = [estimate for estimate, found in costed if found.seconds_lost >= least]
    minor = [(estimate, found.seconds_lost) for estimate, found in costed[len(reported) :]]
    shares, layers = account_for(activity, reported, harmless + minor)
    faults = [
        replace(found, seconds_explained=share)
        for (_, found), share in zip(costed, shares, strict=False)
    ]
    best = np.max([np.zeros(activity.ranks), *(estimate.saved for estimate in reported)], axis=0)

    slow = {target for f in faults if f.kind == "slow_target" for target in f.targets}
    # One group of files for each file system, so that no job counts as several witnesses.
    longest = {g.system: g for g in sorted(peers, key=lambda g: g.usual_seconds * len(g.files))}
    rates = [
        TargetRates(
            system,
            f"{job.program} {job.ranks} {group.likeness}",
            np.array(group.targets),
            group.usual_rate * np.exp(-group.lags()[0]),
            [t for a in accusations if a.peers.system == system for t in a.targets if t in slow],
        )
        for system, group in longest.items()
    ]
    return Diagnosis(
        log=activity.recording.path,
        program=job.program,
        job_id=job.job_id,
        start=job.start,
        ranks=job.ranks,
        run_seconds=job.run_time,
        io_seconds=io_seconds,
        bytes_read=int(activity.bytes["read"].sum()),
        bytes_written=int(activity.bytes["write"].sum()),
        seconds_lost=seconds_lost(activity, best),
        findings=[*faults, *(finding for check in CAUTIONS for finding in check(activity))],
        notes=notes,
        rates=rates,
        unexplained_seconds=sum((layer.unexplained for layer in layers), 0.0),
        layers=layers,
    )


def _notes(activity: Activity) -> list[str]:
    notes = list(activity.recording.missed.mended)
    if unread := activity.recording.missed.unread:
        notes.append(f"I/O through {' and '.join(unread)} is not diagnosed.")
    if activity.overlap > 1.1:
        notes.append(
            f"One rank's calls add up to {activity.overlap:.3g} times the run, as with threads; "
            "all times are scaled down to fit it."
        )
    if activity.moved.any() and not activity.data_seconds.any():
        notes.append("The log holds no usable times for its reads and writes.")
    return notes
