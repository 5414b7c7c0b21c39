"""Columns of cells, as typed or stored, turned into text, numbers and booleans."""

import re
import unicodedata
from typing import overload

import numpy as np
import pandas as pd

MAX_TEXT_BYTES = 2 << 30

_LARGEST_EXACT_INTEGER = 2**53
_NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]+)?"
_MAYBE_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_NO_VALUE = re.compile(
    r"[-–—−.?_/ ]*|[#<(\[]?(?:n[./]? ?a|nan|null|none|nil|nd|unk|missing|tbd|x{3,}"
    r"|(?:unknown|anon|anonymous|anonymi[sz]ed)(?:[ _^-]?(?:patient|subject))?|no[ _-]?(?:id|video)"
    r"|not[ _-]?(?:available|applicable|done|given|known|read|recorded))[>)\]]?\.*"
)
# Excel writes true and false in its own language, and REDCap labels a box as checked or not.
_TRUE = ("1", "1.0", "true", "t", "yes", "y", "checked", "wahr", "vrai", "vero", "verdadero")
_FALSE = ("0", "0.0", "false", "f", "no", "n", "unchecked", "falsch", "faux", "falso")
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\u200b\ufeff]")
_FORMULA = re.compile(r"['\s]*[=+\-@]")


class BadCellsError(Exception):
    """The cells of one column that cannot be read, indexed by row, and what is wrong with them."""

    def __init__(self, cells: pd.Series, cause: str) -> None:
        self.cells, self.cause = cells, cause


def _refuse(cells: pd.Series, bad: pd.Series, cause: str) -> None:
    if bad.any():
        raise BadCellsError(cells[bad], cause)


def clean_text(text: str) -> str:
    """The form in which ids are compared: plain inner spaces, no invisible marks, whole accents."""
    if text.isascii() and text.isprintable():
        return text.strip()
    plain = _INVISIBLE.sub("", text).replace("\xa0", " ").replace("\u202f", " ")
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", plain)).strip()


@overload
def is_no_value(cells: str | float | None) -> bool: ...
@overload
def is_no_value(cells: pd.Series) -> pd.Series: ...
def is_no_value(cells: pd.Series | str | float | None) -> pd.Series | bool:
    """Whether a cell, or each of a Series, is empty or says so, as `NA`, `.` and `unknown` do."""
    if isinstance(cells, pd.Series):
        codes, distinct = pd.factorize(cells)
        verdicts = np.array([*map(is_no_value, distinct.tolist()), True])
        return pd.Series(verdicts[codes], cells.index)
    if not isinstance(cells, str):
        return bool(pd.isna(cells))
    return bool(_NO_VALUE.fullmatch(" ".join(unicodedata.normalize("NFKC", cells).lower().split())))


def escape_formula(text: str) -> str:
    """Lead with an apostrophe whatever a spreadsheet would run."""
    return "'" + text if _FORMULA.match(text) and not re.fullmatch(_NUMBER, text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def to_text(cells: pd.Series, escaped: bool = False) -> pd.Series:
    """The cells as clean text. Each distinct value is cleaned once, since ids repeat often."""
    codes, distinct = pd.factorize(cells)
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in distinct.tolist())
    texts = [clean_text(v.decode() if isinstance(v, bytes) else str(v)) for v in whole]
    texts = [*(map(unescape_formula, texts) if escaped else texts), ""]
    lengths = np.array([len(text) for text in texts])
    if lengths.max() * len(codes) > MAX_TEXT_BYTES and lengths[codes].sum() > MAX_TEXT_BYTES:
        raise BadCellsError(
            cells.iloc[:1],
            "begins a column that holds more than the limit of 2 GiB of text. Split the table",
        )
    cleaned = pd.Series(texts, dtype=str)
    if cells.dtype == cleaned.dtype and texts[:-1] == distinct.tolist() and not cells.hasnans:
        return cells
    return cleaned.take(codes).set_axis(cells.index)


def _keywords(cells: pd.Series) -> pd.Series:
    text = cells.astype(str).where(cells.notna(), "")
    return text.str.normalize("NFKC").str.strip().str.lower()


def _ambiguous(text: pd.Series, whole: bool, separator: str) -> pd.Series:
    """Where 1,234 or 1.234 could as well be a thousand and more, given the rest of the column."""
    grouped = text.str.fullmatch(_MAYBE_THOUSANDS)
    comma, point = text.str.contains(",", regex=False), text.str.contains(".", regex=False)
    if whole:
        return grouped & (comma | (separator != ","))
    decimal_commas = separator == ";" or (comma & ~grouped).any()
    if decimal_commas and not (point & ~grouped).any():
        return grouped & point & comma.any()
    return grouped & comma


def _parse_numbers(cells: pd.Series, whole: bool, separator: str) -> pd.Series:
    text = _keywords(cells)
    given = text.str.fullmatch(_NUMBER)
    _refuse(cells[~given], ~is_no_value(text[~given]), "is not a number. Correct it")
    _refuse(
        cells,
        _ambiguous(text, whole, separator),
        "may hold a thousands separator. Write numbers like 1234 or 1.25",
    )
    return text.str.replace(",", ".", regex=False).where(given).astype(float)


def to_numbers(cells: pd.Series, whole: bool, required: bool, separator: str) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells):
        # Widened, a stored score of 0.7 would fall just short of a threshold of 0.7.
        numbers = cells if cells.dtype == np.float32 else cells.astype(float)
    else:
        numbers = _parse_numbers(cells, whole, separator)
    if required:
        _refuse(cells, numbers.isna(), "is not a number. Fill it in or delete the row")
    _refuse(cells, numbers.abs() >= _LARGEST_EXACT_INTEGER, "is too large. Correct it")
    if not whole:
        return numbers
    _refuse(cells, numbers > np.floor(numbers), "is not a whole number. Correct it")
    return numbers.astype("int64" if required else "Int64")


def to_booleans(cells: pd.Series, required: bool) -> pd.Series:
    text = _keywords(cells)
    given = text.isin(_TRUE + _FALSE)
    bad = ~given if required else ~given & ~is_no_value(text)
    _refuse(cells, bad, "is neither yes nor no. Write 1 or 0")
    values = text.isin(_TRUE)
    return values if required else values.astype("boolean").where(given)


def convert(cells: pd.Series, kind: type, required: bool, separator: str) -> pd.Series:
    """The cells as `kind`.

    `separator` is the CSV file's, which hints at its decimal mark, or "" for Parquet.
    """
    if kind is bool:
        return to_booleans(cells, required)
    if kind is not str:
        return to_numbers(cells, kind is int, required, separator)
    text = to_text(cells, escaped=bool(separator))
    if required:
        _refuse(text, text == "", "needs a value. Fill it in or delete the row")
    return text
