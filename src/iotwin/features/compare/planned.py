"""Profiles of Workloads and of their runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from iotwin.features.compare.profile import LayerProfile, Profile, RankBytes, Spans, View
from iotwin.features.compare.storage import NAME_CALLS, VOLUMES, Lowest
from iotwin.plan import program as nodes
from iotwin.plan.collectives import WEIGHT
from iotwin.plan.ledger import Where
from iotwin.plan.plan import Plan
from iotwin.plan.terms import Ints, Lanes, total
from iotwin.plan.walk import watch
from iotwin.recording.usage import DIRECTIONS
from iotwin.workload.backends import APIS
from iotwin.workload.totals import LayerTotals, Totals

if TYPE_CHECKING:
    from iotwin.running.results.stored import Results


def workload_profile(name: str, plan: Plan) -> Profile:
    """`plan` must have been lowered with `sharing`."""
    cautions = [f"The totals of {name} are estimates: {why}." for why in plan.uncertain]
    views = _views(plan.totals, plan.ranks_per_file, plan.bytes_by_rank)
    lowest = replace(_lowest(plan.totals, plan), is_partial=bool(plan.uncertain))
    lacks = plan.workload.lacks
    return Profile(name, "workload", plan.ranks, views, [lowest], cautions=cautions, lacks=lacks)


def results_profile(name: str, results: "Results", plan: Plan | None) -> Profile:
    """What a complete run counted. Its records do not say which layer a rank's bytes took, nor
    who opened which file; its Plan does, and is believed where the run bears it out."""
    import polars as pl

    from iotwin.running.results.bandwidth import IN_CALLS

    manifest, rows = results.manifest, results.rows
    totals = manifest.repeats[0].totals
    first = rows.filter(pl.col("repeat") == 0)
    counted = np.zeros(manifest.ranks, np.int64)
    moved = first["bytes_read"] + first["bytes_written"]
    np.add.at(counted, first["rank"].to_numpy(), moved.to_numpy())

    moving = [layer for layer, one in totals.items() if one.bytes_read + one.bytes_written]
    by_rank = {moving[0]: counted} if len(moving) == 1 else {}
    sharing: Mapping[str, Ints] = {}
    if plan is not None and np.all(sum(plan.bytes_by_rank.values()) == counted):
        by_rank = plan.bytes_by_rank
        sharing = {
            layer: ranks
            for layer, ranks in plan.ranks_per_file.items()
            if totals.get(layer, LayerTotals()).opens == plan.totals[layer].opens
        }

    in_calls = IN_CALLS.sum()
    slowest = rows.group_by("repeat", "rank").agg(seconds=in_calls).group_by("repeat").max()
    cautions = []
    if any(repeat.totals != totals for repeat in manifest.repeats):
        cautions.append(f"The repeats of {name} moved different amounts; the first is compared.")
    if manifest.null:
        cautions.append(f"{name} used the null back end, which counts calls but moves no data.")
    if manifest.time_scale != 1:
        cautions.append(f"The compute time of {name} was scaled by {manifest.time_scale:g}.")

    def spans() -> Iterator[Spans]:
        rank, begin, end = (first[name].to_numpy() for name in ("rank", "start", "end"))
        for way, column in zip(DIRECTIONS, VOLUMES, strict=True):
            yield Spans(way, rank, np.ones_like(rank), begin, end, first[column].to_numpy())

    return Profile(
        name,
        "results",
        manifest.ranks,
        _views(totals, sharing, by_rank),
        [replace(_lowest(totals, plan if sharing else None), is_partial=manifest.null)],
        run_seconds=fmean(repeat.seconds for repeat in manifest.repeats),
        io_seconds=fmean(slowest["seconds"]) if len(slowest) else 0.0,
        cautions=cautions,
        lacks=results.workload.lacks,
        spans=spans,
    )


def _lowest(totals: Totals, plan: Plan | None) -> Lowest:
    """Only a Plan tells the calls on names apart."""
    names = dict.fromkeys(NAME_CALLS.values(), 0) if plan else {}

    def count(node: nodes.FileNode, lanes: Lanes, _: Where) -> None:
        call = node.call if isinstance(node, nodes.Meta) else "truncate"
        if call in NAME_CALLS:
            names[NAME_CALLS[call]] += total(lanes.spread(lanes.values[WEIGHT]))

    if plan:
        watch(plan.program, plan.files, (nodes.Meta, nodes.Truncate), count)
    if plan and plan.spaces_of("mkdirs"):
        # How many calls it takes to make a directory's parents depends on who comes first.
        del names["mkdirs"], names["stats"]
    above = {layer: calls for layer, calls in totals.items() if layer != "posix"}
    return Lowest(totals.get("posix", LayerTotals()), names, above)


def _views(totals: Totals, sharing: Mapping[str, Ints], by_rank: Mapping[str, Ints]) -> list[View]:
    def layer_profile(layer: str, counts: LayerTotals | None) -> LayerProfile:
        if counts is None:
            return LayerProfile.idle(layer)
        moved = by_rank.get(layer) if counts.bytes_read + counts.bytes_written else np.zeros(0)
        rank_bytes = None if moved is None else RankBytes.of(moved)
        return LayerProfile.of(layer, counts, sharing.get(layer), rank_bytes)

    views = [View({layer: layer_profile(layer, totals.get(layer)) for layer in APIS})]
    padded = {
        layer: layer_profile(layer, _with_padding(counts))
        for layer, counts in totals.items()
        # The padding is one count, so its direction is known only if one is collective.
        if counts.padding and not (counts.collective_reads and counts.collective_writes)
    }
    if padded:
        note = "the empty calls that pad its collectives are counted, as Darshan counts them."
        views.append(View({**views[0].layers, **padded}, note))
    return views


def _with_padding(counts: LayerTotals) -> LayerTotals:
    way = "write" if counts.collective_writes else "read"
    smallest, *rest = getattr(counts, f"{way}_histogram")
    padded = replace(counts)
    setattr(padded, f"{way}_histogram", [smallest + counts.padding, *rest])
    for name in (f"{way}s", f"collective_{way}s"):
        setattr(padded, name, getattr(counts, name) + counts.padding)
    return padded
