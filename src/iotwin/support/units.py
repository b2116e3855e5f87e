"""Sizes and durations as people type and read them."""

import re
from fractions import Fraction
from typing import Literal, SupportsFloat

from iotwin.support.errors import InputError

Dimension = Literal["number", "bytes", "time"]

INT64_MAX = 2**63 - 1
NANOSECONDS = 10**9

_SIZE_UNITS = {"b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgtp", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_TIME_UNITS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "ms": 10**6,
    "s": NANOSECONDS,
    "sec": NANOSECONDS,
    "min": 60 * NANOSECONDS,
    "h": 3600 * NANOSECONDS,
}
NUMBER = r"(?:[0-9][0-9_]{0,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][+-]?[0-9]{1,2})?"
_QUANTITY = re.compile(rf"\s*({NUMBER})\s*([a-zA-Zµ]*)\s*")


def is_unit(word: str) -> bool:
    return word.lower() in _SIZE_UNITS or word.lower() in _TIME_UNITS


def mixed_durations() -> InputError:
    return InputError(
        "durations are mixed with a value that has no unit of time",
        remedy="Give each a unit: 2s, 5min, n*1ms.",
    )


def grouped_digits(text: str) -> InputError:
    return InputError(
        f"'{text}' would be read as two values",
        remedy="Leave the comma out of a number, or put a space after it.",
    )


def parse_quantity(text: str) -> tuple[int, Dimension]:
    """A non-negative literal as a whole number, in bytes or nanoseconds if it has a unit."""
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise InputError(
            f"'{text[:60]}' is not a number, size or duration",
            remedy="Write, for example, 4096, 4k, 1.5GB or 250ms.",
        )
    amount, unit = Fraction(match[1].replace("_", "")), match[2].lower()
    dimension: Dimension = "number"
    if unit in _TIME_UNITS:
        amount, dimension = amount * _TIME_UNITS[unit], "time"
    elif unit in _SIZE_UNITS:
        if match[2][0].isupper() and match[2][-1] == "b":
            raise InputError(
                f"'{text.strip()}' could be bits or bytes",
                remedy=f"Give bytes, as {match[2][:-1]}B; divide a number of bits by 8.",
            )
        amount, dimension = amount * _SIZE_UNITS[unit], "bytes"
    elif unit:
        raise InputError(
            f"unknown unit '{match[2]}' in '{text.strip()}'",
            remedy="Sizes take B, k, KiB, kB, MiB, MB and so on; times take ns, us, ms, s, min, h.",
        )
    elif amount.denominator != 1:
        raise InputError(
            f"'{text.strip()}' is not a whole number",
            remedy="A fraction needs a unit: 0.5s, 1.5GB.",
        )
    if amount > INT64_MAX:
        raise InputError(f"'{text.strip()}' does not fit in 64 bits")
    return round(amount), dimension


def parse_size(text: str | int) -> int:
    """Bytes. A bare letter is binary, as in IOR and fio; kB, MB and GB are decimal."""
    value, dimension = parse_quantity(str(text))
    if dimension == "time":
        raise InputError(f"'{text}' is a duration, but a size is needed")
    return value


def parse_rate(text: str) -> int:
    """Bytes per second."""
    return parse_size(re.sub(r"/ ?s(ec)?$", "", text.strip()))


def parse_per_second(text: str) -> float:
    """Operations per second. Here k and M are decimal, as in kIOPS."""
    match = re.fullmatch(rf"({NUMBER}) *([kKM]?) *(?i:iops|(?:ops?)? */ *s(?:ec)?)?", text.strip())
    if match is None:
        raise InputError(
            f"'{text[:60]}' is not a number of operations per second",
            remedy="Write, for example, 20000, 20000/s or 20k/s.",
        )
    return float(match[1].replace("_", "")) * {"": 1, "k": 1e3, "m": 1e6}[match[2].lower()]


def parse_seconds(text: str | float) -> float:
    """Seconds from a command line, where a bare number is in seconds."""
    bare = re.fullmatch(rf"\s*{NUMBER}\s*", str(text))
    value, dimension = parse_quantity(f"{text}s" if bare else str(text))
    if dimension != "time":
        raise InputError(
            f"'{text}' is a size, but a duration is needed", remedy="Minutes are 'min'."
        )
    return value / NANOSECONDS


def size_literal(size: int) -> int | str:
    """The shortest exact spelling of a size in a Workload."""
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size > 0 and size % 1024**power == 0:
            return f"{size // 1024**power}{unit}"
    return size


def duration_literal(seconds: float) -> str:
    """A duration in a Workload, to the microsecond."""
    microseconds = round(seconds * 1e6)
    for factor, unit in ((10**6, "s"), (10**3, "ms")):
        if microseconds % factor == 0:
            return f"{microseconds // factor}{unit}"
    return f"{microseconds}us"


def format_bytes(size: float) -> str:
    for power, unit in ((5, "PiB"), (4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if abs(size) >= 1024**power:
            return f"{size / 1024**power:.4g} {unit}"
    return f"{size:.0f} B"


def format_rate(bytes_per_second: float | None) -> str:
    return "-" if bytes_per_second is None else f"{format_bytes(bytes_per_second)}/s"


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if abs(seconds) >= 100:
        return f"{seconds:,.0f} s"
    for factor, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")):
        if abs(seconds) >= factor * 0.9995:
            return f"{seconds / factor:.3g} {unit}"
    return "0 s"


def counted(count: SupportsFloat, noun: str, plural: str = "") -> str:
    number = round(float(count))
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
