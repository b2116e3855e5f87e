"""Plays the calls on a model of the file system, so that none can fail in the twin.

It finds what must be there beforehand and which calls need another thread's, and it mends the
calls that relied on something which the recording does not show."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from iotwin.fit.operations import File, Form, Operation, Schedule
from iotwin.fit.replay.needs import Dependencies, actor_of
from iotwin.fit.replay.races import WITH_PARENTS
from iotwin.fit.replay.rows import appending_handles
from iotwin.fit.tree import Name, join_labels
from iotwin.recording.calls import NONE, Flag, Verb, most
from iotwin.recording.files import Files
from iotwin.workload.lacks import Lack

# An input is cut off this far behind the furthest byte that the job reached.
_UNREAD_BYTES = 2**26
_LOOKS = ("lookup", "list", "read", "close")
_UNSEEN = Lack(
    kind="unexplained",
    sentence="Calls met files that something unrecorded had made, filled or removed, or that a "
    "symbolic link led to. The twin adds or changes {requests} of its calls to get past them.",
)


@dataclass(eq=False, slots=True)
class Node:
    # None for a file. An entry of None has been removed.
    entries: "dict[object, Node | None] | None"
    # Its name before the job, if it was there.
    origin: Name | None = None
    size: int = 0
    # The sizes that it reached since it was last cut, with the calls that wrote them.
    growth: list[tuple[int, Operation]] = field(default_factory=list)
    reached: dict[object, int] = field(default_factory=dict)
    is_appended: bool = False
    is_cut: bool = False
    # Its reads and writes, and whether its size was cut after a read, or set to more than 0.
    transfers: list[Operation] = field(default_factory=list)
    is_resized: bool = False
    # No call has shown yet whether it is a file.
    may_be_directory: bool = False
    # How many entries a listing found that no call has named.
    unnamed: int | None = None


class Namespace:
    def __init__(self, schedule: Schedule, files: Files) -> None:
        self.schedule, self.files = schedule, files
        self.order = Dependencies(schedule.ranks)
        # What is there before the job, in the order in which it was found.
        self.found: dict[Name, Node] = {}
        self.opened: dict[int, Node] = {}
        self._temporary: set[int] = set()
        self._furthest: Counter[Name] = Counter()
        self._mended = 0
        self._moved: list[tuple[Name, Name, Node]] = []
        self._table = table = schedule.calls.rows
        self._handles = iter(range(table["handle"].max(initial=0) + 1, 2**31))
        self._longest_read: Counter[File] = Counter()
        self._appending = appending_handles(table)

    def played(self, operations: list[Operation]) -> list[Operation]:
        for operation in operations:
            if operation.form.verb == "read" and not operation.flags & Flag.SHORT:
                file = operation.file
                self._longest_read[file] = max(self._longest_read[file], operation.extent)
        done: list[Operation] = []
        for operation in self._when_possible(operations):
            verb, name = operation.form.verb, operation.file.name
            if name and verb not in _LOOKS and operation.form.manner != "read":
                name.is_changed = ((operation.to or operation.file).name or name).is_changed = True
            if verb == "barrier" and np.size(operation.ranks) == len(self.schedule.calls.threads):
                self.order.forget()
            done += self._play(operation, name) if name else [operation]
        for name, node in list(self.found.items()):
            for number in range(node.unnamed or 0):
                self._discover(name.child(number))
            name.size = min(
                name.size, self._furthest[name] + _UNREAD_BYTES * (name in self._furthest)
            )
        join_labels([(old, new) for old, new, node in self._moved if node.entries is not None])
        self.schedule.lacks += [_UNSEEN.but(requests=self._mended)] * (self._mended > 0)
        return done

    def _when_possible(self, operations: list[Operation]) -> Iterator[Operation]:
        """A call took effect at some moment of its span. That may be after another thread's call
        which began later, and made its directory or freed its name."""
        early: list[Operation] = []
        for call in operations:
            while over := [
                one for one in early if one.end <= call.turn or call.thread in (one.thread, NONE)
            ]:
                early.remove(over[0])
                yield over[0]
            early.append(call)
            while ready := [one for one in early if self._is_possible(one)]:
                early.remove(ready[0])
                yield ready[0]
        yield from early

    def _is_possible(self, call: Operation) -> bool:
        name = (call.to or call.file).name
        if not name or call.turn >= call.end or call.thread == NONE or call.form == WITH_PARENTS:
            return True
        top, *parts = name.path()
        node = self.found.get(top)
        for part in parts:
            if not node or node.entries is None or (node.origin and part.leaf not in node.entries):
                return part is name or self._was_there(part)
            if not (node := node.entries.get(part.leaf)):
                return part is name
        return not (call.form.verb in ("mkdir", "link") or call.form.flags & Flag.EXCLUSIVE)

    def _play(self, call: Operation, name: Name) -> Iterable[Operation]:
        verb = call.form.verb
        if verb == "open":
            return self._opening(call, name)
        if call.handle != NONE:
            return self._on_handle(call, name, self.opened[call.handle])
        if verb == "lookup":
            if not call.flags & Flag.FAILED:
                is_folder = bool(call.flags & Flag.DIRECTORY)
                self._measure(self._find(name, call, is_directory=is_folder), call)
            return [call]
        if not self._on_name(call, name):
            self._mended += not call.flags & Flag.FAILED
            call.form, call.to = Form("lookup"), None
        return [call]

    def _was_there(self, name: Name) -> bool:
        return name.row == NONE or self.files.existed is None or bool(self.files.existed[name.row])

    def _measure(self, node: Node | None, call: Operation) -> None:
        """An input has the size that was first seen, unless the job had changed it by then."""
        if (
            node
            and node.origin
            and node.entries is None
            and not (node.size or node.is_cut or call.form.flags & Flag.TRUNCATE)
        ):
            size = int(np.max(self._table["start"][call.rows]))
            if call.file.layer != "posix" and node.origin is call.file.name:
                size = max(int(self.files.sizes[node.origin.row]), 0)
            node.size = node.origin.size = node.reached[None] = size

    def _on_name(self, call: Operation, name: Name) -> bool:
        """Whether it can succeed."""
        verb = call.form.verb
        if call.form == WITH_PARENTS:
            return all(self._make_unless_there(part, call) for part in name.path()[1:])
        if verb == "mkdir" and call.flags & Flag.FAILED:
            # It would make the directory if it came first.
            node = self._find(name, call, is_directory=True)
            return node is not None and node.entries is not None
        if verb == "mkdir":
            name.label.final().is_directory = True
            return not self._find(name, call, False) and self._set(name, Node({}), call)
        if not (node := self._find(name, call, is_directory=verb in ("list", "rmdir"))):
            return False
        if node.entries is None and verb in ("list", "rmdir"):
            return False
        held = sum(map(bool, (node.entries or {}).values()))
        if verb == "list" and node.origin and node.unnamed is None:
            node.unnamed = max(int(self._table["size"][call.rows]) - held, 0)
        if verb == "unlink":
            return node.entries is None and self._set(name, None, call)
        if verb == "rmdir" and not held:
            node.unnamed = 0
            return self._set(name, None, call)
        if call.to and call.to.name:
            return self._move(call, name, call.to.name, node)
        return verb != "rmdir"

    def _make_unless_there(self, name: Name, call: Operation) -> bool:
        name.label.final().is_directory = True
        node = self._find(name, call, self._was_there(name), is_directory=True, may_create=True)
        return node.entries is not None if node else self._set(name, Node({}), call, True)

    def _move(self, call: Operation, old: Name, new: Name, node: Node) -> bool:
        there, is_link = self._find(new, call, False), call.form.verb == "link"
        if there and node.may_be_directory and there.entries is not None:
            self._find(old, call, is_directory=True)
        if there is node:
            return not is_link
        if is_link and (there or node.entries is not None):
            return False
        if there and (
            (there.entries is None) != (node.entries is None) or any((there.entries or {}).values())
        ):
            return False
        if old in new.path() or not self._set(new, node, call):
            return False
        self._moved.append((old, new, node))
        return is_link or self._set(old, None, call)

    def _opening(self, call: Operation, name: Name) -> Iterator[Operation]:
        flags, mode = call.form.flags, call.form.manner
        creates, is_folder = bool(flags & Flag.CREATE), bool(call.flags & Flag.DIRECTORY)
        is_there = not creates or bool(call.flags & Flag.EXISTED)
        is_there |= call.file.layer != "posix" and self._was_there(name)
        is_there &= not flags & Flag.EXCLUSIVE
        node = self._find(name, call, is_there, is_directory=is_folder, may_create=creates)
        if node is None or (node.entries is not None and mode != "read"):
            if node or not creates:
                self._mended += 1
                call.form = call.form._replace(manner="update", flags=flags | Flag.CREATE)
            is_taken, node = node is not None, Node(None)
            if is_taken or not self._set(name, node, call, not flags & Flag.EXCLUSIVE):
                # A file at the top stands in for one that cannot be made here.
                call.file = File(call.file.layer, name=(spare := name.path()[0].child(call)))
                self._mended += not is_taken
                self._set(spare, node, call)
        elif flags & Flag.EXCLUSIVE:
            self._mended += 1
            call.form = call.form._replace(flags=flags & ~Flag.EXCLUSIVE)
        self.opened |= dict.fromkeys(self.schedule.handles_of(call), node)
        self._measure(node, call)
        if node.origin:
            self._furthest[node.origin] += 0
        if flags & Flag.TRUNCATE:
            self._cut(node, 0, call)
        if call.flags & Flag.TEMPORARY and call.file.layer == "posix":
            self._temporary.add(call.handle)
        if isinstance(call.ranks, int):
            self.order.change(call.handle, call)
        yield call

    def _on_handle(self, call: Operation, name: Name, node: Node) -> Iterator[Operation]:
        verb, actor = call.form.verb, actor_of(call)
        if call.file.layer == "posix":
            (self.order.change if verb == "close" else self.order.use)(call.handle, call)
        if verb == "allocate":
            # Setting the size is the nearest that a Workload has.
            sizes, call.form = self._table["size"], Form("truncate")
            sizes[call.rows] = max(node.size, self._table["start"][call.rows] + sizes[call.rows])
        if verb in ("truncate", "allocate"):
            self._cut(node, int(np.max(self._table["size"][call.rows])), call)
        elif verb in ("read", "write"):
            self.order.use(node, call)
            node.transfers.append(call)
            end = call.extent
            if verb == "write" and call.handle in self._appending:
                times = self.schedule.calls.times if call.flags & Flag.MANY_VISITS else 1
                end, node.is_appended = node.size + int(call.volume) * times, True
            if node.origin:
                self._furthest[node.origin] = max(self._furthest[node.origin], end)
            if verb == "write":
                node.reached[actor] = max(node.reached.get(actor, 0), end)
                node.growth += [(end, call)] * (end > node.size)
                node.size = max(node.size, end)
            elif not call.flags & Flag.SHORT:
                yield from self._reading(call, name, node)
        yield call
        if verb == "close" and call.handle in self._temporary:
            yield from self._play(self._beside(call, "unlink", NONE), name)

    def _reading(self, call: Operation, name: Name, node: Node) -> Iterator[Operation]:
        end = call.extent
        if node.is_appended and self.schedule.calls.times > 1:
            # A sample's appends add up to only about the job's length.
            end = min(end, node.size)
            call.form = call.form._replace(flags=call.form.flags | Flag.SHORT)
        is_unsized = node.origin and not (node.origin.size or node.growth or node.is_cut)
        if end > node.size and node.origin and is_unsized:
            node.size = node.origin.size = node.reached[None] = self._longest_read[call.file]
        elif end > node.size:
            length = self._longest_read[call.file]
            yield from self._lengthened(call, name, node, length)
        elif node.growth and (node.is_appended or end > node.reached.get(actor_of(call), 0)):
            at = bisect_left(node.growth, end, key=lambda step: step[0])
            if at or end > node.reached.get(None, 0):
                writers = node.growth[0 if node.is_appended else at : at + 1]
                self.order.follow(call, {actor_of(op): op for _, op in writers}.values())

    def _lengthened(
        self, call: Operation, name: Name, node: Node, size: int
    ) -> Iterator[Operation]:
        """Through a handle of its own. If the name has gone, the read takes what there is."""
        is_strict = call.form.flags & (Flag.GATHERED | Flag.NONBLOCKING)
        if self._find(name, call, False) is not node or (
            call.file.layer != "posix" and not is_strict
        ):
            call.form = call.form._replace(flags=call.form.flags | Flag.SHORT * (not is_strict))
            return
        handle, self._mended = next(self._handles), self._mended + 2
        opening, cut, close = (self._beside(call, v, handle) for v in ("open", "truncate", "close"))
        opening.form = Form("open", "write")
        cut.rows = self.schedule.add_row(call.ranks, size=size)
        self._cut(node, size, cut)
        self.order.use(node, call)
        yield from (opening, cut, close)

    def _beside(self, call: Operation, verb: Verb, handle: int) -> Operation:
        file = File("posix", name=call.file.name)
        moment = call.end if verb == "unlink" else call.begin
        made = Operation(Form(verb), file, rank := most(call.ranks), begin=moment, end=moment)
        thread = rank - self.schedule.first_rank if call.thread == NONE else call.thread
        return replace(made, thread=thread, handle=handle)

    def _cut(self, node: Node, size: int, call: Operation) -> None:
        self.order.change(node, call, in_any_order=node.size == size)
        if node.origin:
            self._furthest[node.origin] = max(self._furthest[node.origin], size)
        node.size, node.growth, node.reached = size, [], {None: size}
        node.is_resized |= size > 0 or any(one.form.verb == "read" for one in node.transfers[-1:])
        node.is_cut, node.is_appended = True, False

    def _find(
        self,
        name: Name,
        call: Operation,
        is_there: bool = True,
        *,
        is_directory: bool = False,
        may_create: bool = False,
    ) -> Node | None:
        """What `is_there` for the call, and was not made by the job, was there before."""
        if name.parent is None:
            return self.found.get(name) or self._discover(name)
        folder = self._find(name.parent, call, is_directory=True)
        if folder is None or folder.entries is None:
            return None
        if name.leaf not in folder.entries and folder.origin and is_there:
            folder.entries[name.leaf] = self._discover(folder.origin.child(name.leaf))
            folder.unnamed = folder.unnamed and folder.unnamed - 1
        if name.leaf in folder.entries and may_create:
            self.order.use_or_make((folder, name.leaf), call)
        elif name.leaf in folder.entries:
            self.order.use((folder, name.leaf), call, own_change_suffices=True)
        node = folder.entries.get(name.leaf)
        if node and node.may_be_directory and node.origin:
            if is_directory:
                node.entries, node.origin.is_directory = {}, True
                node.origin.label.is_directory = True
            node.may_be_directory = not node.origin.is_directory and call.handle == NONE
        return node

    def _discover(self, name: Name) -> Node:
        name.existed = True
        node = Node({} if name.is_directory else None, name, name.size, reached={None: name.size})
        node.may_be_directory = not name.is_directory
        return self.found.setdefault(name, node)

    def _set(
        self, name: Name, node: Node | None, call: Operation, in_any_order: bool = False
    ) -> bool:
        """Whether there is a directory to hold it."""
        folder = name.parent and self._find(name.parent, call, is_directory=True)
        if not folder or folder.entries is None:
            return False
        folder.entries[name.leaf] = node
        self.order.change((folder, name.leaf), call, in_any_order=in_any_order)
        return True
