"""Whether ranks read what their own node wrote."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from iotwin.plan import program as nodes
from iotwin.plan.file_steps import layout_of
from iotwin.plan.plan import Plan
from iotwin.plan.scope import render
from iotwin.plan.spans import measure
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, evaluate, ints, mix
from iotwin.plan.walk import watch
from iotwin.support.units import INT64_MAX
from iotwin.workload.backends import can

# Of the reads of one file or dataset by one node, so many are followed to their writers.
_SAMPLES = 32
_PLACE = ("file", "node")
# An axis of an access: it covers `block` of every `stride` places from `start` up to `end`.
_Axis = tuple[Ints, Ints, Ints, Ints]


def own_node_reads(plan: Plan, node_of: Sequence[int]) -> list[str]:
    """The families in which some node may read what it wrote itself.

    An access whose place is known only at run time is taken to cover its whole file, and the
    files that are renamed or linked to be one.
    """
    accesses = _Accesses(plan, np.array(node_of, np.int64))
    samples: dict[int, pl.DataFrame] = {}
    found: set[str] = set()

    def sample(node: nodes.FileNode, lanes: Lanes, _: object) -> None:
        if not isinstance(node, nodes.Transfer | nodes.Slab) or node.writing:
            return
        reads, axes = accesses.of(node, lanes)
        reads = reads.with_columns(family=pl.lit(node.family.name))
        reads = pl.concat([samples.get(axes, reads.clear()), reads]).unique()
        order = pl.struct(pl.all()).hash().rank("ordinal").over(_PLACE)
        samples[axes] = reads.filter(order <= _SAMPLES)

    def match(node: nodes.FileNode, lanes: Lanes, _: object) -> None:
        if not isinstance(node, nodes.Transfer | nodes.Slab) or not node.writing:
            return
        writes, axes = accesses.of(node, lanes)
        if axes in samples:
            pairs = samples[axes].lazy().join(writes.lazy(), on=_PLACE, suffix="w")
            meeting = pairs.filter(_meets(axis) for axis in range(axes))
            found.update(meeting.select("family").unique().collect()["family"])

    for observer in (sample, match):
        watch(plan.program, plan.files, (nodes.Transfer, nodes.Slab), observer)
    return sorted(found)


def _meets(axis: int) -> pl.Expr:
    """Whether a read and a write share a place along one axis."""
    names = [f"{name}{axis}" for name in ("start", "end", "stride", "block")]
    start, end, stride, block = map(pl.col, names)
    other_start, other_end, other_stride, other_block = (pl.col(f"{name}w") for name in names)
    # Only a common stride, or a side that is one piece, can keep them apart within their bounds.
    period = pl.max_horizontal(stride, other_stride)
    width = pl.when(stride == period).then(block).otherwise(end - start)
    other_width = (
        pl.when(other_stride == period).then(other_block).otherwise(other_end - other_start)
    )
    ahead = (other_start - start) % period
    return (
        (start < other_end)
        & (other_start < end)
        & ((ahead < width) | (period - ahead < other_width))
    )


class _Accesses:
    def __init__(self, plan: Plan, node_of: Ints) -> None:
        self.node_of = node_of
        self.moved = plan.moved_spaces
        # Offsets say nothing about the elements of a file that is also opened as arrays.
        self.mixed = {
            files.family.space
            for files in plan.files
            if len({can(family.api, "arrays") for family in files.families}) > 1
        }

    def of(self, node: nodes.Transfer | nodes.Slab, lanes: Lanes) -> tuple[pl.DataFrame, int]:
        """A row for each lane, and the number of its axes."""
        space = node.family.space
        file = ints(0) if space in self.moved else mix(mix(evaluate(node.index, lanes)) + space)
        axes: list[_Axis] = [(ints(0), ints(INT64_MAX), ints(1), ints(1))]
        if space in self.moved or space in self.mixed:
            pass
        elif isinstance(node, nodes.Slab):
            datasets = pl.Series(render(node.name, lanes)).str.strip_chars("/")
            file = mix(file ^ datasets.hash().reinterpret(signed=True).to_numpy())
            axes = _slab_axes(node, lanes) or axes
        elif node.start is not None and node.loops is None and node.rest_in is None:
            axes = [_byte_axis(node, lanes)]
        columns = {"file": file, "node": self.node_of[lanes.values[RANK_SLOT]]}
        for number, axis in enumerate(axes):
            names = (f"{name}{number}" for name in ("start", "end", "stride", "block"))
            columns |= dict(zip(names, axis, strict=True))
        rows = pl.DataFrame({name: lanes.spread(values) for name, values in columns.items()})
        return rows.filter(pl.col(f"end{n}") > pl.col(f"start{n}") for n in range(len(axes))), len(
            axes
        )


def _byte_axis(node: nodes.Transfer, lanes: Lanes) -> _Axis:
    given, runs = layout_of(node, lanes)
    start = given["start"]
    end = start + measure(runs, given, node.order == "mixed").end
    if "stride" not in given or "wrap" in given:
        return start, end, ints(1), ints(1)
    largest = np.max(np.broadcast_arrays(*(size for size, _ in runs)), axis=0)
    return start, end, np.maximum(given["stride"], 1), given.get("block", largest)


def _slab_axes(node: nodes.Slab, lanes: Lanes) -> list[_Axis]:
    axes = []
    for terms in zip(node.start, node.count, node.stride, node.block, strict=True):
        start, count, stride, block = (evaluate(term, lanes) for term in terms)
        axes.append((start, start + ((count - 1) * stride + block) * (count > 0), stride, block))
    return axes
