"""Turns plain data into a typed model, or into one clear error with its line."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from iotwin.support.errors import InputError, did_you_mean, refuse_newer
from iotwin.support.yaml_text import KeyPath
from iotwin.workload.model import FORMAT_VERSION, Workload, describe_place

Model = TypeVar("Model", bound=BaseModel)

# A misspelt key is also a missing one, and the misspelling is the better clue.
_CLUES = {"extra_forbidden": 0, "syntax": 1}
_PLAIN_CAUSES = {
    "model_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "list_type": "expected a list",
    "tuple_type": "expected a pair, such as [1MiB, 8]",
    "string_pattern_mismatch": "a name takes letters, digits and _, and begins with no digit",
}


def validate(
    model: type[Model], data: Any, source: str, lines: dict[KeyPath, int] | None = None
) -> Model:
    try:
        return model.model_validate(data, by_name=False)
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda found: _CLUES.get(found["type"], len(_CLUES)))
    path = _path_in(data, error["loc"])
    cause, remedy = _explain(model, error, path)
    raise InputError(cause, place=describe_place(source, lines or {}, path), remedy=remedy)


@contextmanager
def building(source: str) -> Iterator[None]:
    """Around code that makes a Workload's parts from what a user gave, which may exceed a limit."""
    try:
        yield
    except ValidationError as failure:
        error = failure.errors()[0]
        cause, remedy = _explain(Workload, error, error["loc"])
        raise InputError(cause, place=source, remedy=remedy) from None
    except InputError as error:
        error.place = error.place or source
        raise


def make_workload(
    data: Any, source: str = "workload", lines: dict[KeyPath, int] | None = None
) -> Workload:
    """A Workload from data shaped like its YAML."""
    if not isinstance(data, dict) or "iotwin" not in data:
        raise InputError(
            "not a Workload",
            place=source,
            remedy="A Workload begins with the line 'iotwin: 1'. "
            "'iotwin import' makes one from a workflow graph or an IOR script.",
        )
    if re.fullmatch(r"[0-9]{1,9}", str(data["iotwin"])):
        data = data | {"iotwin": int(data["iotwin"])}
    refuse_newer("Workload", data["iotwin"], FORMAT_VERSION, source)
    return validate(Workload, data, source, lines).located(source, lines)


def _path_in(data: Any, location: KeyPath) -> KeyPath:
    """The location without the labels that pydantic adds for the members of a union."""
    path: list[str | int] = []
    for key in location:
        in_list = isinstance(data, list) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, dict) and key in data):
            data = data[key]
            path.append(key)
    return tuple(path)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _keys_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    inside_mapping = False
    for key in path:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        if inside_mapping or key not in fields:
            inside_mapping = False
            continue
        annotation = fields[str(key)].annotation
        inside_mapping = getattr(annotation, "__origin__", None) is dict
        model = next(_models_in(annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _explain(model: type[BaseModel], error: ErrorDetails, path: KeyPath) -> tuple[str, str]:
    kind, last = error["type"], error["loc"][-1] if error["loc"] else ""
    if kind == "extra_forbidden":
        return f"unknown key '{last}'", did_you_mean(str(last), _keys_at(model, path[:-1]))
    if kind == "syntax":
        return error["ctx"]["cause"], error["ctx"]["remedy"]
    if kind == "missing":
        return (f"'{last}' is missing" if isinstance(last, str) else "a value is missing"), ""
    key = next((f"{part}: " for part in reversed(path) if isinstance(part, str)), "")
    if kind == "literal_error":
        expected = str(error.get("ctx", {})["expected"]).replace(" or ", ", ")
        choices = [choice.strip(" '") for choice in expected.split(",")]
        given = str(error["input"])[:60]
        return f"{key}unknown value '{given}'", did_you_mean(given, choices)
    message = _PLAIN_CAUSES.get(kind, error["msg"].removeprefix("Value error, "))
    return key + message[:1].lower() + message[1:], ""


def stored_json(record: BaseModel, indent: int | None = None) -> bytes:
    """For `validate` to read back. pydantic's own writer refuses a path that is not UTF-8."""

    def plain(value: object) -> object:
        return str(value) if isinstance(value, Path) else to_jsonable_python(value)

    return json.dumps(record.model_dump(), indent=indent, default=plain).encode() + b"\n"
