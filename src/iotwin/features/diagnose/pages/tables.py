"""A diagnosis as flat tables, for export."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from iotwin.features.diagnose.fleet import STATISTICS
from iotwin.features.diagnose.folder.groups import KEYS, Sums
from iotwin.page.terminal import printable

if TYPE_CHECKING:
    import polars as pl

TABLES = (
    *("jobs", "findings", "targets", "unreadable"),
    *("file_systems", "groups", "periods", "filters"),
)
PART_FIELDS = {
    **dict.fromkeys(("mount", "type"), str),
    **dict.fromkeys(("bytes_read", "bytes_written"), int),
    **dict.fromkeys(("io_seconds", "unexplained_seconds", "seconds_lost"), float),
}
_SUMS = {one.name: one.type if one.type in (int, float) else str for one in fields(Sums)}


def export_tables(data: dict[str, Any]) -> dict[str, "pl.DataFrame"]:
    """The JSON of a diagnosis as flat tables, whose columns do not depend on what was found."""
    import polars as pl

    def frame(rows: Sequence[dict[str, Any]], **columns: type) -> pl.DataFrame:
        def cell(value: Any, kind: type) -> Any:
            if kind is not str or value is None:
                return value
            return printable(
                "; ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            )

        cells = {name: [cell(row[name], kind) for row in rows] for name, kind in columns.items()}
        return pl.DataFrame(cells, schema=columns)

    jobs = [
        job | {"worst": next((f["kind"] for f in job["findings"] if f["seconds_lost"]), None)}
        for job in data["jobs"]
    ]
    findings = [finding | {"log": job["log"]} for job in jobs for finding in job["findings"]]
    scores = {f"{of}_{name}": (of, name) for of in ("leb", "peb") for name in STATISTICS}
    targets = [
        target | {column: target[of][name] for column, (of, name) in scores.items()}
        for target in data["targets"]
    ]
    tables = (
        frame(
            jobs,
            **dict.fromkeys(("log", "program"), str),
            **dict.fromkeys(("job_id", "ranks", "bytes_read", "bytes_written"), int),
            **dict.fromkeys(("run_seconds", "io_seconds", "seconds_lost"), float),
            worst=str,
            user=str,
            user_id=int,
            started=str,
            **dict.fromkeys(("nodes", "node_hours", "node_hours_lost"), float),
            **dict.fromkeys(("nodes_from", "copy_of"), str),
            **dict.fromkeys(("streaming_seconds", "minor_seconds", "unexplained_seconds"), float),
        ),
        frame(
            findings,
            log=str,
            kind=str,
            seconds_lost=float,
            **dict.fromkeys(("confidence", "targets", "evidence", "remedy", "files"), str),
            **dict.fromkeys(("least_seconds", "most_seconds", "seconds_explained"), float),
        ),
        frame(
            targets,
            file_system=str,
            id=str,
            jobs=int,
            slow_in=int,
            **dict.fromkeys(scores, float),
            verdict=str,
        ),
        frame(data["unreadable"], log=str, reason=str),
        frame(
            [part | {"log": job["log"]} for job in jobs for part in job["file_systems"]],
            log=str,
            **PART_FIELDS,
        ),
        frame(data.get("groups", ()), **dict.fromkeys(("by", *KEYS), str), **_SUMS, trend=str),
        frame(data.get("periods", ()), period=str, **_SUMS),
        frame(data.get("filters", ()), flag=str, value=str, left_out=int),
    )
    return dict(zip(TABLES, tables, strict=True))
