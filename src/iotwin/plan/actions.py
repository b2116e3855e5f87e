"""Turns the actions of steps into Plan nodes, refusing what an interface cannot do."""

from collections import defaultdict
from dataclasses import dataclass, field

from iotwin.plan import program as nodes
from iotwin.plan.arrays import Slabs, definition
from iotwin.plan.program import Family, Node, Team
from iotwin.plan.scope import Scope, located
from iotwin.plan.terms import Term, combine, constant
from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.backends import Ability, apis_with, can
from iotwin.workload.expressions import ALL, LATEST, Value
from iotwin.workload.model import Workload
from iotwin.workload.steps import (
    DEFINE_OPTIONS,
    FLAG_ABILITIES,
    WRITING_FLAGS,
    Access,
    Define,
    Extend,
    Meta,
    Step,
)
from iotwin.workload.templates import Reference

DEFAULT_TRANSFER = 2**20


@dataclass
class Handle:
    """A file that is open for the length of a `do`."""

    opening: nodes.Open
    directions: set[str] = field(default_factory=set)

    def inferred_mode(self) -> str:
        if not WRITING_FLAGS.isdisjoint(self.opening.flags or ()):
            self.directions.add("write")
        if len(self.directions) == 1:
            return next(iter(self.directions))
        creates = self.opening.family.origin == "created"
        return "update" if self.directions or creates else "read"


@dataclass(frozen=True)
class Context:
    scope: Scope
    team: Team
    handles: tuple[Handle, ...] = ()
    phase: str | None = None


class Actions:
    def __init__(self, workload: Workload, families: dict[str, Family]) -> None:
        self.slabs = Slabs(workload)
        self.families = families
        self.place = workload.source
        self.places: list[str] = []
        # Opens without `do`, by family, and the steps that rely on one.
        self.lasting: dict[Family, list[nodes.Open]] = defaultdict(list)
        self.borrowers: list[tuple[Family, Team | None, str]] = []

    def site(self) -> int:
        self.places.append(self.place)
        return len(self.places) - 1

    def reference(self, file: Reference, context: Context) -> tuple[Family, Term | None]:
        """No index stands for `latest`."""
        if file.family not in self.families:
            remedy = did_you_mean(file.family, self.families)
            raise InputError(f"unknown file '{file.family}'", remedy=remedy)
        index = None if file.index == LATEST else context.scope.number(file.index or 0)
        return self.families[file.family], index

    def exact(self, file: Reference, context: Context) -> tuple[Family, Term]:
        family, index = self.reference(file, context)
        if index is None:
            raise InputError("the index 'latest' goes with 'open' or 'await' only")
        return family, index

    def open(self, family: Family, index: Term, step: Step, context: Context) -> nodes.Open:
        mode = step.mode or ("read" if family.origin == "scanned" else "update")
        if mode != "read" or not WRITING_FLAGS.isdisjoint(step.flags or ()):
            _refuse_change(family)
        if family.origin == "directory" and step.mode != "read":
            raise InputError(f"'{family.name}' is a directory, and opens only with 'mode: read'")
        flags = None if step.flags is None else sorted(set(step.flags))
        for flag in flags or ():
            _require_ability(family, f"the flag '{flag}'", FLAG_ABILITIES[flag])
        buffer = None if step.buffer is None else context.scope.number(step.buffer)
        if buffer is not None:
            _require_ability(family, "'buffer'", "stream")
        opening = nodes.Open(self.site(), family, index, context.team, mode, flags, buffer)
        if step.do is None:
            self.lasting[family].append(opening)
        return opening

    def close(self, file: nodes.FileNode, *, publish: bool) -> list[Node]:
        closing: list[Node] = [nodes.Close(self.site(), file.family, file.index, file.team)]
        if publish:
            _refuse_change(file.family)
            closing.append(nodes.Publish(self.site(), file.family, file.index, file.team))
        return closing

    def target(
        self,
        file: Reference | None,
        context: Context,
        *,
        direction: str = "",
        together: bool = False,
    ) -> tuple[int, Family, Term, Team]:
        """The open file that an action works on, as the leading fields of its node."""
        handles = [h for h in context.handles if file in (None, Reference(h.opening.family.name))]
        handles = handles[-1:]
        if handles:
            family, index = handles[-1].opening.family, handles[-1].opening.index
            if together and family.opens_collectively:
                _require_team(family, handles[-1].opening.team, context.team)
            if direction == "write" and handles[-1].opening.mode == "read":
                _refuse_change(family)
                raise InputError(f"'{family.name}' is written, but opened with 'mode: read'")
        else:
            family, index = self.lasting_target(file, context)
            handles = [h for h in context.handles if h.opening.family is family]
            team = context.team if together and family.opens_collectively else None
            if not handles:
                self.borrowers.append((family, team, self.place))
            elif team is not None:
                _require_team(family, handles[-1].opening.team, team)
        if direction:
            for handle in handles:
                handle.directions.add(direction)
        if direction == "write":
            _refuse_change(family)
        return self.site(), family, index, context.team

    def lasting_target(self, file: Reference | None, context: Context) -> tuple[Family, Term]:
        if file is not None and file.index is not None:
            return self.exact(file, context)
        wanted = None if file is None else self.reference(file, context)[0]
        opened = [o for f, opens in self.lasting.items() if wanted in (None, f) for o in opens]
        if not opened and wanted is not None:
            return wanted, constant(0)
        if not opened:
            raise InputError("no file is open here", remedy="Put this step under 'open' and 'do'.")
        if len({(opening.family, opening.index) for opening in opened}) > 1:
            raise InputError("several files may be open here", remedy="Name one: 'file: f[i]'.")
        return opened[0].family, opened[0].index

    def finish(self) -> None:
        for family, team, place in self.borrowers:
            with located(place):
                if not self.lasting[family]:
                    raise InputError(f"'{family.name}' is not open here")
                for opening in self.lasting[family] if team else ():
                    _require_team(family, opening.team, team)

    def resolve(self, step: Step, context: Context) -> list[Node]:
        if step.close is not None:
            file = nodes.FileNode(*self.target(step.close, context, together=True))
            if (
                any(h.opening.family is file.family for h in context.handles)
                and step.close.index is None
            ):
                raise InputError(f"'{step.close}' closes by itself at the end of its 'do'")
            return self.close(file, publish=step.publish is True)
        if isinstance(step.publish, Reference):
            family, index = self.exact(step.publish, context)
            _refuse_change(family)
            return [nodes.Publish(self.site(), family, index, context.team)]
        if step.complete is not None:
            waiting = nodes.Complete(*self.target(step.complete, context))
            _require_ability(waiting.family, "'complete'", "nonblocking")
            return [waiting]
        if step.compute is not None:
            return [nodes.Compute(self.site(), context.scope.duration(step.compute))]
        if step.sync is not None:
            return [nodes.Sync(*self.target(step.sync.file, context, together=True), step.sync.to)]
        if step.meta is not None:
            return [self.meta(step.meta, context)]
        if step.define is not None:
            return [self.define(step.define, context)]
        if step.extend is not None:
            return [self.extend(step.extend, context)]
        access = step.write or step.read
        assert access is not None
        make = self.transfer if access.name is None else self.slab
        return [make(access, "write" if step.write else "read", context)]

    def meta(self, meta: Meta, context: Context) -> Node:
        if meta.seek is not None:
            seek = nodes.Seek(*self.target(meta.file, context), context.scope.number(meta.seek))
            _require_ability(seek.family, "'seek'", "seeks")
            return seek
        if meta.truncate is not None:
            target = self.target(meta.file, context, direction="write", together=True)
            _require_ability(target[1], "'truncate'", "bytes")
            return nodes.Truncate(*target, context.scope.number(meta.truncate))
        call = "mkdirs" if meta.parents else meta.call
        node = nodes.Meta(
            self.site(), *self.exact(getattr(meta, meta.call), context), context.team, call
        )
        if meta.to is not None:
            node.to_family, node.to_index = self.exact(meta.to, context)
            _refuse_change(node.to_family)
        if call not in ("stat", "lookup", "list", "evict"):
            _refuse_change(node.family)
        return node

    def transfer(self, access: Access, direction: str, context: Context) -> Node:
        def optional(value: object) -> Term | None:
            return context.scope.number(value) if isinstance(value, Value) else None

        together = access.collective or access.syncs is not None or access.gather is not None
        target = self.target(access.file, context, direction=direction, together=together)
        family = target[1]
        _require_ability(family, "an access without a dataset's 'name'", "bytes")
        if access.collective:
            _require_ability(family, "'collective'", "collective")
        if access.gather is not None:
            _require_ability(family, "'gather'", "extents")
            if direction == "write":
                family.note_gathered_write()
        if access.nonblocking:
            _require_ability(family, "'nonblocking'", "nonblocking")
        if access.seeks is not None:
            _require_ability(family, "'seeks'", "seeks")
        if family.depth > 1 and (access.seeks, access.syncs, access.pause) != (None, None, None):
            raise InputError("'seeks', 'syncs' and 'pause' need a queue depth of 1")
        if family.depth > 1 and access.short:
            raise InputError("'short' needs a queue depth of 1")

        piece, rest_in = optional(access.transfer), None
        sizes = [(context.scope.number(s), context.scope.number(n)) for s, n in access.sizes or ()]
        if access.bytes == ALL:
            if direction == "write":
                raise InputError("only a read can take 'all'")
            rest_in = piece or constant(DEFAULT_TRANSFER)
        elif (volume := optional(access.bytes)) is not None:
            sizes = [(volume, constant(1))]
            if piece is not None:
                rest = combine("%", volume, piece)
                sizes = [
                    (piece, combine("//", volume, piece)),
                    (rest, combine(">", rest, constant(0))),
                ]
        return nodes.Transfer(
            *target,
            writing=direction == "write",
            sizes=sizes,
            rest_in=rest_in,
            start=optional(access.start) or (rest_in and constant(0)),
            stride=optional(access.stride),
            block=optional(access.block),
            skip=optional(access.skip),
            wrap=optional(access.wrap),
            order=access.order,
            collective=access.collective,
            seeks=optional(access.seeks),
            syncs=optional(access.syncs),
            gather=None if access.gather == ALL else optional(access.gather),
            nonblocking=access.nonblocking,
            may_be_short=access.short,
            pause=None if access.pause is None else context.scope.duration(access.pause),
        )

    def define(self, define: Define, context: Context) -> Node:
        target = self.target(define.file, context, direction="write", together=True)
        _require_ability(target[1], "'define'", "arrays")
        for key in (key for key in DEFINE_OPTIONS if key in define.given()):
            _require_ability(target[1], f"'{key}'", DEFINE_OPTIONS[key])
        return definition(define, target, context.scope)

    def extend(self, extend: Extend, context: Context) -> Node:
        target = self.target(extend.file, context, direction="write", together=True)
        _require_ability(target[1], "'extend'", "growth")
        shape = list(map(context.scope.number, extend.shape))
        return nodes.Extend(*target, context.scope.template(extend.name), shape)

    def slab(self, access: Access, direction: str, context: Context) -> Node:
        target = self.target(access.file, context, direction=direction, together=access.collective)
        _require_ability(target[1], "a dataset", "arrays")
        if access.points is not None:
            _require_ability(target[1], "'points'", "points")
        if access.release is not None:
            _require_ability(target[1], "'release'", "release")
        target[1].has_independent_slabs |= not access.collective
        return self.slabs.node(access, direction == "write", target, context.scope)


def _require_ability(family: Family, feature: str, ability: Ability) -> None:
    if not can(family.api, ability):
        apis = " or ".join(apis_with(ability))
        raise InputError(f"{feature} needs api {apis}, but '{family.name}' uses {family.api}")


def _require_team(family: Family, opener: Team, caller: Team | None) -> None:
    if caller is not None and caller is not opener:
        raise InputError(
            f"this call is collective over team '{opener.name}', which opened '{family.name}', "
            f"but team '{caller.name}' makes it",
            remedy="The other ranks would wait forever. Make the call by the team that opened.",
        )


def _refuse_change(family: Family) -> None:
    if family.origin == "scanned":
        raise InputError(f"'{family.name}' is scanned from an existing directory, and only read")
