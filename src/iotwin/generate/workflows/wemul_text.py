"""The lines of Wemul's two text formats."""

import re
from collections.abc import Iterator

_COMMENT = re.compile(r"(?:^|\s)(?:#|//).*")


def content_lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered from 1, without comments and empty lines."""
    for number, line in enumerate(text.split("\n"), start=1):
        if content := (_COMMENT.sub("", line) if "#" in line or "/" in line else line).strip():
            yield number, content
