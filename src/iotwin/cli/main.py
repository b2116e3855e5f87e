"""The `iotwin` command. Modules of commands import heavy libraries only when they run."""

import atexit
import gc
import pkgutil
import signal
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from iotwin.cli import commands
from iotwin.cli.printing import say
from iotwin.cli.streams import prepare_streams, restart_in_utf8, restore_locale_variable
from iotwin.support.errors import IotwinError
from iotwin.support.overlaps import one_command
from iotwin.support.paths import local

_MAIN_JOB = ("demo", "doctor", "replicate", "show", "run", "compare", "report")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"iotwin {version('iotwin')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn a Darshan log into an anonymous I/O twin, run it over MPI, and benchmark storage."""


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """No path is a URL, and no output replaces an input."""

    @wraps(command)
    def checked(**arguments: Any) -> None:
        for given in arguments.values():
            for value in given if isinstance(given, list) else [given]:
                if isinstance(value, Path):
                    local(value)
        with one_command():
            command(**arguments)

    return checked


def build_app(only: str | None = None) -> typer.Typer:
    """The application; if `only` names a command, with just that one, which starts faster."""
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    modules = {
        found.name.rstrip("_"): found.name for found in pkgutil.iter_modules(commands.__path__)
    }
    order = sorted(modules, key=lambda name: (*_MAIN_JOB, name).index(name))
    for name in [only] if only in modules else order:
        module = import_module(f"{commands.__name__}.{modules[name]}")
        if hasattr(module, "app"):
            for info in module.app.registered_commands:
                info.callback = _guarded(info.callback)
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(_guarded(module.command))
    return app


def main() -> None:
    restart_in_utf8()
    restore_locale_variable()
    prepare_streams()
    # Python's last search for garbage would take a fifth of a short command's time.
    atexit.register(gc.freeze)
    for request in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(request) != signal.SIG_IGN:
            signal.signal(request, signal.default_int_handler)
    try:
        try:
            build_app(next(iter(sys.argv[1:]), None))(prog_name="iotwin")
        finally:
            sys.stdout.flush()
    except IotwinError as error:
        _fail(str(error), error.exit_status)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 40, 0) : error.end + 40]
        _fail(f"this text must be UTF-8, but is not: {near}", 2)
    except MemoryError:
        _fail("out of memory", 1)


def _fail(message: str, status: int) -> None:
    say(f"iotwin: {message}")
    sys.exit(status)
