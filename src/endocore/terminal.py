"""What both commands print: errors without tracebacks, notices, tables and progress bars."""

import errno
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import typer
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from endocore.errors import InputError
from endocore.files import to_json

ItemT = TypeVar("ItemT")

# Markup is off so that brackets in a user's file name stay text.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def make_app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def run_app(app: typer.Typer) -> None:
    """Run a command. Library notices, logged at INFO and above, go to standard error."""
    for package in ("endocore", "deep2", "ucmayo"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers = [logging.StreamHandler()]
        logger.propagate = False
    try:
        app()
    except InputError as error:
        stderr.print(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        remedy = "Free some space" if error.errno == errno.ENOSPC else "Check the path"
        place = f"{error.filename}: " if error.filename else ""
        stderr.print(f"Error: {place}{error.strerror or error}. {remedy} and run it again.")
        sys.exit(1)


def print_json(value: Any) -> None:
    print(to_json(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(str, row))
    stdout.print(table, soft_wrap=False)


def progress(items: Iterable[ItemT], description: str, total: int | None = None) -> Iterator[ItemT]:
    """Iterate under a bar with the time left, drawn only where someone watches."""
    watched = stderr.is_terminal or stderr.is_jupyter
    yield from track(items, description, total, console=stderr, transient=True, disable=not watched)
