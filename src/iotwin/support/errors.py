"""The two ways in which a command fails, each with its exit status."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class IotwinError(Exception):
    """A failure that names its place, its cause and, where one is known, the remedy."""

    exit_status = 1

    def __init__(self, cause: str, *, place: object = "", remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.place = str(place)
        self.remedy = remedy

    def __str__(self) -> str:
        headline = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{headline}\n  {self.remedy}" if self.remedy else headline


class InputError(IotwinError):
    """Bad input or usage, refused before any I/O."""

    exit_status = 2


class RunError(IotwinError):
    """A run that started, or should have, and did not finish."""


@contextmanager
def os_errors_as(
    kind: type[IotwinError], cause: str, place: object, remedy: str = ""
) -> Iterator[None]:
    """The system's own reason follows `cause`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{cause}: {error.strerror or error}", place=place, remedy=remedy) from None


def refuse_newer(what: str, version: object, known: int, place: object) -> None:
    """Of a stored format. A version that is no number is left to the format's own checks."""
    if isinstance(version, int) and version > known:
        raise InputError(
            f"{what} format {version} is newer than this iotwin reads ({known})",
            place=place,
            remedy="Upgrade iotwin.",
        )


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A remedy for a misspelt word: the closest choice, else the first few of them."""
    known = {choice.lower(): choice for choice in sorted(choices)}
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean '{known[close[0]]}'?"
    listed = list(known.values())
    if not listed:
        return "None is defined."
    return f"Choose from: {', '.join(listed[:24])}{', ...' if len(listed) > 24 else ''}."
