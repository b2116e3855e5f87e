"""Findings about names that lead nowhere, or that the job makes only to remove them again."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.findings import Estimate
from iotwin.features.diagnose.single_calls import MOVES_DATA, ON_FILE, by_row, has, is_verb
from iotwin.page.findings import MARGIN, Finding
from iotwin.page.words import listed, short_path
from iotwin.recording.calls import Flag
from iotwin.support.units import counted, format_bytes, format_seconds

# With fewer, the time is that of a stall and not of a habit.
_LEAST_NAMES = 20
# A search comes back to its directories, where a walk through a tree looks at each once or twice.
_LEAST_VISITS = 5
_NAMED_DIRECTORIES, _NOTABLE_SHARE = 5, 0.05
_LIFE = ("file", "life")


def check_lookups(activity: Activity, calls: pl.DataFrame) -> Iterator[Estimate]:
    """A name that exists at any time is left out: the job waited for it, or was about to make it.

    Python's imports fail few lookups. They list each directory of the search path once, and ask
    at every import whether it has changed, so those calls count if the job used nothing there."""
    files, calls = activity.recording.files, calls.filter(ON_FILE)
    if files.existed is None or calls.is_empty():
        return
    succeeded = calls.filter(~is_verb("lookup"))
    found = pl.concat([succeeded["file"], succeeded["to"]]).unique()
    was_there = pl.lit(pl.Series(files.existed)).gather("file")
    failed = calls.filter(is_verb("lookup"), ~was_there, ~pl.col("file").is_in(found.implode()))

    used = {files.parents[row] for row in found.to_list() if row >= 0}
    used |= {name[: at + 1] for name in used for at, sign in enumerate(name) if sign == "/"}
    searched = succeeded.filter(
        is_verb("list").any().over("file"),
        is_verb("list", "stat").all().over("file"),
        is_verb("stat").sum().over("file", "rank") >= _LEAST_VISITS,
    )
    empty = [row for row in searched["file"].unique() if f"{files.names[row]}/" not in used]
    searched = searched.filter(pl.col("file").is_in(empty))
    if (wasted := pl.concat([failed, searched])).height < _LEAST_NAMES:
        return

    parts, notable = [], _NOTABLE_SHARE * float(wasted["busy"].sum())
    if float(failed["busy"].sum()) > notable:
        example = files.names[failed.group_by("file").len().sort("len", "file")["file"][-1]]
        parts.append(
            f"{counted(failed.height, 'lookup')} of {counted(failed['file'].n_unique(), 'name')} "
            f"that never existed, such as {short_path(example)}"
        )
    if float(searched["busy"].sum()) > notable:
        parts.append(
            f"{counted(searched.height, 'stat or listing', 'stats and listings')} of "
            f"{counted(len(empty), 'directory', 'directories')} in which it used nothing"
        )
    yield _estimate(
        activity,
        wasted,
        Finding(
            "missing_files",
            "Searching for files that are not there",
            f"The job made {', and '.join(parts)}.",
            "Shorten the search path, such as PYTHONPATH or a list of include directories, and put "
            "first the directories that hold the files. If the program tries names itself, list "
            "the directory once and remember what is missing. If it watches for a file that may "
            "yet come, let one rank look, and less often.",
            "high",
        ),
    )


def check_churn(activity: Activity, calls: pl.DataFrame) -> Iterator[Estimate]:
    """A file that is renamed counts only if its new name goes too."""
    files, calls = activity.recording.files, calls.filter(ON_FILE, ~is_verb("lookup"))
    if files.existed is None or calls.is_empty():
        return
    renames = calls.filter(is_verb("rename"), ~has(Flag.FAILED))
    removed = calls.filter(is_verb("unlink", "rmdir"), ~has(Flag.FAILED)).select(_LIFE)
    replaced = renames.select(file="to", life=pl.col("to_life") - 1)
    # A first rename to a new name also ends a life, in which there was no file.
    replaced = replaced.join(renames, left_on=_LIFE, right_on=("to", "to_life"), how="semi")
    gone = pl.concat([removed, replaced])
    moved = renames.join(gone, left_on=("to", "to_life"), right_on=_LIFE, how="semi")
    is_own = (pl.col("life") > 0) | ~pl.lit(pl.Series(files.existed)).gather("file")
    gone, moved = gone.filter(is_own).unique(), moved.filter(is_own)
    if gone.height < _LEAST_NAMES:
        return
    churn = calls.join(pl.concat([gone, moved.select(_LIFE)]), on=_LIFE, how="semi")
    lives = churn.group_by(_LIFE).agg(seconds=pl.col("end").max() - pl.col("begin").min())
    written = churn.select((pl.col("count") * pl.col("size")).filter(is_verb("write")).sum()).item()
    directories = churn.filter(is_verb("rmdir")).height
    amounts = [counted(gone.height - directories, "file")] * (gone.height > directories)
    amounts += [counted(directories, "directory", "directories")] * bool(directories)
    yield _estimate(
        activity,
        churn,
        Finding(
            "directory_churn",
            "Files that are made only to be removed",
            f"The job made {listed(amounts, separator=' and ')}, and removed or replaced them "
            f"again. They held {format_bytes(written)} in all, and typically were in use for "
            f"{format_seconds(lives.select(pl.median('seconds')).item())}.",
            "Keep scratch files in memory or on the node's own disk, as by setting TMPDIR. If "
            "they must stay here, keep one open and write it again, or replace it less often. "
            "If they are checkpoints, which must outlive the node, write fewer files for each.",
            "high",
        ),
    )


def _estimate(activity: Activity, calls: pl.DataFrame, finding: Finding) -> Estimate:
    """Names the directories above, since each name has only a small part of the time."""
    felt, names = pl.col("busy") * pl.col("exposed"), activity.recording.files.names
    by_file = calls.group_by("file").agg(felt.sum())
    own = [names[file] for file in by_file["file"]]
    blamed = set(own) - {"/"}

    def place_of(name: str) -> str:
        while name in blamed:
            name = posixpath.dirname(name)
        return name

    worst = by_file.group_by(place=pl.Series(list(map(place_of, own)))).agg(pl.sum("busy"))
    worst = worst.filter(pl.col("busy") >= _NOTABLE_SHARE * pl.max("busy"))
    worst = worst.sort("busy", "place", descending=[True, False]).head(_NAMED_DIRECTORIES)
    rows = by_row(activity, calls, felt * ~MOVES_DATA)
    return Estimate(
        replace(finding, files=worst["place"].to_list(), calls=int(calls["count"].sum())),
        activity.by_rank(rows),
        most=activity.by_rank(by_row(activity, calls, felt)),
        parts=["meta"],
        rows=rows,
        margin=MARGIN,
    )
