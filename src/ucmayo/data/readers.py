"""Readers' video scores, as study teams keep them."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from endocore.errors import InputError, some_of
from endocore.io.tables import read_table
from endocore.patients import check_patient_column, check_split_column, folded, look_alike_ids
from ucmayo.rule import GRADES

MAYO = {"mayo": GRADES[-1]}

_NOT_EVALUABLE = -1
_UNREAD = re.compile(r"|[-–—]|#?n/?a|n\.a|nan|null|none|nd|not (done|read)|missing")
_NO_SCORE = re.compile(
    r"n[./]?e|(not|non|un|in)[ -]?(evaluable|assessable|grade?able|readable|score?able)"
)
_WORD = r"(?:normal|inactive|remission|mild|moderate|severe)(?: disease)?"
_LAST_WORD = re.compile(r"(?i)adjudic|consensus|final|third|reader\W*3")


def _score(text: str, item: str, top: int) -> int | None:
    """Raises ValueError for whatever is not one score, such as `1-2` or `2?`."""
    text = folded(text)
    if _UNREAD.fullmatch(text):
        return None
    if says_not_evaluable(text):
        return _NOT_EVALUABLE
    name = rf"(?:(?:{re.escape(item)}|e?mes|endoscopic|grade|(?:sub)?score)[ :=_-]*)*"
    found = re.fullmatch(rf"{name}(\d+)(?:[.,]0+)?(?:e\+?0+)?(?:[ (:=–-]+{_WORD}\)?)?", text)
    if not found or int(found[1]) > top:
        raise ValueError(text)
    return int(found[1])


def _scores(cells: pd.Series, names: pd.Series, item: str, top: int, path: str | Path) -> pd.Series:
    scores = {}
    for text in cells.unique():
        try:
            scores[text] = _score(text, item, top)
        except ValueError:
            raise InputError(
                f"{path}: `{cells.name}` is `{text[:40]}` for {some_of(names[cells == text])}. "
                f"Give one score from 0 to {top}, or NE if the video is not evaluable."
            ) from None
    return cells.map(scores).astype("Int64")


def says_not_evaluable(text: str) -> bool:
    return bool(_NO_SCORE.fullmatch(folded(text)))


def reading_columns(tops: Mapping[str, int] = MAYO) -> dict[str, type]:
    return {item + reader: str for item in tops for reader in ("", "_2", "_3")}


def _refuse_overlooked_reader(table: pd.DataFrame, item: str, top: int, path: str | Path) -> None:
    for column in filter(_LAST_WORD.search, table.columns):
        try:
            scores = _scores(table[column], table[column], item, top, path)
        except InputError:
            continue
        if (scores.mask(scores == _NOT_EVALUABLE) != table[item]).any():
            raise InputError(
                f"{path}: `{column}` seems to hold scores that settle the reads, and would be "
                f"overlooked. Rename it to `{item}_3`, or remove it."
            )


def settle(
    table: pd.DataFrame, names: pd.Series, path: str | Path, tops: Mapping[str, int] = MAYO
) -> pd.DataFrame:
    """Turn the text of `reading_columns` into each item's score, with `ITEM_1` and `ITEM_2`.

    With a column `ITEM_3`, the third reader's is the score unless the first two agree. Otherwise
    it is the first reader's. `names` says what each row is, for messages.
    """
    for item, top in tops.items():
        first, second, third = (
            _scores(table.get(column, pd.Series("", table.index)), names, item, top, path)
            for column in reading_columns({item: top})
        )
        score = first
        if f"{item}_3" in table:
            if (unsettled := (first != second).fillna(False) & third.isna()).any():
                raise InputError(
                    f"{path}: `{item}` and `{item}_2` differ for {some_of(names[unsettled])}, and "
                    f"`{item}_3` is empty. Add the third reader's score, or NE. Without that "
                    "column, the first reader counts."
                )
            score = third.mask((first == second).fillna(False)).fillna(first).fillna(second)
        reads = {item: score, f"{item}_1": first, f"{item}_2": second}
        table = table.assign(**{n: s.mask(s.isin([_NOT_EVALUABLE])) for n, s in reads.items()})
        table = table.assign(**{f"{item}_3": third.notna() & (first != second).fillna(True)})
        if len(tops) == 1 and third.isna().all():
            _refuse_overlooked_reader(table, item, top, path)
    settled = table[[f"{item}_3" for item in tops]]
    return table.drop(columns=settled.columns).assign(by_third_reader=settled.any(axis=1))


def read_readers(
    path: str | Path, tops: Mapping[str, int] = MAYO, optional: Mapping[str, type] | None = None
) -> pd.DataFrame:
    """A row for each video. `tops` gives each score column's highest value.

    The columns are `video_id`, `patient_id` ("" if not given), those of `settle` (NA if not read
    or not evaluable), and whichever of `synthetic` and `optional` the table has.
    No other is kept, so that no name or date of birth reaches an output.
    """
    passed = {"patient_id": str, "synthetic": bool, **(optional or {})}
    required = dict.fromkeys(["video_id", *tops], str)
    table = read_table(path, required, reading_columns(tops) | passed, may_be_empty=tops)
    if table.empty:
        raise InputError(f"{path}: has a header and no videos. Add a row for each.")
    if len(twice := table["video_id"][table["video_id"].duplicated()]):
        raise InputError(
            f"{path}: more than one row for {some_of(twice.unique())}. Keep a row for each video; "
            f"a second reader goes in the column `{next(iter(tops))}_2`."
        )
    check_patient_column(table, path)
    if "split" in passed:
        check_split_column(table, path)
    table = settle(table, table["video_id"], path, tops)
    table["patient_id"] = table.get("patient_id", "")
    for fault in look_alike_ids(path, table["patient_id"]):
        raise InputError(fault)
    reads = [item + reader for item in tops for reader in ("", "_1", "_2")]
    return table.filter(["video_id", *passed, *reads, "by_third_reader"])
