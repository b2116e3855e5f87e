"""A Workload that makes the same HDF5 calls as a traced program, under other names."""

from collections.abc import Iterator
from itertools import product
from math import prod

from iotwin.fit.trace.actions import Action, Replay, Session, replay_of, without
from iotwin.fit.trace.contents import File, Node
from iotwin.fit.trace.merging import merged_steps, solo_steps
from iotwin.fit.trace.writing import Writer
from iotwin.recording.readers.hdf5.model import Form
from iotwin.recording.readers.hdf5.reader import Trace
from iotwin.support.errors import InputError
from iotwin.workload.model import FORMAT_VERSION, Workload
from iotwin.workload.validation import make_workload

_FILL_BYTES = 2**26


def fit_trace(trace: Trace) -> Workload:
    trace.require_every_event("a twin")
    replay = replay_of(trace)
    files = list(dict.fromkeys(session.file for session in replay.sessions))
    found = {file: file.settle_found_nodes() for file in files}
    _define_linked_objects(replay, found)
    writer = Writer(len(replay.by_rank))
    try:
        old = (file for file in files if not file.is_created)
        inputs = [action for file in old for action in _preparation(file, found[file])]
        prepare = writer.write(solo_steps(inputs))
        steps = writer.write(merged_steps(replay))
    except InputError as error:
        raise InputError(error.cause, place=trace.path, remedy=error.remedy) from None
    except OverflowError:
        raise InputError("has sizes beyond 64 bits", place=trace.path) from None
    return make_workload(
        {
            "iotwin": FORMAT_VERSION,
            "description": "The HDF5 calls of a traced program, with names replaced.",
            "notes": list(_notes(trace, replay, files)),
            "fit": [
                {"quantity": "datasets, selections and their order", "basis": "observed"},
                {
                    "quantity": "gaps",
                    "basis": "observed",
                    "note": "Time outside HDF5; similar gaps in a loop are averaged.",
                },
            ],
            "ranks": len(replay.by_rank),
            "prepare": prepare,
            "steps": steps,
            **writer.declarations(),
        },
        str(trace.path),
    )


def _define_linked_objects(replay: Replay, found: dict[File, list[Node]]) -> None:
    """An object reached through a link, or after a move, has no creation under that name. In a
    file that the trace creates, it is defined right after the file."""

    def is_defined_earlier(action: Action) -> bool:
        return action.verb == "define" and not (action.node and action.node.is_created)

    def with_definitions(actions: list[Action]) -> Iterator[Action]:
        for action in without(actions, is_defined_earlier):
            yield action
            if action.verb == "open" and action.session.creates:
                for node in found[action.session.file]:
                    yield action._replace(verb="define", gap=0, node=node)

    replay.by_rank = [list(with_definitions(actions)) for actions in replay.by_rank]


def _preparation(file: File, nodes: list[Node]) -> Iterator[Action]:
    """Makes a file that was there before the trace, with data in all that is read from it."""
    session = Session(file, is_parallel=False, has_collective_metadata=False, creates=True)
    yield Action("open", session, 0, 0)
    for node in nodes:
        yield Action("define", session, 0, 0, node)
        for form, origin, size in _fills(node) if node.is_read else ():
            yield Action("write", session, 0, 0, node, form=form, origin=origin, size=size)
    yield Action("close", session, 0, 0)


def _fills(node: Node) -> Iterator[tuple[Form, int, int]]:
    """Selections of bounded size that together cover a dataset, with origins and sizes."""
    if node.is_flat:
        for first in range(0, node.flat_bytes, _FILL_BYTES):
            origin = first * prod(node.shape) // node.flat_bytes
            yield Form(), origin, min(_FILL_BYTES, node.flat_bytes - first)
        return
    shape, size = node.shape, node.array.element_size
    piece: list[int] = []
    for extent in reversed(shape):
        piece.insert(0, max(1, min(extent, _FILL_BYTES // max(1, size * prod(piece)))))
    ones = (1,) * len(shape)
    for start in product(*map(range, [0] * len(shape), shape, piece)):
        counts = tuple(min(n, end - at) for n, end, at in zip(piece, shape, start, strict=True))
        origin = sum(at * prod(shape[axis + 1 :]) for axis, at in enumerate(start))
        yield Form("hyperslab", shape, counts, ones, ones), origin, prod(counts) * size


def _notes(trace: Trace, replay: Replay, files: list[File]) -> Iterator[str]:
    nodes = [node for file in files for node in file.nodes]
    if not trace.is_complete:
        yield "The trace is incomplete: calls after a process's last flush are missing."
    if flat := sum(node.is_flat for node in nodes):
        yield (
            f"Datasets with points, irregular selections or variable-length elements ({flat:,}) "
            "are rows of bytes here, with the same calls and sizes."
        )
    if filtered := sum(node.array.filters > 0 for node in nodes):
        yield f"Datasets with filters ({filtered:,}) are stored uncompressed here."
    if replay.left_out:
        calls = ", ".join(f"{count:,} {name}" for name, count in sorted(replay.left_out.items()))
        yield f"Calls that are not repeated: {calls}."
