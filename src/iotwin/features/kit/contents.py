"""The files of a kit."""

import hashlib
from functools import partial
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from iotwin.features.kit.disclosure import disclosure
from iotwin.plan.declarations import Binding, count_ranks
from iotwin.plan.plan import Plan, depends_on_layout, lower
from iotwin.plan.plan_file import encode_program
from iotwin.plan.preparation import preparations
from iotwin.running.installed import engine_source_directory
from iotwin.running.results.kit import DESCRIPTION, KitDescription
from iotwin.running.results.stored import WORKLOAD
from iotwin.support.errors import InputError, RunError
from iotwin.support.units import format_bytes, format_seconds
from iotwin.transform.variant import bound
from iotwin.workload.backends import BACKENDS, OPTIONAL_APIS
from iotwin.workload.file import format_workload, parse_workload
from iotwin.workload.model import Workload
from iotwin.workload.totals import moved_bytes, totals_json

CHECKSUMS = "SHA256SUMS"
SCRIPTS = ("run.sh", "job.slurm")

_TEMPLATES = Path(__file__).with_name("templates")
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
        refusal = partial(InputError, place=workload.place(("files", name)))
        if family.origin in ("scanned", "external"):
            cause = f"'{name}' needs files that a kit cannot make"
            raise refusal(cause, remedy="Use 'origin: prepared'.")
        if family.place is not None:
            cause = f"a kit cannot place '{name}'"
            raise refusal(cause, remedy="Leave out 'place'; stripe its directory.")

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
    earlier = preparations(plan, plan.ranks)
    description = KitDescription(
        iotwin=version("iotwin"),
        ranks=plan.ranks,
        seed=plan.program.seed,
        ranks_per_node=ranks_per_node,
        phases=plan.program.phases,
        families=[family.name for family in plan.program.families],
        totals=None if plan.uncertain else totals_json(plan.totals),
    )
    paths = {path for _, path in plan.own_names}
    files = _engine_sources() | {
        WORKLOAD: format_workload(plan.workload).encode(),
        DESCRIPTION: description.model_dump_json(indent=1).encode() + b"\n",
        "DISCLOSURE.txt": disclosure(plan).encode(),
        "plan/measured.plan": encode_program(plan.program),
        "plan/directories.list": _listing({path for _, path in plan.directories}),
        "plan/files.list": _listing(paths),
    }
    for number, preparation in enumerate(earlier, start=1):
        files[f"plan/prepare{number}.plan"] = encode_program(preparation.program)
    files |= _scripts(plan, earlier, ranks_per_node)
    sums = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return files | {CHECKSUMS: "".join(sums).encode()}


def _listing(paths: set[str]) -> bytes:
    """For `xargs -0`: no path is ever read by the shell, nor taken for an option."""
    return "".join(f"./{path}\0" for path in sorted(paths)).encode(errors="surrogateescape")


def _scripts(plan: Plan, earlier: list[Plan], ranks_per_node: int | None) -> dict[str, bytes]:
    """Only numbers and iotwin's own words enter these."""
    moved = sum(moved_bytes(part.totals) for part in (plan, *earlier))
    used = {family.api for family in plan.program.families}
    values = {
        "ranks": plan.ranks,
        "ranks_per_node": ranks_per_node,
        "preparation_ranks": [part.ranks for part in earlier],
        "libraries": {api: BACKENDS[api].library for api in OPTIONAL_APIS if api in used},
        "disk_kibibytes": 0 if plan.ends_at_deadline else -(-plan.disk_bytes // 1024),
        "disk": format_bytes(plan.disk_bytes),
        "moved": format_bytes(moved_bytes(plan.totals)),
        "compute": format_seconds(plan.compute_seconds),
        "minutes": int(plan.compute_seconds + moved / _SLOW_STORAGE) // 60 + _SPARE_MINUTES,
    }
    templates = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    return {
        name.removesuffix(".j2"): templates.get_template(name).render(values).encode()
        for name in templates.list_templates(["j2"])
    }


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
