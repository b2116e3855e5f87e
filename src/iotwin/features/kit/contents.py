"""The files of a kit."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from iotwin.features.kit.disclosure import disclosure
from iotwin.features.kit.placing import lines, placing
from iotwin.plan.declarations import Binding, count_ranks
from iotwin.plan.plan import Plan, depends_on_layout, lower
from iotwin.plan.plan_file import encode_program
from iotwin.plan.preparation import preparations
from iotwin.running.installed import engine_source_directory
from iotwin.running.launchers import BY_PROGRAM, HYDRA, OPEN_MPI
from iotwin.running.launchers.interface import Layout
from iotwin.running.launchers.open_mpi import ONE_MACHINE
from iotwin.running.placement.layout import Placement
from iotwin.running.results.kit import DESCRIPTION, KitDescription, text_digest
from iotwin.running.results.stored import WORKLOAD
from iotwin.running.schedulers import SCHEDULERS
from iotwin.running.scratch import named_roots
from iotwin.running.studies.spec import Shape
from iotwin.support.errors import InputError, RunError
from iotwin.support.units import format_bytes, format_seconds
from iotwin.transform.variant import bound
from iotwin.workload.backends import BACKENDS, OPTIONAL_APIS
from iotwin.workload.file import format_workload, parse_workload
from iotwin.workload.model import Workload
from iotwin.workload.totals import moved_bytes, totals_json

CHECKSUMS = "SHA256SUMS"
SCRIPTS = ("run.sh", *(scheduler.kit_script for scheduler in SCHEDULERS.values()))

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)
_SOURCE_ENDINGS = (".cpp", ".h", ".cmake", ".txt")
# The batch script allows for storage that is this slow, in bytes a second, and for this much more.
_SLOW_STORAGE = 10**8
_SPARE_MINUTES = 30


def kit_plan(workload: Workload, binding: Binding, ranks_per_node: int | None) -> Plan:
    """Lowered from the text that the kit holds, so that no message names a file of this machine."""
    ranks = count_ranks(workload, binding)
    if workload.is_twin_of_other_ranks(ranks):
        raise InputError(
            f"is a twin of {workload.ranks:,} ranks, and would be another job on {ranks:,}",
            place=workload.source,
            remedy="Rescale it first with 'iotwin transform --ranks', which says what that loses.",
        )
    nodes = None if ranks_per_node is None else [rank // ranks_per_node for rank in range(ranks)]
    if nodes is None and depends_on_layout(workload):
        raise InputError(
            "depends on which ranks share a node",
            place=workload.source,
            remedy="Give --ranks-per-node.",
        )
    for name, family in workload.files.items():
        if family.origin in ("scanned", "external"):
            raise InputError(
                f"'{name}' needs files that a kit cannot make",
                place=workload.place(("files", name)),
                remedy="Use 'origin: prepared'.",
            )

    layout = Binding(node_of=nodes if depends_on_layout(workload) else None)
    text = format_workload(bound(workload, binding))
    try:
        return lower(parse_workload(text, WORKLOAD), layout)
    except InputError:
        # The same fault, at its place in the user's own file.
        lower(workload, Binding(binding.ranks, binding.seed, binding.params, layout.node_of))
        raise


def kit_files(plan: Plan, ranks_per_node: int | None) -> dict[str, bytes]:
    """Contents by relative path."""
    files = workload_files(plan, ranks_per_node) | {"DISCLOSURE.txt": disclosure(plan).encode()}
    job = {
        "ranks": plan.ranks,
        "ranks_per_node": ranks_per_node,
        "moved": format_bytes(moved_bytes(plan.totals)),
        "compute": format_seconds(plan.compute_seconds),
    }
    return whole_kit(files, [plan], allowed_seconds(plan), suite=None, **job)


def workload_files(
    plan: Plan,
    ranks_per_node: int | None,
    shape: Shape | None = None,
    *,
    durable: bool = False,
    time_scale: float = 1,
) -> dict[str, bytes]:
    """A run.sh, and all that it reads about its Workload. `shape` is that of a suite's setting."""
    earlier = preparations(plan, plan.ranks)
    text = format_workload(plan.workload)
    description = KitDescription(
        iotwin=version("iotwin"),
        ranks=plan.ranks,
        seed=plan.program.seed,
        ranks_per_node=ranks_per_node,
        phases=plan.program.phases,
        families=[family.name for family in plan.program.families],
        totals=None if plan.uncertain else totals_json(plan.totals),
        workload_digest=text_digest(text),
    )
    placed = placing(
        plan, Placement(shape.stripe_count, shape.stripe_size) if shape else Placement()
    )
    files = placed.lists | {
        WORKLOAD: text.encode(),
        DESCRIPTION: description.model_dump_json(indent=1).encode() + b"\n",
        "plan/measured.plan": encode_program(plan.program),
        "run.sh": rendered(
            "run.sh",
            ranks=plan.ranks,
            **_launching({part.ranks for part in (plan, *earlier)}, ranks_per_node),
            ranks_per_node=ranks_per_node,
            in_suite=shape is not None,
            preparation_ranks=[part.ranks for part in earlier],
            common_layout=placed.common_layout,
            can_premake=placed.can_premake,
            stripes_follow_job=bool(shape and isinstance(shape.stripes, str)),
            durable=durable,
            time_scale=time_scale,
        ),
    }
    for number, preparation in enumerate(earlier, start=1):
        files[f"plan/prepare{number}.plan"] = encode_program(preparation.program)
    return files


def _launching(sizes: set[int], ranks_per_node: int | None) -> dict[str, object]:
    """Only the site knows its launcher, so run.sh gets the options of each for each size of job."""
    layouts = {
        f"{dialect.name}{'+' * bool(given)}:{ranks}": dialect.layout(
            Layout(ranks, ranks_per_node), given
        )
        for dialect in (HYDRA, OPEN_MPI, *BY_PROGRAM.values())
        for given in dict.fromkeys([(), dialect.node_options])
        for ranks in sorted(sizes)
        if ranks_per_node
    }
    known = {"schedulers": SCHEDULERS.values(), "programs": BY_PROGRAM, "one_machine": ONE_MACHINE}
    return {"layouts": layouts, **known}


def allowed_seconds(plan: Plan, time_scale: float = 1) -> float:
    """What the batch script allows for one run."""
    moved = sum(moved_bytes(part.totals) for part in (plan, *preparations(plan, plan.ranks)))
    return plan.compute_seconds * time_scale + moved / _SLOW_STORAGE


def whole_kit(
    files: dict[str, bytes], plans: Sequence[Plan], seconds: float, **values: Any
) -> dict[str, bytes]:
    """With the engine, the instructions, the batch script and the checksums."""
    used = {family.api for plan in plans for family in plan.program.families}
    roots = sorted({root for plan in plans for root in named_roots(plan)} - {""})
    values |= {
        "libraries": {api: BACKENDS[api].library for api in OPTIONAL_APIS if api in used},
        "disk": format_bytes(max(plan.disk_bytes for plan in plans)),
        "roots": roots,
        "minutes": int(seconds) // 60 + _SPARE_MINUTES,
    }
    options = "--dir /path/to/the/storage -o results" + " --label NAME" * bool(values["suite"])
    each, values["submissions"] = values["ranks_per_node"], {}
    for one in SCHEDULERS.values():
        values["submissions"][one.title] = submit = one.kit_command.format(options=options)
        size = one.directives(Layout(values["ranks"], each).nodes, each) if each else []
        script = rendered(one.kit_script, submit=submit, size=lines(size).decode(), **values)
        files = files | {one.kit_script: script}
    common = ("CMakeLists.txt", "README.txt", "place.sh")
    files = files | _engine_sources() | {name: rendered(name, **values) for name in common}
    files["roots.list"] = lines(roots)
    sums = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}" for name in sorted(files))
    return files | {CHECKSUMS: lines(sums)}


def rendered(name: str, **values: object) -> bytes:
    """Only numbers and iotwin's own words enter scripts."""
    return _TEMPLATES.get_template(f"{name}.j2").render(values).encode()


def _engine_sources() -> dict[str, bytes]:
    if (folder := engine_source_directory()) is None:
        raise RunError("the engine's sources are missing", remedy="Reinstall iotwin with pip.")
    licence = next(p / "LICENSE" for p in folder.parents if (p / "LICENSE").is_file())
    sources = (path.relative_to(folder) for path in folder.rglob("*"))
    return {"LICENSE": licence.read_bytes()} | {
        f"engine/{name}": (folder / name).read_bytes()
        for name in sources
        if name.suffix in _SOURCE_ENDINGS and name.parts[0] not in ("tests", "build")
    }
