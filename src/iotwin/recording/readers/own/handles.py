"""Gives every open of the job a number, and exactly one close after its last use."""

from collections import defaultdict

import polars as pl

from iotwin.recording.calls import NONE
from iotwin.recording.readers.own.events import IS_MPI, Mark, has, is_any
from iotwin.recording.readers.own.family import Family
from iotwin.recording.readers.own.images import Process

_OPENS = is_any("open", "mpi_open")
_CLOSES = is_any("close", "mpi_close")


def handle_key(image: int, number: int) -> int:
    """Of a file that MPI-IO opened."""
    return (image << 36 | number) * 2 + 1


def follow_inheritance(rows: pl.DataFrame, family: Family) -> pl.DataFrame:
    """Makes handles unique in the job. One that came through fork or exec becomes that of the
    open, with its name. `inherit` rows remain for those from outside the job."""
    key = (pl.col("image").cast(pl.Int64) * 2**36 + pl.col("handle")) * 2 + IS_MPI
    rows = rows.with_columns(handle=pl.when(pl.col("handle") > 0).then(key).otherwise(NONE))
    identities = rows.filter(is_any("inherit"))["other"].implode()
    wanted = is_any("open", "inherit") & ~has(Mark.FAILED) & pl.col("other").is_in(identities)
    columns = ("operation", "image", "other", "handle", "file")
    opened: dict[int, dict[Process | None, tuple[int, int]]] = defaultdict(dict)
    handles, files = {}, {}
    for operation, image, identity, handle, file in (
        rows.filter(wanted).sort("start").select(columns).iter_rows()
    ):
        holder: Process | None = family.owners[image]
        if operation == "inherit":
            while holder and holder not in opened[identity]:
                holder = holder.parent
            if holder in opened[identity]:
                handles[handle], files[handle] = opened[identity][holder]
                continue
        opened[identity][holder] = handle, file
    handle = pl.col("handle")
    return rows.filter(~(is_any("inherit") & handle.is_in(list(handles)))).with_columns(
        file=handle.replace_strict(files, default=pl.col("file"), return_dtype=pl.Int32),
        handle=handle.replace(handles),
    )


def pair_up(rows: pl.DataFrame) -> pl.DataFrame:
    """Keeps each handle's last close, or implies one. A listing takes in its open and close."""
    handle, operation = pl.col("handle"), rows.schema["operation"]
    held = handle != NONE
    rows = rows.with_columns(
        flags=pl.col("flags") | pl.when(is_any("inherit")).then(int(Mark.IMPLIED)).otherwise(0),
        operation=pl.when(is_any("inherit")).then(pl.lit("open", operation)).otherwise("operation"),
    )
    listed = handle.is_in(rows.filter(is_any("list") & held)["handle"].implode())
    frame = listed & (_OPENS | _CLOSES)
    extra = rows.filter(frame).group_by("handle").agg(pl.col("busy").sum())
    added = handle.replace_strict(extra["handle"], extra["busy"], default=0) * is_any("list")
    rows = rows.with_columns(busy=pl.col("busy") + added).filter(~frame)
    rows = rows.with_columns(handle=pl.when(listed).then(NONE).otherwise(handle))

    lasts = rows.filter(held).group_by("handle").agg(pl.col("row").get(pl.col("end").arg_max()))
    is_last = pl.col("row").is_in(lasts["row"].implode())
    implied = rows.filter(is_last & ~_CLOSES).with_columns(
        operation=pl.when(IS_MPI)
        .then(pl.lit("mpi_close", operation))
        .otherwise(pl.lit("close", operation)),
        flags=pl.col("flags") & int(Mark.BENEATH) | int(Mark.IMPLIED),
        start=pl.col("end") + 1,
        end=pl.col("end") + 1,
        count=1,
        busy=0,
    )
    return pl.concat([rows.filter(~_CLOSES | is_last), implied], how="vertical_relaxed")
