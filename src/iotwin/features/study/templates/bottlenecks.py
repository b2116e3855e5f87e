"""The experiments of Xie et al. (2020), each of which loads one stage of the write path, and the
striping comparison of Dickson et al. (2017). Sizes are the papers'."""

from typing import Any

from iotwin.features.study.templates.template import Machine, Template
from iotwin.running.studies.spec import doublings
from iotwin.support.errors import InputError
from iotwin.support.units import counted

Data = dict[str, Any]

# Enough to tell a target that is always slow from one that is slow at times.
_MEASURES_OF_A_TARGET = 24
_CLIENT_TOTALS = ["960MiB", "3840MiB", "15GiB"]


def _clients(machine: Machine, most: int | None = None) -> tuple[str, int]:
    """The key that counts clients, and their number. On one machine, ranks stand in for nodes."""
    if machine.nodes > 1:
        return "nodes", min(machine.nodes, most or machine.nodes)
    stand_ins = machine.cores if machine.is_capped else max(machine.cores, 4)
    return "ranks_per_node", min(most or machine.cores, stand_ins)


def _client_sweep(machine: Machine, most: int | None = None) -> Data:
    key, count = _clients(machine, most)
    return {key: doublings(count)}


def _unstriped(machine: Machine) -> Data:
    return {"workload": "burst"} | ({"stripes": 1} if machine.can_stripe else {})


def _on_one_target(machine: Machine) -> Data:
    if machine.can_stripe:
        _need_targets(machine, 1)
    return _unstriped(machine) | ({"target_count": 1} if machine.targets else {})


def _need_targets(machine: Machine, least: int = 2) -> int:
    if machine.targets < least:
        raise InputError(
            f"this template needs at least {counted(least, 'target')}",
            remedy="List them with --target: directories, CephFS pools, or numbers such as 0-47.",
        )
    return machine.targets


def _stripe_counts(machine: Machine, most: int) -> list[int]:
    if not machine.can_stripe:
        raise InputError("this template needs striping: --dir on Lustre, CephFS or BeeGFS")
    return doublings(min(most, machine.targets or most))


def _slow_targets(machine: Machine) -> Data:
    key, pairs = _clients(machine, targets := _need_targets(machine))
    rounds = -(-_MEASURES_OF_A_TARGET * targets // (3 * pairs))
    return _unstriped(machine) | {key: pairs, "runs": 3, "rounds": rounds}


def _pipeline(machine: Machine) -> Data:
    sizes = ["1MiB", "4MiB", "16MiB", "64MiB", "256MiB", "1GiB", "2GiB", "4GiB"]
    return _unstriped(machine) | {"vary": {"burst": sizes}}


def _pipeline_cores(machine: Machine) -> Data:
    vary = {"ranks_per_node": doublings(machine.cores), "burst": ["256MiB", "1GiB", "4GiB"]}
    return _on_one_target(machine) | {"params": {"per": "job"}, "vary": vary}


def _target_saturation(machine: Machine) -> Data:
    sizes = {"burst": ["64MiB", "256MiB", "1GiB"]}
    return _on_one_target(machine) | {"vary": _client_sweep(machine) | sizes}


def _server_saturation(machine: Machine) -> Data:
    _need_targets(machine, 1)
    vary = _client_sweep(machine) | {"burst": ["7GiB", "14GiB", "28GiB"]}
    return _unstriped(machine) | {"spread": "one-server", "params": {"per": "job"}, "vary": vary}


def _across_servers(machine: Machine) -> Data:
    return {"params": {"per": "job"}} | ({"spread": "across-servers"} if machine.servers else {})


def _client_striping(machine: Machine) -> Data:
    return {
        "workload": "burst",
        "ranks_per_node": machine.cores,
        "stripe_size": "1MiB",
        "vary": {"stripes": _stripe_counts(machine, 64), "burst": _CLIENT_TOTALS},
        **_across_servers(machine),
        **({"target_count": 1} if machine.targets else {}),
    }


def _client_saturation(machine: Machine) -> Data:
    ranks = doublings(min(machine.cores, _need_targets(machine)))
    vary = {"ranks_per_node": ranks, "burst": _CLIENT_TOTALS}
    return _unstriped(machine) | _across_servers(machine) | {"vary": vary}


def _many_pairs(machine: Machine) -> Data:
    vary = _client_sweep(machine, _need_targets(machine))
    return _unstriped(machine) | {"vary": vary, "rounds": 4}


def _write_sharing(machine: Machine) -> Data:
    vary = {"burst": ["1MiB", "16MiB", "256MiB"], "sharing": ["independent", "shared"]}
    return _on_one_target(machine) | {"vary": _client_sweep(machine) | vary}


def _time_series(machine: Machine) -> Data:
    key, clients = _clients(machine, 4)
    return _on_one_target(machine) | {
        key: clients,
        "params": {"burst": "16MiB"},
        "runs": 1,
        "rounds": 100 * _need_targets(machine, 1),
        "shuffle": False,
        # Change over time is what this measures.
        "shift_limit": "off",
    }


def _application_scales(machine: Machine, most: int | None, step: int) -> Data:
    key, count = _clients(machine, most)
    return {key: sorted({max(2, count // step**n) if count > 1 else 1 for n in range(3)})}


def _xgc(machine: Machine) -> Data:
    vary = _application_scales(machine, machine.targets or None, 2) | {"bursts": ["small", "large"]}
    return _unstriped(machine) | {"workload": "xgc", "params": {"compute": 0}, "vary": vary}


def _hacc(machine: Machine, vary: Data) -> Data:
    vary = _application_scales(machine, None, 4) | {"particles": ["1e5", "1e6", "1e7"]} | vary
    return {"workload": "hacc", "params": {"compute": 0}, "vary": vary}


def _hacc_sharing(machine: Machine) -> Data:
    return _on_one_target(machine) | _hacc(machine, {"layout": ["separate", "shared"]})


def _hacc_striping(machine: Machine) -> Data:
    return _hacc(machine, {"stripes": _stripe_counts(machine, 32)})


def _weak_scaling(machine: Machine) -> Data:
    _stripe_counts(machine, 1)
    return {
        "workload": "mphys-e",
        "ranks_per_node": machine.cores,
        "time_scale": 0,
        "vary": {"nodes": doublings(machine.nodes), "stripes": ["default", "per-node", "per-rank"]},
    }


TEMPLATES = [
    Template("slow-targets", "Which targets and nodes are slow, and does it last?", _slow_targets),
    Template("pipeline", "One core to one target, by burst size", _pipeline),
    Template("pipeline-cores", "More and more cores of one node to one target", _pipeline_cores),
    Template("target-saturation", "More and more clients to one target", _target_saturation),
    Template("server-saturation", "More and more clients to one server", _server_saturation),
    Template("client-striping", "One node to files of more and more stripes", _client_striping),
    Template("client-saturation", "One node, each core to its own target", _client_saturation),
    Template("many-pairs", "More and more clients, each to its own target", _many_pairs),
    Template("write-sharing", "One shared file against a file each, on one target", _write_sharing),
    Template("time-series", "Four clients to each target in turn, again and again", _time_series),
    Template("xgc", "XGC's bursts: each rank against the slowest", _xgc),
    Template("hacc-sharing", "HACC's checkpoint, shared against separate files", _hacc_sharing),
    Template("hacc-striping", "HACC's shared checkpoint, by stripe count", _hacc_striping),
    Template("weak-scaling", "Default, per-node and per-core striping, by nodes", _weak_scaling),
]
