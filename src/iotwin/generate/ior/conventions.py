"""What the command lines of IOR and mdtest have in common."""

import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.text import read_text
from iotwin.workload.lacks import Lack

# They are advice to GPFS, which the Workload then lists among what it lacks.
GPFS_HINTS = tuple(
    f"posix.gpfs.{name}"
    for name in ("hintaccess", "finegrainwritesharing", "finegrainreadsharing", "createsharing")
)


@dataclass(frozen=True)
class Grammar:
    """`letters` has each option's short flag, or "". `names` has its spellings in lower case."""

    tool: str
    letters: Mapping[str, str]
    names: Mapping[str, str]
    without_value: Container[str]

    def known(self, name: str, spelling: str, place: str) -> str:
        if name.lower() not in self.names:
            cause = f"unknown option '{spelling[:60]}'"
            raise InputError(cause, place=place, remedy=did_you_mean(name[:60], self.letters))
        return self.names[name.lower()]

    def options(self, words: Sequence[str]) -> Iterator[tuple[str, str | None, str]]:
        """Each option's name, value and spelling."""
        remaining = iter(words)
        for word in remaining:
            if not re.match(r"--?[^-=]", word):
                raise InputError(f"'{word[:60]}' is not an option", place=self.tool)
            if word.startswith("--"):
                spelling, equals, rest = word.partition("=")
                name = self.known(spelling[2:], spelling, self.tool)
                found = [(name, rest if equals else None, spelling)]
            else:
                found = list(self._grouped(word))
            for name, value, spelling in found:
                if value is None and name not in self.without_value:
                    value = next(remaining, "")
                if value == "":
                    raise InputError(f"{spelling} needs a value", place=self.tool)
                yield name, value, spelling

    def _grouped(self, word: str) -> Iterator[tuple[str, str | None, str]]:
        """The flags of a word such as -wr, -b4m or -t=1m."""
        by_letter = {letter: name for name, letter in self.letters.items()}
        for position, letter in enumerate(word[1:], start=2):
            if letter not in by_letter:
                raise InputError(f"unknown option '-{letter}'", place=self.tool)
            name, rest = by_letter[letter], word[position:]
            if rest and (rest[0] == "=" or name not in self.without_value):
                yield name, rest.removeprefix("="), f"-{letter}"
                return
            yield name, None, f"-{letter}"


def whole_number(text: str, spelling: str, place: str) -> int:
    """To IOR every suffix is binary, so 4KB is 4096."""
    match = re.fullmatch(r"\s*([-+]?[0-9]{1,19})\s*(?:([kmgtp])i?)?b?\s*", text.lower())
    if match is None:
        raise InputError(
            f"{spelling}: '{text[:60]}' is not a whole number",
            place=place,
            remedy="IOR takes whole numbers with k, m, g, t or p: write 1536m for 1.5g.",
        )
    return int(match[1]) << 10 * (" kmgtp".index(match[2] or " "))


def gpfs_lack(option: str) -> Lack:
    sentence = f"GPFS does not get the hint of --{option}, and may be slower without it."
    return Lack(kind="left_out", sentence=sentence)


def compresses(packets: str | None, notes: list[str], place: str) -> bool:
    """Whether a dataPacketType asks for data that compresses."""
    if packets is None:
        notes.append(
            "The data is incompressible, whereas the tool's own compresses by default. Give it "
            "--dataPacketType=timestamp for such data."
        )
        return False
    if packets[:1] not in ("t", "o", "i", "r"):
        remedy = "Choose timestamp, offset, incompressible or random."
        raise InputError(f"unknown dataPacketType '{packets[:60]}'", place=place, remedy=remedy)
    if packets[0] == "t":
        notes.append("The data compresses like the tool's, but transfers are not duplicates.")
    return packets[0] in "to"


def stored_count(status_file: str, notes: list[str], setting: str) -> int:
    """What an earlier run of the tool left in its status file; 0 if there is no such file."""
    if not os.path.isfile(status_file):
        notes.append(
            f"There is no status file, so all that the line allows is prepared and read, as the "
            f"tool would try to. Import with --set {setting}=COUNT for less."
        )
        return 0
    count = read_text(Path(status_file)).strip()
    if not re.fullmatch(r"[0-9]{1,18}", count):
        raise InputError("is a status file, but holds no count", place=status_file)
    notes.append(f"The count of {int(count):,} was read from the status file.")
    return int(count)
