"""One program order for all ranks, in which ranks that do alike share a step."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from math import prod
from typing import NamedTuple

from iotwin.fit.trace.actions import Action, Replay, Session
from iotwin.fit.trace.contents import Node, Numbers, element_of
from iotwin.support.errors import InputError

# HDF5's default format keeps an attribute in a header message of at most 64 KiB.
_LARGEST_ATTRIBUTE = 60_000


class Family(NamedTuple):
    """The ranks that open a file together; none for a file that one rank opens alone."""

    team: Numbers = ()
    has_collective_metadata: bool = False


class Outline(NamedTuple):
    """A step without its numbers. `fields` names each list of numbers, with its length."""

    verb: str
    family: Family = Family()
    letters: str = ""
    options: tuple[tuple[str, str | bool], ...] = ()
    fields: tuple[tuple[str, int], ...] = ()


class Step(NamedTuple):
    """Each rank's numbers are its gap, its file, those of the name, and those of the fields."""

    outline: Outline
    ranks: Numbers
    numbers: list[Numbers]


BARRIER = Outline("barrier")
_NO_NODE = Node()


def _draft(action: Action, family: Family) -> tuple[Outline, Numbers]:
    session, node = action.session, action.node or _NO_NODE
    letters, name = node.letters, node.numbers
    options: dict[str, str | bool] = {}
    fields: dict[str, Numbers] = {}
    if action.verb == "open":
        options["mode"] = "write" if session.creates else "update" if session.writes else "read"
    elif action.verb == "attribute":
        number, array = action.attribute
        letters, name = letters + "a", (*name, number)
        options["type"], last = element_of(array)
        fields["shape"] = array.shape + last
        if prod(array.shape) * array.element_size > _LARGEST_ATTRIBUTE:
            options["type"], fields["shape"] = "u8", (_LARGEST_ATTRIBUTE,)
    elif action.verb == "define" and letters.endswith("d"):
        options["type"], fields["shape"], chunks = node.definition()
        fields |= {"chunks": chunks} if chunks else {}
    elif action.verb in ("read", "write"):
        options["type"] = "u8" if node.is_flat else element_of(node.array)[0]
        options |= {"collective": True} if action.is_collective else {}
        selection = node.selection(action.form, action.origin, action.size)
        if action.is_collective and node.has_gaps and not node.is_flat:
            # All ranks share the step, so those without gaps need a stride and a block too.
            selection = (*selection, *[(1,) * len(selection[0])] * 2)
        fields = dict(zip(("start", "count", "stride", "block"), selection, strict=False))
    lengths = tuple((key, len(values)) for key, values in fields.items())
    outline = Outline(action.verb, family, letters, tuple(options.items()), lengths)
    return outline, sum(fields.values(), (action.gap, session.file.number, *name))


def solo_steps(actions: list[Action]) -> list[Step]:
    """Steps for actions of rank 0 alone."""
    drafts = (_draft(action, Family()) for action in actions)
    return [Step(outline, (0,), [numbers]) for outline, numbers in drafts]


class _Merger:
    def __init__(self, replay: Replay) -> None:
        self._pending = [iter(actions) for actions in replay.by_rank]
        self._families = {
            session: Family(tuple(sorted(session.ranks)), session.has_collective_metadata)
            if session.is_parallel
            else Family()
            for session in replay.sessions
        }
        # The next action of each rank, filed with those that can share its step.
        self._heads: dict[tuple[Outline, Hashable], dict[int, tuple[Action, Numbers]]]
        self._heads = defaultdict(dict)
        self._closed_after: dict[Session, int] = {}
        self._barriers = 0
        for rank in range(len(self._pending)):
            self._advance(rank)

    def _advance(self, rank: int) -> None:
        if action := next(self._pending[rank], None):
            session = action.session
            outline, numbers = _draft(action, self._families[session])
            is_own = action.verb in ("read", "write") and not action.is_collective
            together = session if session.is_parallel and not is_own else None
            self._heads[outline, together][rank] = action, numbers

    def _ready(self, key: tuple[Outline, Hashable]) -> list[int]:
        (outline, together), heads = key, self._heads[key]
        if together is not None and len(heads) < len(outline.family.team):
            return []
        return [
            rank
            for rank, (action, _) in heads.items()
            if outline.verb != "open"
            or all(earlier in self._closed_after for earlier in action.session.follows)
        ]

    def _needs_barrier(self, session: Session) -> bool:
        """Whether a rank could otherwise open the file before other ranks are done with it."""
        return any(
            self._closed_after[earlier] == self._barriers and not session.ranks <= earlier.ranks
            for earlier in session.follows
        )

    def steps(self) -> Iterator[Step]:
        while self._heads:
            choices = [(key, ranks) for key in self._heads if (ranks := self._ready(key))]
            if not choices:
                raise InputError(
                    "its processes' calls fit no single order",
                    remedy="A twin needs complete traces of all ranks, and no file that is "
                    "written while others wait to read it.",
                )
            # By the last rank to arrive, so that the others may catch up and share the step.
            key, ranks = min(
                choices,
                key=lambda choice: max(self._heads[choice[0]][r][0].start for r in choice[1]),
            )
            ranks.sort()
            actions, numbers = zip(*(self._heads[key].pop(rank) for rank in ranks), strict=True)
            if not self._heads[key]:
                del self._heads[key]
            sessions = {action.session for action in actions}
            if key[0].verb == "open" and any(map(self._needs_barrier, sessions)):
                self._barriers += 1
                yield Step(BARRIER, (), [])
            if key[0].verb == "close":
                self._closed_after |= dict.fromkeys(sessions, self._barriers)
            yield Step(key[0], tuple(ranks), list(numbers))
            for rank in ranks:
                self._advance(rank)


def merged_steps(replay: Replay) -> list[Step]:
    return list(_Merger(replay).steps())
