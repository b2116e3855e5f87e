"""A trace's table of calls."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from iotwin.recording.calls import NONE, ArrayObject, Calls, Collector, Flag, Selection
from iotwin.recording.files import Files
from iotwin.recording.readers.hdf5.actions import Action, Replay, Session, replay_of
from iotwin.recording.readers.hdf5.compression import has_stand_in
from iotwin.recording.readers.hdf5.contents import File, Node, element_of, settle_compression
from iotwin.recording.readers.hdf5.reader import Trace
from iotwin.recording.readers.hdf5.scatter import Scatter
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted

_GROUNDS = [Fitted(quantity="datasets, selections and their order", basis="observed")]
# Each sentence takes the number of datasets to which it applies.
_LACKS_OF_DATASETS: list[tuple[str, str, Callable[[Node], object]]] = [
    (
        "selections",
        "Datasets with variable-length elements, or with points or irregular selections of a type "
        "that Workloads lack ({}), are rows of bytes here, with the same calls and sizes.",
        lambda node: node.is_flat,
    ),
    (
        "selections",
        "In some datasets ({}), the trace has only the box around a selection, over which the "
        "twin spreads as many elements.",
        lambda node: node.has_guessed_selections and not node.is_flat,
    ),
    (
        "filters",
        "Datasets with filters ({}) are stored uncompressed here, since the trace does not tell "
        "their stored size.",
        lambda node: node.array.filters and not node.measure and node.moved_bytes,
    ),
    (
        "filters",
        "In some datasets ({}), deflate stands in for another filter. The stored size is the "
        "program's, but the time to compress is not.",
        lambda node: node.array.storage and has_stand_in(node.array.storage),
    ),
    (
        "left_out",
        "A trace of format 1 lacks the filters, fill values, allocation and limits of datasets "
        "({}). The twin allocates each whole at its final shape, and fills none; trace again.",
        lambda node: node.array.element_size and not node.array.storage,
    ),
    (
        "left_out",
        "Some datasets that grew ({}) have their final shape from the start.",
        lambda node: node.array.storage and node.was_extended and not node.may_grow,
    ),
]


def read_calls(trace: Trace, files: Files, origin: int, seconds: float) -> Calls:
    """The job begins at `origin` and lasts `seconds`. A row's span takes in all time in HDF5 and
    in the tracer until its rank's next row, so that what is not repeated is not compute either."""
    trace.require_every_event("a twin")
    replay = replay_of(trace)
    found = {file: file.settle_found_nodes() for file in replay.files}
    nodes = [node for file in replay.files for node in file.nodes]
    settle_compression(nodes)
    caches = {node.array.storage.cache for node in nodes if node.chunk_use and node.array.storage}
    row_of = {name: row for row, name in enumerate(files.names)}
    collector = Collector()
    objects: list[ArrayObject] = []
    selections: dict[Selection, int] = {}

    @cache
    def number_of(node: Node, file: File) -> int:
        objects.append(node.definition(NONE if file.is_created else row_of[file.path]))
        return len(objects) - 1

    @cache
    def team_of(session: Session) -> int:
        # A job of one rank opens every file as a whole.
        is_joint = session.is_parallel or len(replay.by_rank) == 1
        return collector.team(np.array(sorted(session.ranks))) if is_joint else NONE

    def add(rank: int, action: Action, begin: float, end: float) -> None:
        verb, session, node = action.verb, action.session, action.node
        columns: dict[str, float] = {"object": number_of(node, session.file)} if node else {}
        is_collective, mode = session.is_parallel, "library" * (verb == "sync")
        if verb == "open":
            mode = "write" if session.creates else "update" if session.writes else "read"
        elif node and verb == "extend":
            shape = Selection(action.form.counts + element_of(node.array)[1])
            columns["selection"] = selections.setdefault(shape, len(selections))
        elif node and verb != "define":
            is_collective, scatter = action.is_collective, action.scatter
            if shared := session.scatters.get(action.ordinal):
                # Ranks share a collective call's step, so all give points, and in the same way.
                scatter = Scatter(action.size // node.array.element_size, shared.is_shuffled)
            columns["start"], selection = node.selection(
                action.form, action.origin, action.size, scatter, is_collective=is_collective
            )
            if action.releases and node.needs_release:
                selection = selection._replace(releases=True)
            columns["selection"] = selections.setdefault(selection, len(selections))
        flags = Flag.IN_ORDER | Flag.COLLECTIVE * is_collective
        flags |= Flag.COLLECTIVE_METADATA * session.is_parallel * session.has_collective_metadata
        collector.add(
            *("hdf5", verb, rank, [(action.size, 1)], mode),
            begin=begin,
            turn=begin,
            end=end,
            busy=end - begin,
            file=row_of[session.file.path],
            life=session.file.life,
            basis=1,
            team=team_of(session),
            flags=flags,
            **columns,
        )

    for file, own in found.items():
        for node in own:
            number_of(node, file)
    for rank, actions in enumerate(replay.by_rank):
        if not actions:
            continue
        # Before its first call, a process may not have been started.
        kept = [actions[0]._replace(verb="wait", start=origin), *_repeated(actions, found)]
        last = kept[-1]._replace(start=max(kept[-1].start, origin + round(seconds * 1e9)))
        for action, following in pairwise([*kept, last]):
            end = max(following.start - (following.outside - action.outside), action.start)
            add(rank, action, (action.start - origin) / 1e9, (end - origin) / 1e9)
    return Calls(
        rows=collector.rows(),
        ranks=len(replay.by_rank),
        teams=collector.teams,
        objects=objects,
        selections=list(selections),
        chunk_cache=max((cache for cache in caches if cache[1]), default=()),
        description="The HDF5 calls of a traced program, with names replaced.",
        grounds=_GROUNDS,
        lacks=list(_lacks(trace, replay, nodes)),
    )


def _repeated(actions: list[Action], found: dict[File, list[Node]]) -> Iterator[Action]:
    """An object reached through a link, or after a move, has no creation under that name. In a
    file that the trace creates, it is defined right after the file."""
    for action in actions:
        verb, session, node = action.verb, action.session, action.node
        is_idle = verb == "sync" and not session.writes
        is_idle |= verb == "extend" and not (node and node.may_grow)
        if not is_idle and not (verb == "define" and node and not node.is_created):
            yield action
        if verb == "open" and session.creates:
            yield from (action._replace(verb="define", node=one) for one in found[session.file])


def _lacks(trace: Trace, replay: Replay, nodes: list[Node]) -> Iterator[Lack]:
    yield Lack(
        kind="layers",
        sentence="A trace holds only HDF5 calls: neither what the library made of them, nor any "
        "other I/O of the job, whose time counts as compute.",
    )
    if not trace.is_complete:
        sentence = "The trace is incomplete: calls after a process's last flush are missing."
        yield Lack(kind="partial", sentence=sentence)
    for kind, sentence, applies in _LACKS_OF_DATASETS:
        if datasets := [node for node in nodes if node.letters.endswith("d") and applies(node)]:
            moved = sum(node.moved_bytes for node in datasets)
            yield Lack(kind=kind, sentence=sentence.format(f"{len(datasets):,}"), bytes=moved)
    if replay.left_out:
        calls = ", ".join(f"{count:,} {name}" for name, count in sorted(replay.left_out.items()))
        sentence = f"Calls that are not repeated: {calls}."
        yield Lack(kind="left_out", sentence=sentence, requests=sum(replay.left_out.values()))
