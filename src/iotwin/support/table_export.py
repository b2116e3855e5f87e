"""Writing a report's table as CSV or Parquet."""

import io
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from iotwin.support.errors import InputError
from iotwin.support.output import write_output


def check_exports(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.suffix.lower() not in (".csv", ".parquet"):
            raise InputError("must end in .csv or .parquet", place=f"--export {path}")


def export_table(table: pl.DataFrame, paths: Sequence[Path], *, force: bool) -> None:
    for path in paths:
        content = io.BytesIO()
        if path.suffix.lower() == ".csv":
            # A leading quote keeps a spreadsheet from taking users' text for a formula.
            inert = pl.col(pl.String).str.replace(r"^([=+@\t\r-])", "'$1")
            table.with_columns(inert).write_csv(content)
        else:
            table.write_parquet(content)
        write_output(path, content.getvalue(), force=force)
