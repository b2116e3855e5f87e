"""JSON with errors that name a line."""

import json
import re
from typing import Any

from iotwin.support.errors import InputError

_COMMENT_LINE = re.compile(r"^[ \t]*//.*", re.MULTILINE)
_OBJECT = re.compile(r"(?:\s|//.*\n)*+\{")


def begins_an_object(text: str) -> bool:
    return _OBJECT.match(text) is not None


def parse_json(text: str, source: str) -> Any:
    """Lines that begin with // are comments, as Wemul's JSON library allows."""
    try:
        return json.loads(_COMMENT_LINE.sub("", text))
    except json.JSONDecodeError as error:
        is_trailing = re.search(r",\s*[\]}]$", error.doc[: error.pos + 1][-200:])
        cause = "the last item is followed by a comma" if is_trailing else error.msg
        raise InputError(f"not JSON: {cause}", place=f"{source}:{error.lineno}") from None
    except RecursionError:
        raise InputError("nested too deeply", place=source) from None
    except ValueError:
        raise InputError("holds a number with too many digits", place=source) from None


def place_of(text: str, source: str, *strings: str) -> str:
    """The line of the last of these strings, each looked for from where the one before stands."""
    position = -1
    for string in strings:
        spellings = {json.dumps(string), json.dumps(string, ensure_ascii=False)}
        found = (text.find(spelling, max(position, 0)) for spelling in spellings)
        position = min((at for at in found if at >= 0), default=position)
    return source if position < 0 else f"{source}:{text.count(chr(10), 0, position) + 1}"
