"""Lowering: from a Workload to a Plan that is checked, counted and bound to one job."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.datasets import Datasets
from iotwin.plan.declarations import Binding, count_ranks, declare
from iotwin.plan.files import FileSet, by_space, check_paths, collect_files, index_lanes, outline
from iotwin.plan.footprint import FileUse
from iotwin.plan.graph.expansion import expand_graph
from iotwin.plan.handles import check_handles
from iotwin.plan.ledger import Hindsight, Ledger
from iotwin.plan.lifetimes import NEVER, Lifetimes, peak
from iotwin.plan.moves import Moves, Name, folders_of
from iotwin.plan.program import Family, Program
from iotwin.plan.resolver import descendants, resolve
from iotwin.plan.scope import located
from iotwin.plan.tally import PhaseTotals
from iotwin.plan.terms import Ints, Table, evaluate, ints
from iotwin.plan.walk import Observer, walk, watch
from iotwin.support.errors import InputError
from iotwin.support.units import NANOSECONDS
from iotwin.workload.backends import APIS
from iotwin.workload.expressions import LAYOUT_NAMES, variables_in
from iotwin.workload.model import Workload
from iotwin.workload.totals import Totals
from iotwin.workload.visitor import values_in


@dataclass(frozen=True)
class Plan:
    """A program for the engine, and what it will do."""

    workload: Workload
    program: Program
    totals: Totals
    phases: dict[str, PhaseTotals]
    files: list[FileSet]
    # What is only looked up, and so never made.
    sought: list[FileSet]
    moves: Moves
    lifetimes: Lifetimes
    # Read plus written, by layer and rank.
    bytes_by_rank: dict[str, Ints]
    # How many ranks open each file, by layer; only if `lower` was asked for sharing.
    ranks_per_file: dict[str, Ints]
    # Of the rank that computes longest, summed over its threads.
    compute_seconds: float
    largest_transfer: int
    # Why the totals are only an estimate; empty if they are exact.
    uncertain: list[str]
    # Such a loop's count is only a bound, usually far above what the time allows.
    ends_at_deadline: bool
    # Whether every call on a dataset was checked, and not only a sample.
    has_checked_slabs: bool
    converted_dataset: str
    # The Plan of the Workload's `prepare` steps.
    preparation: "Plan | None"

    @property
    def ranks(self) -> int:
        return self.program.ranks

    @property
    def all_files(self) -> list[FileSet]:
        return self.files + (self.preparation.files if self.preparation else [])

    @property
    def disk_bytes(self) -> int:
        return sum(self.disk_bytes_by_root().values())

    def disk_bytes_by_root(self) -> dict[str, int]:
        """The most space that the files take at one time."""
        sets = []
        for files in self.files:
            first, gone = self.lifetimes.of(files.family.space, files.use.index)
            sets.append(
                (files, np.array([files.disk_bytes, first * (files.initial_size == 0), gone]))
            )
        for files in self.preparation.files if self.preparation else ():
            later = self.files[files.family.space]
            counted = later.use.lookup(later.initial_size, files.use.index)
            rest = np.maximum(files.disk_bytes - counted, 0)
            sets.append((files, np.array([rest, np.zeros_like(rest), np.full_like(rest, NEVER)])))
        by_root: dict[str, list[Ints]] = defaultdict(list)
        for files, columns in sets:
            if all(part.number is None for part in files.family.root):
                by_root["".join(part.text for part in files.family.root)].append(columns)
                continue
            rows = defaultdict(list)
            for row, root in enumerate(files.roots):
                rows[root].append(row)
            for root, chosen in rows.items():
                by_root[root].append(columns[:, chosen])
        return {root: peak(*np.concatenate(parts, axis=1)) for root, parts in by_root.items()}

    @cached_property
    def directories(self) -> list[tuple[str, str]]:
        """Root and path of the directories that must exist beforehand; the steps make the rest."""
        made_spaces = self.spaces_of("mkdir", "mkdirs")
        made = {*self._made_parents, *self.moves.targets}
        made |= self.preparation.moves.targets if self.preparation else set()
        parents: set[Name] = set()
        given: set[Name] = set()
        for files in (files for files in self.all_files if files.family.origin != "scanned"):
            folders = (path.rpartition("/")[0] for path in files.paths)
            is_input = files.family.origin == "prepared"
            (given if is_input else parents).update(zip(files.roots, folders, strict=True))
            if files.family.origin == "directory":
                given.update(files.names)
            elif files.family.space in made_spaces:
                made.update(files.names)
        given.update(name for name in parents if made.isdisjoint((name, *folders_of(name))))
        return sorted(name for name in given if name[1] not in ("", "."))

    @cached_property
    def _made_parents(self) -> set[Name]:
        """The directories above those that a step makes with `parents`."""
        spaces = self.spaces_of("mkdirs")
        names = (n for files in self.all_files if files.family.space in spaces for n in files.names)
        return {folder for name in names for folder in folders_of(name)}

    @property
    def moved_spaces(self) -> set[int]:
        """Of the files that come or go by a rename or a link."""
        return self.moves.spaces(dict(enumerate(self.files)))

    @property
    def own_names(self) -> Iterator[Name]:
        """Root and path of all that a run may leave behind."""
        for part in filter(None, (self.preparation, self)):
            for files in (files for files in part.files if files.family.origin != "scanned"):
                yield from zip(files.roots, files.paths, strict=True)
            yield from part.moves.carried

    @property
    def own_outlines(self) -> set[Name]:
        """Of the files of long `alike` loops, which `own_names` does not list in full."""
        abridged = (files for files in self.all_files if files.is_abridged)
        return {(root, outline(path)) for files in abridged for root, path in files.names}

    @property
    def obstacle_to_verifying(self) -> str | None:
        """What is written depends on the path and the offset, so both must be known."""
        for call, moved in (("rename", "renamed"), ("link", "linked")):
            if self.spaces_of(call):
                return f"cannot follow a file that is {moved}"
        body = self.program.body + (self.preparation.program.body if self.preparation else [])
        if any(isinstance(node, nodes.Open) and node.appends for node in descendants(body)):
            return "cannot follow a file that is opened with 'append'"
        if self.converted_dataset:
            return f"cannot follow '{self.converted_dataset}', which is moved as another type"
        return None

    def watch(self, observer: Observer, *kinds: type[nodes.FileNode]) -> None:
        """Shows all calls of these kinds, those of the preparation first, a batch at a time."""
        for part in filter(None, (self.preparation, self)):
            watch(part.program, part.files, kinds, observer)

    def spaces_of(self, *calls: str) -> set[int]:
        """The spaces of the files on which some step makes one of these `meta` calls."""
        body = self.program.body + (self.preparation.program.body if self.preparation else [])
        return _spaces_of(body, *calls)


def _spaces_of(body: list[nodes.Node], *calls: str) -> set[int]:
    metas = (node for node in descendants(body) if isinstance(node, nodes.Meta))
    return {node.family.space for node in metas if node.call in calls}


def depends_on_layout(workload: Workload) -> bool:
    """Whether the Workload may ask which ranks share a node."""
    return not LAYOUT_NAMES.isdisjoint(variables_in(*values_in(workload)))


def lower(workload: Workload, binding: Binding | None = None, *, sharing: bool = False) -> Plan:
    """Check a Workload and count what it does. `sharing` also counts the ranks of each file."""
    binding = binding or Binding()
    with located(workload.source):
        workload = expand_graph(workload, binding)
        preparation, datasets = None, Datasets()
        if workload.prepare:
            preparation = _lower(workload, "prepare", binding, None, datasets, sharing=False)
        plan = _lower(workload, "steps", binding, preparation, datasets, sharing=sharing)
        if workload.verify and (obstacle := plan.obstacle_to_verifying):
            raise InputError(f"'verify' {obstacle}")
        return plan


def lower_for_any_layout(workload: Workload, binding: Binding) -> Plan:
    """Where no launcher tells the layout: all ranks on one node, or else each on its own."""
    try:
        return lower(workload, binding)
    except InputError as error:
        if binding.node_of is not None or not depends_on_layout(workload):
            raise
        try:
            return lower(workload, replace(binding, node_of=range(count_ranks(workload, binding))))
        except InputError:
            raise error from None


def _lower(
    workload: Workload,
    section: str,
    binding: Binding,
    preparation: Plan | None,
    datasets: Datasets,
    *,
    sharing: bool,
) -> Plan:
    declared = declare(workload, binding)
    program = resolve(workload, section, declared)
    if binding.node_of is not None:
        program.node_of = declared.node_of
    prepared = {f.family.space: f for f in preparation.files} if preparation else {}

    ledger = walk(program, None, sharing=sharing)
    files, moves = _files_of(ledger, prepared)
    if any(map(_needs_hindsight, ledger.nodes)):
        ledger = walk(program, _hindsight(ledger, files), sharing=sharing)
        files, moves = _files_of(ledger, prepared)
    if ledger.wait_order is not None:
        ledger.wait_order.check()
    _check_publishers(ledger)
    check_handles(program.body, ledger.sample, program.places)
    datasets.check(program, ledger.sample)
    check_paths(list(files.values()))
    _check_reads(ledger, files)
    _note_run_time_facts(ledger, files)

    totals: Totals = {}
    ranks_per_file: dict[str, Ints] = {}
    for layer in (layer for layer in APIS if layer in ledger.tally.layers):
        spaces = by_space([family for family in program.families if family.api == layer]).values()
        moving = sum(_moving(ledger.footprint.use(each), files[each[0].space]) for each in spaces)
        totals[layer] = replace(ledger.tally.layers[layer], files=moving)
        if sharing:
            ranks_per_file[layer] = np.concatenate(
                list(map(ledger.footprint.ranks_per_file, spaces))
            )
    return Plan(
        workload=workload,
        program=program,
        totals=totals,
        phases={program.phases[n]: counts for n, counts in sorted(ledger.tally.phases.items())},
        files=list(files.values()),
        sought=_sought(ledger),
        moves=moves,
        lifetimes=ledger.lifetimes,
        bytes_by_rank=ledger.tally.bytes_by_rank,
        ranks_per_file=ranks_per_file,
        compute_seconds=int(ledger.tally.compute_by_rank.max()) / NANOSECONDS,
        largest_transfer=int(ledger.tally.largest_transfers.max()),
        uncertain=sorted(ledger.uncertain),
        ends_at_deadline=ledger.ends_at_deadline,
        has_checked_slabs=datasets.is_thorough,
        converted_dataset=datasets.converted,
        preparation=preparation,
    )


def _moving(use: FileUse, files: FileSet) -> int:
    """How many files move data."""
    numbers = np.broadcast_to(files.stands_for, files.use.index.shape)
    return int(files.use.lookup(numbers, use.index[(use.bytes_read | use.bytes_written) > 0]).sum())


def _files_of(ledger: Ledger, prepared: dict[int, FileSet]) -> tuple[dict[int, FileSet], Moves]:
    files = collect_files(ledger.program.families, ledger.footprint, prepared)
    moves = Moves(ledger.footprint, files, prepared.values())
    ledger.footprint.approximate |= moves.spaces(files)
    return moves.follow(files, prepared, ledger.lifetimes.unlinked), moves


def _sought(ledger: Ledger) -> list[FileSet]:
    uses = ((each, ledger.sought.use(each)) for each in by_space(ledger.program.families).values())
    sought = [FileSet(each, use, np.zeros_like(use.index)) for each, use in uses if len(use.index)]
    for file_set in sought:
        check_paths([file_set])
    return sought


def _truncates(node: nodes.FileNode) -> bool:
    is_flagged = isinstance(node, nodes.Open) and "truncate" in (node.flags or ())
    return is_flagged or isinstance(node, nodes.Truncate)


def _meets_the_end(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Transfer) and node.meets_the_end


def _reads_all(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Transfer) and node.rest_in is not None


def _needs_hindsight(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Await) or _meets_the_end(node)


def _published(ledger: Ledger) -> dict[int, Ints]:
    published: dict[int, Ints] = {}
    for node, publishers in ledger.publishers.items():
        space = node.family.space
        published[space] = np.union1d(published.get(space, ints()), publishers.result()[0])
    return published


def _hindsight(ledger: Ledger, files: dict[int, FileSet]) -> Hindsight:
    def file_sizes(family: Family, indices: Ints) -> Ints:
        file_set = files[family.space]
        sizes = file_set.use.lookup(file_set.readable_size, indices)
        if file_set.family.size is not None:
            return np.maximum(sizes, evaluate(file_set.family.size, index_lanes(indices)))
        return sizes

    return Hindsight(file_sizes, _published(ledger))


def _check_publishers(ledger: Ledger) -> None:
    """Refuses a publication that could come before another writer's close."""
    for node, publishers in ledger.publishers.items():
        index, lowest, highest = publishers.result()
        groups = node.team.groups
        apart = groups[lowest] != groups[highest] if node.together else lowest != highest
        if apart.any():
            row = int(np.argmax(apart))
            raise InputError(
                f"ranks {lowest[row]} and {highest[row]} each publish "
                f"{node.family.name}[{index[row]}] without waiting for the other",
                place=ledger.program.places[node.site],
                remedy="Publish by one team, all of whose members reach this step.",
            )


def _check_reads(ledger: Ledger, files: dict[int, FileSet]) -> None:
    for node in ledger.nodes:
        if isinstance(node, nodes.Transfer) and _reads_all(node):
            file_set = files[node.family.space]
            unsized = file_set.family.origin == "prepared" and file_set.family.size is None
            if unsized and len(file_set.use.index) and not file_set.final_size.any():
                raise InputError(
                    f"'read: all' would read nothing, since '{node.family.name}' has no size",
                    place=ledger.program.places[node.site],
                    remedy="Give its entry under 'files' a 'size'.",
                )
    for space, file_set in files.items():
        family, use = file_set.family, file_set.use
        short = np.flatnonzero(use.read_end > file_set.final_size)
        if len(short) and family.origin != "external" and space not in ledger.footprint.approximate:
            row = short[0]
            raise InputError(
                f"{family.name}[{use.index[row]}] is read up to byte {use.read_end[row]:,}, "
                f"but holds only {file_set.final_size[row]:,}",
                place=family.place,
                remedy="Write it first, or give it 'origin: prepared'." if not family.size else "",
            )


def _note_run_time_facts(ledger: Ledger, files: dict[int, FileSet]) -> None:
    program, published = ledger.program, _published(ledger)
    program.largest_read, program.largest_write = (
        Table.of("largest transfer", sizes) for sizes in ledger.tally.largest_transfers
    )
    unlinked = _spaces_of(program.body, "unlink")
    cut = {n.family.space for n in ledger.nodes if isinstance(n, nodes.FileNode) and _truncates(n)}
    for family in ledger.program.families:
        file_set = files[family.space]
        filled = file_set.initial_size + file_set.use.bytes_written
        family.has_holes = family.space in cut or bool((filled < file_set.final_size).any())
        family.is_unlinked = family.space in unlinked or family.space in cut
        family.latest = int(published.get(family.space, ints()).max(initial=-1))
    for node in ledger.nodes:
        if isinstance(node, nodes.Transfer) and node.meets_the_end:
            family, file_set = node.family, files[node.family.space]
            family.known_indices = Table.of("indices", file_set.use.index)
            family.known_sizes = Table.of("sizes", file_set.readable_size)
            unsized = file_set.family.origin == "external" and file_set.family.size is None
            use = file_set.use
            growth = use.bytes_written if node.may_be_short else use.bytes_appended
            varies = family.space in cut or family.space in ledger.footprint.approximate
            if unsized or varies or growth.any():
                ledger.uncertain.add(f"the size of '{family.name}' is found at run time")
            elif node.may_be_short and not _is_adjacent_from_a_start(node):
                ledger.uncertain.add(
                    f"what 'short' reads of '{family.name}' get is found at run time"
                )


def _is_adjacent_from_a_start(node: nodes.Transfer) -> bool:
    has_gaps = (node.stride, node.skip, node.wrap) != (None, None, None)
    return node.start is not None and not has_gaps and node.order == "sequential"
