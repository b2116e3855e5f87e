"""Reaches every expression in a Workload's data, guided by the tags of the model's fields."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from iotwin.transform.algebra import Rewrite, in_template, split_reference
from iotwin.workload.fields import FileReference, Name, Value

Data = dict[str, Any]
_Visit = Callable[[Any, Rewrite], Any]
_VALUE_MARK = get_args(Value)[1]


def parts_of(annotation: Any) -> Iterator[Any]:
    """The annotation, and all the types and tags inside it."""
    yield annotation
    for argument in get_args(annotation):
        yield from parts_of(argument)


def annotations_of(model: type[BaseModel]) -> dict[str, Any]:
    """By the keys that a Workload's text uses."""
    hints = get_type_hints(model, include_extras=True)
    return {field.alias or name: hints[name] for name, field in model.model_fields.items()}


def rewrite_fields(
    data: Data, model: type[BaseModel], rewrite: Rewrite, skip: Collection[str] = ()
) -> Data:
    """Rewrites, in place, each expression in the data of a model: also in templates and indices."""
    for key, visit in _visits(model).items():
        if key in data and key not in skip:
            data[key] = visit(data[key], rewrite)
    return data


@cache
def _visits(model: type[BaseModel]) -> dict[str, _Visit]:
    visits: dict[str, _Visit] = {}
    for key, annotation in annotations_of(model).items():
        parts = list(parts_of(annotation))
        inner = next((p for p in parts if isinstance(p, type) and issubclass(p, BaseModel)), None)
        if key == "tables":
            visits[key] = _tables
        elif inner is not None:
            visits[key] = partial(_models, inner, get_origin(annotation) is dict)
        elif FileReference in parts:
            visits[key] = _reference
        elif _VALUE_MARK in parts:
            visits[key] = _values
        elif Name in parts:
            visits[key] = in_template
    return visits


def _models(model: type[BaseModel], by_name: bool, given: Any, rewrite: Rewrite) -> Any:
    for data in given.values() if by_name else given if isinstance(given, list) else [given]:
        rewrite_fields(data, model, rewrite)
    return given


def _values(given: Any, rewrite: Rewrite) -> Any:
    if isinstance(given, dict):
        return {key: _values(item, rewrite) for key, item in given.items()}
    return [_values(item, rewrite) for item in given] if isinstance(given, list) else rewrite(given)


def _tables(tables: Data, rewrite: Rewrite) -> Data:
    """Block text holds numbers only."""
    return {n: t if isinstance(t, str) else _values(t, rewrite) for n, t in tables.items()}


def _reference(given: str | bool, rewrite: Rewrite) -> str | bool:
    if isinstance(given, bool):
        return given
    family, index = split_reference(given)
    return given if index is None else f"{family}[{rewrite(index)}]"
