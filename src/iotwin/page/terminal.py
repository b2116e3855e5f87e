"""A Page in the terminal."""

import re
import sys

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from iotwin.page.blocks import Block, Chart, Code, Facts, Page, Table, Toned, text_of, tone_of
from iotwin.support.text import legible
from iotwin.support.units import counted

_STYLES = {"good": "green", "caution": "yellow", "bad": "red", "plain": ""}
_PIPED_WIDTH = 160


def printable(text: str) -> str:
    """Users' text, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", legible(text))


def _styled(cell: str | Toned, style: str = "") -> Text:
    return Text(printable(text_of(cell)), style=f"{style} {_STYLES[tone_of(cell)]}".strip())


def print_page(page: Page) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    console.print(_styled(page.verdict, "bold"), soft_wrap=True)
    for caution in page.cautions:
        console.print(_styled(Toned(f"Caution: {caution}", "caution")), soft_wrap=True)
    for section in page.sections:
        blocks = [block for block in section.blocks if not isinstance(block, Chart)]
        if section.in_terminal and blocks:
            console.print()
            console.print(_styled(section.title, "bold"), soft_wrap=True)
            for block in blocks:
                _print_block(console, block)


def _print_block(console: Console, block: Block) -> None:
    if isinstance(block, str | Toned):
        console.print(_styled(block), soft_wrap=True)
    elif isinstance(block, Code):
        console.print(_styled(block.text, "cyan"), soft_wrap=True)
    elif isinstance(block, Facts):
        width = max((len(name) for name, _ in block.pairs), default=0)
        for name, value in block.pairs:
            console.print(_styled(name.ljust(width), "dim"), "", _styled(value), soft_wrap=True)
    elif isinstance(block, Table):
        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
        for title, numeric in zip(block.columns, block.numeric_columns(), strict=True):
            table.add_column(
                _styled(title), justify="right" if numeric else "left", overflow="fold"
            )
        for row in block.rows[: block.terminal_rows]:
            table.add_row(*map(_styled, row))
        console.print(table)
        if (hidden := len(block.rows) - block.terminal_rows) > 0:
            console.print(_styled(f"and {counted(hidden, 'more row')}", "dim"))
