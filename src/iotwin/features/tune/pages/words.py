"""Settings and estimates in words, and the lines that put a setting to use."""

import shlex
from collections.abc import Mapping

from iotwin.features.tune.measurements import Place
from iotwin.page.blocks import Code
from iotwin.running.placement.directory_layout import DirectoryLayout
from iotwin.running.results.ratios import Estimate
from iotwin.running.schedulers import likeliest
from iotwin.support.units import counted, format_rate

_SET_STRIPES = {
    "Lustre": ("lfs setstripe -c {count}{size} {directory}", " -S {}"),
    "BeeGFS": ("beegfs-ctl --setpattern --numtargets={count}{size} {directory}", " --chunksize={}"),
    "CephFS": (
        'setfattr -n ceph.dir.layout -v "stripe_count={count}{size}" {directory}',
        " stripe_unit={}",
    ),
}


def place_text(place: Place) -> str:
    parts = [counted(place.stripe_count, "stripe")] if place.stripe_count else []
    if place.nodes:
        density = f" × {counted(place.ranks_per_node, 'rank')}" if place.ranks_per_node else ""
        parts.append(counted(place.nodes, "node") + density)
    return ", ".join(parts)


def rate_text(speed: Estimate | None) -> str:
    if speed is None:
        return "-"
    return f"{format_rate(speed.estimate)} ({format_rate(speed.low)} to {format_rate(speed.high)})"


def factor_text(factor: Estimate) -> str:
    return f"{factor.estimate:.2f} ({factor.low:.2f} to {factor.high:.2f})"


def lines_to_paste(
    place: Place,
    layout: DirectoryLayout | None,
    *,
    stripe_size: int | None = None,
    collective: bool = False,
    hints: Mapping[str, str] | None = None,
    api: str | None = None,
    operation: str = "write",
) -> Code:
    """A stripe count of 0 leaves the layout alone."""
    lines = likeliest().directives(place.nodes, place.ranks_per_node) if place.nodes else []
    wanted: dict[str, object] = {}
    file_system = layout.file_system if layout else "Lustre"
    if place.stripe_count and file_system in _SET_STRIPES:
        command, size = _SET_STRIPES[file_system]
        directory = shlex.quote(str(layout.directory.absolute())) if layout else "OUTPUT_DIRECTORY"
        size = size.format(stripe_size) if stripe_size else ""
        lines.append(command.format(count=place.stripe_count, size=size, directory=directory))
        if file_system == "Lustre" and api not in ("posix", "stdio"):
            wanted = {"striping_factor": place.stripe_count, "striping_unit": stripe_size}
    if collective:
        wanted |= {f"romio_cb_{operation}": "enable", "cb_nodes": place.stripe_count}
    entries = [f"{key} {value}" for key, value in {**wanted, **(hints or {})}.items() if value]
    if entries:
        lines.append(f"printf '%s\\n' {shlex.join(entries)} > iotwin.hints")
        lines.append('export ROMIO_HINTS="$PWD/iotwin.hints"')
    return Code("\n".join(lines))
