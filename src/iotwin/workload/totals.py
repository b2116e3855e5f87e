"""What a job moves, by layer, in Darshan's terms."""

from bisect import bisect_left
from dataclasses import asdict, dataclass, field
from typing import Any

from iotwin.workload.backends import APIS, OPTIONAL_APIS

# The largest size of each of Darshan's bins but the last, which has no limit.
BIN_LIMITS = (100, 2**10, 10 * 2**10, 100 * 2**10, 2**20, 2**22, 10 * 2**20, 100 * 2**20, 2**30)
BIN_TITLES = (
    "0-100 B",
    "to 1 KiB",
    "to 10 KiB",
    "to 100 KiB",
    "to 1 MiB",
    "to 4 MiB",
    "to 10 MiB",
    "to 100 MiB",
    "to 1 GiB",
    "over 1 GiB",
)


def size_bin(size: int) -> int:
    return bisect_left(BIN_LIMITS, size)


@dataclass
class LayerTotals:
    """`files` counts those that move data. Opens, seeks and syncs are summed over ranks."""

    files: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    reads: int = 0
    writes: int = 0
    read_histogram: list[int] = field(default_factory=lambda: [0] * len(BIN_TITLES))
    write_histogram: list[int] = field(default_factory=lambda: [0] * len(BIN_TITLES))
    collective_reads: int = 0
    collective_writes: int = 0
    opens: int = 0
    seeks: int = 0
    syncs: int = 0
    padding: int = 0


Totals = dict[str, LayerTotals]

_CALL_FIELDS = ("collective_reads", "collective_writes", "opens", "seeks", "syncs", "padding")


def totals_json(totals: Totals) -> dict[str, dict[str, Any]]:
    """The `totals` field of JSON output. Darshan keeps no histogram for stdio, so nor does this."""
    document: dict[str, dict[str, Any]] = {}
    for layer in APIS:
        if layer in totals or layer not in OPTIONAL_APIS:
            fields = asdict(totals.get(layer, LayerTotals()))
            document[layer] = {
                name: value
                for name, value in fields.items()
                if name not in _CALL_FIELDS and not (layer == "stdio" and "histogram" in name)
            }
    return document


def calls_json(totals: Totals) -> dict[str, dict[str, int]]:
    """The `calls` field of JSON output: what was called besides plain reads and writes."""
    return {
        layer: {name: getattr(counts, name) for name in _CALL_FIELDS}
        for layer, counts in totals.items()
    }


def moved_bytes(totals: Totals) -> int:
    return sum(layer.bytes_read + layer.bytes_written for layer in totals.values())
