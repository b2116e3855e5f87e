"""Decides which files must exist before the run, so that no read can race a write."""

from collections import ChainMap
from collections.abc import MutableMapping

from iotwin.sources.twin.operations import File, Operation, most
from iotwin.sources.twin.stages import Stage

Sizes = MutableMapping[File, int]


def mark_prepared(eras: list[list[list[Stage]]]) -> None:
    """Eras follow one another; the programs within one run side by side, and never meet."""
    settled: Sizes = {}
    for programs in eras:
        outcomes = [_follow(stages, ChainMap({}, settled)) for stages in programs]
        for outcome in outcomes:
            for file, size in outcome.maps[0].items():
                settled[file] = max(size, settled.get(file, 0))


def _follow(stages: list[Stage], settled: ChainMap[File, int]) -> ChainMap[File, int]:
    """`settled` holds the size that every rank can rely on, for each file known to exist."""
    own: dict[tuple[File, int], int] = {}  # What a file's opener, by its last rank, wrote itself.
    for stage in stages:
        visible: Sizes = {}
        for operation in (*stage.before, *stage.operations, *stage.after):
            file, holder = operation.file, (operation.file, most(operation.ranks))
            if operation.kind in ("open", "reopen") and operation.style != "read":
                own.setdefault(holder, 0)
                visible.setdefault(file, 0)
            elif operation.kind in ("open", "reopen", "stat"):
                file.prepared |= file not in settled and holder not in own
            elif operation.kind == "read":
                mine = own.get(holder, 0) if isinstance(operation.ranks, int) else 0
                file.prepared |= _end(operation) > max(settled.get(file, 0), mine)
            elif operation.kind == "write":
                end = _end(operation)
                if isinstance(operation.ranks, int):
                    own[holder] = max(own.get(holder, 0), end)
                else:
                    own[file, -1] = max(own.get((file, -1), 0), end)
                if file.layer != "stdio":
                    visible[file] = max(visible.get(file, 0), end)
            elif operation.kind == "close":  # Only now does a stream give up its buffer.
                key = holder if isinstance(operation.ranks, int) else (file, -1)
                visible[file] = max(visible.get(file, 0), own.get(key, 0))
        for file, size in visible.items():
            settled[file] = max(size, settled.get(file, 0))
    return settled


def _end(transfer: Operation) -> int:
    """At least the end of a read, and at most that of a write."""
    reach = transfer.reach()
    if transfer.kind == "write" and "wrap" in transfer.values and "stride" in transfer.values:
        reach = 0  # Blocks that go round again may never come near the bound.
    elif transfer.kind == "write" and transfer.values.get("skip", 0) and transfer.runs[-1][0] == 0:
        reach = 0  # Empty calls at the end do not lengthen a file.
    return most((transfer.values["start"] + reach) * (reach > 0))
