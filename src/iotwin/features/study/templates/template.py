"""What a template is: a study file that adapts to the machine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Machine:
    """The most that a study may use."""

    nodes: int
    # Ranks on one node.
    cores: int
    # Both are 0 if unknown.
    targets: int
    servers: int
    can_stripe: bool
    # The user set `cores`, so not even ranks that stand in for nodes may exceed it.
    is_capped: bool = False


@dataclass(frozen=True)
class Template:
    """`build` returns data shaped like a study file, or raises InputError for what it lacks."""

    name: str
    summary: str
    build: Callable[[Machine], dict[str, Any]]
