"""Puts a file's opens, closes, seeks and syncs around its transfers."""

from itertools import pairwise

import numpy as np

from iotwin.recording.calls import PerRank, Verb, most
from iotwin.recording.readers.darshan.calls.operations import Operation, plain
from iotwin.recording.readers.darshan.calls.usage import Usage


class Sessions:
    """All that one Usage does with one file, in order."""

    def __init__(self, layer: str, usage: Usage, transfers: list[Operation], quiet: float) -> None:
        self.layer = layer
        self.usage = usage
        self.quiet = quiet
        self.ranks = plain(usage.ranks)
        self.counts = {name: plain(row) for name, row in usage.counts.items()}
        self.transfers = sorted(transfers, key=lambda transfer: transfer.turn)
        if not transfers and most(self.counts["seeks"]):
            self.transfers = [self.call("read", usage.opened, usage.opened, times=0)]
            self.transfers[0].values["start"] = 0

    def call(
        self, verb: Verb, at: float, turn: float, manner: str = "", times: PerRank = 1
    ) -> Operation:
        return Operation(verb, self.ranks, at, at, 0.0, turn, [(0, times)], manner=manner)

    def operations(self) -> list[Operation]:
        usage, counts = self.usage, self.counts
        self.spread("seeks", self.transfers, counts["seeks"])
        groups = self.groups()
        self.add_syncs(groups)
        opens = int(usage.counts["opens"].min())
        sessions = self.sessions(groups, max(opens, 1)) if groups or opens else []
        operations = []
        for number, session in enumerate(sessions):
            operations += self.enclosed(session, number, len(sessions))
        further = plain(np.maximum(usage.counts["opens"] - len(sessions), 0))
        at, turn = (operations[-1].end, operations[-1].turn) if operations else (usage.opened,) * 2
        mode = "update" if any(op.manner in ("write", "update") for op in operations) else "read"
        if most(further):
            operations.append(self.call("reopen", at, turn, mode, times=further))
            # If the numbers differ, other communicators opened it too; the log does not say which.
            operations[-1].is_lone = most(further) != np.min(further)
        if most(counts["lone_opens"]):
            operations.append(self.call("reopen", at, turn, mode, times=counts["lone_opens"]))
            operations[-1].is_lone = True
        if most(counts["stats"]):
            stat = self.call("stat", at, turn, times=counts["stats"])
            if operations:
                stat.begin = stat.end = operations[0].end
                stat.turn = operations[0].turn
            operations.insert(1, stat)
        return operations

    def spread(self, name: str, transfers: list[Operation], amount: PerRank) -> None:
        """Deals seeks or syncs over each rank's transfers, in proportion to their calls."""
        if not most(amount):
            return
        calls = [transfer.calls for transfer in transfers]
        total = sum(calls, 0)
        done: PerRank = 0
        dealt: PerRank = 0
        for transfer, own in zip(transfers, calls, strict=True):
            done = done + own
            if isinstance(amount, int) and isinstance(done, int) and isinstance(total, int):
                reached: PerRank = -(-amount * done // total) if total else amount
            else:  # In floating point, since the product may not fit 64 bits.
                share = np.where(total > 0, done / np.maximum(total, 1), 1)
                reached = plain(np.ceil(amount * share - 1e-6).astype(np.int64))
            transfer.values[name], dealt = reached - dealt, reached

    def groups(self) -> list[list[Operation]]:
        """The transfers, parted wherever the file may have been synced or closed."""
        groups: list[list[Operation]] = []
        end = 0.0
        for transfer in self.transfers:
            if (
                not groups
                or transfer.begins_burst
                or transfer.verb != groups[-1][-1].verb
                or transfer.begin - end > self.quiet
            ):
                groups.append([])
            groups[-1].append(transfer)
            end = max(end, transfer.end)
        return groups

    def add_syncs(self, groups: list[list[Operation]]) -> None:
        syncs, data_syncs = self.counts["syncs"], self.counts["data_syncs"]
        if self.usage.together:
            syncs = int(self.usage.counts["syncs"].min())
        if not most(syncs) and not most(data_syncs):
            return
        if not groups:
            groups.append([])
        writing = [group for group in groups if group and group[0].verb == "write"] or groups
        transfers = [transfer for group in writing for transfer in group]
        spent = self.untraced_write_time(transfers)
        if most(data_syncs) > len(writing):  # Only fsync can be spread among the calls.
            syncs, data_syncs = syncs + data_syncs, 0
        of_all = all(one.width == len(self.usage.ranks) and not one.piece for one in transfers)
        if most(syncs) > len(writing) and transfers and of_all:
            if self.usage.together:  # All ranks must sync equally often in each.
                amounts = np.diff(np.arange(len(transfers) + 1) * syncs // len(transfers))
                for transfer, amount in zip(transfers, amounts.tolist(), strict=True):
                    transfer.values["syncs"] = amount
            else:
                self.spread("syncs", transfers, syncs)
            for transfer in transfers:
                transfer.busy += spent / len(transfers)
                transfer.end = max(transfer.end, transfer.begin + transfer.busy)
            syncs, spent = 0, 0.0
        level = "library" if self.layer == "stdio" else "storage"
        for amount, manner in ((syncs, level), (data_syncs, "data")):
            for number, group in enumerate(writing):
                times = (number + 1) * amount // len(writing) - number * amount // len(writing)
                if most(times):
                    sync = self.after(group, "sync", manner, times=times)
                    self.lengthen(sync, spent * most(times) / most(syncs + data_syncs))
                    group.append(sync)

    def untraced_write_time(self, transfers: list[Operation]) -> float:
        """Darshan counts syncs as time spent writing, but traces only the writes."""
        traced = sum(op.busy * op.width for op in transfers) / len(self.usage.ranks)
        return max(self.usage.windows["write"].busy - traced, 0.0)

    def after(
        self, before: list[Operation], verb: Verb, manner: str, times: PerRank = 1
    ) -> Operation:
        at = max((operation.end for operation in before), default=self.usage.opened)
        return self.call(verb, at, before[-1].turn if before else at, manner, times)

    def lengthen(self, operation: Operation, seconds: float) -> None:
        if self.usage.closed:
            seconds = min(seconds, max(self.usage.closed - operation.begin, 0))
        operation.end, operation.busy = operation.begin + seconds, seconds

    def sessions(self, groups: list[list[Operation]], opens: int) -> list[list[Operation]]:
        """Joins groups until there is an open for each, across the shortest pauses first."""
        if not groups:
            return [[]]
        pauses = [
            (second[0].begin - first[-1].end, second[0].verb != first[0].verb)
            for first, second in pairwise(groups)
        ]
        turns_matter = sum(turns for _, turns in pauses) < opens
        likeliest = sorted(
            range(len(pauses)),
            key=lambda at: (not (turns_matter and pauses[at][1]), -pauses[at][0]),
        )
        cuts = [0, *sorted(at + 1 for at in likeliest[: opens - 1]), len(groups)]
        return [[op for group in groups[a:b] for op in group] for a, b in pairwise(cuts)]

    def enclosed(self, session: list[Operation], number: int, sessions: int) -> list[Operation]:
        verbs = {operation.verb for operation in session}
        if self.layer == "mpiio" and any(
            op.verb == "sync" or "syncs" in op.values for op in session
        ):
            verbs.add("write")  # MPI refuses to sync a file that is open for reading.
        mode = "read"
        if "write" in verbs:
            mode = "update" if "read" in verbs else "write"
        elif not self.transfers and self.usage.creates:
            mode = "write"
        if self.layer == "stdio":
            _follow_stream(session)
        first = session[0].begin if session else self.usage.opened
        opening = self.call("open", first, session[0].turn if session else first, mode)
        allowed = self.usage.metadata_time / sessions
        earliest = first - allowed if number else max(first - allowed, self.usage.opened)
        opening.begin = max(min(earliest, first), 0)
        opening.busy = first - opening.begin
        closing = self.after(session, "close", "")
        self.lengthen(closing, max(allowed - opening.busy, 0))
        return [opening, *session, closing]


def _follow_stream(session: list[Operation]) -> None:
    """A stream moves only by seeks, so a transfer without one continues from the last."""
    transfers = [operation for operation in session if operation.is_transfer]
    position: PerRank = 0
    for transfer in transfers:
        seeks = transfer.values.get("seeks", 0)
        start = plain(np.where(seeks > 0, transfer.values["start"], position))
        transfer.values["start"], position = start, start + transfer.volume
        if transfer is not transfers[-1] or not np.all(seeks >= transfer.calls):
            transfer.values.pop("wrap", None)
