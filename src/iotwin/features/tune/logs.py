"""For `advise`: a job's setting from its log, and logs as measurements of their striping."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from iotwin.features.tune.advice import Limits
from iotwin.features.tune.measurements import CACHED_SECONDS, Measurement, Series
from iotwin.page.blocks import Facts, Page, Section
from iotwin.page.words import listed
from iotwin.recording.finding import found_below
from iotwin.recording.model import Recording
from iotwin.recording.nodes import stay_of
from iotwin.recording.reading import find_recordings, map_recordings, read_recording, sees_bytes
from iotwin.recording.usage import DIRECTIONS, Direction
from iotwin.support.errors import InputError
from iotwin.support.units import counted, format_bytes

# A trait is the job's if this share of its bytes has it.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Transfer:
    """All of a job's reads, or its writes. `why` is the reason if it has no stripe count."""

    measurement: Measurement
    why: str
    is_progressive: bool


def holds_logs(path: Path) -> bool:
    return sees_bytes(path) or (path.is_dir() and bool(found_below(path, sees_bytes)))


def transfers_of(recording: Recording) -> list[Transfer]:
    if not recording.sees_bytes:
        raise InputError("does not show the calls that reach storage", place=recording.path)
    nodes = stay_of(recording).nodes or 0
    return [
        _transfer(recording, way, nodes) for way in DIRECTIONS if recording.driven[way].bytes.any()
    ]


def _transfer(recording: Recording, way: Direction, nodes: int) -> Transfer:
    top, job = recording.driven, recording.job
    moved, volume = top[way].bytes.astype(np.float64), float(top[way].bytes.sum())
    by_file = np.bincount(top.file, moved)
    layouts: Counter[tuple[str, int, int, int]] = Counter()
    for row in np.flatnonzero(by_file).tolist():
        file = recording.files[row]
        parts = len(file.layout.components) if file.layout else 0
        size = int(by_file[row])
        layouts[file.mount.path, parts, len(file.targets), file.stripe_size(size)] += size
    (mount, parts, stripes, stripe_size), share = layouts.most_common(1)[0]
    sharers = np.bincount(top.file, top.members * (moved > 0))
    layers = {str(layer): moved[top.layer == layer].sum() for layer in np.unique(top.layer)}
    collective = moved @ (top[way].collective.clip(min=0) / top[way].calls.clip(min=1))
    options = {
        "program": job.program,
        "file_system": mount,
        "api": max(layers, key=layers.__getitem__),
        "collective": str(collective > volume / 2).lower(),
        "file_per_process": str(job.ranks > 1 and by_file[sharers <= 1].sum() > volume / 2).lower(),
    }
    # A file's opens and closes are divided between its reads and its writes.
    data = top.read.seconds + top.write.seconds
    own = top[way].seconds / np.maximum(data, 1e-12) / recording.overlap
    seconds = float(recording.dealt_seconds.by_rank(own).max())
    reasons = {
        "lacks some of the job's files": recording.missed.names("files"),
        "records no Lustre striping": not stripes,
        "has a progressive layout, and so no single stripe count": parts > 1,
        "mixes stripe counts, stripe sizes or file systems": share < _NEARLY_ALL * volume,
        "has no usable times": not seconds,
    }
    why = next((reason for reason, holds in reasons.items() if holds), "")
    usage = recording.usage
    is_synced = way == "write" and usage.syncs[usage.layer != "stdio"].any()
    was_written = np.bincount(top.file, top.write.bytes) > 0
    is_read_back = way == "read" and by_file[was_written].sum() > volume / 2
    measurement = Measurement(
        str(recording.path),
        way,
        options | ({} if why else {"stripe_size": str(stripe_size)}),
        nodes,
        job.ranks,
        0 if why else stripes,
        volume,
        seconds,
        cached=bool(is_read_back or (seconds < CACHED_SECONDS and not is_synced)),
    )
    return Transfer(measurement, why, parts > 1)


def read_log_measurements(
    inputs: Sequence[Path], ranks_per_node: int | None
) -> tuple[list[Measurement], list[str]]:
    """With cautions that say what was taken, and why any log was not."""
    found: dict[str, Measurement] = {}
    unused: dict[str, list[Path]] = defaultdict(list)
    for path, transfers in map_recordings(transfers_of, find_recordings(inputs)):
        if isinstance(transfers, InputError):
            unused[transfers.cause].append(path)
        elif not (usable := [one.measurement for one in transfers if not one.why]):
            unused[f"it {transfers[-1].why}" if transfers else "it moves no data"].append(path)
        elif any(repr(replace(one, source="")) in found for one in usable):
            unused["it is a copy of another"].append(path)
        else:
            found |= {repr(replace(one, source="")): one for one in usable}
    if not found:
        why, paths = max(unused.items(), key=lambda item: len(item[1]))
        raise InputError(
            f"cannot serve as a measurement of striping: {why}",
            place=paths[0],
            remedy="No other log can either. To get advice for the job of a log, give --job LOG.",
        )
    measurements = [_on_nodes(one, ranks_per_node) for one in found.values()]
    cautions = [
        f"Measurements are taken from {counted(len({one.source for one in measurements}), 'log')}: "
        "the stripe count from its Lustre records, and the bandwidth from its bytes over its "
        "slowest rank's time. Jobs of one program may differ in more than their striping."
    ]
    if ranks_per_node and (assumed := {one.source for one in found.values() if not one.nodes}):
        cautions.append(
            f"For {counted(len(assumed), 'log')} without names of nodes, each node is taken to "
            f"have {counted(ranks_per_node, 'rank')}, like the job's."
        )
    cautions += [
        f"Left out: {counted(len(paths), 'log')}, such as {paths[0]}: {why}."
        for why, paths in unused.items()
    ]
    return measurements, cautions


def _on_nodes(one: Measurement, ranks_per_node: int | None) -> Measurement:
    if one.nodes:
        return one
    if ranks_per_node:
        return replace(one, nodes=-(-one.ranks // ranks_per_node))
    # Without nodes, a trend has no coordinate that tells one number of ranks from another.
    return replace(one, options={**one.options, "ranks": str(one.ranks)})


@dataclass(frozen=True)
class LoggedJob:
    """`facts` says where each part of `limits` is from."""

    path: Path
    limits: Limits
    options: Mapping[str, str]
    facts: dict[str, str]
    cautions: list[str]

    def on_page(self, page: Page) -> Page:
        if self.options["file_per_process"] == "true" and page.data["basis"] != "measurements":
            raise InputError(
                "shows a job whose ranks each have their own files, and the rule that needs no "
                "measurements is for one shared file",
                place=self.path,
                remedy="One stripe for each file is the usual choice for such a job. To check it, "
                "add measurements of several stripe counts, or run 'iotwin tune' on its twin.",
            )
        section = Section("The job", [Facts(list(self.facts.items()))])
        names = ("nodes", "ranks_per_node", "bytes", "collective")
        job = {name: getattr(self.limits, name) for name in names}
        sources = {name.lower().replace(" ", "_"): text for name, text in self.facts.items()}
        data = page.data | {"job": {"log": str(self.path), **job, "sources": sources}}
        cautions = [*page.cautions, *self.cautions]
        return replace(page, sections=[section, *page.sections], cautions=cautions, data=data)

    def narrowed(self, series: Sequence[Series]) -> tuple[list[Series], list[str]]:
        """The measurements that are most like the job, and a caution where none is."""
        kept, cautions = list(series), []
        for name in ("file_system", "program", "file_per_process", "collective"):
            wanted = self.options[name]
            stated = [one for one in kept if name in one.options and len(one.stripe_counts()) > 1]
            if alike := [one for one in stated if one.options[name].lower() == wanted.lower()]:
                kept = alike + [one for one in kept if name not in one.options]
            elif stated:
                cautions.append(
                    f"The job has {name}={wanted}, but no measurements that compare stripe counts "
                    "do. The advice may not carry over."
                )
        if others := [one.name for one in series if all(one is not own for own in kept)]:
            cautions.append(f"Runs less like the job are left out: {listed(others, 3, '; ')}.")
        return kept, cautions


def logged_job(path: Path, given: Limits, operation: str) -> LoggedJob:
    """What `given` leaves open, with 0 for its nodes, is taken from the log."""
    found = [
        one for one in transfers_of(read_recording(path)) if one.measurement.operation == operation
    ]
    if not found:
        raise InputError(
            f"shows no {operation} of a file",
            place=path,
            remedy="The advice is for writes, unless you give --where operation=read.",
        )
    logged, why = found[0].measurement, found[0].why
    density = given.ranks_per_node
    nodes = given.nodes or logged.nodes or (density and -(-logged.ranks // density))
    if not nodes:
        raise InputError(
            f"records {counted(logged.ranks, 'rank')}, but not on how many nodes they ran",
            place=path,
            remedy="Give --nodes or --ranks-per-node.",
        )
    if nodes > logged.ranks and not density:
        raise InputError(
            f"is more than the log's {counted(logged.ranks, 'rank')}",
            place="--nodes",
            remedy="For a larger job, give --ranks-per-node and --size as well.",
        )
    limits = replace(
        given,
        nodes=nodes,
        ranks_per_node=density or -(-logged.ranks // nodes),
        bytes=given.bytes or round(logged.bytes),
        default_stripes=logged.stripe_count or given.default_stripes,
        collective=given.collective or logged.options["collective"] == "true",
    )
    ranks, log = f"from the log's {counted(logged.ranks, 'rank')}", "from the log"
    named = "from the hosts that the log names" if logged.nodes else f"{ranks} and --ranks-per-node"
    has_own_files = logged.options["file_per_process"] == "true"
    facts = {
        "Nodes": f"{nodes:,}, {'as given' if given.nodes else named}",
        "Ranks per node": f"{limits.ranks_per_node:,}, {'as given' if density else ranks}",
        "Size": f"{format_bytes(limits.bytes or 0)}, {'as given' if given.bytes else log}",
        "Calls": f"{'collective' if limits.collective else 'independent'}, "
        + ("as given" if given.collective else log),
        "Files": f"{'each of one rank' if has_own_files else 'shared by ranks'}, {log}",
        "Stripes now": f"unknown, as the log {why}" if why else f"{logged.stripe_count}, {log}",
    }
    cautions = []
    if found[0].is_progressive:
        cautions.append(
            "The job's files have a progressive layout, which widens as they grow. A fixed count "
            "would replace it, so measure both with 'iotwin tune' first."
        )
    elif why:
        cautions.append(
            f"The log {why}. The advice applies only if the job's storage can be striped; --dir "
            "reads the layout that it has now."
        )
    return LoggedJob(path, limits, logged.options, facts, cautions)
