"""How far each checkpoint of a twin is from the job's, as in figure 4 of Dickson et al."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iotwin.features.scorecard.scores import Scorecard
from iotwin.fit.series.fit import checkpoint_sizes
from iotwin.recording.reading import read_recording
from iotwin.running.results.timeline import phase_instances
from iotwin.support.errors import InputError
from iotwin.support.units import counted


@dataclass(frozen=True)
class CheckpointErrors:
    title: str
    log: Path
    # The twin's bytes over the job's, less one.
    errors: NDArray[np.float64]


def checkpoint_errors(card: Scorecard, log: Path) -> CheckpointErrors:
    """Against the nearest of the Workloads that have the job's ranks and as many checkpoints."""
    recording = read_recording(log)
    sizes, found = np.array(checkpoint_sizes(recording)), []
    for contest in card.contests:
        runs = (contest.best(system).results.results for system in card.systems)
        run = next(filter(None, runs), None)
        if run is not None and run.manifest.ranks == recording.job.ranks:
            own = phase_instances(run.rows.filter(phase="checkpoint")).sort("instance")["bytes"]
            if len(own) == len(sizes) > 0:
                found.append(CheckpointErrors(contest.title, log, own.to_numpy() / sizes - 1))
    if not found:
        raise InputError(
            f"shows {counted(len(sizes), 'checkpoint')} of {counted(recording.job.ranks, 'rank')}, "
            "and no Workload of the suite has a phase 'checkpoint' like that",
            place=log,
            remedy="'iotwin replicate --level hdf5' makes such a twin. Check any other twin with "
            "'iotwin compare'.",
        )
    return min(found, key=lambda one: np.abs(one.errors).mean())
