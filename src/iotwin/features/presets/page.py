"""The presets and their parameters."""

from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from iotwin.generate.presets.preset import Preset
from iotwin.page.blocks import Facts, Page, Section, Table, Toned


def presets_page(presets: Sequence[Preset[Any]]) -> Page:
    described = [_describe(preset) for preset in presets]
    data = {"presets": described}
    if len(described) == 1:
        only = described[0]
        rows = [
            (
                entry["name"],
                _typed(entry["default"]),
                entry["description"] + f" ({', '.join(entry['choices'])})" * bool(entry["choices"]),
            )
            for entry in only["parameters"]
        ]
        sections = [
            Section("Without -n", [Facts([("Ranks", f"{only['ranks']:,}")])]),
            Section("Parameters", [Table(("--set", "Default", "Meaning"), rows, len(rows))]),
        ]
        return Page(only["name"], Toned(f"{only['name']}: {only['summary']}"), sections, data=data)
    rows = [
        (preset["name"], preset["summary"], ", ".join(p["name"] for p in preset["parameters"]))
        for preset in described
    ]
    table = Table(("Preset", "What it does", "Parameters"), rows, len(rows))
    hint = "'iotwin presets NAME' explains one's parameters; 'iotwin run NAME' runs it."
    return Page(
        "Presets", Toned(f"{len(rows)} presets"), [Section("Presets", [table, hint])], data=data
    )


def _describe(preset: Preset[Any]) -> dict[str, Any]:
    defaults = preset.parameters()
    values = defaults.model_dump(mode="json")
    return {
        "name": preset.name,
        "summary": preset.summary,
        "ranks": preset.ranks(defaults) if callable(preset.ranks) else preset.ranks,
        "parameters": [
            {
                "name": name,
                "default": field.default,
                "value": values[name],
                "choices": list(map(str, get_args(field.annotation)))
                if get_origin(field.annotation) is Literal
                else [],
                "description": field.description or "",
            }
            for name, field in preset.parameters.model_fields.items()
        ],
    }


def _typed(default: object) -> str:
    """A default as it would be typed after --set."""
    if isinstance(default, list | tuple):
        return ",".join(map(str, default)) or "none"
    if isinstance(default, bool) or default is None:
        return str(default).lower()
    return str(default) or "none"
