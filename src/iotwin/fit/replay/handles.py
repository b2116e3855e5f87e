"""Makes the job's handles obey the rules of a Workload.

A thread has each file of a family open once, so a second open needs a second family. It uses only
what it opened itself, or what its spawner had open, and the opener closes it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from iotwin.fit.operations import NO_FILE, File, Form, Operation, Schedule, Variant, all_within
from iotwin.fit.replay.rows import are, have
from iotwin.recording.calls import NONE, Flag, most
from iotwin.workload.lacks import Lack

_ALIGNMENT = 512
_NOT_DIRECT = (
    "In {files} of its opens the job asked for direct I/O, but then made calls that are not "
    "aligned. The twin goes through the page cache there."
)
_FIRST_TIME_ONLY = Flag.TRUNCATE | Flag.EXCLUSIVE


class Handles:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule, table = schedule, schedule.calls.rows
        direct = set(table["handle"][are(table, "open") & have(table, Flag.DIRECT)].tolist())
        parts = table["start"] | table["size"] | table["stride"].clip(0)
        odd = set(table["handle"][are(table, "read", "write") & (parts % _ALIGNMENT != 0)].tolist())
        self.direct = direct - odd
        if direct & odd:
            schedule.lacks.append(
                Lack(kind="direct", sentence=_NOT_DIRECT, files=len(direct & odd))
            )
        self._opens: dict[int, Operation] = {}
        self._files: dict[tuple[object, ...], File] = {}

    def settled(self, operations: list[Operation]) -> list[Operation]:
        for operation in all_within(operations):
            if operation.form.verb == "open":
                self._opens |= dict.fromkeys(self.schedule.handles_of(operation), operation)
        operations = self._thread(operations, {}, 0)
        # Threads that share a handle have no common position to go on from.
        for call in all_within(operations):
            if call.form.flags & Flag.ONWARD and call.file.variant.lender:
                call.form = call.form._replace(flags=call.form.flags & ~Flag.ONWARD)
        return operations

    def _thread(
        self, operations: list[Operation], given: dict[Operation, File], depth: int
    ) -> list[Operation]:
        """Handles are known by their opens. `given` are those that the spawner has open."""
        # For each, the last place at which it is needed, and whether a spawned thread needs it.
        last: dict[Operation, int] = {}
        lent: set[Operation] = set()
        for at, operation in enumerate(operations):
            if operation.handle != NONE:
                last[self._opens[operation.handle]] = at
            elif operation.body:
                for inner in all_within(operation.body):
                    if inner.handle != NONE and (held := self._opens[inner.handle]) in last:
                        last[held] = at
                        lent.add(held)
        ending = defaultdict(list)
        for held, at in last.items():
            ending[at].append(held)
        own: dict[Operation, File] = {}
        taken: Counter[tuple[File, int]] = Counter()
        done: list[Operation] = []
        for at, operation in enumerate(operations):
            verb, opening = operation.form.verb, self._opens.get(operation.handle)
            if opening and opening not in own and opening not in given and verb != "close":
                files = self._variants(opening, depth + 1 if opening in lent else 0)
                own[opening] = next(f for f in files if not taken[f, most(operation.ranks)])
                taken[own[opening], most(operation.ranks)] += 1
                if verb != "open":
                    form = opening.form._replace(flags=opening.form.flags & ~_FIRST_TIME_ONLY)
                    done.append(self._beside(operation, form, own[opening]))
                    done[-1].gap, operation.gap = operation.gap, 0.0
            if opening and opening not in own and verb == "close":
                operation = replace(operation, form=Form("compute"), file=NO_FILE)
            elif opening:
                operation.file = own.get(opening) or given[opening]
            elif operation.body:
                visible = given | {one: own[one] for one in own if one in lent}
                operation.body = self._thread(operation.body, visible, depth + 1)
            done.append(operation)
            for opening in ending.pop(at, ()):
                if file := own.pop(opening, None):
                    taken[file, most(operation.ranks)] -= 1
                    done += [self._beside(operation, Form("close"), file)] * (verb != "close")
        return done

    def _variants(self, opening: Operation, lender: int) -> Iterator[File]:
        hints = self.schedule.calls.hints.get(opening.handle, {})
        is_direct = opening.handle in self.direct
        for slot in count():
            variant = Variant(slot, lender, is_direct, tuple(sorted(hints.items())))
            key = opening.file.name, opening.file.layer, variant, id(opening.team)
            if key not in self._files:
                self._files[key] = replace(opening.file, variant=variant)
            yield self._files[key]

    @staticmethod
    def _beside(call: Operation, form: Form, file: File) -> Operation:
        return Operation(form, file, call.ranks, begin=call.begin, end=call.begin, gap=0.0)
