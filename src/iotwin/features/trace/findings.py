"""Habits that cost an HDF5 program time, each with its remedy."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from iotwin.features.trace.tables import SECONDS
from iotwin.features.trace.traffic import TINY_BYTES, Traffic
from iotwin.features.trace.waste import LEAST_REOPENS, Waste, find_waste, without
from iotwin.page.findings import MARGIN, Finding
from iotwin.recording.readers.hdf5.model import Flag
from iotwin.recording.readers.hdf5.reader import has
from iotwin.recording.readers.hdf5.summary import MOVES_DATA, SUCCEEDED, Summary, is_operation
from iotwin.support.units import counted, format_bytes, format_seconds

LEAST_TINY_CALLS = 1000
LEAST_PARTIAL_CALLS = 16
LEAST_RANKS_AT_SCALE = 16
STRAGGLER_RATIO = 2
LEAST_STRAGGLER_SECONDS = 0.05

# The bits of H5D_mpio_no_collective_cause_t.
_CAUSES = {
    0x2: ("the type is converted", "use the dataset's own type in memory"),
    0x4: ("a data transform is set", "transform the data before the call"),
    0x8: ("HDF5_MPI_OPT_TYPES is 0", "unset HDF5_MPI_OPT_TYPES"),
    0x10: ("a dataspace is neither simple nor scalar", "use simple dataspaces"),
    0x20: (
        "the layout is neither contiguous nor chunked",
        "make the dataset contiguous or chunked",
    ),
    0x40: ("this HDF5 cannot write filtered data in parallel", "drop the filters"),
    0x80: ("selection I/O was off", "turn it on with H5Pset_selection_io"),
}
_NO_CAUSE = (
    "HDF5 chose independent I/O for the chunks",
    "ask for linked chunks with H5Pset_dxpl_mpio_chunk_opt(H5FD_MPIO_CHUNK_ONE_IO)",
)
_TITLES = {
    "independent_metadata_reads": "Independent metadata reads",
    "collective_fell_back": "Collective I/O that fell back",
    "tiny_accesses": "Tiny accesses",
    "chunk_misaligned": "Accesses that do not match the chunks",
    "column_writes": "Tiny independent writes down a column",
    "column_reads": "Tiny independent reads down a column",
    "read_amplification": "HDF5 reads far more than was asked for",
    "poor_compression": "Compression that saves little space",
    "repeated_opens": "Repeated opens",
    "stragglers": "Stragglers",
}
_SLOWEST_RANK_SECONDS = SECONDS.over("rank").max()


def find_problems(
    summary: Summary, traffic: Traffic | None, compression: pl.DataFrame
) -> list[Finding]:
    """The costliest first. A trace of summaries has no `traffic`."""
    uses = summary.with_ranks().filter(SUCCEEDED)
    wastes = list(find_waste(summary, uses, traffic, compression)) if traffic else []
    found = [_wasteful(summary, waste) for waste in wastes]
    checks = (_independent_metadata, _fallback, _reopened, _stragglers)
    found += [finding for check in checks for finding in check(summary, uses)]
    # These two describe the same calls less exactly.
    rest = without(uses, [waste for waste in wastes if waste.kind != "poor_compression"])
    found += [*_tiny(summary, rest), *_misaligned(summary, rest)]
    return sorted(found, key=lambda finding: -finding.seconds_lost)


def _wasteful(summary: Summary, waste: Waste) -> Finding:
    least, saved = (
        waste.rows.select(pl.col(name).sum().over("rank").max()).item() / 1e9
        for name in ("least", "saved")
    )
    found = _finding(summary, waste.rows, waste.kind, waste.evidence, waste.remedy)
    return replace(found, seconds_lost=saved, least_seconds=min(least, saved))


def _finding(
    summary: Summary, rows: pl.DataFrame, kind: str, evidence: str, remedy: str
) -> Finding:
    worst = rows.group_by("object").agg(SECONDS).top_k(5, by="time").sort("time", descending=True)
    named = summary.with_objects(worst).select("file", "name", "kind").iter_rows()
    seconds = rows.select(_SLOWEST_RANK_SECONDS).item()
    return Finding(
        kind,
        _TITLES[kind],
        evidence,
        remedy,
        seconds_lost=seconds,
        files=[file if of == "file" else f"{file}:{name}" for file, name, of in named],
        calls=_calls(rows),
        least_seconds=0.0,
        most_seconds=MARGIN * seconds,
    )


def _calls(rows: pl.DataFrame) -> int:
    return int(rows["calls"].sum())


def _independent_metadata(summary: Summary, uses: pl.DataFrame) -> Iterator[Finding]:
    opens = is_operation("file_open", "group_open", "dataset_open")
    rows = uses.filter(opens & has(Flag.PARALLEL) & ~has(Flag.COLLECTIVE_METADATA)).filter(
        pl.col("rank").n_unique().over("object") >= LEAST_RANKS_AT_SCALE
    )
    if rows.height:
        yield _finding(
            summary,
            rows,
            "independent_metadata_reads",
            f"{rows['rank'].n_unique():,} ranks each read the same metadata on their own, "
            f"in {_calls(rows):,} opens.",
            "If all ranks make these calls together, let one read for all: "
            "H5Pset_all_coll_metadata_ops(fapl, true).",
        )


def _fallback(summary: Summary, uses: pl.DataFrame) -> Iterator[Finding]:
    fell_back = has(Flag.COLLECTIVE_ASKED) & ~has(Flag.COLLECTIVE_USED) & ~has(Flag.OUTCOME_UNKNOWN)
    rows = uses.filter(fell_back & (pl.col("bytes") > 0))
    if rows.height:
        bits = rows.select(pl.col("cause").bitwise_or()).item()
        causes = [cause for bit, cause in _CAUSES.items() if bit & bits] or [_NO_CAUSE]
        reasons, remedies = zip(*causes, strict=True)
        yield _finding(
            summary,
            rows,
            "collective_fell_back",
            f"{counted(_calls(rows), 'collective call')} ran independently, "
            f"because {' and '.join(reasons)}.",
            f"To keep them collective, {' and '.join(remedies)}.",
        )


def _tiny(summary: Summary, uses: pl.DataFrame) -> Iterator[Finding]:
    accesses = uses.filter(MOVES_DATA & (pl.col("bytes") > 0))
    rows = accesses.filter(pl.col("bytes") < TINY_BYTES * pl.col("calls"))
    most_on_one_rank = rows.select(pl.col("calls").sum().over("rank").max()).item() or 0
    if most_on_one_rank >= LEAST_TINY_CALLS:
        mean = int(rows["bytes"].sum()) / _calls(rows)
        yield _finding(
            summary,
            rows,
            "tiny_accesses",
            f"{_calls(rows):,} of {_calls(accesses):,} reads and writes moved "
            f"{format_bytes(mean)} on average.",
            "Gather rows in memory and move them in one call, and join small datasets into one.",
        )


def _misaligned(summary: Summary, uses: pl.DataFrame) -> Iterator[Finding]:
    partial = pl.col("partial_calls").sum().over("object")
    rows = uses.filter(MOVES_DATA).filter(
        partial >= LEAST_PARTIAL_CALLS, 2 * partial >= pl.col("calls").sum().over("object")
    )
    if rows.height:
        rows = rows.with_columns(calls="partial_calls", time="partial_time")
        array = summary.trace.arrays[rows.sort("time")["array"][-1]]
        yield _finding(
            summary,
            rows,
            "chunk_misaligned",
            f"{_calls(rows):,} reads and writes covered only parts of chunks, such as those of "
            f"{' × '.join(map(str, array.chunks))}"
            + (", which are filtered as a whole." if array.filters else "."),
            "Give chunks the shape of one access, or access whole chunks. Otherwise make the "
            "chunk cache hold all chunks in use: H5Pset_chunk_cache, or rdcc_nbytes in h5py.",
        )


def _reopened(summary: Summary, uses: pl.DataFrame) -> Iterator[Finding]:
    rows = uses.filter(is_operation("file_open", "group_open", "dataset_open"))
    times = pl.col("calls").sum().over("object", "process")
    if (rows := rows.filter(times >= LEAST_REOPENS)).height:
        yield _finding(
            summary,
            rows,
            "repeated_opens",
            f"One process opened the same object up to {rows.select(times.max()).item():,} times.",
            "Open it once and keep the handle. In h5py, every f['name'] is an open, and closing a "
            "dataset empties its chunk cache.",
        )


def _stragglers(summary: Summary, uses: pl.DataFrame) -> Iterator[Finding]:
    """Ranks that take far longer than the median for the same work."""
    if any(process.rank is None for process in summary.trace.processes):
        return
    alike = ("operation", "calls", "bytes")
    ranks = uses.group_by("operation", "rank").agg(pl.col("calls", "bytes").sum(), seconds=SECONDS)
    slow = ranks.with_columns(usual=pl.col("seconds").median().over(alike)).filter(
        pl.col("seconds") > STRAGGLER_RATIO * pl.col("usual"),
        pl.col("seconds") - pl.col("usual") > LEAST_STRAGGLER_SECONDS,
    )
    if slow.height:
        worst = slow.sort(pl.col("seconds") - pl.col("usual")).row(-1, named=True)
        host = next(p.host for p in summary.trace.processes if p.rank == worst["rank"])
        yield _finding(
            summary,
            uses.join(slow.select("operation", "rank"), on=["operation", "rank"]),
            "stragglers",
            f"Rank {worst['rank']} on {host} spent {format_seconds(worst['seconds'])} in "
            f"{worst['operation']}; the median for the same work is "
            f"{format_seconds(worst['usual'])}. Slow ranks: {slow['rank'].n_unique():,}.",
            "In a collective call the ranks that arrive early wait, so look for uneven compute. "
            "Otherwise look for a slow node or storage target with 'iotwin study'.",
        )
