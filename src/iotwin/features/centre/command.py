"""`suite from`: chooses typical jobs, fits their twins and writes the suite."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from iotwin.features.centre.jobs import Job, LeftOut, Progress, read_jobs
from iotwin.features.centre.likeness import TRAITS, closeness, groups_of, most_typical, places_of
from iotwin.features.replicate.offer import replicate
from iotwin.recording.reading import find_recordings
from iotwin.recording.usage import Floats, Ints, Mask
from iotwin.running.suites.file import FORMAT_VERSION
from iotwin.support.errors import InputError
from iotwin.support.output import check_output_directory, output_directory
from iotwin.support.yaml_text import format_yaml, with_ends
from iotwin.transform.variant import Change, check_change, transform
from iotwin.workload.file import format_workload
from iotwin.workload.totals import moved_bytes

SUITE_FILE = "suite.yaml"
# A twin is made only for at least this share of the weight.
_LEAST_SHARE = 0.001
# A group is given up once this many of its jobs have given no twin.
_TRIES = 3


@dataclass(frozen=True)
class Choice:
    """In `size`, `ranks` is the most that a twin has."""

    twins: int
    weight: Literal["bytes", "node-hours", "jobs"]
    ranks_per_node: int | None
    size: Change


@dataclass(frozen=True)
class Twin:
    job: int
    text: str
    ranks: int
    nodes: int
    bytes: int
    losses: list[str]
    cautions: list[str]


@dataclass(frozen=True)
class Centre:
    """The arrays have a row for each job. Nothing but `twins` and `shares` leaves the site."""

    choice: Choice
    jobs: list[Job]
    left_out: LeftOut
    # Jobs, bytes and node-hours.
    amounts: dict[str, Floats]
    # By name, in the order in which they were chosen.
    twins: dict[str, Twin]
    groups: Ints
    # The group of each job, 0 or -1, if there were only the first twin.
    naive: Ints

    @property
    def weights(self) -> Floats:
        return self.amounts[self.choice.weight]

    def share(self, members: Mask, of: str = "") -> float:
        amounts = self.amounts[of or self.choice.weight]
        return float(amounts[members].sum() / (amounts.sum() or 1))


def make_suite(
    inputs: Sequence[Path], output: Path, choice: Choice, *, force: bool, progress: Progress
) -> Centre:
    check_change(replace(choice.size, ranks=None))
    for path in (path for path in inputs if not path.exists()):
        raise InputError("does not exist", place=path)
    check_output_directory(output, force=force)
    centre = choose_twins(*read_jobs(find_recordings(inputs), progress), choice, progress)
    with output_directory(output, force=force) as draft:
        for name, twin in centre.twins.items():
            (draft / f"{name}.yaml").write_text(with_ends(twin.text))
        (draft / SUITE_FILE).write_text(with_ends(_suite_text(centre)))
    return centre


def choose_twins(jobs: list[Job], left_out: LeftOut, choice: Choice, progress: Progress) -> Centre:
    """Each next twin is of the job that is like the most weight for which none stands yet."""
    if not jobs:
        raise _no_twin(left_out)
    amounts = {
        "jobs": np.ones(len(jobs)),
        "bytes": np.array([job.sums["bytes"] for job in jobs]),
        "node-hours": np.array([job.node_hours(choice.ranks_per_node) for job in jobs]),
    }
    places, weights = places_of(jobs), amounts[choice.weight]
    if not weights.any():
        raise InputError(f"these jobs have no {choice.weight}", place="--weight")
    twins: list[Twin] = []
    failed: list[int] = []
    rest, allowed = weights.copy(), weights > 0
    while len(twins) < choice.twins and len(failed) < _TRIES * choice.twins and allowed.any():
        progress("Fitting twins", len(twins), choice.twins)
        job = most_typical(places, rest, allowed)
        alike = closeness(places, job) > 0
        if twins and rest[alike].sum() < _LEAST_SHARE * weights.sum():
            break
        try:
            twins.append(_twin(job, jobs[job], choice))
        except InputError as error:
            left_out.append((jobs[job].logs[0], f"is typical, but gives no twin: {error.cause}"))
            failed.append(job)
            allowed[job] = False
            if alike[failed].sum() < _TRIES:
                continue
        rest[alike], allowed[alike] = 0, False
    if not twins:
        raise _no_twin(left_out)
    named = {f"{_character(jobs[twin.job])}-{n}": twin for n, twin in enumerate(twins, start=1)}
    typical = [twin.job for twin in twins]
    groups, naive = groups_of(places, typical), groups_of(places, typical[:1])
    return Centre(choice, jobs, left_out, amounts, named, groups, naive)


def _no_twin(left_out: LeftOut) -> InputError:
    path, why = left_out[-1]
    return InputError(why, place=path, remedy="No log gives a twin, so there is no suite.")


def _twin(number: int, job: Job, choice: Choice) -> Twin:
    replica = replicate(job.logs)
    ranks = min(replica.plan.ranks, choice.size.ranks or replica.plan.ranks)
    # A suite puts equally many ranks on each node.
    nodes = -(-ranks // (choice.ranks_per_node or ranks))
    size = replace(choice.size, ranks=ranks - ranks % nodes)
    made = transform(replica.workload, size, conceal=True)
    text, moved = format_workload(made.workload), moved_bytes(made.plan.totals)
    return Twin(number, text, made.plan.ranks, nodes, moved, made.losses, made.cautions)


def _character(job: Job) -> str:
    """In our own words, since a program's name must not leave the site."""
    traits = {name: trait.of(job.sums) for name, trait in TRAITS.items()}
    if not job.sums["bytes"]:
        return "metadata"
    files = "shared" if traits["shared"] > 0.5 else "own"
    way = "writes" if traits["written"] > 0.75 else "reads" if traits["written"] < 0.25 else "mixed"
    return f"{'collective' if traits['collective'] > 0.5 else files}-{way}"


def _suite_text(centre: Centre) -> str:
    entries = [
        {
            "name": name,
            "workload": f"{name}.yaml",
            "weight": float(f"{100 * centre.share(centre.groups == number):.3g}"),
            "nodes": twin.nodes,
            "require": {},
        }
        for number, (name, twin) in enumerate(centre.twins.items())
    ]
    head = {"suite": FORMAT_VERSION, "name": "Typical jobs", "repeats": 5}
    return format_yaml(head | {"rules": {"durable": True}, "workloads": entries})
