"""What commands print: results on standard output, progress and warnings on standard error."""

import io
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iotwin.page.json_text import json_text
from iotwin.support.errors import InputError
from iotwin.support.output import check_output, write_output
from iotwin.support.text import legible
from iotwin.support.units import format_bytes

if TYPE_CHECKING:
    from iotwin.page.blocks import Page

_OTHER_FORMATS = (".pdf", ".png", ".svg", ".json", ".csv", ".parquet", ".txt", ".md", ".xlsx")


def print_json(document: Any) -> None:
    print(json_text(document))


def say(message: str) -> None:
    """A remark for people, which stays out of piped output."""
    from iotwin.page.terminal import printable

    print(printable(message), file=sys.stderr)


def check_page_output(output: Path | None, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a page's path before the work for it starts."""
    if output is None:
        return
    check_output(output, force=force, inputs=inputs, role="the page")
    if output.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            f"a report is HTML, not {output.suffix[1:].upper()}",
            place=output,
            remedy="Name it .html. A browser prints it as PDF, and --json gives the figures.",
        )


def present(
    page: "Page", *, as_json: bool, output: Path | None = None, force: bool = False
) -> None:
    """Print a page's summary or its JSON, and write it as HTML if there is an `output`."""
    if output is not None:
        from iotwin.page.html import render_html

        write_output(output, render_html(page), force=force)
    if as_json:
        for caution in page.cautions:
            say(f"Caution: {caution}")
        print_json(page.data)
    else:
        from iotwin.page.terminal import print_page

        print_page(page)
    if output is not None and as_json:
        say(f"Report: {output}")
    elif output is not None:
        print(f"\nReport: {legible(str(output))}")


def announce(page: "Page") -> None:
    """What is about to run, for people: it stays out of piped output."""
    with redirect_stdout(sys.stderr):
        present(page, as_json=False)
        print()


@contextmanager
def progress_bar(*, in_bytes: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of stage, done and expected. Off a terminal, it names each stage once."""
    if not sys.stderr.isatty():
        named: set[str] = set()

        def name_stage(stage: str, done: int, expected: int) -> None:
            if stage not in named:
                named.add(stage)
                say(f"{stage}...")

        yield name_stage
        return

    from rich import progress
    from rich.console import Console

    amount: Callable[[int], str] = format_bytes if in_bytes else "{:,}".format
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("Starting", total=None, amount="")

        def advance(stage: str, done: int, expected: int) -> None:
            shown = f"{amount(done)} of {amount(expected)}" if expected else ""
            bar.update(
                task, description=stage, completed=done, total=expected or None, amount=shown
            )

        yield advance


def print_exports(variables: Callable[[], Mapping[str, str]], force: bool) -> None:
    """For --print-env. The options are checked before the variables are worked out."""
    if force:
        raise InputError("does not apply with --print-env", place="--force")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A shell must get the very bytes of a path, whatever the terminal's encoding.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    for name, value in variables().items():
        print(f"export {name}={shlex.quote(value)}")
