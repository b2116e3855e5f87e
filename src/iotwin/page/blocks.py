"""What a report says, apart from how it is shown. All text is plain, never markup."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tone = Literal["good", "caution", "bad", "plain"]

# Colours that stay apart in print and for colour-blind readers.
PALETTE = ("#0b6fb8", "#e08a00", "#0a9470", "#c9501b", "#9c62ad", "#56b4e9", "#8a7b2e", "#6b7280")
READ_COLOUR, WRITE_COLOUR, GOOD_COLOUR, BAD_COLOUR = PALETTE[:4]
IDLE_COLOUR = "#c9ced6"


@dataclass(frozen=True)
class Toned:
    """A table cell, a paragraph or a verdict that is good, bad or calls for caution."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """Columns of numbers are aligned right. A terminal shows the first `terminal_rows` rows."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str | Toned]]
    terminal_rows: int = 25

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, str | Toned]], terminal_rows: int = 25) -> "Table":
        """From rows that each give their cells by the title of the column."""
        columns = list(rows[0]) if rows else []
        return cls(columns, [[row[title] for title in columns] for row in rows], terminal_rows)

    @classmethod
    def side_by_side(cls, columns: Mapping[str, Mapping[str, str]]) -> "Table":
        """From columns that each give their cells by the name of the row, or lack some."""
        names = dict.fromkeys(name for cells in columns.values() for name in cells)
        rows = [[name, *(cells.get(name, "-") for cells in columns.values())] for name in names]
        return cls(["", *columns], rows)

    def numeric_columns(self) -> list[bool]:
        def is_numeric(cell: str | Toned) -> bool:
            return text_of(cell)[:1] in "0123456789+-±<>~"

        return [all(is_numeric(row[n]) for row in self.rows) for n in range(len(self.columns))]


@dataclass(frozen=True)
class Chart:
    """`draw` gets an empty figure, and is called only for a page, so that summaries stay quick."""

    caption: str
    draw: Callable[["Figure"], None]
    height: float = 3.0


@dataclass(frozen=True)
class Code:
    """Lines to paste."""

    text: str


Block = str | Toned | Facts | Table | Chart | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    in_terminal: bool = True


@dataclass(frozen=True)
class Page:
    """`data` is what --json prints: bytes and seconds, with None for what is missing.
    It always has the page's `cautions`."""

    title: str
    verdict: Toned
    sections: Sequence[Section] = ()
    cautions: Sequence[str] = ()
    data: dict[str, Any] = field(default_factory=dict)
    # `report` then exits with 1.
    failed: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", self.data | {"cautions": list(self.cautions)})


def text_of(cell: str | Toned) -> str:
    return cell if isinstance(cell, str) else cell.text


def tone_of(cell: str | Toned) -> Tone:
    return "plain" if isinstance(cell, str) else cell.tone
