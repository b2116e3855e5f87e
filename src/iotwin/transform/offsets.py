"""Works out where the accesses begin that continue from the one before."""

from collections import defaultdict
from collections.abc import Collection
from math import prod

from iotwin.support.errors import InputError
from iotwin.support.yaml_text import KeyPath
from iotwin.transform.accesses import (
    Handle,
    access_at,
    calls_of,
    handle_of,
    number,
    strides_of,
    volume_of,
)
from iotwin.transform.draft import Draft
from iotwin.workload.expressions import Value, choice, compared, least, variable, variables_in
from iotwin.workload.steps import Access, Step
from iotwin.workload.visitor import nested


def starts_of(draft: Draft, families: Collection[str]) -> dict[KeyPath, Value]:
    """For each byte access to these families, by its path."""
    sites = draft.sites()
    steps = {site.path: site.step for site in sites}
    cursors: dict[tuple[Handle, str | None], dict[KeyPath, Access]] = defaultdict(dict)
    reopenings: dict[Handle, set[KeyPath]] = defaultdict(set)
    for site in (site for site in sites if site.family in families):
        if site.step.kind == "bytes":
            cursors[handle_of(site), site.step.direction][site.path] = access_at(site)
        elif site.step.open and site.step.do is None:
            reopenings[site.family].add(site.path)
    starts: dict[KeyPath, Value] = {}
    for (handle, _), accesses in cursors.items():
        cursor = _Cursor(steps, accesses, reopenings[handle], starts)
        cursor.through(handle if isinstance(handle, tuple) else (), 0)
    return starts


class _Cursor:
    """The position for one direction in one open file. None stands for one that is not known."""

    def __init__(
        self,
        steps: dict[KeyPath, Step],
        accesses: dict[KeyPath, Access],
        opens: set[KeyPath],
        starts: dict[KeyPath, Value],
    ) -> None:
        self.steps, self.accesses, self.opens, self.starts = steps, accesses, opens, starts
        # For each step, those in its body that lead to an access or an open.
        self.bodies: dict[KeyPath, dict[KeyPath, None]] = defaultdict(dict)
        for path in sorted([*accesses, *opens]):
            for length in range(2, len(path) + 1, 2):
                self.bodies[path[: length - 2]][path[:length]] = None

    def through(self, outer: KeyPath, at: Value | None) -> Value | None:
        """Notes the starts in a step's body, and returns the position after it."""
        for path in self.bodies[outer]:
            step = self.steps[path]
            loops = step.for_ or {}
            length = self.length(path) if loops else None
            start = None if loops else at
            if loops and length is not None and at is not None:
                iteration: Value = 0
                for name, count in loops.items():
                    iteration = iteration * count + variable(name)
                start = at + iteration * length
            end = self.past(path, start)
            if loops and path not in self.opens:
                end = None if at is None or length is None else at + length * prod(loops.values())
            if step.if_ is not None and end is not None and at is not None:
                end = choice(step.if_, end, at)
            at = None if end is None or _is_local(end, step) else end
        return at

    def past(self, path: KeyPath, at: Value | None) -> Value | None:
        if path not in self.accesses:
            return 0 if path in self.opens else self.through(path, at)
        access = self.accesses[path]
        if (start := at if access.start is None else number(access.start)) is None:
            raise InputError(
                "the offset of an access without a 'start' cannot be worked out",
                place="--api",
                remedy="Give a 'start' to accesses in loops whose length varies.",
            )
        self.starts[path] = start
        return start + _advance(access)

    def length(self, path: KeyPath) -> Value | None:
        """How far one pass through a step advances, if every pass advances alike."""
        access = self.accesses.get(path)
        if path in self.opens or (access and access.start is not None):
            return None
        total = _advance(access) if access else 0
        for child in self.bodies[path]:
            if (length := self.length(child)) is None:
                return None
            step = self.steps[child]
            runs = 1 if step.if_ is None else compared(step.if_, "!=", 0)
            total += length * prod((step.for_ or {}).values()) * runs
        return None if _is_local(total, self.steps[path]) else total


def _is_local(value: Value, step: Step) -> bool:
    """Whether it uses a variable that has no value outside the step."""
    used = variables_in(value)
    return bool(used) and any(used.intersection(inner.defined) for inner in nested([step]))


def _advance(access: Access) -> Value:
    if access.stride is not None:
        length = strides_of(access) * number(access.stride)
    else:
        length = volume_of(access) + calls_of(access) * number(access.skip)
    return length if access.wrap is None else least(length, access.wrap)
