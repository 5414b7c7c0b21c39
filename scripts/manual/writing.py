"""Docstrings read from the source, and written as Markdown."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import griffe

SOURCE = Path(__file__).parents[2] / "src"


@cache
def parsed(module: str) -> griffe.Module:
    path = SOURCE / f"{module.replace('.', '/')}.py"
    return griffe.visit(module, path, path.read_text("utf-8"))


def docstring(documented: Any) -> str:
    return documented.docstring.value if documented.docstring else ""


def prose(text: str) -> str:
    """Outside backticks, a placeholder such as <video> would be taken for a tag."""
    parts = text.split("`")
    parts[::2] = [part.replace("<", "&lt;") for part in parts[::2]]
    return "`".join(parts)


def heading(level: int, title: str, anchor: str) -> str:
    """A heading with an anchor of our choice, in a form that GitHub and MkDocs both read."""
    return f'<a id="{anchor}"></a>\n\n{"#" * level} {title}'


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |" for line in lines)
