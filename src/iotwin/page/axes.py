"""Axes that name their units."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axis import Axis


def byte_unit(largest: float) -> tuple[float, str]:
    """The divisor and the name of the unit in which to plot sizes up to `largest`."""
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
    power = max((n for n in range(len(units)) if largest >= 2 * 1024**n), default=0)
    return 1024.0**power, units[power]


def plain_log_labels(axis: "Axis") -> None:
    """Labels a logarithmic axis in plain numbers. Pages turn mathematical text off, since users'
    names may hold `$`, so matplotlib's own labels would show as source."""
    from matplotlib.ticker import FuncFormatter, NullFormatter

    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())
