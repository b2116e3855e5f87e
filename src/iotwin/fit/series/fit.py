"""Fits the mesh simulation to a Recording, which is `replicate --level hdf5`.

Nothing of its names or ids is used, so the twin is anonymous.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median, median_low
from typing import Literal

import numpy as np

from iotwin.fit.series import patterns
from iotwin.fit.series.patterns import Dump, Span
from iotwin.fit.series.written_files import (
    WrittenFile,
    earliest,
    extents,
    latest,
    unbuffered_files,
    written_files,
)
from iotwin.generate.mesh.program import mesh_program
from iotwin.generate.mesh.simulation import (
    MAX_DUMPS,
    MAX_PARTS,
    MAX_VARIABLES,
    Output,
    Simulation,
    follow_series,
    shares,
)
from iotwin.generate.presets.preset import MeasureFiles
from iotwin.recording.model import Recording
from iotwin.support.errors import InputError
from iotwin.support.units import format_bytes
from iotwin.workload.lacks import Lack, notes_of, settled
from iotwin.workload.model import Basis, Fitted, Workload

MAX_OUTPUTS = 8
_MOST_STRETCH = 2
_OWN_CALLS = Lack(
    kind="layers",
    sentence="Only the sizes and rhythm of the files are the job's. The HDF5 calls that write them "
    "are a mesh simulation's, so storage may see other requests.",
)
_OTHER_LEVEL = "Use --level bytes, which replicates any log."


@dataclass(frozen=True)
class _Found:
    """An output before it has a name and compute times, with the original's clock in `spans`."""

    output: Output
    spans: list[Span]
    files: list[WrittenFile]
    marks: list[tuple[str, Basis, str]]


def fit_mesh(recording: Recording, measure_files: MeasureFiles) -> Workload:
    """Read the Recording with its single calls, for the exact times of appended states."""
    ranks, missed, hdf5_rows = recording.job.ranks, recording.missed, _rows(recording, "hdf5")
    files, known_hdf5 = _hdf5_files(recording)
    found = _find_outputs(recording, files, is_hdf5=known_hdf5)
    fitted = [file for one in found for file in one.files]
    written, read = int(recording.driven.write.bytes.sum()), int(recording.driven.read.bytes.sum())
    covered = sum(file.bytes_written for file in fitted)
    if not found or covered < written / 2:
        share = f" that hold half of the {format_bytes(written)} written" * bool(found)
        cause = f"shows no series of checkpoints or appended files{share}"
        raise InputError(cause, place=recording.path, remedy=_OTHER_LEVEL)

    restart, reading = _find_restart(recording, found[0], hdf5_rows)
    outputs, duration = _schedule(found, reading, recording.job.elapsed)
    size = round(reading.size) if reading else 0
    simulation = Simulation(outputs, duration, restart, size)
    builder = mesh_program(simulation, ranks, measure_files)
    lacks = [
        Lack(
            kind="left_out",
            bytes=round(rest),
            sentence=f"Left out: {format_bytes(rest)} {verb} ({rest / whole:.1%} of the log's).",
        )
        for verb, rest, whole in (
            ("written to other files", written - covered, written),
            ("read", read - size, read),
        )
        if rest > 0
    ]
    if missed.gaps:
        is_lossy = "files" in missed.at("posix") | missed.at("mpiio")
        effect = "files may be missing" if is_lossy else "the files' sizes do not depend on that"
        sentence = f"{missed.cause} for {', '.join(missed.names())}; {effect}."
        lacks.append(Lack(kind="partial", sentence=sentence))
    marks = [Fitted(quantity="ranks", basis="observed")]
    if not known_hdf5:
        marks.append(Fitted(quantity="HDF5", basis="assumed", note="the log has no HDF5 records"))
    marks += [
        Fitted(quantity=f"{output.name}: {quantity}", basis=basis, note=note)
        for output, one in zip(outputs, found, strict=True)
        for quantity, basis, note in one.marks
    ]
    marks.append(Fitted(quantity="compute gaps", basis="inferred", note="the time between dumps"))
    marks.append(
        Fitted(
            quantity="groups, types and metadata", basis="assumed", note="TyphonIO's, of doubles"
        )
    )
    builder.description, builder.fit = "An HDF5 twin, fitted to a Darshan log.", marks
    builder.notes[:0] = notes_of(lacks)
    builder.lacks = settled([*lacks, _OWN_CALLS], recording.job.elapsed, ranks)
    return builder.build("twin")


def checkpoint_sizes(recording: Recording) -> Sequence[int]:
    """Of the series that `fit_mesh` calls `checkpoint`; empty if there is none."""
    files, known_hdf5 = _hdf5_files(recording)
    found = _find_outputs(recording, files, is_hdf5=known_hdf5)
    return found[0].output.sizes if found and not found[0].output.appended else []


def _rows(recording: Recording, layer: str) -> set[int]:
    return set(recording.usage.at(layer).file.tolist())


def _hdf5_files(recording: Recording) -> tuple[list[WrittenFile], bool]:
    """The written files that may be HDF5's, and whether any is known to be."""
    files, rows = written_files(recording), _rows(recording, "hdf5")
    known = [file for file in files if file.row in rows]
    if known and not recording.missed.at("hdf5"):
        return known, True
    return _substantial(files, _rows(recording, "mpiio")), bool(known)


def _substantial(files: list[WrittenFile], mpiio_rows: set[int]) -> list[WrittenFile]:
    """Without the small files that are probably a program's logs rather than its HDF5 output."""
    largest = max((file.size for file in files), default=0)
    least_serial = min(2**20, largest / 20)
    return [file for file in files if file.size >= least_serial or file.row in mpiio_rows]


def _find_outputs(recording: Recording, files: list[WrittenFile], *, is_hdf5: bool) -> list[_Found]:
    """Series first, the one with the largest dumps before the others."""
    ranks = recording.job.ranks
    appended = patterns.appended_files(files)
    appended_rows = {file.row for file in appended}
    dumps = patterns.group_dumps([file for file in files if file.row not in appended_rows])
    found = [_series(series, ranks) for series in patterns.group_series(dumps, ranks)]
    leading = found[0].spans if found else []
    others = [dump.span for dump in dumps]
    lasting = patterns.group_dumps(appended)
    # Only calls are timed, not the waits between them. The series show what those add.
    timed = sum(max(file.busy for file in dump.files) for dump in dumps)
    stretch = sum(span.end - span.start for span in others) / timed if timed else 1
    found += [
        _states(recording, dump.files, leading, others, min(max(stretch, 1), _MOST_STRETCH))
        for dump in lasting[: MAX_OUTPUTS * 4]
    ]
    # One dump is a checkpoint only if something else says so.
    if not is_hdf5 and not any(one.spans[0].end <= one.spans[-1].start for one in found):
        return []
    if any(len(one.spans) > MAX_DUMPS for one in found):
        raise InputError(
            f"shows more than {MAX_DUMPS:,} dumps", place=recording.path, remedy=_OTHER_LEVEL
        )
    largest = sorted(found, key=lambda one: -sum(one.output.sizes))[:MAX_OUTPUTS]
    return [one for one in found if any(one is kept for kept in largest)]


def _shape(
    dumps: Sequence[Dump], spans: list[Span], states: int, ranks: int
) -> tuple[Output, list[tuple[str, Basis, str]]]:
    """The layout of files that each hold so many states."""
    files = [file for dump in dumps for file in dump.files]
    typical = sorted(files, key=lambda file: file.size)[len(files) // 2]
    members = typical.count_writers(ranks)
    writers = min(ranks, sum(file.count_writers(ranks) for file in dumps[0].files))
    turns = not typical.parallel and members > 1
    calls = max(1, round(median(file.calls for file in files) / states))
    variables, parts = calls, 1
    mark: tuple[Basis, str] = ("inferred", "one for each large write of a rank")
    if counts := [file.datasets for file in files if file.datasets]:
        each = median_low(counts) / (members if turns else 1)
        # Datasets that are fewer than the states grow with each of them.
        variables = max(1, round(each / states if each >= states else each))
        if typical.collective:
            # Further datasets are bookkeeping, which not every rank writes.
            variables = min(variables, calls)
        parts, mark = max(1, round(calls / variables)), ("observed", "datasets, from H5D")
    output = Output(
        "",
        "checkpoint",
        sizes=[round(span.size) for span in spans],
        times=[],
        variables=min(variables, MAX_VARIABLES),
        parts=min(parts, MAX_PARTS),
        coordinates=0,
        files=len(dumps[0].files),
        file_each=len(dumps[0].files) == ranks > 1,
        writers=writers if writers < ranks else None,
        turns=turns,
        collective=typical.collective,
        sync=typical.flushes > 0,
    )
    return output, [("variables", *mark), ("files, syncs and collective calls", "observed", "")]


def _series(dumps: list[Dump], ranks: int) -> _Found:
    spans = [dump.span for dump in dumps]
    output, marks = _shape(dumps, spans, 1, ranks)
    marks.insert(0, ("number, sizes and times", "observed", "each file's extent, open and close"))
    if output.files > 1:
        marks.append(("each rank's share", "assumed", "equal"))
    return _Found(output, spans, [file for dump in dumps for file in dump.files], marks)


def _states(
    recording: Recording,
    files: list[WrittenFile],
    series: list[Span],
    others: list[Span],
    stretch: float,
) -> _Found:
    size = sum(file.size for file in files)
    whole = Span(min(f.first_write for f in files), max(f.last_write for f in files), size)
    flushes = median_low(file.flushes for file in files)
    count = flushes if flushes > 1 else None
    busy = stretch * median(file.busy for file in files)
    writes, source = patterns.traced_writes(recording, files)
    marks: list[tuple[str, Basis, str]]
    if writes:
        spans = patterns.bursts(writes, count)
        # What the trace lacks is HDF5's structure, which a small state has as much of as a large.
        structure = max(0, size - sum(span.size for span in spans)) / len(spans)
        spans = [replace(span, size=span.size + structure) for span in spans]
        marks = [("number, sizes and times", "observed", f"bursts in {source}")]
    else:
        bins = patterns.heated_bins(
            recording, "mpiio" if files[0].parallel else "posix", whole, others
        )
        spans, marks = _untraced_states(whole, count, bins, series, busy)
    # Traces leave out flushes, so no burst is shorter than its share of the file's I/O time.
    sizes = shares(size, [span.size for span in spans])
    spare = max(0, busy - sum(span.end - span.start for span in spans)) / len(spans)
    spans = [Span(s.start, s.end + spare, n) for s, n in zip(spans, sizes, strict=True)]
    output, layout = _shape([Dump(files)], spans, len(spans), recording.job.ranks)
    if output.turns:
        layout.append(("interface", "assumed", "parallel HDF5, where ranks took turns"))
    return _Found(replace(output, appended=True, turns=False), spans, files, marks + layout)


def _untraced_states(
    whole: Span, count: int | None, bins: list[Span], series: list[Span], busy: float
) -> tuple[list[Span], list[tuple[str, Basis, str]]]:
    """Equations 2 to 4: the states grow as the checkpoints do, and sum to the file's size."""
    pauses = patterns.bursts(bins, None) if bins else []
    number: tuple[Basis, str] = ("observed", "flushes")
    if count is None and len(pauses) > 1:
        count, number = len(pauses), ("inferred", "bursts in the heat map")
    elif count is None:
        count, number = len(series) + 1, ("assumed", "one more than there are checkpoints")
    weights, timing = [1.0] * count, "evenly between the first and last write"
    times = np.linspace(whole.start, max(whole.start, whole.end - busy / count), count).tolist()
    if series:
        ends, sizes = [span.end for span in series], [span.size for span in series]
        following, weights = follow_series(ends, sizes, count, min(whole.start, ends[0]))
        if len(series) > 1 and whole.start >= series[0].start:
            following, weights = follow_series(ends[1:], sizes[1:], count, ends[0])
            weights[0] = sizes[0]
        if len(series) > 1 and abs(whole.end - ends[-1]) < 0.1 * (whole.end - whole.start):
            times, timing = following, "evenly among the checkpoints"
    if len(bins) > 1 and sum(span.size for span in bins) >= 0.7 * whole.size:
        starts = [span.start for span in (pauses if len(pauses) == count else bins)]
        positions = np.linspace(0, len(starts) - 1, count)
        times, timing = np.interp(positions, range(len(starts)), starts).tolist(), "the heat map"
    growth = "growing as the checkpoints do" if series else "equal"
    marks: list[tuple[str, Basis, str]] = [
        ("number", *number),
        ("total size", "observed", "the file's extent"),
        ("size of each state", "inferred" if series else "assumed", growth),
        ("times", "inferred", timing),
    ]
    return [Span(time, time, weight) for time, weight in zip(times, weights, strict=True)], marks


def _find_restart(
    recording: Recording, first: _Found, hdf5_rows: set[int]
) -> tuple[Literal["none", "start", "end"], Span | None]:
    """A large input that is read before the first dump, or else the last dump read back."""
    if first.output.appended:
        return "none", None
    least = first.output.sizes[0] / 10
    inputs = {
        row: top
        for row, top in unbuffered_files(recording)
        if (row in hdf5_rows or not hdf5_rows)
        and not top.write.bytes.any()
        and top.read.bytes.sum() >= least / first.output.files
        and latest(top.read.last) <= first.spans[0].start
    }
    if inputs:
        start = min(earliest(top.opened) for top in inputs.values())
        end = max(latest(top.read.last) for top in inputs.values())
        # Every rank reads the metadata, so more may be read than the files hold.
        reach = int(extents(recording, "read")[list(inputs)].sum())
        read = sum(int(top.read.bytes.sum()) for top in inputs.values())
        return "start", Span(start, end, reach if 0.9 * read <= reach < read else read)
    last = first.files[-first.output.files :]
    if sum(file.bytes_read for file in last) >= first.spans[-1].size / 2:
        return "end", replace(first.spans[-1], start=first.spans[-1].end)
    return "none", None


def _schedule(found: list[_Found], reading: Span | None, end: float) -> tuple[list[Output], float]:
    """Names the outputs and takes the I/O out of the original's clock, which leaves compute."""
    events = [(span, number) for number, one in enumerate(found) for span in one.spans]
    events += [(reading, len(found))] if reading else []
    times: list[list[float]] = [[] for _ in range(len(found) + 1)]
    clock = compute = 0.0
    for span, number in sorted(events, key=lambda event: (event[0].start, event[1])):
        compute += max(0, span.start - clock)
        times[number].append(round(compute, 3))
        is_guess = number < len(found) and found[number].output.appended
        clock = max(clock, span.start) + span.end - span.start if is_guess else max(clock, span.end)
    outputs: list[Output] = []
    for one, moments in zip(found, times, strict=False):
        is_checkpoint = not outputs and not one.output.appended
        phase: Literal["checkpoint", "visualisation"] = (
            "checkpoint" if is_checkpoint else "visualisation"
        )
        repeats = sum(output.phase == phase for output in outputs)
        name = f"{phase}{repeats + 1}" if repeats else phase
        outputs.append(replace(one.output, name=name, phase=phase, times=moments))
    return outputs, round(compute + max(0, end - clock), 3)
