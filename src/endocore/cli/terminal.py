"""What both commands print: errors without tracebacks, notices and tables."""

import errno
import logging
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from contextvars import ContextVar
from importlib.metadata import version
from typing import Annotated, Any, TextIO

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from endocore.errors import InputError
from endocore.io.files import to_json

# Markup is off so that brackets in a user's file name stay text.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_json_stream: ContextVar[TextIO | None] = ContextVar("json_stream", default=None)


def make_app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("deep2-ucmayo"))
        raise typer.Exit


def offer_version(
    _wanted: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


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


def reserve_stdout(context: typer.Context, for_json: bool) -> bool:
    """Whatever else is printed, as by a user's own model, goes to standard error."""
    if for_json:
        _json_stream.set(sys.stdout)
        context.with_resource(redirect_stdout(sys.stderr))
    return for_json


def print_json(value: Any) -> None:
    print(to_json(value), file=_json_stream.get())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(str, row))
    stdout.print(table, soft_wrap=False)
