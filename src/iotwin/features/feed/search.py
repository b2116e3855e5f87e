"""Runs a training Workload on more and more accelerators, and bisects once one count starves."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.running.execution import Progress, RunSettings
from iotwin.running.results.stored import Results
from iotwin.running.results.training import PassSummary, summarise_training
from iotwin.running.storing import run_and_store
from iotwin.running.supervisor import Interrupted
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError, RunError
from iotwin.support.units import counted

Trial = tuple[Results, PassSummary]


class _OutOfTime(Exception):
    """No RunError, which a run would store as its own failure."""


@dataclass
class Search:
    trials: dict[int, Trial] = field(default_factory=dict)
    # The most accelerators that were fed, and the fewest that were not.
    fed: int = 0
    starved: int | None = None
    # Why there is a gap between them.
    stopped: str | None = None

    def carry_out(self, run: Callable[[int], Trial], first: int, most: int) -> None:
        count = min(first, most)
        while self.starved != self.fed + 1 and not self.stopped:
            try:
                self.trials[count] = run(count)
            except _OutOfTime:
                self.stopped = f"the deadline passed during the run of {count:,}"
                return
            except (InputError, RunError) as error:
                if not self.trials or isinstance(error, Interrupted):
                    raise
                self.stopped = f"the run of {count:,} failed: {error.cause}"
                return
            if self.trials[count][1].is_fed:
                self.fed = count
            else:
                self.starved = count
            if self.fed == most:
                self.stopped = f"--most is {most:,}"
            count = (self.fed + self.starved) // 2 if self.starved else min(2 * count, most)


def search(
    source: str,
    settings: RunSettings,
    *,
    params: Mapping[str, str],
    seed: int | None,
    first: int,
    most: int,
    floor: float | None,
    seconds: float,
    repeat: int,
    results: Path | None,
    force: bool,
    progress: Progress,
) -> Search:
    """Each count's Results go into a folder of that name under `results`."""
    if floor is not None and not 0 < floor <= 1:
        raise InputError("must be above 0% and at most 100%", place="--floor")
    deadline = time.monotonic() + seconds

    def run(count: int) -> Trial:
        def watched(stage: str, done: int, expected: int) -> None:
            if time.monotonic() > deadline:
                raise _OutOfTime
            progress(f"{stage}, for {counted(count, 'accelerator')}", done, expected)

        workload, binding = load_workload(source, ranks=count, params=params, seed=seed)
        if workload.training is None:
            remedy = "Give a training preset, an imported DLIO file or a Workload with 'training'."
            raise InputError("has no accelerators to feed", place=source, remedy=remedy)
        if floor is not None:
            training = workload.training.but(floor=floor)
            workload = workload.but(training=training).located(workload.source)
        output = results and results / str(count)
        found = run_and_store(
            workload, binding, settings, output, repeat=repeat, force=force, progress=watched
        )
        if (train := summarise_training(found).get("train")) is None:
            raise InputError("never reaches its phase of training", place=source)
        return found, train

    made = Search()
    made.carry_out(run, first, most)
    return made
