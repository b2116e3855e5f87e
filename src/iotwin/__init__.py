"""An HPC I/O toolkit: twins of Darshan logs, workflow emulation, tracing and benchmarking.

The names in `__all__` are the public interface; every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from iotwin.support.errors import InputError, IotwinError, RunError

if TYPE_CHECKING:
    from iotwin.public import Run, analyse, compare, read_run, replicate, run, show

__all__ = [
    "InputError",
    "IotwinError",
    "Run",
    "RunError",
    "analyse",
    "compare",
    "read_run",
    "replicate",
    "run",
    "show",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without the heavy libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'iotwin' has no attribute '{name}'")
    return getattr(import_module("iotwin.public"), name)
