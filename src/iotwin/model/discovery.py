"""Registries that a new module joins by being there."""

import pkgutil
from importlib import import_module
from typing import Any


def collect(package: str, name: str) -> list[Any]:
    """The entries of the lists called `name` in the modules of a package."""
    found = pkgutil.iter_modules(import_module(package).__path__)
    modules = (import_module(f"{package}.{module.name}") for module in found)
    return [entry for module in modules for entry in getattr(module, name, ())]
