"""The schedulers that iotwin knows, and which of them is meant."""

import os
import re
import shutil
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from iotwin.running.schedulers.flux import Flux
from iotwin.running.schedulers.grid_engine import GridEngine
from iotwin.running.schedulers.interface import Scheduler
from iotwin.running.schedulers.lsf import Lsf
from iotwin.running.schedulers.pbs import Pbs
from iotwin.running.schedulers.slurm import Slurm
from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.fields import Strict

# In the order in which an allocation is recognised: Flux runs inside the others' allocations, and
# Slurm can imitate the variables of PBS.
SCHEDULERS: dict[str, type[Scheduler]] = {
    "flux": Flux,
    "slurm": Slurm,
    "pbs": Pbs,
    "lsf": Lsf,
    "grid_engine": GridEngine,
}
# The key of choices that name no scheduler, and the one that gets them if nothing else names one.
UNNAMED, _USUAL = "any scheduler", "slurm"
_OR_YES = BeforeValidator(
    lambda given: ({} if given else None) if isinstance(given, bool) else given
)


class Submission(Strict):
    """The keys of a study file that have each run submitted as a job."""

    slurm: Annotated[Slurm | None, _OR_YES] = None
    pbs: Annotated[Pbs | None, _OR_YES] = None
    lsf: Annotated[Lsf | None, _OR_YES] = None
    flux: Annotated[Flux | None, _OR_YES] = None
    grid_engine: Annotated[GridEngine | None, _OR_YES] = None

    @property
    def scheduler(self) -> Scheduler | None:
        return next(filter(None, (getattr(self, name) for name in SCHEDULERS)), None)

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if len(named := [name for name in SCHEDULERS if getattr(self, name)]) > 1:
            raise ValueError(f"name one scheduler, not {' and '.join(named)}")
        return self


def key_of(name: str) -> str:
    if (key := name.lower().replace("-", "_")) not in SCHEDULERS:
        remedy = did_you_mean(key, SCHEDULERS)
        raise InputError(f"no scheduler '{name}'", place="--scheduler", remedy=remedy)
    return key


def settled(changes: Mapping[str, Any], under: Mapping[str, Any]) -> dict[str, Any]:
    """Changes to the keys `under` them, with one scheduler: their own, or else the one there."""
    changes = dict(changes)
    present = [name for name in SCHEDULERS if under.get(name, False) is not False]
    if UNNAMED in changes:
        changes[next(iter(present), _USUAL)] = changes.pop(UNNAMED)
    return dict.fromkeys(present if changes.keys() & SCHEDULERS else (), False) | changes


def enclosing() -> type[Scheduler] | None:
    """The scheduler in whose allocation this process runs."""
    return next((kind for kind in SCHEDULERS.values() if os.environ.get(kind.marker)), None)


def likeliest() -> type[Scheduler]:
    """For lines that a user is to paste: the allocation's, or else one that is installed."""
    kinds = (SCHEDULERS[_USUAL], *SCHEDULERS.values())
    return enclosing() or next((k for k in kinds if shutil.which(k.telltale)), kinds[0])


def job_environment(scheduler: Scheduler) -> dict[str, str]:
    """Without what describes the present allocation, which would shape the new job's launches."""
    others = [kind.marker for kind in SCHEDULERS.values() if not isinstance(scheduler, kind)]
    pattern = "|".join([*others, *(kind.variables for kind in SCHEDULERS.values())])
    return {name: value for name, value in os.environ.items() if not re.fullmatch(pattern, name)}
