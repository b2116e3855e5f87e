"""YAML in and out: plain data with line numbers, within limits of size and nesting."""

import io
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from iotwin.support.errors import InputError, IotwinError
from iotwin.support.units import grouped_digits

KeyPath = tuple[str | int, ...]

MAX_NESTING = 100
MAX_NODES = 5_000_000
MAX_ALIASED_NODES = 100_000
# YAML holds only Unicode. A path's bytes that are not UTF-8 become its last private characters.
_WRITE_BYTES = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_READ_BYTES = {private: byte for byte, private in _WRITE_BYTES.items()}
_FIRST_LINE = "# Written by iotwin. You may edit it; the line '# end' shows that it is whole."
_ITEMS_AT_ONCE = 100

_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_FLOAT = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")


class _Builder:
    """Builds data from parser events, so that limits apply before anything is expanded."""

    def __init__(self, source: str, stream: Iterator[Any]) -> None:
        self.source = source
        self.stream = stream
        self.lines: dict[KeyPath, int] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.nodes = 0
        self.aliased = 0
        self.deepest = 0

    def error(self, cause: str, event: Any, remedy: str = "") -> InputError:
        return InputError(cause, place=f"{self.source}:{event.start_mark.line + 1}", remedy=remedy)

    def node(self, event: Any, path: KeyPath) -> Any:
        self.lines.setdefault(path, event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            return self.alias(event, path)
        nodes_before, deepest_before = self.nodes, self.deepest
        self.deepest = 0
        self.count(event, 1, len(path))
        if isinstance(event, events.ScalarEvent):
            value = event.value.translate(_READ_BYTES) if event.style else _scalar(event.value)
        elif isinstance(event, events.SequenceStartEvent):
            value = self.sequence(path)
        else:
            value = self.mapping(path)
        if event.anchor:
            self.anchors[event.anchor] = value, self.nodes - nodes_before, self.deepest - len(path)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def count(self, event: Any, nodes: int, depth: int) -> None:
        self.nodes += nodes
        self.deepest = max(self.deepest, depth)
        if depth > MAX_NESTING:
            raise self.error(f"nested more than {MAX_NESTING} levels deep", event)
        if self.nodes > MAX_NODES:
            raise self.error(f"more than {MAX_NODES:,} values", event, "Use block tables.")

    def alias(self, event: Any, path: KeyPath) -> Any:
        if event.anchor not in self.anchors:
            raise self.error(f"unknown alias '*{event.anchor}'", event)
        value, nodes, height = self.anchors[event.anchor]
        self.aliased += nodes
        if self.aliased > MAX_ALIASED_NODES:
            raise self.error(f"aliases expand to more than {MAX_ALIASED_NODES:,} values", event)
        self.count(event, nodes, len(path) + height)
        return value

    def sequence(self, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        number_end = None
        while not isinstance(event := next(self.stream), events.SequenceEndEvent):
            items.append(item := self.node(event, (*path, len(items))))
            adjoins = number_end == event.start_mark.index - 1
            if adjoins and isinstance(item, str) and re.match(r"0[0-9]{2}(?![0-9])", item):
                refusal = grouped_digits(f"{items[-2]},{item}")
                raise self.error(refusal.cause, event, refusal.remedy)
            number_end = event.end_mark.index if isinstance(item, int) else None
        return items

    def mapping(self, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(key := next(self.stream), events.MappingEndEvent):
            if not isinstance(key, events.ScalarEvent):
                raise self.error("a key must be plain text", key, "Quote text that holds { or [.")
            if key.value in own:
                raise self.error(f"the key '{key.value}' appears twice", key)
            self.lines[(*path, key.value)] = key.start_mark.line + 1
            own[key.value] = self.node(next(self.stream), (*path, key.value))
        merged = own.pop("<<") if isinstance(own.get("<<"), dict) else {}
        return merged | own


def _scalar(text: str) -> Any:
    if re.fullmatch(r"[-+]?(?:0|[1-9][0-9]{0,30})", text):
        return int(text)
    if _FLOAT.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return _CONSTANTS.get(text.lower(), text) if len(text) < 6 else text


def with_ends(text: str) -> str:
    """For a file that iotwin writes. A cut one would often be valid YAML, and a smaller job."""
    return f"{_FIRST_LINE}\n{text}# end\n"


def parse_yaml(text: str, source: str) -> tuple[Any, dict[KeyPath, int]]:
    """One document, and the line of each key and item. Other spellings of numbers stay text."""
    # Text pasted from a web page has no-break spaces, which YAML does not take for spaces.
    text = text.replace("\u00a0", " ")
    if text.startswith(_FIRST_LINE) and not re.search(r"^[ \t]*# end[ \t\r]*$", text, re.M):
        raise InputError(
            "is cut short: iotwin ended it with the line '# end', which is missing",
            place=source,
            remedy="Copy it again. If you shortened it yourself, delete its first line too.",
        )
    if len(text) > 2 * MAX_NODES and _fewest_values(text) > MAX_NODES:
        raise InputError(
            f"more than {MAX_NODES:,} values", place=source, remedy="Use block tables."
        )
    builder = _Builder(source, iter(YAML(typ="safe").parse(text)))
    data = None
    try:
        for event in builder.stream:
            if isinstance(event, events.NodeEvent):
                document = builder.node(event, ())
                if data is not None and document is not None:
                    raise builder.error("a second document begins here", event)
                data = data if document is None else document
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except (YAMLError, UnicodeError) as error:
        raise InputError(f"not YAML: {str(error).splitlines()[0]}", place=source) from None
    return data, builder.lines


def _fewest_values(text: str) -> int:
    """By the marks between them, since parsing so many takes a minute."""
    marks = re.sub(r"""\|\n( +).*(?:\n\1.*)*|"[^"\n]*"|'[^'\n]*'|#.*""", "", text)
    return max(marks.count(",") + 1, marks.count(": ") + marks.count("- "))


def _syntax_error(error: Any, text: str, source: str) -> IotwinError:
    number = error.problem_mark.line
    line = "".join(text.split("\n")[number : number + 1])
    remedy = ""
    if "\t" in line:
        remedy = "Indent with spaces, not tabs."
    elif line.startswith("```"):
        remedy = "Remove the lines with ```, which belong to Markdown."
    elif "flow" in (error.context or ""):
        remedy = 'Inside { } or [ ], quote a value that holds brackets or commas: "f[i]".'
    return InputError(f"not YAML: {error.problem}", place=f"{source}:{number + 1}", remedy=remedy)


def _fits_one_line(value: Any) -> bool:
    text = repr(value)
    return len(text) <= 90 and "\\n" not in text and "'do':" not in text


class _TopLevel(dict[str, Any]):
    """Never on one line."""


class _Representer(SafeRepresenter):
    """Keeps keys in order, short collections on one line, and tables as blocks."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> Any:
        style = "|" if "\n" in value else None if _scalar(value) == value else '"'
        if not value.replace("\n", "").isprintable():
            style = '"'
        return self.represent_scalar(
            "tag:yaml.org,2002:str", value.translate(_WRITE_BYTES), style=style
        )

    def mapping(self, value: dict[str, Any]) -> Any:
        flow = _fits_one_line(value) and not isinstance(value, _TopLevel)
        flow &= len(value) != 1 or not isinstance(next(iter(value.values())), dict | list)
        return self.represent_mapping("tag:yaml.org,2002:map", list(value.items()), flow)

    def sequence(self, value: list[Any]) -> Any:
        numbers = all(isinstance(item, int | float | list) for item in value)
        steps = any(isinstance(item, dict) for item in value)
        flow = not steps and (numbers or _fits_one_line(value))
        return self.represent_sequence("tag:yaml.org,2002:seq", value, flow)


_Representer.add_representer(str, _Representer.text)
_Representer.add_representer(dict, _Representer.mapping)
_Representer.add_representer(_TopLevel, _Representer.mapping)
_Representer.add_representer(list, _Representer.sequence)


def format_yaml(data: dict[str, Any]) -> str:
    """Steps are written a few at a time, since the library takes a kilobyte for each value."""
    texts = []
    for key, value in data.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            firsts = range(0, len(value), _ITEMS_AT_ONCE)
            texts += [f"{key}:\n", *(_dumped(value[at : at + _ITEMS_AT_ONCE]) for at in firsts)]
        else:
            texts.append(_dumped(_TopLevel({key: value})))
    # Such text is always in double quotes, and reading would turn the bare character into a space.
    return "".join(texts).replace("\u00a0", "\\_")


def _dumped(data: Any) -> str:
    yaml = YAML(typ="safe")
    yaml.Representer = _Representer
    yaml.width = 100
    text = io.StringIO()
    yaml.dump(data, text)
    return re.sub(r"(?<=\n)\.\.\.\n\Z", "", text.getvalue())
