"""Totals by layer, as a table."""

from iotwin.page.blocks import Table
from iotwin.support.units import format_bytes
from iotwin.workload.backends import LAYER_TITLES
from iotwin.workload.totals import Totals


def totals_table(totals: Totals) -> Table:
    columns = ("Layer", "Files", "Read", "Reads", "Written", "Writes", "Opens", "Seeks", "Syncs")
    rows = [
        (
            LAYER_TITLES[layer],
            f"{counts.files:,}",
            format_bytes(counts.bytes_read),
            f"{counts.reads:,}",
            format_bytes(counts.bytes_written),
            *(
                f"{number:,}"
                for number in (counts.writes, counts.opens, counts.seeks, counts.syncs)
            ),
        )
        for layer, counts in totals.items()
    ]
    return Table(columns, rows)
