"""Reading a study file or template, with the command line's changes, into settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from iotwin.features.study.templates import all_templates
from iotwin.features.study.templates.template import Machine
from iotwin.plan.scope import located
from iotwin.running.file_systems import file_system_type, nearest_existing
from iotwin.running.launcher import allocated_node_count, available_cores
from iotwin.running.placement import lustre
from iotwin.running.placement.placer import can_stripe
from iotwin.running.schedulers import SCHEDULERS, settled
from iotwin.running.studies.planning import Setting, own_ranks
from iotwin.running.studies.spec import (
    FORMAT_VERSION,
    MAX_INSTANCES,
    MAX_SETTINGS,
    Schedule,
    Shape,
    Site,
    StudyFile,
)
from iotwin.running.studies.store import Manifest, make_manifest
from iotwin.support.errors import InputError, did_you_mean, refuse_newer
from iotwin.support.text import read_text
from iotwin.support.yaml_text import KeyPath, parse_yaml
from iotwin.workload.model import describe_place
from iotwin.workload.validation import validate

MAX_FILE_BYTES = 2**22
# With a template these two say how much there is, and the template chooses within that.
_CAPACITY = ("nodes", "ranks_per_node")

Data = dict[str, Any]


@dataclass(frozen=True)
class Proposal:
    manifest: Manifest
    settings: list[Setting]
    runs: int
    rounds: int
    # The values of each name that varies.
    vary: dict[str, list[str]]


def read_study(source: str, changes: Mapping[str, Any]) -> Proposal:
    """`source` is a study file or a template's name; `changes` has keys of a study file."""
    data, lines, base = _given(source)
    data = _overlaid(data, changes := settled(changes, data))
    if "targets" in changes and base.resolve() != Path.cwd():
        # A file's paths start at the file, and a command line's here.
        typed = map(str, changes["targets"])
        data["targets"] = [os.path.abspath(t) if os.path.isdir(t) else t for t in typed]
    lines = {path: line for path, line in lines.items() if path[:1] and path[0] not in changes}
    if "dir" not in data:
        raise InputError("no storage is named", place=source, remedy="Give --dir, or 'dir:'.")
    given = validate(StudyFile, data, source, lines)
    name = given.name or (Path(source).stem if lines else source)
    manifest = _manifest(given, name, base)
    if given.template is not None:
        with located(describe_place(source, lines, ("template",)) if lines else source):
            data = _with_template(given, data, manifest)
        given = validate(StudyFile, data, source, lines)
        manifest = _manifest(given, name, base)
    if given.workload is None and "workload" not in given.vary:
        raise InputError("names neither a 'template' nor a 'workload'", place=source)
    settings = _settings(given, manifest, source, lines)
    return Proposal(manifest, settings, given.runs, given.rounds, given.vary)


def _given(source: str) -> tuple[Data, dict[KeyPath, int], Path]:
    path = Path(source)
    if not path.is_file() and source in all_templates():
        return {"template": source}, {}, Path()
    if path.is_dir() or not path.exists():
        raise InputError(
            "is neither a study file nor a template",
            place=source,
            remedy="'iotwin study resume' continues a study."
            if path.is_dir()
            else did_you_mean(source, all_templates()),
        )
    data, lines = parse_yaml(read_text(path, MAX_FILE_BYTES), source)
    if not isinstance(data, dict) or "iotwin" in data:
        raise InputError(
            "not a study file",
            place=source,
            remedy="A study file names a 'template' or a 'workload', and what to 'vary'.",
        )
    refuse_newer("study", data.get("study"), FORMAT_VERSION, source)
    # A scheduler's key asks for it even when empty; any other empty key is as good as absent.
    data = {
        key: {} if key in SCHEDULERS and value is None else value for key, value in data.items()
    }
    return {key: value for key, value in data.items() if value is not None}, lines, path.parent


def _overlaid(under: Data, over: Data) -> Data:
    """What the upper one fixes no longer varies, and what it varies is no longer fixed."""

    def mapping(data: Data, key: str) -> Data:
        return data[key] if isinstance(data.get(key), dict) else {}

    merged = under | over
    for key in ("params", "vary", *SCHEDULERS):
        if isinstance(over.get(key, {}), dict) and isinstance(under.get(key), dict):
            merged[key] = under[key] | over.get(key, {})
    fixed = {*mapping(over, "params"), *over.keys() & {"workload", *Shape.model_fields}}
    for name in fixed - mapping(over, "vary").keys():
        mapping(merged, "vary").pop(name, None)
    for name in mapping(over, "vary").keys() - fixed:
        mapping(merged, "params").pop(name, None)
        if name in ("workload", *Shape.model_fields):
            merged.pop(name, None)
    return merged


def _manifest(given: StudyFile, name: str, base: Path) -> Manifest:
    site = Site.model_construct(**given.part(Site))
    return make_manifest(site, Schedule.model_construct(**given.part(Schedule)), name, base)


def _with_template(given: StudyFile, data: Data, manifest: Manifest) -> Data:
    if given.template not in all_templates():
        raise InputError(
            f"no template '{given.template}'",
            remedy=did_you_mean(str(given.template), all_templates()),
        )
    directory, targets = manifest.site.dir, given.targets
    if not targets and file_system_type(directory) == "lustre":
        existing = nearest_existing(directory)
        targets = lustre.active_targets(existing)
    is_submitted = given.scheduler is not None
    allocated = (not is_submitted and allocated_node_count()) or 1
    nodes = given.nodes if "nodes" in data else allocated
    if is_submitted and "nodes" not in data:
        raise InputError(
            "a template must know how many nodes it may ask for",
            remedy="Give --nodes, or 'nodes:'.",
        )
    if "ranks_per_node" in data:
        cores = given.ranks_per_node
    elif given.scheduler is not None:
        cores = given.scheduler.cores_of_a_node()
    else:
        cores = max(1, available_cores() // allocated)
    machine = Machine(
        nodes=nodes,
        cores=cores,
        targets=len(targets),
        servers=len({manifest.servers.get(target) for target in targets} - {None}),
        can_stripe=can_stripe(directory) and not any(os.sep in target for target in targets),
        is_capped="ranks_per_node" in data,
    )
    own = {key: value for key, value in data.items() if key not in _CAPACITY}
    proposed = all_templates()[str(given.template)].build(machine)
    return _overlaid(proposed, own | {"targets": targets})


def _settings(
    given: StudyFile, manifest: Manifest, source: str, lines: dict[KeyPath, int]
) -> list[Setting]:
    for name, values in given.vary.items():
        place = describe_place(source, lines, ("vary", name))
        if name in given.params or (name in given.model_fields_set and name in Shape.model_fields):
            raise InputError(f"'{name}' is both fixed and varied", place=place)
        if name == "ranks":
            raise InputError("vary 'nodes' or 'ranks_per_node' instead of 'ranks'", place=place)
        if len(set(values)) < len(values):
            raise InputError(f"a value of '{name}' is listed twice", place=place)
    count = prod(map(len, given.vary.values()))
    if count > MAX_SETTINGS or count * given.runs * given.rounds > MAX_INSTANCES:
        raise InputError(
            f"{count:,} settings in {given.runs:,} runs of {given.rounds:,} rounds are too many",
            place=source,
            remedy=f"The limits are {MAX_SETTINGS:,} settings and {MAX_INSTANCES:,} instances.",
        )
    in_vary = {path[1:]: line for path, line in lines.items() if path[0] == "vary"}
    is_sized = given.template or {*given.model_fields_set, *given.vary} & {*_CAPACITY}
    settings = []
    for combination in product(*given.vary.values()):
        chosen = dict(zip(given.vary, combination, strict=True))
        workload = chosen.pop("workload", str(given.workload))
        shaping = {name: chosen.pop(name) for name in Shape.model_fields if name in chosen}
        if not is_sized:
            shaping["ranks_per_node"] = str(own_ranks(manifest, workload, given.params | chosen))
        shape = validate(Shape, given.part(Shape) | shaping, source, in_vary)
        settings.append(Setting(workload, params=given.params | chosen, shape=shape))
    return settings
