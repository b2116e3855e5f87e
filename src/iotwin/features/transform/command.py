"""`transform`: a variant of a Workload file or a preset."""

from collections.abc import Mapping
from pathlib import Path

from iotwin.page.blocks import Page, Section, Table, Toned
from iotwin.page.plan import plan_page
from iotwin.plan.plan import Plan
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError
from iotwin.support.output import check_output
from iotwin.support.units import counted, format_bytes, format_seconds
from iotwin.transform.blurring import Blur
from iotwin.transform.variant import Change, Variant, transform
from iotwin.workload.backends import LAYER_TITLES
from iotwin.workload.file import write_workload
from iotwin.workload.totals import moved_bytes

_SECRET = "It is stored nowhere. Keep it to yourself: whoever has it can undo the blur."


def write_variant(
    source: str, change: Change, params: Mapping[str, object], output: Path, *, force: bool
) -> Page:
    if change == Change() and not params:
        raise InputError(
            "no change is asked for", remedy="Give --ranks, --volume, --api, --layout or the like."
        )
    check_output(output, force=force, inputs=[Path(source)])
    workload, binding = load_workload(source, params=params)
    variant = transform(workload, change, binding, conceal=True)
    write_workload(variant.workload, output, force=force)
    return variant_page(variant, change.blur)


def variant_page(variant: Variant, blur: Blur | None) -> Page:
    before, after = _summary(variant.original), _summary(variant.plan)
    table = Table(("", "Before", "After"), [(key, before[key], after[key]) for key in before])
    verdict = (
        f"The variant moves {format_bytes(moved_bytes(variant.plan.totals))} "
        f"with {counted(variant.plan.ranks, 'rank')}"
    )
    sections = [
        Section("Change", [table]),
        Section("What it loses", variant.losses or ["Nothing."]),
        Section("Seed", [f"--blur-seed {blur.seed} repeats this blur. {_SECRET}"] if blur else []),
    ]
    plan = plan_page(variant.plan)
    data = plan.data | {"losses": variant.losses, "blur_seed": blur and str(blur.seed)}
    return Page(variant.workload.source, Toned(verdict), sections, plan.cautions, data)


def _summary(plan: Plan) -> dict[str, str]:
    def summed(*fields: str) -> int:
        return sum(getattr(layer, name) for layer in plan.totals.values() for name in fields)

    return {
        "Ranks": f"{plan.ranks:,}",
        "Interfaces": ", ".join(LAYER_TITLES[layer] for layer in plan.totals) or "none",
        "Files": f"{summed('files'):,}",
        "Read": format_bytes(summed("bytes_read")),
        "Written": format_bytes(summed("bytes_written")),
        "Calls": f"{summed('reads', 'writes'):,}",
        "Collective calls": f"{summed('collective_reads', 'collective_writes'):,}",
        "Largest transfer": format_bytes(plan.largest_transfer),
        "Disk space": format_bytes(plan.disk_bytes),
        "Compute time": format_seconds(plan.compute_seconds),
    }
