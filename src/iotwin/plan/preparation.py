"""The unmeasured runs that make a Plan's input files, on the same engine."""

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import Plan, lower
from iotwin.workload.tables import table_text
from iotwin.workload.validation import make_workload


def preparations(plan: Plan, ranks: int) -> list[Plan]:
    """What must run first, in order. Up to `ranks` ranks write the files of `origin: prepared`."""
    return [step for step in (_prepared_files(plan, ranks), plan.preparation) if step is not None]


def _prepared_files(plan: Plan, ranks: int) -> Plan | None:
    sizes: dict[tuple[str, str], int] = {}
    for files in plan.all_files:
        if files.family.origin == "prepared":
            for *file, size in zip(
                files.roots, files.paths, files.initial_size.tolist(), strict=True
            ):
                sizes[file[0], file[1]] = max(size, sizes.get((file[0], file[1]), 0))
    if not sizes:
        return None
    write = {"write": {"bytes": "size[k]", "transfer": "1MiB"}}
    steps = [
        {"let": {"k": "j * ranks + rank"}},
        {"open": "input[k]", "do": [write]},
        {"meta": {"evict": "input[k]"}},
    ]
    workload = {
        "iotwin": 1,
        "ranks": min(ranks, len(sizes)),
        "files": {"input": {"path": "{paths[i]}", "root": "{roots[i]}"}},
        "steps": [{"for": {"j": "(len(size) + ranks - 1 - rank) // ranks"}, "do": steps}],
        "tables": {"size": table_text(sizes.values())},
        "names": {"roots": [root for root, _ in sizes], "paths": [path for _, path in sizes]},
    }
    return lower(make_workload(workload, "preparing input files"), Binding(seed=plan.program.seed))
