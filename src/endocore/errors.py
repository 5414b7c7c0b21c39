"""The one exception that users are meant to read, and helpers for wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A fault that the user can mend. The message names the file, the cause and the remedy."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return "; did you mean `x`?" for the nearest known word, or nothing if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean `{by_lower_case[nearest[0]]}`?" if nearest else ""


def some_of(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names and count the rest, so that a message stays short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest
