"""Columns of dates and times, in the spellings that spreadsheets and scripts produce."""

import polars as pl

_TIME = (
    r"(?i)[T,\s]*(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap])?(?:\.?m\.?)?\s*(?:Z|UTC|GMT)?\s*(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?"
)
_NAMED_FORMS = ("%d %B %Y", "%B %d %Y", "%A %d %B %Y", "%A %B %d %Y")
_SPREADSHEET_EPOCH_DAYS = 25569


class AmbiguousDateError(Exception):
    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


def parse_dates(text: pl.Series) -> pl.Series:
    """Local times, null where unreadable. Times with offsets are all given in the first's zone."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    plain = distinct.str.replace("T", " ").str.to_datetime(
        "%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False
    )
    if plain.has_nulls():
        try:
            plain = _parse_distinct(distinct)
        except AmbiguousDateError as error:
            raise AmbiguousDateError(text.index_of(distinct[error.row]) or 0) from None
    return text.replace_strict(distinct, plain, default=None, return_dtype=pl.Datetime("us"))


def _parse_distinct(text: pl.Series) -> pl.Series:
    frame = text.str.extract_groups(_TIME).struct.unnest()
    frame = frame.with_columns(
        day=_days(text.str.replace(_TIME, " ").str.strip_chars()),
        number=text.str.replace(",", ".").cast(pl.Float64, strict=False),
    )

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half, number = pl.col("half").str.to_lowercase(), pl.col("number")
    hour = (
        pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "p"))
    )
    west = pl.col("zone").str.starts_with("-").fill_null(False)
    zone = (part("zone").abs() * 3600 + part("zone_minute") * 60) * (1 - 2 * west)
    clock = hour * 3600 + part("minute") * 60 + part("second") - zone + zone.first()
    seconds = (
        pl.when(number.is_between(20_000, 80_000))
        .then(((number - _SPREADSHEET_EPOCH_DAYS) * 86400).round(3))
        .when(number.is_between(1e8, 1e10))
        .then(number)
        .when(part("hour") <= 24, part("minute") < 60, part("second") < 61)
        .then(pl.col("day").cast(pl.Int64) * 86400 + clock)
    )
    return frame.select((seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))).to_series()


def _days(text: pl.Series) -> pl.Series:
    text = text.str.replace_all(r"(\d)(?:st|nd|rd|th)\b", "$1")
    text = text.str.replace_all(r"[\s./,-]+", " ").str.strip_chars()
    text = text.str.replace(r"^(\d{1,2} \w+) (\d\d)$", "$1 20$2")
    text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1 $2 $3")

    def read(form: str, shape: str) -> pl.Series:
        fitting = text.set(~text.str.contains(shape), None)
        return fitting.str.to_date(form, strict=False)

    day_first, month_first = (read(f"{order} %Y", r" \d{4}$") for order in ("%d %m", "%m %d"))
    if day_first.null_count() == month_first.null_count() and day_first.n_unique() > 1:
        # Within one day either reading gives the same order and hours, so only several matter.
        differs = day_first != month_first
        if differs.any():
            raise AmbiguousDateError(int(differs.arg_max() or 0))
    days = min(day_first, month_first, key=pl.Series.null_count)
    days = days.fill_null(read("%Y %m %d", r"^\d{4} "))
    for form in _NAMED_FORMS:
        days = days.fill_null(read(form, r" \d{4}$"))
    return days
