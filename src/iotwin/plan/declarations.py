"""Binds a Workload's parameters, tables, teams and file families to one job."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from iotwin.plan.footprint import MAX_FILES
from iotwin.plan.program import ALL_NOISE, INDEX_SLOT, Family, Team
from iotwin.plan.scope import NameList, Part, Scope, Template, are_durations, located, value_of
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, Table, Term, combine, constant, evaluate, slot
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.units import INT64_MAX, counted
from iotwin.workload import model as written
from iotwin.workload.expressions import INDEX, Lookup, Value
from iotwin.workload.model import MAX_RANKS, Workload
from iotwin.workload.parsing import parse
from iotwin.workload.tables import MAX_ROWS, Runs, parse_table_text
from iotwin.workload.visitor import nested

MAX_QUEUE_DEPTH = 1024


@dataclass(frozen=True)
class Binding:
    """What a command line adds to a Workload. Without `node_of`, all ranks share one node."""

    ranks: int | None = None
    seed: int | None = None
    params: Mapping[str, int | str] = field(default_factory=dict)
    node_of: Sequence[int] | None = None


@dataclass(frozen=True)
class Declarations:
    ranks: int
    scope: Scope
    teams: dict[str, Team]
    families: dict[str, Family]
    node_of: Table
    # Their capacities.
    queues: dict[str, int]


def declare(workload: Workload, binding: Binding) -> Declarations:
    scope, ranks = parameters(workload, binding)
    node_of = np.zeros(ranks, np.int64) if binding.node_of is None else np.array(binding.node_of)
    scope = _tables(workload, _with_layout(scope, node_of))
    for number, requirement in enumerate(workload.require):
        with located(workload.place(("require", number))):
            if not evaluate(scope.number(requirement.that), rank_lanes(ranks)).all():
                raise InputError(requirement.otherwise)

    pass_sizes(workload, binding)

    teams = {"all": Team("all", constant(0), Table.of("all", np.zeros(ranks, np.int64)))}
    for name, team in workload.teams.items():
        with located(workload.place(("teams", name))):
            if name == "all":
                raise InputError("the team 'all' is built in")
            teams[name] = _team(name, team, scope, ranks)

    families: dict[str, Family] = {}
    spaces: dict[str, int] = {}
    firsts: dict[int, Family] = {}
    for name, declared in workload.files.items():
        with located(place := workload.place(("files", name))):
            space = spaces.setdefault(_spelt_place(declared), len(spaces))
            families[name] = _family(name, declared, scope, space, place)
            first = firsts.setdefault(space, families[name])
            if first.noise != families[name].noise:
                raise InputError(
                    f"'{name}' has the files of '{first.name}', but another 'compressibility'"
                )

    queues: dict[str, int] = {}
    for name, queue in workload.queues.items():
        with located(workload.place(("queues", name))):
            capacity = INT64_MAX if queue.capacity is None else queue.capacity
            queues[name] = scope.fixed(capacity, "a queue's capacity", least=1)
    return Declarations(ranks, scope, teams, families, Table.of("node", node_of), queues)


def pass_sizes(workload: Workload, binding: Binding) -> dict[str, tuple[int, int]]:
    """The steps and the batch of each pass under `training`."""
    sizes = {}
    for name, one in workload.training.passes.items() if workload.training else ():
        scope, phases = parameters(workload, binding)[0], {s.phase for s in nested(workload.steps)}
        with located(workload.place(("training", name))):
            for phase in {one.first, one.rest} - phases:
                raise InputError(f"no step has the phase '{phase}'")
            sizes[name] = scope.fixed(one.steps, "'steps'", 2), scope.fixed(one.batch, "'batch'", 1)
    return sizes


def rank_lanes(ranks: int) -> Lanes:
    return Lanes(ranks, {RANK_SLOT: np.arange(ranks, dtype=np.int64)})


def count_ranks(workload: Workload, binding: Binding) -> int:
    return parameters(workload, binding)[1]


def parameters(workload: Workload, binding: Binding) -> tuple[Scope, int]:
    for name in binding.params.keys() - workload.params.keys():
        raise InputError(
            f"no parameter '{name}'",
            place=workload.source,
            remedy=did_you_mean(name, workload.params),
        )
    scope = Scope(workload.seed if binding.seed is None else binding.seed)
    if not 0 <= scope.seed < 2**63:
        raise InputError("the seed must lie between 0 and 2^63 - 1")
    ranks = workload.ranks if binding.ranks is None else binding.ranks
    if isinstance(ranks, int):
        scope = scope.with_built_ins(ranks=constant(ranks))
    for name, default in workload.params.items():
        with located(workload.place(("params", name))):
            is_time = scope.fraction(default) is None and scope.term(default).is_time
            if name not in binding.params:
                scope = _with_parameter(scope, name, default, is_time)
                continue
        with located(f"--set {name}"):
            scope = _with_parameter(scope, name, parse(str(binding.params[name])), is_time)
    with located(workload.place(("ranks",)) if binding.ranks is None else "-n"):
        ranks = scope.fixed(ranks, "the number of ranks", least=1)
        if ranks > MAX_RANKS:
            raise InputError(f"{ranks:,} ranks are more than the limit of {MAX_RANKS:,}")
    return scope.with_built_ins(ranks=constant(ranks), rank=slot(RANK_SLOT)), ranks


def _with_parameter(scope: Scope, name: str, value: Value, is_time: bool) -> Scope:
    if not is_time and (ratio := scope.fraction(value)) is not None:
        return scope.define_fraction(name, ratio)
    term = scope.duration(value) if is_time else scope.number(value)
    return scope.define(name, Term("const", value=value_of(term), is_time=is_time))


def _with_layout(scope: Scope, node_of: Ints) -> Scope:
    def by_rank(name: str, values: Ints) -> Term:
        return Term("at", (slot(RANK_SLOT),), table=Table.of(name, values))

    populations = np.bincount(node_of)
    seat = slot(RANK_SLOT)
    if (np.diff(node_of) < 0).any():
        seat = by_rank("seat", np.argsort(np.argsort(node_of, kind="stable")).astype(np.int64))
    return scope.with_built_ins(
        node=by_rank("node", node_of),
        seat=seat,
        nodes=constant(len(populations)),
        ranks_per_node=constant(int(populations.max())),
    )


def _tables(workload: Workload, scope: Scope) -> Scope:
    tables: dict[str, Table] = {}
    timed: set[str] = set()
    for name, given in workload.tables.items():
        with located(workload.place(("tables", name))):
            columns = parse_table_text(given) if isinstance(given, str) else _listed(given, scope)
            for column, runs in columns.items():
                if sum(runs.repeats) > MAX_ROWS:
                    raise InputError(f"the table is longer than the limit of {MAX_ROWS:,} rows")
                full_name = f"{name}.{column}" if column else name
                values, repeats = (np.array(part, np.int64) for part in (runs.values, runs.repeats))
                tables[full_name] = Table(full_name, values[repeats > 0], repeats[repeats > 0])
                if runs.is_time:
                    timed.add(full_name)
    names = {name: NameList(name, workload.name_list(name)) for name in workload.names}
    for name, family in workload.files.items():
        if family.origin == "scanned":
            with located(workload.place(("files", name))):
                paths, sizes = scan(Path(str(family.path)).expanduser().absolute())
            names[name] = NameList(name, paths)
            tables[f"{name}.size"] = Table.of(f"{name}.size", sizes)
    return replace(scope, tables=tables, time_tables=frozenset(timed), names=names)


def _listed(table: list[Value] | written.RunList, scope: Scope) -> dict[str, Runs]:
    runs = [(value, 1) for value in table] if isinstance(table, list) else table.runs
    terms = [scope.term(value) for value, _ in runs]
    if any(True for term in terms for _ in term.slots()):
        raise InputError("a table's entries must be the same for all ranks")
    values = [term.value if term.op == "const" else value_of(term) for term in terms]
    repeats = [count if count == 1 else scope.fixed(count, "a run's length") for _, count in runs]
    return {"": Runs(values, list(map(int, repeats)), are_durations(terms))}


def scan(directory: Path) -> tuple[list[str], list[int]]:
    """The regular files below a directory, by relative path in sorted order."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot scan {error.filename}: {error.strerror}")

    sizes = {}
    for folder, _, files in os.walk(directory, onerror=refuse):
        prefix = os.path.relpath(folder, directory) + "/"
        for name in files:
            if os.path.isfile(path := os.path.join(folder, name)):
                sizes[(prefix + name).removeprefix("./")] = os.path.getsize(path)
    if not sizes:
        raise InputError(f"{directory} holds no files")
    paths = sorted(sizes)
    return paths, [sizes[path] for path in paths]


def _team(name: str, team: written.Team, scope: Scope, ranks: int) -> Team:
    first = scope.fixed(team.from_, "'from'")
    count = ranks - first if team.count is None else scope.fixed(team.count, "'count'")
    if count < 0 or first + count > ranks:
        raise InputError(
            f"team '{name}' reaches rank {max(first, first + count - 1)}, "
            f"but the job has {counted(ranks, 'rank')}",
            remedy="To change a twin's number of ranks, use 'iotwin transform --ranks'.",
        )
    lanes, rank = rank_lanes(ranks), slot(RANK_SLOT)
    position = combine("-", rank, constant(first)) if first else rank
    tests = [combine(">=", rank, constant(first))] if first else []
    if first + count < ranks:
        tests.append(combine("<", rank, constant(first + count)))

    def among_selected(term: Term) -> Term:
        for test in reversed(tests):
            term = combine("if", test, term, constant(-1))
        return term

    if team.where is not None:
        tests.append(scope.number(team.where))
        selected = lanes.spread(evaluate(among_selected(constant(0)), lanes)) == 0
        position = Term("before", (rank,), table=Table.of(name, selected))
        count = int(selected.sum())

    group = constant(0)
    if team.size is not None:
        size = scope.fixed(team.size, "'size'", least=1)
        group = position if size == 1 else combine("//", position, constant(size))
    elif team.groups is not None:
        groups = constant(min(scope.fixed(team.groups, "'groups'", least=1), count))
        group = combine("//", combine("*", position, groups), constant(count))
    elif team.group is not None:
        group = scope.number(team.group)
    group = among_selected(group)
    return Team(name, group, Table.of(name, np.maximum(lanes.spread(evaluate(group, lanes)), -1)))


def _spelt_place(family: written.FileFamily) -> str:
    """Launches that share files know them by this text, so it must not change."""
    return f"{family.root}\0{family.path}"


def noise_of(compressibility: Value | None, scope: Scope) -> int | None:
    if compressibility is None:
        return None
    share = scope.fraction(compressibility)
    number = scope.fixed(compressibility, "'compressibility'") if share is None else share
    if not 0 <= number <= 1:
        raise InputError(
            f"'compressibility' must lie between 0 and 1, but is {compressibility}",
            remedy="Data that shrinks to a quarter has 0.75.",
        )
    return round((1 - number) * ALL_NOISE)


def _family(
    name: str, declared: written.FileFamily, scope: Scope, space: int, place: str
) -> Family:
    shared = {
        key: term for key, term in scope.variables.items() if not any(True for _ in term.slots())
    }
    scope = replace(scope, variables=shared).with_built_ins(i=slot(INDEX_SLOT))
    size = None if declared.size is None else scope.number(declared.size)
    path: Template
    if declared.origin == "scanned":
        directory = f"{Path(str(declared.path)).expanduser().absolute()}/"
        path = (Part(directory, slot(INDEX_SLOT), names=scope.names[name]),)
        size = scope.number(Lookup(name).column("size")[INDEX])
    else:
        try:
            path = scope.template(declared.path)
        except InputError as error:
            error.remedy = error.remedy or "A path uses the file's index, {i}; open it as f[rank]."
            raise
    depth = scope.fixed(declared.depth, "'depth'", least=1) if declared.depth is not None else 1
    if depth > MAX_QUEUE_DEPTH:
        raise InputError(f"'depth' is more than the limit of {MAX_QUEUE_DEPTH}")
    for key, value in declared.hints.items():
        if not (0 < len(key.encode()) < 36 and 0 < len(value.encode()) < 256):
            raise InputError(f"hint '{key}' needs a name of 1-35 bytes and a value of 1-255")
    if (count := scope.fixed(declared.count or 0, "'count'")) > MAX_FILES:
        raise InputError(f"'count' is more than the limit of {MAX_FILES:,}")
    placement = declared.place.given() if declared.place else {}

    def setting(key: str, least: int) -> int | None:
        value = getattr(declared, key)
        return None if value is None else scope.fixed(value, f"'{key}'", least)

    return Family(
        name=name,
        api=declared.api,
        origin=declared.origin,
        path=path,
        root=scope.template(declared.root),
        space=space,
        marker=hashlib.sha256(_spelt_place(declared).encode(errors="surrogateescape")).hexdigest()[
            :16
        ],
        direct=bool(declared.direct),
        depth=depth,
        hints=declared.hints,
        alignment=scope.fixed(declared.alignment or 0, "'alignment'"),
        collective_metadata=declared.collective_metadata,
        chunk_cache=setting("chunk_cache", 0),
        chunk_slots=setting("chunk_slots", 1),
        noise=noise_of(declared.compressibility, scope),
        _place=place,
        _size=size,
        _count=count,
        _needs_alignment=declared.direct is True,
        _placement={key: scope.number(value) for key, value in placement.items()},
    )
