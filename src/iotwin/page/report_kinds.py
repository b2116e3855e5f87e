"""How a feature adds a kind of input to `report`: the list `KINDS` in its `report_kind.py`.

All of those are imported for every report, so they import heavy libraries inside their functions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from iotwin.page.blocks import Page


@dataclass(frozen=True)
class ReportOptions:
    original: Sequence[Path] = ()
    from_name: str | None = None
    map: Path | None = None
    export: Sequence[Path] = ()
    force: bool = False


@dataclass(frozen=True)
class ReportKind:
    """`recognises` is a quick look that raises nothing for another kind's input. Kinds are asked
    in ascending `order`. `options` names the fields of ReportOptions that `page` honours."""

    name: str
    recognises: Callable[[Path], bool]
    page: Callable[[Sequence[Path], ReportOptions], Page]
    options: tuple[str, ...] = ()
    order: int = 0
