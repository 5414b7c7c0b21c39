"""Typed values that differ only in how they were typed."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from endocore.errors import some_of

_MEASURE = re.compile(r"(\d+)(?:[.,](\d{1,2}))?( ?mm)?")


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def _as_number(text: str, column: str) -> str:
    match = _MEASURE.fullmatch(fold(text))
    if not match or (match[3] and not column.endswith("mm")):
        return text
    return ".".join(filter(None, match.groups()[:2]))


def with_one_spelling(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """`Oslo` and `oslo` are one subgroup, spelt as is commonest; `4,5 mm` is `4.5`."""
    table = table.copy()
    for column in columns:
        counts = table[column].value_counts().to_dict()
        usual: dict[str, str] = {}
        for text in sorted(counts, key=lambda t: (-counts[t], len(t.encode()), t.swapcase())):
            usual.setdefault(fold(text), _as_number(text, column))
        table[column] = table[column].map({text: usual[fold(text)] for text in counts}).astype(str)
    return table


def look_alike_ids(file: Path, table: pd.DataFrame, key: list[str]) -> Iterator[str]:
    """Ids stay as written, so `P1` beside `p1` would count as two without a word."""
    distinct = table[key].drop_duplicates()
    folded = distinct.assign(**{key[-1]: distinct[key[-1]].map(fold)})
    if len(alike := distinct[key[-1]][folded.duplicated(keep=False)]):
        yield (
            f"{file}: `{key[-1]}` has values that differ only in case or spacing: "
            f"{some_of(sorted(alike, key=fold), 6)}. Spell one id one way, or rename the other."
        )
