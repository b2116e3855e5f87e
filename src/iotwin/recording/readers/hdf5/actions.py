"""From a trace's events to what each rank did, in its own order."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from iotwin.recording.calls import NONE, Verb
from iotwin.recording.readers.hdf5.contents import File, Node
from iotwin.recording.readers.hdf5.model import Array, Flag, Form
from iotwin.recording.readers.hdf5.reader import Trace
from iotwin.recording.readers.hdf5.scatter import Scatter
from iotwin.support.errors import InputError

MAX_ACTIONS = 2_000_000

_REPEATED = (
    *("file_create", "file_open", "file_reopen", "file_close", "file_flush", "group_create"),
    *("dataset_create", "dataset_read", "dataset_write", "dataset_set_extent", "attribute_create"),
)
# They make no action of their own, but a dataset's last close empties its buffers.
_HANDLING = ("dataset_open", "dataset_close")
# Calls that move data or change a file, and that a Workload cannot express.
_LEFT_OUT = (
    *("attribute_read", "dataset_chunk_read", "dataset_chunk_write", "datatype_commit"),
    *("link_create", "link_copy", "link_move", "link_delete", "object_copy", "file_delete"),
)


@dataclass(eq=False)
class Session:
    """A file from its open to its close, by one rank or by several together."""

    file: File
    is_parallel: bool
    has_collective_metadata: bool
    creates: bool
    ranks: set[int] = field(default_factory=set)
    writes: bool = False
    # The datasets that were closed, and those of them that were since the latest access.
    released: set[Node] = field(default_factory=set)
    just_released: list[Node] = field(default_factory=list)
    # By rank, its collective accesses so far; and by ordinal, points that some rank gave in one.
    collectives: Counter[int] = field(default_factory=Counter)
    scatters: dict[int, Scatter] = field(default_factory=dict)


# A session, an object's name, an attribute's name, and how often that has been created.
_Making = tuple[Session, str, str, int]


class Action(NamedTuple):
    """`outside` is the rank's time outside HDF5 until `start`. Both are in nanoseconds."""

    verb: Verb
    session: Session
    start: int
    outside: int
    node: Node | None = None
    is_collective: bool = False
    form: Form = Form()
    origin: int = 0
    size: int = 0
    scatter: Scatter = Scatter()
    releases: bool = False
    # Among the rank's collective accesses in the session, from 1.
    ordinal: int = 0


@dataclass
class Replay:
    by_rank: list[list[Action]]
    files: list[File]
    left_out: Counter[str]


def _events_to_repeat(trace: Trace, left_out: Counter[str]) -> pl.DataFrame:
    """Each with `busy`: its process's time in HDF5 and in the tracer before it."""
    failed = (pl.col("flags") & int(Flag.FAILED)) != 0
    own = (pl.col("duration") - pl.col("nested")).clip(0)
    before = pl.Series([0] * len(trace.processes))
    parts, actions = [], 0
    for batch in trace.batches():
        spent = (own + pl.col("overhead")).cum_sum().over("process")
        batch = batch.with_columns(spent=spent + before.gather(batch["process"]))
        ends = batch.group_by("process").agg(pl.col("spent").last())
        before.scatter(ends["process"], ends["spent"])
        done = batch.filter(~failed).with_columns(
            pl.col("operation").cast(pl.String), busy=pl.col("spent") - pl.col("overhead") - own
        )
        left_out.update(dict(done["operation"].value_counts().iter_rows()))
        parts.append(done.filter(pl.col("operation").is_in(_REPEATED + _HANDLING)))
        actions += int(done["operation"].is_in(_REPEATED).sum())
        if actions > MAX_ACTIONS or sum(map(len, parts)) > (1 + len(_HANDLING)) * MAX_ACTIONS:
            raise InputError(
                f"has over {MAX_ACTIONS:,} calls to repeat",
                place=trace.path,
                remedy="Trace fewer steps or ranks.",
            )
    for operation in set(left_out) - set(_LEFT_OUT):
        del left_out[operation]
    if not actions:
        raise InputError("shows no file being opened", place=trace.path)
    return pl.concat(parts).sort("start", maintain_order=True)


def _ranks_of(trace: Trace, events: pl.DataFrame) -> dict[int, int]:
    """The twin's rank for each process. One that has none, or whose rank is taken, as by the
    parent that forked it, gets the first rank that is idle."""
    spans = events.group_by("process").agg(first=pl.col("start").min(), last=pl.col("start").max())
    launched = max((p.rank + 1 for p in trace.processes if p.rank is not None), default=0)
    idle_from: dict[int, int] = {}
    ranks = {}
    for process, first, last in spans.sort("first").iter_rows():
        own = trace.processes[process].rank
        spare = range(launched, launched + len(idle_from) + 1)
        choices = spare if own is None else (own, *spare)
        rank = next(choice for choice in choices if idle_from.get(choice, first) <= first)
        ranks[process], idle_from[rank] = rank, last
    return ranks


class _Builder:
    """Follows the events of all processes in the order of time."""

    def __init__(self, trace: Trace, ranks: int) -> None:
        self.trace = trace
        # None stands for a close after which the file turned out to be still in use.
        self.by_rank: list[list[Action | None]] = [[] for _ in range(ranks)]
        self.outside = [0] * ranks
        self.files: list[File] = []
        self._files: dict[str, File] = {}
        self._parallel: dict[tuple[str, int], Session] = {}
        self._parallel_opens: Counter[tuple[str, int]] = Counter()
        self._open: dict[int, dict[str, Session]] = defaultdict(dict)
        self._sessions_on: dict[str, set[Session]] = defaultdict(set)
        self._closed: dict[tuple[int, str], tuple[Session, int]] = {}
        self._handles: Counter[tuple[int, str]] = Counter()
        self._made: dict[_Making, Node] = {}
        self._makings: Counter[tuple[Session, int, str, str]] = Counter()
        # By rank and object: a dataset's handles, and the position of its latest access.
        self._dataset_handles: Counter[tuple[int, int]] = Counter()
        self._latest: dict[tuple[int, int], int] = {}
        self.read_objects: dict[Node, int] = {}
        self._nodes: dict[tuple[Session, int, str], Node] = {}

    def _session(self, rank: int, path: str, flags: int, creates: bool) -> Session:
        is_parallel = bool(flags & Flag.PARALLEL)
        self._parallel_opens[path, rank] += is_parallel
        key = path, self._parallel_opens[path, rank]
        if is_parallel and key in self._parallel:
            return self._parallel[key]
        if creates or path not in self._files:
            self._files[path] = File(path, len(self.files), creates)
            self.files.append(self._files[path])
        collective = bool(flags & Flag.COLLECTIVE_METADATA)
        session = Session(self._files[path], is_parallel, collective, creates, writes=creates)
        if is_parallel:
            self._parallel[key] = session
        return session

    def open(self, rank: int, path: str, flags: int, creates: bool, start: int) -> Session | None:
        """The session, if this open begins the rank's part in it."""
        self._handles[rank, path] += 1
        if self._handles[rank, path] > 1 and not creates:
            return None
        self._handles[rank, path] = 1
        self.close(rank, path, start)
        session = self._open[rank][path] = self._session(rank, path, flags, creates)
        session.ranks.add(rank)
        self._sessions_on[path].add(session)
        return session

    def close(self, rank: int, path: str, start: int) -> None:
        if session := self._open[rank].pop(path, None):
            self._sessions_on[path].discard(session)
            self._closed[rank, path] = session, len(self.by_rank[rank])
            self.by_rank[rank].append(Action("close", session, start, self.outside[rank]))

    def close_all(self, rank: int, start: int) -> None:
        for path in list(self._open[rank]):
            self._handles[rank, path] = 0
            self.close(rank, path, start)

    def _session_in_use(self, rank: int, path: str, start: int) -> Session:
        """A dataset may outlive its file's handle, and a forked child uses its parent's files."""
        if path not in self._open[rank]:
            if closed := self._closed.pop((rank, path), None):
                self._open[rank][path], position = closed
                self.by_rank[rank][position] = None
            elif session := self.open(rank, path, 0, False, start):
                self.by_rank[rank].append(Action("open", session, start, self.outside[rank]))
        return self._open[rank][path]

    def _once(self, session: Session, rank: int, name: str, attribute: str) -> _Making:
        """A key that is the same on all ranks for one collective creation."""
        self._makings[session, rank, name, attribute] += 1
        return session, name, attribute, self._makings[session, rank, name, attribute]

    def _node(self, session: Session, rank: int, name: str, letter: str, array: Array) -> Node:
        key = session, rank, name
        if key not in self._nodes or letter not in ("", self._nodes[key].letters[-1:]):
            self._nodes[key] = session.file.node(name, letter)
        node = self._nodes[key]
        if array.element_size and not node.array.element_size:
            node.describe(array)
        return node

    def action(self, rank: int, event: dict[str, int], operation: str) -> Action | None:
        found = self.trace.objects[event["object"]]
        start, array = event["start"], self.trace.arrays[event["array"]]
        outside = self.outside[rank]
        if operation in ("dataset_create", "dataset_open"):
            self._dataset_handles[rank, event["object"]] += 1
        if operation == "dataset_close":
            self._close_dataset(rank, event)
        if operation in _HANDLING:
            return None
        if operation in ("file_create", "file_open", "file_reopen"):
            session = self.open(rank, found.file, event["flags"], operation == "file_create", start)
            return Action("open", session, start, outside) if session else None
        if operation == "file_close":
            self._handles[rank, found.file] = max(0, self._handles[rank, found.file] - 1)
            if not self._handles[rank, found.file]:
                self.close(rank, found.file, start)
            return None
        session = self._session_in_use(rank, found.file, start)
        if operation == "file_flush":
            return Action("sync", session, start, outside)
        if operation.endswith("_create"):
            return self._creation(Action("define", session, start, outside), rank, event)

        node = self._node(session, rank, found.name, "d", array)
        form = self.trace.forms[event["form"]]
        if operation == "dataset_set_extent":
            session.writes = True
            node.extend(form.counts)
            # Nothing orders the twin's ranks while each has the file open on its own.
            node.is_fixed |= len(self._sessions_on[found.file]) > 1
            return Action("extend", session, start, outside, node, form=form)
        is_write = operation == "dataset_write"
        session.writes |= is_write
        origin, size = event["origin"] % 2**64, event["bytes"]
        form, origin, scatter = node.note_access(form, origin, size, is_write=is_write)
        self._latest[rank, event["object"]] = len(self.by_rank[rank])
        if not is_write:
            self.read_objects[node] = event["object"]
        node.needs_release |= node in session.released
        while session.just_released:
            closed = session.just_released.pop()
            closed.needs_release |= closed.written_bytes > 0
        is_collective = session.is_parallel and bool(event["flags"] & Flag.COLLECTIVE_ASKED)
        verb: Verb = "write" if is_write else "read"
        session.collectives[rank] += is_collective
        ordinal = session.collectives[rank] * is_collective
        if is_collective and scatter.points != NONE:
            session.scatters[ordinal] = scatter
        selection = form, origin, size, scatter
        return Action(
            verb, session, start, outside, node, is_collective, *selection, False, ordinal
        )

    def _close_dataset(self, rank: int, event: dict[str, int]) -> None:
        key = rank, event["object"]
        if (handles := self._dataset_handles.pop(key, 0)) > 1:
            self._dataset_handles[key] = handles - 1
            return
        at = self._latest.pop(key, None)
        if at is None or not (access := self.by_rank[rank][at]) or not access.node:
            return
        if event["origin"] > 0:
            access.node.note_size(event["origin"] - 1)
        if not access.session.is_parallel:
            self.by_rank[rank][at] = access._replace(releases=True)
            access.session.released.add(access.node)
            access.session.just_released.append(access.node)

    def _creation(self, action: Action, rank: int, event: dict[str, int]) -> Action:
        found, array = self.trace.objects[event["object"]], self.trace.arrays[event["array"]]
        session = action.session
        session.writes = True
        key = self._once(session, rank, found.name, found.attribute)
        if found.kind == "attribute":
            owner = self._node(session, rank, found.name, "", Array())
            if key not in self._made:
                self._made[key] = owner.attribute(array)
            return action._replace(node=self._made[key])
        if key not in self._made:
            self._made[key] = session.file.node(found.name, found.kind[0], is_creation=True)
        self._nodes[session, rank, found.name] = self._made[key]
        return action._replace(node=self._node(session, rank, found.name, "", array))


def replay_of(trace: Trace) -> Replay:
    left_out: Counter[str] = Counter()
    events = _events_to_repeat(trace, left_out)
    ranks = _ranks_of(trace, events)
    sizes = [process.ranks or 0 for process in trace.processes if process.rank is not None]
    builder = _Builder(trace, max(max(ranks.values()) + 1, *sizes, 1))
    # Time outside HDF5 is what has passed, less what was spent inside.
    outside: dict[int, int] = {}
    running: dict[int, int] = {}
    for event in events.iter_rows(named=True):
        process, rank = event["process"], ranks[event["process"]]
        if running.setdefault(rank, process) != process:
            builder.close_all(rank, event["start"])
            running[rank] = process
        now = event["start"] - event["busy"]
        builder.outside[rank] += now - outside.get(process, now)
        outside[process] = now
        if action := builder.action(rank, event, event["operation"]):
            builder.by_rank[rank].append(action)
    for rank in running:
        builder.close_all(rank, events["start"][-1])
    for node, number in builder.read_objects.items():
        if sizes_of_chunks := trace.chunk_sizes.get(number):
            node.note_chunk_sizes(sizes_of_chunks)
    return Replay([list(filter(None, own)) for own in builder.by_rank], builder.files, left_out)
