"""Totals by layer, as a table."""

from iotwin.page.blocks import Table
from iotwin.support.units import format_bytes
from iotwin.workload.backends import LAYER_TITLES
from iotwin.workload.totals import Totals


def totals_table(totals: Totals) -> Table:
    rows = [
        {
            "Layer": LAYER_TITLES[layer],
            "Files": f"{counts.files:,}",
            "Read": format_bytes(counts.bytes_read),
            "Reads": f"{counts.reads:,}",
            "Written": format_bytes(counts.bytes_written),
            "Writes": f"{counts.writes:,}",
            "Opens": f"{counts.opens:,}",
            "Seeks": f"{counts.seeks:,}",
            "Syncs": f"{counts.syncs:,}",
        }
        for layer, counts in totals.items()
    ]
    return Table.of(rows)
