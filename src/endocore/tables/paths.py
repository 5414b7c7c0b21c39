"""Paths as people write them in tables, and tables as people name them."""

import os
import unicodedata
from pathlib import Path

from endocore.errors import InputError, some_of

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def resolve_path(folder: Path, written: str) -> Path:
    """The absolute path for a cell, whichever system it was typed on. It need not exist."""
    forward = written.replace("\\", "/")
    spellings = [written, forward, unicodedata.normalize("NFD", forward)]
    found = next((text for text in spellings if os.path.exists(folder / text)), forward)  # noqa: PTH110
    return (folder / found).absolute()


def find_table(folder: Path, stem: str) -> Path | None:
    """`stem`.csv, .tsv or .parquet in any letter case, so that no optional table is overlooked."""
    names = {stem + suffix for suffix in TABLE_SUFFIXES}
    found = sorted(path for path in folder.glob("*") if path.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder}: has {some_of(path.name for path in found)}. Keep one of them.")
    return found[0] if found else None
