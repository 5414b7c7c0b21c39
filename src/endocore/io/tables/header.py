"""A table's column names and limits, whatever its format."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.tables.cells import clean_text, unescape_formula

MAX_TABLE_BYTES = 4 << 30
MAX_COLUMNS = 1_000
MAX_CELLS = 400_000_000
HEADER_SEARCH_LINES = 50

Columns = Mapping[str, type]


def name_key(name: str) -> str:
    """`Video ID`, `videoId` and `video_id` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def check_size(path: Path, size: int, rows: int, columns: int) -> None:
    if size > MAX_TABLE_BYTES or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{path}: past the limits for a table ({MAX_TABLE_BYTES >> 30} GiB, "
            f"{MAX_COLUMNS:,} columns, {MAX_CELLS:,} cells). Split it or drop rows."
        )


def column_names(path: Path, header: Sequence[str], known: Columns, required: Columns) -> list[str]:
    """Known columns take their own spelling, and unnamed ones their position."""
    by_key = {name_key(name): name for name in known}
    written = [unescape_formula(clean_text(name)) for name in header]
    names = [
        by_key.get(name_key(name), name or f"unnamed_{place}")
        for place, name in enumerate(written, 1)
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}: more than one column is named {some_of(repeated)}. Keep one.")
    if missing := [name for name in required if name not in names]:
        others = [name for name in names if name not in known]
        wanted = ", ".join(f"`{name}`" for name in missing)
        raise InputError(
            f"{path}: no column {wanted}{did_you_mean(missing[0], others) or '.'} The header "
            f"needs {', '.join(required)}, and has {some_of((n[:40] for n in written), 12)}."
        )
    return names
