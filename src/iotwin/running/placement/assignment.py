"""Which layout each file of a Plan should get, and whether that can be had. Changes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from iotwin.plan.files import FileSet
from iotwin.plan.plan import Plan
from iotwin.plan.program import Open
from iotwin.plan.resolver import descendants
from iotwin.plan.scope import located
from iotwin.running.file_systems import file_system_type
from iotwin.running.placement.beegfs import BeeGFS
from iotwin.running.placement.cephfs import CephFS
from iotwin.running.placement.layout import ALL_TARGETS, Layout, Placement, Striper
from iotwin.running.placement.lustre import Lustre
from iotwin.support.errors import InputError

_STRIPERS: dict[str, type[Striper]] = {
    "lustre": Lustre,
    "ceph": CephFS,
    "fuse.ceph-fuse": CephFS,
    "beegfs": BeeGFS,
}


class NoStriping(InputError):
    """The storage has no layouts to choose from."""


def striper_for(directory: Path) -> Striper | None:
    kind = _STRIPERS.get(file_system_type(directory))
    return None if kind is None else kind()


@dataclass(frozen=True)
class File:
    files: FileSet
    index: int
    root: str
    path: str
    wanted: Layout
    size: int


@dataclass(frozen=True)
class Assignment:
    """If all files want one layout without a target, it is the `default` of the run's directories,
    and the measured program still creates its files. Else `files` are made beforehand."""

    default: Layout | None = None
    files: tuple[File, ...] = ()
    in_directories: bool = False


def own_files(plan: Plan) -> list[FileSet]:
    """Those that this launch makes, directories aside."""
    folders = plan.spaces_of("mkdir", "mkdirs")
    return [
        files
        for files in plan.all_files
        if files.family.origin in ("created", "prepared") and files.family.space not in folders
    ]


def assign(plan: Plan, placement: Placement, directories: Mapping[str, Path]) -> Assignment:
    asked = (placement.stripes, placement.stripe_size, placement.start_target)
    families = [family for files in own_files(plan) for family in files.families]
    placed = [family for family in families if family.placement]
    is_overridden = bool(placement.targets) or asked != (None, None, None)
    if not is_overridden and not placed:
        return Assignment()

    with located(str(directories[""]) if is_overridden else placed[0].place):
        stripers = {root: striper_for(path) for root, path in directories.items()}
        in_directories = _are_directories(placement, stripers[""], directories)
        files = tuple(wanted_files(plan, placement))
        if not files:
            raise InputError("the Workload makes no file to place")
        for root, wanted in dict.fromkeys((file.root, file.wanted) for file in files):
            root = root if root in directories else ""
            if in_directories:
                _check_unstriped(wanted)
            elif wanted != Layout():
                _check_native(wanted, stripers[root], directories[root], bool(placement.targets))
        layouts = {file.wanted for file in files}
        if len(layouts) == 1 and not files[0].wanted.targets:
            return Assignment(default=None if Layout() in layouts else files[0].wanted)
        files = tuple(file for file in files if file.wanted != Layout())
        check_premade(plan, files)
        return Assignment(files=files, in_directories=in_directories)


def _are_directories(
    placement: Placement, striper: Striper | None, directories: Mapping[str, Path]
) -> bool:
    named = [striper is not None and striper.is_target(text) for text in placement.targets]
    if isinstance(striper, Lustre):
        # A bare name is a pool's only if no directory has it.
        named = [
            is_own and (text.isdigit() or not placement.directory_of(text).is_dir())
            for is_own, text in zip(named, placement.targets, strict=True)
        ]
    if all(named):
        return False
    if any(named):
        raise InputError("the targets are partly directories, partly the file system's own")
    if len(directories) > 1:
        raise InputError("directories as targets cannot be combined with --dir NAME=PATH")
    seen: dict[Path, str] = {}
    for target in placement.targets:
        if not (path := placement.directory_of(target)).is_dir():
            raise InputError(
                f"the target '{target}' is not a directory",
                place=path,
                remedy="Numbers name targets only where --dir is on Lustre or BeeGFS."
                if target.isdigit()
                else "Each target must exist, and be mounted on every node.",
            )
        if seen.setdefault(path, target) != target:
            raise InputError(f"the targets '{seen[path]}' and '{target}' are one directory")
    return True


def wanted_files(plan: Plan, placement: Placement) -> Iterator[File]:
    targets, start = placement.targets, placement.start_target
    count = placement.target_count or len(targets)
    if targets and not 0 <= (start or 0) < len(targets):
        raise InputError(f"the start target is a position in the list: 0 to {len(targets) - 1}")
    if count > len(targets):
        raise InputError(f"{count} targets are to be used, but {len(targets)} are listed")

    @cache
    def layout(stripes: int, size: int, target: int | None) -> Layout:
        stripes, size = placement.stripes or stripes, placement.stripe_size or size
        if stripes < ALL_TARGETS or size < 0 or (target or 0) < 0:
            raise InputError("a stripe count, stripe size or target is negative")
        chosen: tuple[str, ...] = ()
        if targets:
            first = (start or 0) + (target or 0)
            width = max(1, min(stripes, len(targets)))
            chosen = tuple(targets[(first + n) % len(targets)] for n in range(width))
        elif start is not None or target is not None:
            chosen = (str((start or 0) + (target or 0)),)
        return Layout(stripes or None, size or None, chosen)

    seen: set[tuple[str, str]] = set()
    for files in own_files(plan):
        place = {key: values.tolist() for key, values in files.placement().items()}
        rows = zip(files.use.index.tolist(), files.disk_bytes.tolist(), strict=True)
        for row, (index, size) in enumerate(rows):
            if (file := (files.roots[row], files.paths[row])) in seen:
                continue
            own = {key: values[row] for key, values in place.items()}
            target = own.get("target", len(seen) if targets else None)
            if target is not None and target >= count > 0:
                target %= count
            seen.add(file)
            wanted = layout(own.get("stripes", 0), own.get("stripe_size", 0), target)
            yield File(files, index, *file, wanted, size)


def _check_unstriped(wanted: Layout) -> None:
    if wanted.stripes not in (None, 1) or wanted.stripe_size is not None:
        raise NoStriping("a file cannot be striped over directories; each lies whole in one")


def _check_native(wanted: Layout, striper: Striper | None, directory: Path, listed: bool) -> None:
    if striper is None:
        raise NoStriping(
            f"{wanted} cannot be honoured on {file_system_type(directory)}",
            remedy="Striping needs Lustre, CephFS or BeeGFS. Elsewhere, --target DIRECTORY, "
            "repeated, spreads whole files.",
        )
    if isinstance(striper, CephFS) and wanted.targets and not listed:
        raise InputError(
            "CephFS has no numbered targets", remedy="List its data pools with --target."
        )
    striper.check(wanted)


def _unlinked_spaces(plan: Plan) -> set[int]:
    """An unlink that never runs does not count, such as that between IOR's repetitions if there
    is only one."""
    last_unlinks = {space: seen.result()[-1] for space, seen in plan.lifetimes.moments.items()}
    spaces = {space for space, moments in last_unlinks.items() if (moments >= 0).any()}
    return spaces | (plan.preparation.spaces_of("unlink") if plan.preparation else set())


def check_premade(plan: Plan, files: tuple[File, ...]) -> None:
    """A file made beforehand keeps its place only as long as it keeps its name."""
    if plan.own_outlines:
        raise InputError("the files of a long 'alike' loop cannot be placed one by one")
    removed, present = _unlinked_spaces(plan), set(plan.directories)
    renames = bool(plan.spaces_of("rename") or plan.spaces_of("link"))
    opens = (node for node in descendants(plan.program.body) if isinstance(node, Open))
    removed |= {node.family.space for node in opens if "exclusive" in (node.flags or ())}
    for file in files:
        folder = file.path.rpartition("/")[0]
        is_unlinked = file.files.family.space in removed
        if renames or is_unlinked or (folder and (file.root, folder) not in present):
            raise InputError(
                f"'{file.path}' cannot be placed beforehand, since the steps rename or unlink "
                "files, open it exclusively, or make its directory",
                place=file.files.family.place,
                remedy="One stripe count and size for all files, without targets, can be had.",
            )
