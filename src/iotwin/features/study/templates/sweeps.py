"""The sweeps of Sung et al. (2019), and the two that they left for later. The file's size is
fixed, so that more ranks each write less."""

from typing import Any

from iotwin.features.study.templates.template import Machine, Template
from iotwin.running.studies.spec import doublings
from iotwin.support.errors import InputError

Data = dict[str, Any]

_CORI_TARGETS = 248
_IOR = {"api": "mpiio", "total": "512GiB", "read": False, "fsync": True}
_INDEPENDENT = {"params": _IOR | {"transfer": "1MiB"}, "stripe_size": "1MiB"}
_COLLECTIVE = {"params": _IOR | {"transfer": "16MiB", "collective": True}, "stripe_size": "16MiB"}


def _stripe_counts(machine: Machine) -> list[int]:
    if not machine.can_stripe:
        raise InputError("a sweep needs striping: --dir on Lustre, CephFS or BeeGFS")
    return doublings(min(machine.targets or 32, _CORI_TARGETS))


def _sweep(machine: Machine, base: Data, **vary: list[Any]) -> Data:
    fixed = {"nodes": machine.nodes, "ranks_per_node": machine.cores}
    return {
        "workload": "ior",
        **{key: value for key, value in fixed.items() if key not in vary},
        **base,
        "vary": vary | {"stripes": _stripe_counts(machine)},
        "runs": 3,
        "rounds": 1,
    }


def _independent(machine: Machine) -> Data:
    return _sweep(machine, _INDEPENDENT, nodes=doublings(machine.nodes))


def _collective(machine: Machine) -> Data:
    return _sweep(machine, _COLLECTIVE, nodes=doublings(machine.nodes))


def _cores(machine: Machine) -> Data:
    return _sweep(
        machine,
        _INDEPENDENT,
        collective=[False, True],
        nodes=doublings(machine.nodes)[-3:],
        ranks_per_node=doublings(machine.cores)[-3:],
    )


def _stripe_sizes(machine: Machine) -> Data:
    base = {"params": _IOR | {"transfer": "16MiB"}}
    return _sweep(machine, base, stripe_size=["1MiB", "4MiB", "16MiB"])


def _file_per_process(machine: Machine) -> Data:
    return _sweep(
        machine, _INDEPENDENT, file_per_process=[False, True], nodes=doublings(machine.nodes)
    )


TEMPLATES = [
    Template(
        "sweep-independent", "Nodes by stripe counts, independent writes to one file", _independent
    ),
    Template(
        "sweep-collective", "Nodes by stripe counts, collective writes to one file", _collective
    ),
    Template("sweep-cores", "Ranks on few or many nodes, independent and collective", _cores),
    Template("sweep-stripe-size", "Stripe sizes by stripe counts", _stripe_sizes),
    Template("sweep-file-per-process", "A file for each rank against one file", _file_per_process),
]
