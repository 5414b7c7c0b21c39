"""A progress bar for terminals and notebooks."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

ItemT = TypeVar("ItemT")

_console = Console(markup=False, highlight=False, emoji=False, stderr=True)


def progress(items: Iterable[ItemT], description: str, total: int | None = None) -> Iterator[ItemT]:
    """Iterate under a bar with the time left, drawn only where someone watches."""
    unseen = not (_console.is_terminal or _console.is_jupyter)
    yield from track(items, description, total, console=_console, transient=True, disable=unseen)
