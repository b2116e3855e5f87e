"""A recording's single calls as a table, and their seconds as rows of the job's Activity."""

import numpy as np
import polars as pl

from iotwin.features.diagnose.activity import Activity
from iotwin.recording.calls import MANNERS, VERBS, Flag, Verb
from iotwin.recording.usage import Floats
from iotwin.workload.backends import APIS

_COLUMNS = (
    *("layer", "verb", "manner", "flags", "file", "life", "to", "to_life", "thread", "peer"),
    *("object", "count", "size", "begin", "end", "busy"),
)


def is_verb(*verbs: Verb) -> pl.Expr:
    return pl.col("verb").is_in([VERBS.index(verb) for verb in verbs])


def in_manner(*manners: str) -> pl.Expr:
    return pl.col("manner").is_in([MANNERS.index(manner) for manner in manners])


def has(flag: Flag) -> pl.Expr:
    return (pl.col("flags") & int(flag)) != 0


ON_FILE = pl.col("file") >= 0
MOVES_DATA = is_verb("read", "write", "sync")


def calls_of(activity: Activity) -> pl.DataFrame:
    """Those that the program made, in the order of time. One on a file has its `row` of `top`."""
    rows, top = activity.recording.calls.rows, activity.top
    calls = pl.DataFrame({name: rows[name] for name in _COLUMNS} | {"rank": rows["first_rank"]})
    keys = ("layer", "file", "rank")
    layers = np.where(top.layer == "mpiio", APIS.index("mpiio"), APIS.index("posix"))
    places = pl.DataFrame([layers, top.file, top.rank], {key: calls.schema[key] for key in keys})
    return calls.filter(~has(Flag.BENEATH)).join(
        places.with_row_index("row"), on=keys, how="left", maintain_order="left"
    )


def by_row(activity: Activity, calls: pl.DataFrame, seconds: pl.Expr) -> Floats:
    """The sum of some seconds of each call, for each row of `top`."""
    rows, amounts = calls.drop_nulls("row").select("row", seconds=seconds).get_columns()
    return np.bincount(rows, amounts, len(activity.file)).astype(np.float64)
