"""Decides which files must exist before the run, so that no read can race a write."""

from iotwin.fit.operations import File, Operation, most
from iotwin.fit.stages import Stage

Sizes = dict[File, int]
"""For each file that is known to exist, the size that it is known to have."""

_SEVERAL = -1


def mark_prepared(eras: list[list[list[Stage]]]) -> None:
    """Eras follow one another; the programs within one run side by side, and never meet."""
    inherited: Sizes = {}
    for programs in eras:
        for outcome in [_follow(stages, inherited) for stages in programs]:
            _grow(inherited, outcome)


def _grow(sizes: Sizes, others: Sizes) -> None:
    for file, size in others.items():
        sizes[file] = max(size, sizes.get(file, 0))


def _follow(stages: list[Stage], inherited: Sizes) -> Sizes:
    settled: Sizes = {}  # What all ranks can rely on, since a barrier has passed.
    own: dict[tuple[File, int], int] = {}  # What one rank, or several at once, made of a file.
    for stage in stages:
        visible: Sizes = {}
        for operation in (*stage.before, *stage.operations, *stage.after):
            kind, file, ranks = operation.kind, operation.file, operation.ranks
            holder = file, ranks if isinstance(ranks, int) else _SEVERAL
            if file.prepared:
                continue
            if kind in ("open", "reopen") and operation.style != "read":
                own.setdefault(holder, 0)
                visible.setdefault(file, 0)
            elif kind in ("open", "reopen", "stat"):
                file.prepared = not (holder in own or file in settled or file in inherited)
            elif kind == "read":
                mine = own.get(holder, 0) if isinstance(ranks, int) else 0
                certain = max(settled.get(file, 0), inherited.get(file, 0), mine)
                file.prepared = _end(operation) > certain
            elif kind == "write":
                own[holder] = max(own.get(holder, 0), _end(operation))
            # A stream may keep what it wrote in its buffer until it closes.
            if kind == "close" or (kind == "write" and file.layer != "stdio"):
                visible[file] = max(visible.get(file, 0), own.get(holder, 0))
        _grow(settled, visible)
    return settled


def _end(transfer: Operation) -> int:
    """At least the end of a read, and at most that of a write."""
    values, reach = transfer.values, transfer.reach()
    skips = most(values.get("skip", 0)) > 0
    if transfer.kind == "write" and (
        ("wrap" in values and (skips or "stride" in values))  # It may never come near the bound.
        or (skips and most(transfer.runs[-1][0]) == 0)  # Empty calls do not lengthen a file.
    ):
        return 0
    return most((values["start"] + reach) * (reach > 0))
