"""The unmeasured runs that make a Plan's input files, on the same engine."""

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import Plan, lower
from iotwin.plan.program import ALL_NOISE
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    RANK,
    RANKS,
    fraction,
    share_of,
    variable,
)
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import (
    let,
    loop,
    meta,
)
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import template

_TRANSFER = 2**20


def preparations(plan: Plan, ranks: int) -> list[Plan]:
    """What must run first, in order. Up to `ranks` ranks write the files of `origin: prepared`."""
    noises = dict.fromkeys(files.family.noise for files in plan.all_files)
    inputs = (_prepared_files(plan, ranks, noise) for noise in noises)
    return [step for step in (*inputs, plan.preparation) if step is not None]


def _prepared_files(plan: Plan, ranks: int, noise: int | None) -> Plan | None:
    sizes: dict[tuple[str, str], int] = {}
    for files in plan.all_files:
        if files.family.origin == "prepared" and files.family.noise == noise:
            for *file, size in zip(
                files.roots, files.paths, files.initial_size.tolist(), strict=True
            ):
                sizes[file[0], file[1]] = max(size, sizes.get((file[0], file[1]), 0))
    if not sizes:
        return None
    builder, turn, number = Builder(), variable("j"), variable("k")
    builder.ranks = min(ranks, len(sizes))
    lengths = builder.table("size", sizes.values())
    root = builder.name_list("roots", [root for root, _ in sizes])[INDEX]
    path = builder.name_list("paths", [path for _, path in sizes])[INDEX]
    share = None if noise is None else fraction(1 - noise / ALL_NOISE)
    family = FileFamily(path=template(path), root=template(root), compressibility=share)
    target = builder.family("input", family)[number]
    write = Step(write=Access(bytes=lengths[number], transfer=_TRANSFER))
    steps = let({number: turn * RANKS + RANK}), Step(open=target, do=[write]), meta("evict", target)
    builder.add(loop(turn, share_of(lengths.length), *steps))
    return lower(builder.build("preparing input files"), Binding(seed=plan.program.seed))
