"""Text that holds expressions: paths and names of datasets, and references to files."""

from dataclasses import dataclass, field

from iotwin.workload.expressions import Value


@dataclass(frozen=True, slots=True)
class Field:
    """`{value}` in a template, or `{value:08}` to pad with zeros."""

    value: Value
    width: int = 0

    def __str__(self) -> str:
        return f"{{{self.value}:0{self.width}}}" if self.width else f"{{{self.value}}}"


@dataclass(frozen=True, slots=True)
class Template:
    """Literal text and fields."""

    parts: tuple[str | Field, ...]
    # As it was typed.
    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.text or "".join(
            part.replace("{", "{{").replace("}", "}}") if isinstance(part, str) else str(part)
            for part in self.parts
        )

    @property
    def fields(self) -> list[Field]:
        return [part for part in self.parts if isinstance(part, Field)]


def template(*pieces: str | Value | Field | Template) -> Template:
    """The pieces one after another. Text is taken literally, braces too."""
    parts: list[str | Field] = []
    for piece in pieces:
        for part in piece.parts if isinstance(piece, Template) else [piece]:
            given = part if isinstance(part, str | Field) else Field(part)
            if isinstance(given, Field) and isinstance(given.value, int):
                given = str(given.value).zfill(given.width)
            if isinstance(given, str) and parts and isinstance(last := parts[-1], str):
                parts[-1] = last + given
            elif given != "":
                parts.append(given)
    return Template(tuple(parts))


@dataclass(frozen=True, slots=True)
class Reference:
    """A family, as in `ckpt`, or one of its files, as in `ckpt[t//5]`."""

    family: str
    index: Value | None = None

    def __getitem__(self, index: Value) -> "Reference":
        return Reference(self.family, index)

    def __str__(self) -> str:
        return self.family if self.index is None else f"{self.family}[{self.index}]"
