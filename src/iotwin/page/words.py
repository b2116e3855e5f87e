"""Lists, long names and figures, as every report spells them."""

from collections.abc import Callable, Iterable, Sequence


def listed(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + rest


def names_by_text(said: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """From pairs of a name and a text, so that a page says each text once."""
    names: dict[str, list[str]] = {}
    for name, text in dict.fromkeys(said):
        names.setdefault(text, []).append(name)
    return names


def shortened(text: str, most: int, *, head: float = 0.5) -> str:
    """Without its middle. `head` is the share of what is kept that comes from the start."""
    first = round(head * (most - 1))
    return text if len(text) <= most else f"{text[:first]}…{text[len(text) - (most - 1 - first) :]}"


def short_path(path: str) -> str:
    return shortened(path, 64, head=0)


def with_error(
    value: float | None, error: float | None, spell: Callable[[float | None], str]
) -> str:
    return spell(value) + ("" if error is None else f" ± {spell(error)}")


def per_second(rate: float | None) -> str:
    if rate is None:
        return "-"
    return f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.3g}/s"
