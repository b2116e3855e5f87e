"""Registries that a new module joins by being there."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def collect(package: str, name: str, within: str = "") -> list[Any]:
    """The entries of the lists called `name` in a package's modules, or in the module `within`
    each of its subpackages that has one."""
    found = pkgutil.iter_modules(import_module(package).__path__)
    names = (".".join(filter(None, (package, module.name, within))) for module in found)
    modules = map(import_module, filter(find_spec, names))
    return [entry for module in modules for entry in getattr(module, name, ())]
