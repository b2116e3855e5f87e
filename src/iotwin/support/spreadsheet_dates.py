"""Columns of times: dates as people write them, or seconds."""

import re
from datetime import datetime, timedelta

import polars as pl
from dateutil import parser

from iotwin.support.spreadsheet import Sheet

# Elapsed seconds count from 1970, as Unix times do. Before this year a time has no calendar.
FIRST_YEAR = 1973
_REMEDY = "Write times as 2024-02-01 13:45:00, or as seconds."
_NUMBER = r"^\d+([.,]\d+)?([eE][+-]?\d+)?$"
_COMPACT_DATE = r"^20\d\d(0[1-9]|1[0-2])[0-3]\d$"
_CLOCK = r"(^|[T\s,])(\d{1,2}):([0-5]\d)(?::((?:[0-5]\d|60)(?:[.,]\d+)?))?"
# After any words, such as a weekday or PM.
_DAY_AND_MONTH = r"^\D*(\d{1,2})(?:st|nd|rd|th)?\W+(\d{1,2})(?:st|nd|rd|th)?\W+\d\d"
_YEAR_ANYWHERE = r"^\D*(\d{6}|\d\d-\d\d-\d\d)(\D|$)"
_SERIAL_DAYS, _SERIAL_1970 = (20_000, 80_000), 25_569


def read_times(sheet: Sheet, column: str) -> tuple[pl.Series, list[str]]:
    """Local times, and cautions. Times with offsets are all given in the first's zone."""
    text = sheet.values(column)
    # Many rows share a start, so each spelling is read once, on the line where it first stands.
    cells = sheet.cells.select("line", text).drop_nulls().filter(pl.col(column).is_first_distinct())
    if cells.is_empty():
        return text.cast(pl.Datetime("us")), []
    sheet, spellings = sheet.with_cells(cells), cells[column]
    if spellings.str.contains(_NUMBER).all() and not spellings.str.contains(_COMPACT_DATE).all():
        seconds, cautions = _from_numbers(sheet, column)
    else:
        seconds, cautions = _from_dates(sheet, column), []
    times = (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    found = text.replace_strict(spellings, times, default=None, return_dtype=times.dtype)
    return found, cautions


def _from_numbers(sheet: Sheet, column: str) -> tuple[pl.Series, list[str]]:
    numbers = sheet.numbers(column)
    sheet.refuse(column, numbers >= 1e10, "is too large for a time in seconds", _REMEDY)
    if not numbers.is_between(*_SERIAL_DAYS).all():
        return numbers, []
    # Only a spreadsheet's serial dates have many decimals that all come to whole seconds.
    seconds = ((numbers - _SERIAL_1970) * 86400).round(3)
    if sheet.cells[column].str.contains(r"[.,]\d{6}0*[1-9]").any() and (seconds % 1 == 0).all():
        return seconds, []
    return numbers, [
        f"{sheet.path}: {column} is read as seconds. If it holds a spreadsheet's serial dates, "
        "format them as dates and save the file again."
    ]


def _from_dates(sheet: Sheet, column: str) -> pl.Series:
    text = sheet.cells[column]
    day_first = _is_day_first(sheet, column)
    # dateutil is too slow for millions of rows, so it reads each hour once, without the minutes.
    # It also knows no 24:00, and takes UTC+1 for an hour behind.
    clock = text.str.replace_all(r"(:\d\d),(\d)", "$1.$2").str.extract_groups(_CLOCK).struct
    hour, minute, second = (clock.field(group).cast(pl.Float64).fill_null(0) for group in "234")
    hours = text.str.replace(_CLOCK, "$1$2:00").str.replace(r"([T\s])24:00", "${1}23:00")
    hours = hours.str.replace(r"(?:UTC|GMT)\s*([+-])", "$1")
    read = {spelling: _parse(spelling, day_first) for spelling in hours.unique(maintain_order=True)}
    known = {spelling: moment for spelling, moment in read.items() if moment}
    is_number = text.str.contains(_NUMBER) & ~text.str.contains(_COMPACT_DATE)
    sheet.refuse(column, is_number, "is a number among dates", _REMEDY)
    sheet.refuse(column, ~hours.is_in(list(known)), "is not a date and time", _REMEDY)
    zone = next((moment.utcoffset() for moment in known.values()), None) or timedelta()
    origin = datetime(1970, 1, 1) - zone
    seconds = {
        spelling: (moment.replace(tzinfo=None) - origin - (moment.utcoffset() or timedelta()))
        / timedelta(seconds=1)
        for spelling, moment in known.items()
    }
    within_hour = (hour == 24) * 3600.0 + minute * 60 + second
    return hours.replace_strict(seconds, return_dtype=pl.Float64) + within_hour


def _is_day_first(sheet: Sheet, column: str) -> bool:
    dates = sheet.cells[column].str.replace(_CLOCK, " ")
    cause = "is ambiguous: its year may come first or last"
    sheet.refuse(column, dates.str.contains(_YEAR_ANYWHERE), cause, _REMEDY)
    days = dates.str.extract_groups(_DAY_AND_MONTH).struct
    first, second = (days.field(group).cast(pl.Int8) for group in "12")
    if (first > 12).any():
        sheet.refuse(column, second > 12, "has its month first, and other rows their day", _REMEDY)
    elif not (second > 12).any():
        sheet.refuse(column, first != second, "is ambiguous: day or month may come first", _REMEDY)
    return bool((first > 12).any())


def _parse(text: str, day_first: bool) -> datetime | None:
    """None unless the text gives year, month and day, and no zone by a name other than UTC."""
    day_first &= not re.match(r"\D*(\d\d?:00\D*)?\d{4}", text)
    try:
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        return one if one.isoformat() == other.isoformat() else None
    except (ValueError, ArithmeticError):
        return None


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError(name)
    return seconds
