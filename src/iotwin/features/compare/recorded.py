"""Profiles of Recordings, at the layer that a twin drives."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iotwin.features.compare.profile import COUNTS, Bounds, LayerProfile, Profile, RankBytes, View
from iotwin.features.compare.storage import NAME_CALLS, VOLUMES, Lowest
from iotwin.features.compare.timelines import recorded_spans
from iotwin.fit.jobs import script_seats
from iotwin.recording.calls import VERBS
from iotwin.recording.model import BYTE_LAYERS, Recording
from iotwin.recording.usage import DIRECTIONS, UNKNOWN, Mask, Usage
from iotwin.support.units import counted
from iotwin.workload.backends import APIS
from iotwin.workload.totals import LayerTotals

# Open MPI's session files, lock tests and shared file pointers, and ROMIO's shared file pointers.
_MPI_FILE = re.compile(
    r"/ompi\.[^/]*/|/openmpi-sessions-|/(?:prte|pmix)[._][^/]*/|_cid-[-\d]+\.sm$"
    r"|\.locktest\.\d+$|-\d+-\d+\.lock$|\.shfp\.[\d.]+$"
)
_RUN_DIRECTORY = "/iotwin-run-"
# PnetCDF reads a header in pieces of this size, and few are longer.
_HEADER_BYTES = 2**18


class _Part(NamedTuple):
    """One layer of one Recording: its rows, the id of each row's file, and the job's ranks."""

    usage: Usage
    ids: NDArray[np.uint64]
    ranks: int
    # The first rank that plays it, if it is a command of a script.
    seat: int | None


def recorded_profile(
    name: str,
    recordings: Sequence[Recording],
    *,
    from_hdf5: bool = False,
    beside: Container[str] = (),
) -> Profile:
    """Several Recordings are the processes of one job. With `from_hdf5`, a file that HDF5 wrote
    counts only at that layer, as it does in a Workload that calls HDF5. `beside` are the
    layers that the other side drives."""
    views = [View(_layers(recordings, set(), from_hdf5))]
    lowest = [_lowest(recordings, set())]
    if incidental := _incidental_files(recordings):
        files = counted(len(incidental), "file is", "files are")
        note = f"{files} left out, which its MPI library or launcher used."
        views.append(View(_layers(recordings, incidental, from_hdf5), note))
        lowest.append(_lowest(recordings, incidental))
    if seats := script_seats(recordings):
        commands, ranks, *_ = zip(*seats, strict=True)
        note = "commands that followed each other share their ranks."
        width = max(seat.first_rank + seat.recording.job.ranks for seat in seats)
        views.append(View(_layers(commands, set(), from_hdf5, ranks), note, width))
    if "pnetcdf" in beside:
        views = [_as_pnetcdf(view, is_apart="mpiio" not in beside) for view in views]
    mended = dict.fromkeys(note for one in recordings for note in one.missed.mended)
    cautions = [f"In {name}: {note}" for note in mended]
    if gaps := {gap for one in recordings for gap in one.missed.names("files", "datasets")}:
        cautions.append(
            f"{name} is partial ({', '.join(sorted(gaps))}): the job did more than it shows, "
            "and only what was recorded is compared."
        )
    jobs = [one.job for one in recordings]
    if len(ids := {job.job_id for job in jobs}) > 1:
        cautions.append(f"The logs in {name} bear {len(ids):,} job ids, but count as one job.")
    start = min(job.start for job in jobs)
    return Profile(
        name,
        recordings[0].source,
        sum(job.ranks for job in jobs),
        views,
        lowest,
        run_seconds=max(job.start - start + job.run_time for job in jobs),
        io_seconds=max(float(one.rank_seconds.max()) for one in recordings),
        cautions=cautions,
        has_partial_hdf5=any(one.sees_bytes and one.missed.at("hdf5") for one in recordings),
        sees_beneath_hdf5=recordings[0].sees_bytes,
        spans=partial(recorded_spans, recordings),
    )


def _as_pnetcdf(view: View, *, is_apart: bool) -> View:
    """PnetCDF hands its bytes to MPI-IO with those of its headers, in calls of its own. Its files
    can be told from other MPI-IO files only if the other side has none."""
    layers = dict(view.layers)
    if (mpiio := layers.pop("mpiio", None)) is None or not is_apart:
        return View(layers, view.note)
    counts = dict.fromkeys(COUNTS["pnetcdf"]) | {"files": mpiio.counts["files"]}
    known = {name: count for name, count in mpiio.counts.items() if isinstance(count, int)}
    sharers = [] if mpiio.ranks_per_file is None else mpiio.ranks_per_file.tolist()
    headers = _HEADER_BYTES * max(known["files"], known["opens"] // min(sharers, default=1))
    counts |= {name: Bounds(max(known[name] - headers, 0), known[name]) for name in VOLUMES}
    layers["pnetcdf"] = LayerProfile(counts, None, None, mpiio.ranks_per_file, None)
    note = "its MPI-IO bytes stand for PnetCDF's, less what may be headers."
    return View(layers, " Also, ".join(filter(None, (view.note, note))))


def _lowest(recordings: Sequence[Recording], left_out: set[int]) -> Lowest:
    by_layer: dict[str, list[Usage]] = {}
    others: Counter[str] = Counter()
    for one in recordings:
        is_kept = ~one.files.is_stream & ~_are_among(one, left_out)
        usage = one.usage.where(is_kept[one.usage.file])
        posix = usage.at("posix")
        # Darshan sees nothing of stdio's own calls, even on a file that has others.
        is_explained = np.isin(usage.file, posix.file[posix.calls > 0]) & (usage.layer != "stdio")
        if one.sees_bytes:
            is_explained |= ~np.isin(usage.layer, BYTE_LAYERS) | (usage.calls == 0)
        by_layer.setdefault("posix", []).append(posix)
        for layer in set(usage.layer[~is_explained].tolist()) - {"posix"}:
            by_layer.setdefault(layer, []).append(usage.where(~is_explained).at(layer))
        if one.sees_bytes:
            others.update(_other_counts(one, posix, is_kept))
    if recordings[0].source == "log" and not others["stats"]:
        del others["stats"]  # With glibc 2.33 and later, Darshan may see none.
    totals = {layer: _totals(by_layer[layer]) for layer in sorted(by_layer)}
    is_partial = any(
        one.missed.unread
        or one.missed.unseen
        or any("files" in one.missed.at(layer) for layer in BYTE_LAYERS)
        for one in recordings
    )
    program = "\n".join(sorted(one.job.command for one in recordings))
    return Lowest(totals.pop("posix"), dict(others), totals, is_partial, program)


def _are_among(recording: Recording, ids: set[int]) -> Mask:
    """For each of its files. The set may hold those of thousands of other logs."""
    return np.array([file in ids for file in recording.files.ids.tolist()], bool)


def _other_counts(recording: Recording, posix: Usage, is_kept: Mask) -> dict[str, int]:
    """The first call after an open is no jump, since sources disagree about it."""
    jumps = sum(
        int((posix[way].calls - posix[way].consecutive - posix.opens).clip(0).sum())
        for way in DIRECTIONS
    )
    counts = {"jumps": jumps, "stats": int(posix.stats.sum()), "renames": int(posix.renames.sum())}
    if recording.source != "log":
        rows = recording.calls.rows
        rows = rows[(rows["layer"] == APIS.index("posix")) & is_kept[rows["file"]]]
        made = np.bincount(rows["verb"], rows["count"] * rows["ranks"], len(VERBS))
        counts |= dict.fromkeys(NAME_CALLS.values(), 0)
        for verb, name in NAME_CALLS.items():
            counts[name] += sum(int(n) for v, n in zip(VERBS, made, strict=True) if v == verb)
    return counts


def _totals(each: Sequence[Usage]) -> LayerTotals:
    sums = {
        name: np.sum(values, axis=0).tolist()
        for name, *values in zip(
            vars(LayerTotals()), *(vars(usage.totals()).values() for usage in each), strict=True
        )
    }
    return LayerTotals(**sums)


def _incidental_files(recordings: Sequence[Recording]) -> set[int]:
    """In the log of an iotwin run, all that lies outside the run's directories is incidental."""
    names = {
        int(one.files.ids[row]): one.files.names[row]
        for one in recordings
        if one.sees_bytes
        for row in np.unique(one.driven.file).tolist()
    }
    is_run = any(_RUN_DIRECTORY in name for name in names.values())
    return {
        file_id
        for file_id, name in names.items()
        if _MPI_FILE.search(name) or (is_run and _RUN_DIRECTORY not in name)
    }


def _layers(
    recordings: Sequence[Recording], left_out: set[int], from_hdf5: bool, seats: Sequence[int] = ()
) -> dict[str, LayerProfile]:
    def parts(layer: str, hidden: set[int]) -> Iterator[_Part]:
        for one, seat in zip_longest(recordings, seats):
            usage = one.driven if layer in BYTE_LAYERS else one.usage
            is_hidden = _are_among(one, hidden)
            own = usage.where((usage.layer == layer) & ~is_hidden[usage.file])
            yield _Part(own, one.files.ids[own.file], one.job.ranks, seat)

    watched = {layer for one in recordings for layer in one.layers}
    hdf5 = {file for part in parts("hdf5", set()) for file in part.ids.tolist()}
    if from_hdf5 and "hdf5" not in watched:
        # Unless HDF5 was watched, its files cannot be told from the rest.
        watched &= {"stdio"}
    # A recording gives every call's offset, so its twin has no need to seek.
    skipped = ["seeks"] * any(one.source == "recording" for one in recordings)
    beneath = left_out | hdf5 if from_hdf5 else left_out
    return {
        layer: _layer(layer, list(parts(layer, left_out if layer == "hdf5" else beneath)), skipped)
        for layer in ("hdf5", *BYTE_LAYERS)
        if layer in watched
    }


def _layer(layer: str, parts: Sequence[_Part], skipped: list[str]) -> LayerProfile:
    each = [part.usage for part in parts]
    ids = np.concatenate([part.ids for part in parts])
    members = np.concatenate([usage.members for usage in each])
    opens = np.concatenate([usage.opens for usage in each])
    fewest = opens
    if layer in BYTE_LAYERS:
        # A file that was used was also opened, even if by a call that was not seen.
        is_used = np.concatenate([usage.calls + usage.seeks + usage.syncs > 0 for usage in each])
        fewest = np.maximum(opens, np.concatenate(list(map(_busy_members, each))))
        opens = np.maximum(opens, members * is_used)
    moving = ids[np.concatenate([usage.bytes > 0 for usage in each])]
    totals = replace(_totals(each), files=len(np.unique(moving)), opens=int(opens.sum()))
    opened = np.unique(ids[opens > 0], return_inverse=True)[1]
    sharing = np.bincount(opened, members[opens > 0]).astype(np.int64)
    if parts[0].seat is not None:
        firsts = np.concatenate([part.usage.rank + (part.seat or 0) for part in parts])[opens > 0]
        widths = members[opens > 0]
        ranks = np.repeat(firsts - np.cumsum(widths) + widths, widths) + np.arange(widths.sum())
        sharing = np.bincount(np.unique([np.repeat(opened, widths), ranks], axis=1)[0])

    unknown = skipped + [
        f"{mode}_{way}s"
        for mode in ("collective", "independent")
        for way in DIRECTIONS
        if any((usage[way].collective == UNKNOWN).any() for usage in each)
    ]
    if layer not in BYTE_LAYERS and not totals.opens:
        return LayerProfile.of(
            layer, totals, None, _rank_bytes(parts), [*unknown, "opens", "syncs"]
        )
    profile = LayerProfile.of(layer, totals, sharing, _rank_bytes(parts), unknown)
    if (fewest == opens).all():
        return profile
    bounds = {"opens": Bounds(int(fewest.sum()), totals.opens)}
    return replace(profile, counts={**profile.counts, **bounds}, ranks_per_file=None)


def _busy_members(usage: Usage) -> NDArray[np.int64]:
    """How many ranks of each row read or wrote, at least. A stream's `fileno` puts a rank into
    a POSIX record without an open, and an idle rank shows in the variance."""
    mean, members = usage.bytes / usage.members, usage.members
    all_are = (usage.variance * (members - 1) < 0.999 * mean**2) & usage.extreme_bytes.all(axis=1)
    return np.where(all_are, members, usage.calls > 0)


def _rank_bytes(parts: Sequence[_Part]) -> RankBytes:
    each = [_rank_bytes_of(part.usage, part.ranks) for part in parts]
    known = [one.exact for one in each if one.exact is not None]
    if seats := [part.seat + np.arange(part.ranks) for part in parts if part.seat is not None]:
        ranks, total = np.concatenate(seats), float(sum(part.usage.bytes.sum() for part in parts))
        if len(known) == len(each):
            return RankBytes.of(np.bincount(ranks, np.concatenate(known)))
        busiest = Bounds(max(one.busiest.low for one in each), total)
        return RankBytes(None, Bounds(1, int(ranks.max()) + 1), busiest)
    if len(known) == len(each):
        return RankBytes.of(np.concatenate(known))
    volumes = [float(part.usage.bytes.sum()) for part in parts]
    busy = [(volume, one.active_ranks) for volume, one in zip(volumes, each, strict=True) if volume]
    least, most = (
        sum(volumes) ** 2 / sum(volume**2 / getattr(active, end) for volume, active in busy)
        for end in ("low", "high")
    )
    busiest = Bounds(max(one.busiest.low for one in each), max(one.busiest.high for one in each))
    return RankBytes(None, Bounds(least, most), busiest)


def _rank_bytes_of(usage: Usage, ranks: int) -> RankBytes:
    """Each row is a vector of bytes by rank. Of a summed one, the variance gives the length
    of its departure from the mean, and two entries are given. The triangle inequality then
    bounds the length of their sum."""
    dealt = usage.deal("bytes", ranks)
    estimate, volumes, members = dealt.by_rank(), usage.bytes, usage.members
    squared_means = volumes**2 / members
    explained = (dealt.amounts**2).sum(axis=0) + (members - 2) * dealt.others**2 - squared_means
    squares = usage.variance * members
    recorded = squares >= explained - 1e-9 * squared_means
    recorded &= squares <= (members - 1 + 1e-9) * squared_means
    uneven = (members > 1) & (volumes > 0) & ((squares != 0) | ~recorded)
    if not uneven.any():
        return RankBytes.of(estimate)

    # A variance that contradicts the other counters is taken for unknown: it could be anything.
    lengths = np.sqrt(np.where(recorded, np.maximum(squares, 0), (members - 1) * squared_means))
    unexplained = np.sqrt(np.maximum(lengths**2 - explained, 0))
    total = float(volumes.sum())
    mean = total / ranks
    certain = dealt.by_rank((~uneven).astype(np.float64))
    low, high = 0.0, total * sqrt(1 - 1 / ranks)
    means = usage.to_members(volumes / members * uneven, ranks)
    for known, terms in ((certain + means, lengths), (estimate, unexplained)):
        length = float(np.linalg.norm(known - known.mean()))
        reach = length + float(terms[uneven].sum())
        longest = max(length, float(terms[uneven & recorded].max(initial=0)))
        low, high = max(low, 2 * longest - reach), min(high, reach)
    low = min(low, high)
    least, most = (total**2 / (total * mean + length**2) for length in (high, low))

    named = np.bincount(dealt.named[0][uneven], dealt.amounts[0][uneven], ranks)
    at_least = max(float((certain + named).max()), total / most)
    at_most = min(float(estimate.max() + unexplained[uneven].sum()), mean + high, total)
    return RankBytes(None, Bounds(least, most), Bounds(at_least, max(at_most, at_least)))
