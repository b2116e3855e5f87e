"""Turns steps into Plan nodes: structure, modifiers, opens and waits."""

from collections.abc import Iterator
from dataclasses import replace

from iotwin.plan import program as nodes
from iotwin.plan.actions import Actions, Context, Handle
from iotwin.plan.declarations import Declarations
from iotwin.plan.program import INDEX_SLOT, Node, Program
from iotwin.plan.scope import located
from iotwin.plan.terms import RANK_SLOT, Term, constant, slot
from iotwin.plan.threads import DEFAULT_WORKERS, settle_threads
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.yaml_text import KeyPath
from iotwin.workload.expressions import OPTIONAL, Value
from iotwin.workload.model import Workload
from iotwin.workload.steps import THREAD_CALLS, Step

OUTSIDE_PHASES = "main"


def resolve(workload: Workload, section: str, declared: Declarations) -> Program:
    """The program of a Workload's `steps` or `prepare`."""
    resolver = _Resolver(workload, declared)
    scope = declared.scope.with_built_ins(
        member=slot(RANK_SLOT), members=constant(declared.ranks), team=constant(0)
    )
    body: list[Node] = []
    resolver.steps(
        getattr(workload, section), (section,), Context(scope, declared.teams["all"]), body
    )
    resolver.actions.finish()
    program = Program(
        ranks=declared.ranks,
        seed=declared.scope.seed,
        slots=resolver.slots,
        phases=list(resolver.phases),
        places=resolver.actions.places,
        teams=list(declared.teams.values()),
        families=list(declared.families.values()),
        threads=list(resolver.threads),
        queues=list(declared.queues.items()),
        node_of=None,
        body=body,
        verify=workload.verify,
    )
    if section == "steps" and (held := workload.hold_memory):
        with located(workload.place(("hold_memory",))):
            size = scope.fixed(held.bytes or 0, "the memory to hold")
            percent = scope.fixed(held.percent or 0, "the percentage of memory to hold")
            if percent > 100:
                raise InputError(f"cannot hold {percent}% of a node's memory")
        program.hold_memory = nodes.HeldMemory(size, percent, held.per == "rank")
    if section == "steps" and workload.startup is not None:
        with located(workload.place(("startup",))):
            program.startup = scope.fixed(workload.startup, "'startup'", is_time=True)
    settle_threads(program)
    return program


def descendants(body: list[Node]) -> Iterator[Node]:
    for node in body:
        yield node
        if isinstance(node, nodes.Block):
            yield from descendants(node.body)


class _Resolver:
    def __init__(self, workload: Workload, declared: Declarations) -> None:
        self.workload = workload
        self.teams = declared.teams
        self.actions = Actions(workload, declared.families)
        self.slots = INDEX_SLOT + 1
        self.phases = {OUTSIDE_PHASES: 0}
        self.threads: dict[str, int] = {}

    def new_slot(self, count: int = 1) -> int:
        self.slots += count
        return self.slots - count

    def steps(self, steps: list[Step], path: KeyPath, context: Context, into: list[Node]) -> None:
        for number, step in enumerate(steps):
            with located(self.workload.place((*path, number))):
                context = self.step(step, (*path, number), context, into)

    def step(self, step: Step, path: KeyPath, outer: Context, into: list[Node]) -> Context:
        """Appends the step's nodes and returns the context of the steps after it."""
        self.actions.place = self.workload.place(path)
        context, after, body = outer, outer, into

        def enter(block: nodes.Block) -> None:
            nonlocal body
            body.append(block)
            body = block.body

        if step.by is not None:
            context = self.by(step.by, context, body)
            body = _last_body(body)
        with located(self.workload.place((*path, "let"))):
            for name, value in (step.let or {}).items():
                term = self.outside_loop(step, context, value)
                context = replace(context, scope=context.scope.define(name, self.hold(term, body)))
        if step.kind == "let":
            return context
        if step.if_ is not None:
            with located(self.workload.place((*path, "if"))):
                enter(nodes.If(self.actions.site(), self.outside_loop(step, context, step.if_)))
        if step.phase is not None:
            enter(self.phase(step, context))
            context = replace(context, phase=step.phase)
        if step.turns:
            enter(nodes.Turns(self.actions.site(), context.team))
        if step.is_one_call:
            body.append(self.one_call(step, context))
            return after
        for name, count in (step.for_ or {}).items():
            with located(self.workload.place((*path, "for"))):
                enter(loop := self.loop(step, count, context))
                context = replace(context, scope=context.scope.define(name, slot(loop.slot)))
            if step.reached is not None and loop.reached is not None:
                into.insert(-1, nodes.Let(loop.site, loop.reached, constant(0)))
                after = replace(outer, scope=outer.scope.define(step.reached, slot(loop.reached)))

        if step.open is not None or step.await_ is not None:
            self.open(step, path, context, body)
        elif step.barrier is not None:
            if self.team(step.barrier) is not context.team:
                self.by(step.barrier, context, body)
                body = _last_body(body)
            body.append(nodes.Barrier(self.actions.site(), self.team(step.barrier)))
        elif step.kind in THREAD_CALLS:
            body.append(self.thread_call(step, path, context))
        elif step.do is not None:
            self.steps(step.do, (*path, "do"), context, body)
        else:
            body += self.actions.resolve(step, context)
        return after

    def thread_call(self, step: Step, path: KeyPath, context: Context) -> Node:
        site, queues = self.actions.site(), list(self.workload.queues)
        if queue := step.put or step.take:
            if queue not in queues:
                raise InputError(f"unknown queue '{queue}'", remedy=did_you_mean(queue, queues))
            return (nodes.Put if step.put else nodes.Take)(site, queues.index(queue))
        name = self.threads.setdefault(str(step.spawn or step.join), len(self.threads))
        if step.join:
            return nodes.Join(site, name)
        workers = DEFAULT_WORKERS if step.workers is None else step.workers
        spawn = nodes.Spawn(site, name, context.scope.number(workers))
        self.steps(step.do or [], (*path, "do"), context, spawn.body)
        return spawn

    def one_call(self, step: Step, context: Context) -> Node:
        loops = []
        for name, count in (step.for_ or {}).items():
            loops.append((self.new_slot(), context.scope.number(count)))
            context = replace(context, scope=context.scope.define(name, slot(loops[-1][0])))
        (call,) = self.actions.resolve(step, context)
        assert isinstance(call, nodes.Transfer)
        if not dict(loops).keys().isdisjoint(call.index.slots()):
            raise InputError("'gather: all' makes one call, so its file cannot vary with its 'for'")
        return replace(call, loops=loops)

    def team(self, name: str) -> nodes.Team:
        if name not in self.teams:
            raise InputError(f"unknown team '{name}'", remedy=did_you_mean(name, self.teams))
        return self.teams[name]

    def by(self, name: str, context: Context, into: list[Node]) -> Context:
        first = self.new_slot(3)
        into.append(nodes.By(self.actions.site(), self.team(name), first))
        scope = context.scope.with_built_ins(
            member=slot(first), members=slot(first + 1), team=slot(first + 2)
        )
        return replace(context, scope=scope, team=self.team(name))

    def hold(self, term: Term, into: list[Node]) -> Term:
        """Evaluates a term once, into a slot of its own."""
        if term.op in ("const", "slot"):
            return term
        into.append(let := nodes.Let(self.actions.site(), self.new_slot(), term))
        return Term("slot", value=let.slot, is_time=term.is_time)

    def outside_loop(self, step: Step, context: Context, value: Value) -> Term:
        try:
            return context.scope.term(value)
        except InputError as error:
            if any(error.cause == f"unknown name '{name}'" for name in step.for_ or ()):
                error.remedy = "The loop begins after 'let', 'if' and 'phase'; move them into 'do'."
            raise

    def phase(self, step: Step, context: Context) -> nodes.Phase:
        if context.phase is not None:
            raise InputError(f"phase '{step.phase}' lies inside phase '{context.phase}'")
        if step.phase == OUTSIDE_PHASES:
            raise InputError(f"'{OUTSIDE_PHASES}' names the I/O outside all phases")
        number = self.phases.setdefault(str(step.phase), len(self.phases))
        instance = (
            None if step.instance is None else self.outside_loop(step, context, step.instance)
        )
        return nodes.Phase(self.actions.site(), number, instance)

    def loop(self, step: Step, count: Value, context: Context) -> nodes.For:
        return nodes.For(
            self.actions.site(),
            self.new_slot(),
            context.scope.number(count),
            context.team,
            deadline=None if step.deadline is None else context.scope.duration(step.deadline),
            catch_up=step.catch_up,
            reached=None if step.reached is None else self.new_slot(),
            _alike=step.alike,
        )

    def open(self, step: Step, path: KeyPath, context: Context, into: list[Node]) -> None:
        """Without `do`, the index stays out of slots: the file may outlast their block."""
        assert step.file is not None
        family, index = self.actions.reference(step.file, context)
        if step.wait is not None:
            deadline = None if step.wait == OPTIONAL else context.scope.duration(step.wait)
            site, found = self.actions.site(), self.new_slot()
            into.append(nodes.Await(site, family, index, found, deadline, context.team))
            into = _last_body(into)
            if step.do is not None or index is None:
                index = slot(found)
            if step.found is not None:
                context = replace(context, scope=context.scope.define(step.found, index))
        if index is None:
            raise InputError("the index 'latest' needs 'wait'", remedy="Add 'wait: optional'.")
        if step.open is None:
            self.steps(step.do or [], (*path, "do"), context, into)
            return

        if step.do is not None:
            index = self.hold(index, into)
        opening = self.actions.open(family, index, step, context)
        into.append(opening)
        if step.do is not None:
            handle = Handle(opening)
            inside = replace(context, handles=(*context.handles, handle))
            self.steps(step.do, (*path, "do"), inside, into)
            opening.mode = step.mode or handle.inferred_mode()
            self.actions.place = self.workload.place(path)
            into += self.actions.close(opening, publish=step.publish is True)


def _last_body(body: list[Node]) -> list[Node]:
    block = body[-1]
    assert isinstance(block, nodes.Block)
    return block.body
