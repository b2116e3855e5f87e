"""The settings among which `tune` searches. All are checked before any is run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import cast, get_args

from iotwin.features.tune.as_study import Candidate
from iotwin.features.tune.measurements import Place
from iotwin.features.tune.search import MAX_SETTINGS
from iotwin.running.placement.directory_layout import DirectoryLayout
from iotwin.running.placement.lustre import active_targets
from iotwin.running.studies.planning import Setting, design
from iotwin.running.studies.spec import Shape, doublings
from iotwin.running.studies.store import Manifest
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError, IotwinError, did_you_mean
from iotwin.transform.layout import parse_layout
from iotwin.transform.variant import Change, transform
from iotwin.workload.backends import Api
from iotwin.workload.model import Workload
from iotwin.workload.validation import validate

DEFAULT = "default"
_USUAL_MOST_STRIPES = 32
_COUNTS = ("nodes", "ranks_per_node", "stripes")
_TRANSFORMS = ("api", "layout", "collective")
_HINT = "hint."
_SWITCH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Space:
    """`vary` maps nodes, ranks_per_node, stripes, stripe_size, api, layout, collective, hint.NAME
    or a parameter to its values. The first values together are the default."""

    workload: str
    vary: Mapping[str, Sequence[str]]
    params: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Candidates:
    found: list[Candidate]
    workloads: dict[str, str]
    cautions: list[str]


def candidates_of(
    space: Space, manifest: Manifest, layout: DirectoryLayout, phase: str | None
) -> Candidates:
    vary = {name: list(dict.fromkeys(values)) for name, values in space.vary.items()}
    if "stripes" not in vary and layout.file_system is not None:
        counts = doublings(_target_count(manifest, layout))
        vary["stripes"] = [DEFAULT, *(str(n) for n in counts if n != layout.stripes)]
    for name in _COUNTS:
        for value in vary.get(name, ()):
            is_count = value.isascii() and value.isdigit() and len(value) < 9 and int(value) > 0
            if not is_count and (name, value) != ("stripes", DEFAULT):
                raise InputError(f"'{value}' is not a count", place="--" + name.replace("_", "-"))
    if (size := prod(map(len, vary.values()))) > MAX_SETTINGS:
        raise InputError(f"{size:,} settings are more than the limit of {MAX_SETTINGS:,}")
    varied = [name for name, values in vary.items() if len(values) > 1]

    result = Candidates([], {}, [])
    variants: dict[tuple[str, ...], Workload] = {}
    refusals: list[InputError] = []
    for values in product(*vary.values()):
        chosen = dict(zip(vary, values, strict=True))
        try:
            checked = design(manifest, [_setting(space, chosen, phase, variants)])
        except InputError as error:
            if not result.found:
                raise
            refusals.append(error)
            continue
        condition = checked.conditions[0]
        is_progressive = layout.is_progressive and condition.shape.stripes is None
        place = Place(
            condition.shape.nodes,
            condition.shape.ranks_per_node,
            int(condition.shape.stripes or layout.stripes or 1),
            extras=(*(chosen[n] for n in varied if n not in _COUNTS), str(is_progressive)),
        )
        if all(place != other.place for other in result.found):
            choices = {name: chosen[name] for name in varied}
            result.found.append(Candidate(place=place, choices=choices, condition=condition))
            result.workloads.update(checked.workloads)
    _check_enough(result, vary, varied, refusals)
    if not any(one.condition.bytes_written or one.condition.bytes_read for one in result.found):
        raise InputError(
            "moves no data, so it has no bandwidth to tune",
            place=space.workload,
            remedy="'iotwin study run' compares the times of settings.",
        )
    if not {"nodes", "ranks_per_node"} & vary.keys():
        result.cautions.append(
            "Every run has one rank. The best setting depends on the job's shape: give --nodes "
            "and --ranks-per-node."
        )
    if refusals:
        result.cautions.append(
            f"{len(refusals):,} combinations are left out, such as: {refusals[0].cause}"
        )
    return result


def _check_enough(
    result: Candidates, vary: Mapping[str, list[str]], varied: list[str], refusals: list[InputError]
) -> None:
    """A value that works in no combination is a mistake, not something to pass over."""
    for name in varied:
        reached = {candidate.choices[name] for candidate in result.found}
        if refusals and (lost := [value for value in vary[name] if value not in reached]):
            raise InputError(f"{name}={lost[0]} cannot be run: {refusals[0]}")
    if len(result.found) < 2:
        raise InputError(
            "there is only one setting, so nothing to tune",
            remedy="List values, as in --nodes 4,8,16 or --api posix,mpiio. Stripe counts need a "
            "--dir on Lustre, CephFS or BeeGFS.",
        )


def _target_count(manifest: Manifest, layout: DirectoryLayout) -> int:
    targets = manifest.site.targets
    if not targets and layout.file_system == "Lustre":
        try:
            targets = active_targets(layout.directory)
        except IotwinError:
            targets = []
    return len(targets) or _USUAL_MOST_STRIPES


def _setting(
    space: Space,
    chosen: Mapping[str, str],
    phase: str | None,
    variants: dict[tuple[str, ...], Workload],
) -> Setting:
    given = {name: value for name, value in chosen.items() if value != DEFAULT}
    nodes, density = (int(given.pop(name, 1)) for name in ("nodes", "ranks_per_node"))
    striping = {name: given.pop(name, None) for name in ("stripes", "stripe_size")}
    changes = {k: v for k, v in given.items() if k in _TRANSFORMS or k.startswith(_HINT)}
    params = {**space.params, **{k: v for k, v in given.items() if k not in changes}}
    key = (str(nodes * density), *(f"{name}={value}" for name, value in given.items()))
    if key not in variants:
        workload, binding = load_workload(
            space.workload, params=params, ranks=_preset_ranks(space, nodes * density)
        )
        variant = transform(workload, _change(changes, nodes * density), binding)
        if phase is not None and phase not in variant.plan.phases:
            remedy = did_you_mean(phase, variant.plan.phases)
            raise InputError(f"has no phase '{phase}'", place=space.workload, remedy=remedy)
        variants[key] = variant.workload
    shape = validate(Shape, {"nodes": nodes, "ranks_per_node": density, **striping}, "")
    return Setting(variants[key], " ".join([space.workload, *key[1:]]), shape=shape)


def _preset_ranks(space: Space, ranks: int) -> int | None:
    """A preset is built for its ranks. A file may be bound to its own count, and is transformed."""
    return None if Path(space.workload).is_file() else ranks


def _change(changes: Mapping[str, str], ranks: int) -> Change:
    api, layout, collective = (changes.get(name, "").lower() for name in _TRANSFORMS)
    if api and api not in get_args(Api):
        raise InputError(f"'{api}' is no interface", remedy=did_you_mean(api, get_args(Api)))
    if collective and collective not in _SWITCH:
        raise InputError(f"'{collective}' is neither true nor false")
    return Change(
        ranks=ranks,
        api=cast("Api | None", api or None),
        layout=parse_layout(layout) if layout else None,
        collective=_SWITCH.get(collective),
        hints={k.removeprefix(_HINT): v for k, v in changes.items() if k.startswith(_HINT)},
    )
