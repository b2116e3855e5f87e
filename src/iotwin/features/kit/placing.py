"""The lists from which a kit's scripts make each root's directories and place its files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from iotwin.plan.plan import Plan
from iotwin.running.placement.assignment import File, check_premade, wanted_files
from iotwin.running.placement.layout import Layout, Placement
from iotwin.running.scratch import named_roots
from iotwin.support.errors import InputError
from iotwin.support.text import is_one_line


@dataclass(frozen=True)
class Placing:
    lists: dict[str, bytes]
    # As place.sh takes it, if all files want one layout, which their directory can then pass on.
    common_layout: str
    can_premake: bool


def placing(plan: Plan, placement: Placement) -> Placing:
    """As `assign` does, but leaves the targets and the kind of storage to the vendor's machine."""
    files = tuple(wanted_files(plan, placement))
    layouts = {file.wanted for file in files}
    is_common = len(layouts) == 1 and not files[0].wanted.targets and Layout() not in layouts
    if not files and placement != Placement():
        raise InputError("the Workload makes no file to place", place=plan.workload.source)
    if not is_common and layouts - {Layout()}:
        check_premade(plan, tuple(file for file in files if file.wanted != Layout()))
    try:
        check_premade(plan, files)
        can_premake = True
    except InputError:
        can_premake = False

    roots = ["", *sorted(named_roots(plan) - {""})]
    for root in (root for root in roots[1:] if root != root.strip() or not is_one_line(root)):
        raise InputError(f"a kit cannot name the root {root!r}", place=plan.workload.source)
    space = {} if plan.ends_at_deadline else plan.disk_bytes_by_root()
    placed: dict[str, list[tuple[int, File]]] = {root: [] for root in roots}
    folders: dict[str, list[str]] = {root: [] for root in roots}
    for position, file in enumerate(files):
        placed[file.root].append((position, file))
    for root, path in plan.directories:
        folders[root].append(path)
    lists = {
        "plan/files.list": _paths(path for _, path in plan.own_names),
        "plan/outlines.list": _paths(_regex(path) for _, path in plan.own_outlines),
        "plan/roots.list": lines(
            f"root{n} {-(-space.get(root, 0) // 1024)} {root}" for n, root in enumerate(roots)
        ),
    }
    for n, root in enumerate(roots):
        wanted = {_words(file.wanted) for _, file in placed[root]}
        lists[f"plan/root{n}/directories.list"] = _paths(folders[root])
        lists[f"plan/root{n}/layouts.list"] = lines(sorted(wanted))
        lists[f"plan/root{n}/placed.list"] = _records(
            f"{_words(file.wanted)} {position} ./{file.path}" for position, file in placed[root]
        )
    common = _words(files[0].wanted).removesuffix(" -") if is_common else ""
    return Placing(lists, common, can_premake)


def _words(layout: Layout) -> str:
    return f"{layout.stripes or 0} {layout.stripe_size or 0} {next(iter(layout.targets), '-')}"


def _regex(outline: str) -> str:
    """In the part of the syntax that every `find` reads alike."""
    literal = re.sub(r"[.*+?$[]", r"[\g<0>]", re.sub(r"[\\^]", r"\\\g<0>", outline))
    return literal.replace("\0", "[0-9][0-9]*")


def lines(texts: Iterable[str]) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()


def _paths(paths: Iterable[str]) -> bytes:
    return _records(f"./{path}" for path in sorted(set(paths)))


def _records(records: Iterable[str]) -> bytes:
    """For `xargs -0`: no path is ever read by the shell, nor taken for an option."""
    return "".join(f"{record}\0" for record in records).encode(errors="surrogateescape")
