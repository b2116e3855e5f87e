"""Settings that are recorded only in file names: `--from-name '{nodes}_{ranks}_{size}'`."""

import re
from pathlib import Path

from iotwin.support.errors import InputError

_FIELD = re.compile(r"\{([A-Za-z_][A-Za-z0-9_]*|)\}|(\*)")
_COUNTS = ("nodes", "ranks", "ranks_per_node", "stripe_count")
MAX_FIELDS = 12


class NamePattern:
    """`{name}` takes a value, and `{}` or `*` skips one. A `/` reaches into the folders' names."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.names: list[str] = []
        parts = _FIELD.split(pattern)
        literals, fields = parts[::3], parts[1::3]
        if any("{" in literal or "}" in literal for literal in literals) or not any(fields):
            raise InputError(
                f"'{pattern}' is not a pattern",
                place="--from-name",
                remedy="Write names in braces, as in '{nodes}_{ranks}_{size}_{stripe_count}'.",
            )
        if len(fields) > MAX_FIELDS or "" in literals[1:-1]:
            cause = f"needs text between its fields, and at most {MAX_FIELDS} of them"
            raise InputError(cause, place="--from-name")
        expression = re.escape(literals[0])
        for name, literal in zip(fields, literals[1:], strict=True):
            if name in self.names:
                raise InputError(f"names '{name}' twice", place="--from-name")
            # A value ends where the text after it begins, so matching never backtracks far.
            value = rf"[^/{re.escape(literal[:1] or '_')}]+?"
            if name:
                self.names.append(name)
                expression += r"(\d{1,9})" if name in _COUNTS else f"({value})"
            else:
                expression += "[^/]*" if not literal else f"(?:{value})?"
            expression += re.escape(literal)
        self._expression = re.compile(rf"(?:^|/){expression}(?:\.[A-Za-z][^/]*)?$")

    def values(self, path: Path) -> dict[str, str]:
        found = self._expression.search(path.absolute().as_posix())
        if found is None:
            raise InputError(
                f"its name does not match '{self.pattern}'",
                place=path,
                remedy="Report files of one naming scheme at a time; * skips part of a name.",
            )
        return dict(zip(self.names, found.groups(), strict=True))
