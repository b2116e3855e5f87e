"""Which calls must be over before another thread's, since both touch one name, size or handle."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from iotwin.fit.operations import Operation
from iotwin.recording.calls import NONE

Needs = dict[Operation, list[Operation]]
"""For a call, earlier ones of other threads that must be over before it."""


@dataclass(slots=True)
class _Shared:
    """Each thread's last change of something, and its last use since."""

    changers: dict[object, Operation] = field(default_factory=dict)
    users: dict[object, Operation] = field(default_factory=dict)
    # If the changes may come in any order: what each of them must follow.
    before: list[Operation] | None = None


def actor_of(call: Operation) -> object:
    """A call that a team makes together is no one thread's."""
    return call if call.thread == NONE else call.thread


class Dependencies:
    """It is told of the calls in an order in which they succeed. Any key stands for a thing."""

    def __init__(self, ranks: int) -> None:
        self.ranks = ranks
        self.needs: Needs = defaultdict(list)
        self._shared: dict[object, _Shared] = defaultdict(_Shared)

    def forget(self) -> None:
        """When all threads have met."""
        self._shared.clear()

    def use(self, key: object, call: Operation, *, own_change_suffices: bool = False) -> None:
        shared, actor = self._shared[key], actor_of(call)
        if actor not in shared.users and not (own_change_suffices and actor in shared.changers):
            self.follow(call, shared.changers.values())
        shared.users[actor] = call

    def use_or_make(self, key: object, call: Operation) -> None:
        """As an open does that would have made the file itself, had it come first."""
        if (before := (shared := self._shared[key]).before) is None:
            self.use(key, call)
        else:
            self.follow(call, before)
            shared.changers[actor_of(call)] = call

    def change(self, key: object, call: Operation, *, in_any_order: bool = False) -> None:
        shared = self._shared[key]
        if not in_any_order or shared.before is None or shared.users:
            before = [*shared.users.values(), *shared.changers.values()]
            shared = self._shared[key] = _Shared(before=before if in_any_order else None)
        else:
            before = shared.before
        self.follow(call, before)
        shared.changers[actor_of(call)] = call

    def follow(self, call: Operation, earlier: Iterable[Operation]) -> None:
        for other in earlier:
            if actor_of(other) != actor_of(call) and not self._opened_with(call, other):
                self.needs[call].append(other)

    def _opened_with(self, call: Operation, other: Operation) -> bool:
        """Each member leaves a collective open with the file there."""
        is_team_open = other.thread == NONE and other.form.verb == "open"
        is_main = call.thread < self.ranks and call.form.verb not in ("unlink", "rename")
        return is_team_open and is_main and bool(np.isin(call.ranks, other.ranks).all())
