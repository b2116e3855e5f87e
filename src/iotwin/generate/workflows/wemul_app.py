"""Wemul's application mode: lists of files, each moved whole by each of its ranks."""

import re
from dataclasses import replace
from heapq import heapreplace
from pathlib import PurePosixPath

from iotwin.generate.workflows.application import ALL_RANKS, FileUse
from iotwin.generate.workflows.file_steps import SCALE, Content
from iotwin.generate.workflows.wemul_flags import Flags
from iotwin.plan.scope import located
from iotwin.support.errors import InputError
from iotwin.support.units import counted
from iotwin.workload.backends import Api
from iotwin.workload.expressions import (
    RANK,
    Value,
    any_of,
    compared,
    size,
    tree,
)
from iotwin.workload.graph_tables import parse_count
from iotwin.workload.model import Team

_RANK = re.compile(r"([0-9]{1,7})(?:-([01]))?")
_ALONE = Team(size=1)


def root_name(directory: str) -> str:
    """The same for one directory in every launch of a chain."""
    return re.sub(r"[^\w-]+", "_", str(PurePosixPath(directory))).strip("_")[-200:]


def ranks_named(flags: Flags) -> int:
    """The fewest ranks that the flags call for."""
    counts = [0]
    for way in ("read", "write"):
        values = flags.values
        listed = _RANK.findall(values.get(f"ranks_per_file_{way}", ""))
        counts += [int(rank) + 1 for rank, _ in listed]
        counts += map(int, re.findall(r"[0-9]{1,7}", values.get(f"num_procs_per_file_{way}", "")))
        if values.get(f"file_per_process_{way}"):
            counts.append(values.get(f"{way}_filenames", "").count(":") + 1)
    return max(counts)


def file_uses(
    flags: Flags, way: str, api: Api, block_size: int, segment_count: int, ranks: int
) -> list[FileUse]:
    """What is read, or written. A list that is too short repeats its last entry."""
    names = flags.items(f"{way}_filenames")
    if not names:
        return []
    directories = flags.items(f"{way}_input_dirs")
    blocks = flags.sizes(f"{way}_block_size", block_size)
    segments = flags.sizes(f"{way}_segment_count", segment_count)
    per_process = flags.switch(f"file_per_process_{way}")
    plain = root_name(flags.text("input_dir", "."))

    def use(number: int) -> FileUse:
        block, count = (listed[min(number, len(listed) - 1)] for listed in (blocks, segments))
        listed = directories[number:] or (directories[-1:] if per_process else [])
        root = root_name(listed[0]) if listed else plain
        # As a tree, even 1 stays a factor, which `scale` needs if it is a fraction.
        content = Content(api, tree(size(block * count)) * SCALE, size(block))
        name = names[min(number, len(names) - 1)]
        return FileUse(name, content, "" if root == plain else root, _ALONE)

    if per_process:
        if flags.switch(f"shared_file_{way}"):
            raise InputError(f"contradicts --shared_file_{way}", place=f"--file_per_process_{way}")
        listed = min(max(len(names), len(directories), len(blocks), len(segments)), ranks)
        return [
            replace(
                use(rank),
                team=Team(from_=rank, count=1 if rank < listed else None, size=1),
                index=None if rank < len(names) else RANK,
            )
            for rank in range(min(listed + 1, ranks))
        ]
    assigned = [] if flags.switch(f"shared_file_{way}") else _assigned(flags, way, names, ranks)
    if not assigned:
        return [replace(use(number), publishers=ALL_RANKS) for number in range(len(names))]
    uses = []
    for number, members in enumerate(assigned):
        for optional in (False, True) if way == "read" else (False,):
            chosen = [r for r, loose in members.items() if loose == optional or way == "write"]
            if chosen:
                team = _team_of(chosen)
                uses.append(
                    replace(use(number), team=team.but(size=1), optional=optional, publishers=team)
                )
    return uses


def _assigned(flags: Flags, way: str, names: list[str], ranks: int) -> list[dict[int, bool]]:
    """Each file's ranks, and whether each is non-strict."""
    counting, listed = f"num_procs_per_file_{way}", f"ranks_per_file_{way}"
    flag = counting if flags.items(counting) else listed
    entries = flags.items(flag)
    with located(flags.place(flag)):
        if entries and len(entries) != len(names):
            raise InputError(
                f"has {counted(len(entries), 'entry', 'entries')} for {counted(len(names), 'file')}"
            )
        if flag == counting:
            return _least_loaded([parse_count(n, "each entry", least=1) for n in entries], ranks)
        assigned = []
        for entry in entries:
            matches = [_RANK.fullmatch(item.strip()) for item in entry.split(",")]
            if None in matches:
                raise InputError(f"'{entry[:60]}' is no list of ranks", remedy="Write 0,1:2-1.")
            assigned.append({int(match[1]): match[2] == "1" for match in matches if match})
            if max(assigned[-1]) >= ranks:
                raise InputError(
                    f"names rank {max(assigned[-1])}, but the job has {counted(ranks, 'rank')}"
                )
        return assigned


def _least_loaded(counts: list[int], ranks: int) -> list[dict[int, bool]]:
    if max(counts) > ranks:
        raise InputError(f"gives a file {max(counts)} ranks, but the job has {ranks}")
    loads = [(0, rank) for rank in range(ranks)]
    return [
        {heapreplace(loads, (loads[0][0] + 1, loads[0][1]))[1]: False for _ in range(count)}
        for count in counts
    ]


def _team_of(ranks: list[int]) -> Team:
    first, count = min(ranks), max(ranks) - min(ranks) + 1
    return Team(
        from_=first, count=count, where=None if len(ranks) == count else _among(sorted(ranks))
    )


def _among(ranks: list[int]) -> Value:
    """Balanced, since expressions are limited in depth."""
    if half := len(ranks) // 2:
        return any_of(_among(ranks[:half]), _among(ranks[half:]))
    return compared(RANK, "==", ranks[0])
