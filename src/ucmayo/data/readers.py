"""Readers' scores as study teams keep them, and the rules that make one score of several reads."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

import pandas as pd
from natsort import natsort_keygen

from endocore.account import mapped_columns
from endocore.errors import InputError, some_of
from endocore.io.tables import TableLike, is_no_value, keep_columns, read_table, table_name
from endocore.patients import (
    check_patient_column,
    check_split_column,
    folded,
    known_patients,
    look_alike_ids,
)
from endocore.spelling import one_spelling
from ucmayo.data import exports
from ucmayo.data.scale import MAYO, Scale

logger = logging.getLogger(__name__)

_NOT_EVALUABLE = -1
_PLACES = list("123456789")
_FIRST_TWO = ["first_reader", "second_reader"]
_NO_SCORE = re.compile(
    r"n[./]?e|(not|non|un|in)[ -]?(evaluable|assessable|grade?able|readable|score?able)"
)
_MAYO_WORDS = {"normal": 0, "inactive": 0, "mild": 1, "moderate": 2, "severe": 3}
_MAYO_WORD = rf"\b({'|'.join(_MAYO_WORDS)})\b"
_NUMBER_WORD = r"\b(zero|one|two|three)\b"
_LAST_WORD = re.compile(r"(?i)adjudic|arbit|consensus|final|third|tie.?break|reader[\W_]*3")

Read = int | None
ByReader = dict[str, dict[str, int]]  # an item's reads, by video and reader
Totals = Mapping[str, Mapping[str, Read]]  # likewise the sums of the items
Way = Literal["alike", "median", "third", "overruled", "unsettled", "too many", "unknown third"]


class Reading(StrEnum):
    """How several reads of one video become its score."""

    TWO_PLUS_ONE = "2+1"
    ADJUDICATOR = "adjudicator"
    MEDIAN = "median"

    @classmethod
    def named(cls, name: str) -> "Reading":
        if name not in set(cls):
            raise InputError(f"--reading {name}: no such rule. Use {', '.join(cls)}.")
        return cls(name)

    @property
    def meaning(self) -> str:
        return {
            Reading.TWO_PLUS_ONE: "two readers who agree decide, and otherwise the third",
            Reading.ADJUDICATOR: "the adjudicator's score counts wherever there is one",
            Reading.MEDIAN: "the median of the reads counts",
        }[self]


def _is_label(words: str, score: int, item: str) -> bool:
    """Whether `words` can describe `score`, and name no other."""
    if re.search(rf"\d|\?|{_NUMBER_WORD}", re.sub(r"\d+ ?mm", "", words)):
        return False
    # What follows in brackets or after a colon lists findings, such as mild friability.
    head = re.split(r"[(:;,]", words)[0]
    return item != "mayo" or all(_MAYO_WORDS[w] == score for w in re.findall(_MAYO_WORD, head))


def _score(text: str, item: str, top: int) -> Read:
    """Returns the score in a cell. Raises ValueError unless it is one, as for `1-2` or `2?`."""
    if is_no_value(text):
        return None
    text = folded(text)
    if _NO_SCORE.match(text) and _NO_SCORE.fullmatch(re.split(r" *[(:=]| [–-] ", text)[0]):
        return _NOT_EVALUABLE
    name = rf"(?:(?:{re.escape(item)}|e?mes|endoscopic|grade|(?:sub)?score)[ :=_-]*)*"
    number, gap = r"(?P<score>\d+)(?:[.,]0+)?(?:e\+?0+|(?<=^0)e-\d+)?", r"[ (:=–—,.)-]+"
    found = re.fullmatch(rf"{name}{number}(?:{gap}(?P<words>[^\W\d].*))?", text)
    found = found or re.fullmatch(rf"(?P<words>[^\W\d].*?) \({name}{number}\)", text)
    if found:
        score, words = int(found["score"]), found["words"] or ""
    elif item == "mayo" and (word := re.match(_MAYO_WORD, text)):
        score, words = _MAYO_WORDS[word[1]], text
    else:
        raise ValueError(text)
    if score > top or not _is_label(words, score, item):
        raise ValueError(text)
    return score


def _scores(cells: pd.Series, names: pd.Series, item: str, top: int, source: str) -> list[Read]:
    scores = {}
    for text in cells.unique():
        try:
            scores[text] = _score(text, item, top)
        except ValueError:
            raise InputError(
                f"{source}: `{_heading(str(cells.name))}` is `{text[:40]}` for "
                f"{some_of(names[cells == text])}. Give one score from 0 to {top}, or NE if the "
                "video is not evaluable."
            ) from None
    # Beside `Mild` and `Severe`, `None` is the healthy end of the scale and no empty cell.
    if any(re.match(_MAYO_WORD, folded(text)) for text in scores):
        scores |= {text: 0 for text in scores if folded(text) in ("none", "nil")}
    return [scores[text] for text in cells]


def _heading(column: str) -> str:
    return mapped_columns().get(column, column)


def reading_columns(scale: Scale) -> dict[str, type]:
    """Returns every column in which a table may hold reads."""
    suffixes = ["", *(f"_{place}" for place in _PLACES)]
    return {"reader": str} | {item + suffix: str for item in scale.tops for suffix in suffixes}


def first_columns(scale: Scale) -> list[str]:
    """Returns the columns of which a table of reads must have one."""
    return [item + suffix for suffix in ("", "_1") for item in (scale.total, *scale.items)]


def _items_in(columns: Collection[str], scale: Scale, source: str) -> dict[str, int]:
    """Returns the scale's items with their highest scores, or its sum if a table has only that."""
    has = {item: item in columns or f"{item}_1" in columns for item in scale.tops}
    if all(has[item] for item in scale.items):
        return scale.items
    if has[scale.total]:
        return {scale.total: scale.top}
    lacking = [item for item in scale.items if not has[item]]
    raise InputError(
        f"{source}: no column `{'`, `'.join(lacking)}`. The header has {some_of(columns, 12)}. "
        f"Name the readers' scores with --column {lacking[0]}=HEADING, or give their --scale."
    )


def _refuse_two_scores(rows: pd.DataFrame, twice: Sequence[str], item: str, source: str) -> None:
    remedy = (
        f"Put a second reader under `{item}_2`, or name each row's with --column reader=HEADING."
    )
    if "reader" in rows:
        remedy = "Keep each reader's one read that counts."
    elif "redcap_repeat_instance" in rows:
        remedy = (
            "If the instances of REDCap's repeating instrument are readers, add --column "
            "reader=redcap_repeat_instance. Otherwise keep the instance that counts."
        )
    raise InputError(
        f"{source}: more than one row for {some_of(dict.fromkeys(twice))}, with different "
        f"scores. {remedy}"
    )


def _reads_of(rows: pd.DataFrame, names: pd.Series, item: str, top: int, source: str) -> ByReader:
    """Returns the reads of each name, by reader. A column's reader is its place, from "1"."""
    places = {place: f"{item}_{place}" for place in _PLACES if f"{item}_{place}" in rows}
    columns = {"1": item} | places
    reads: ByReader = {name: {} for name in names}
    twice = []
    for place, column in columns.items():
        readers = rows["reader"] if "reader" in rows else [place] * len(rows)
        scores = _scores(rows[column], names, item, top, source)
        for name, reader, score in zip(names, readers, scores, strict=True):
            if score is not None and reads[name].setdefault(reader, score) != score:
                twice.append(name)
    if twice:
        _refuse_two_scores(rows, twice, item, source)
    return reads


def _total(scores: Sequence[Read]) -> Read:
    """Returns the sum of a video's items. One that lacks an item is not evaluable."""
    given = [score for score in scores if score is not None]
    if not given:
        return None
    return _NOT_EVALUABLE if len(given) < len(scores) or min(given) < 0 else sum(given)


def _adjudicators(totals: Totals) -> set[str]:
    """Returns the readers who are named as such, or a reader 3 who only ever follows 1 and 2."""
    readers = {reader for reads in totals.values() for reader in reads}
    numbered = {"".join(re.findall(r"\d", reader)).lstrip("0"): reader for reader in readers}
    if len(readers) == 3 and sorted(numbered) == ["1", "2", "3"]:
        third = numbered["3"]
        return {third} if all(len(own) == 3 for own in totals.values() if third in own) else set()
    return {reader for reader in readers if _LAST_WORD.search(reader) and "3" not in reader}


def _seats(totals: Totals, judges: set[str]) -> dict[str, list[str]]:
    """Returns each video's named readers as first, second and third, whatever the rows' order."""
    is_third_on_demand = any(len(reads) == 2 for reads in totals.values())
    seats, key = {}, natsort_keygen()
    for name, reads in totals.items():
        order = sorted(reads.keys() - judges, key=key)
        # A third who reads only on demand came after the two who differ.
        if is_third_on_demand and len(order) == 3 and reads[order[0]] == reads[order[1]]:
            order[1:] = order[2], order[1]
        seats[name] = order + [""] * (2 - len(order)) + sorted(reads.keys() & judges)
    return seats


def _decide(reads: Sequence[Read], reading: Reading) -> tuple[Read, Way]:
    """Returns the score of an item's reads, in their readers' order, and how it came about."""
    first, second, third = [*reads, None, None, None][:3]
    given = sorted(read for read in reads if read is not None)
    if len(set(given)) < 2:
        return given[0] if given else None, "alike"
    if reading is Reading.MEDIAN and len(given) > 2:
        scores = [read for read in given if read != _NOT_EVALUABLE]
        is_evaluable = 2 * len(scores) >= len(given)
        return scores[len(scores) // 2] if is_evaluable else _NOT_EVALUABLE, "median"
    if any(read is not None for read in reads[3:]):
        return None, "too many"
    if third is None:
        return first, "unsettled"
    if first == second and reading is Reading.TWO_PLUS_ONE:
        return first, "overruled"
    return third, "third"


def _refuse_overlooked_reader(
    rows: pd.DataFrame, names: pd.Series, settled: pd.DataFrame, item: str, top: int, source: str
) -> None:
    """Refuses a column of `rows` that would settle the reads differently.

    It is known by its heading, or by scoring disputed videos and never contradicting two readers.
    """
    own = settled.loc[names].set_axis(rows.index)
    for column in map(str, rows):
        try:
            scores = pd.Series(_scores(rows[column], names, item, top, source), rows.index, "Int64")
        except InputError:
            continue
        differs = (scores != own[item]).fillna(scores.notna())
        is_by_content = not (differs & ~own["disputed"]).any()
        is_flag = scores.isin([0, 1]).all()  # such as `final_visit`
        if differs.any() and (is_by_content or (_LAST_WORD.search(column) and not is_flag)):
            raise InputError(
                f"{source}: `{column}` seems to hold scores that settle the reads, and would be "
                f'left unused. Rename it to `{item}_3`, add --column "{item}_3={column}", or '
                "remove it."
            )


@dataclass(frozen=True)
class Reads:
    """The reads of some videos or visits. Both tables have a row for each, under its name."""

    settled: pd.DataFrame
    """The score of each item and of their sum; the sums by the `first_reader` and the
    `second_reader`; the number of `reads`; and whether it was `disputed` and `adjudicated`.
    A score is NA if it was not read or not evaluable."""
    by_reader: pd.DataFrame
    """The sums by each reader who is no adjudicator."""
    reading: Reading
    notes: list[str]


def _notes(ways: Mapping[str, set[Way]], first: str, third: str) -> Iterator[str]:
    counts = Counter(way for own in ways.values() for way in own)
    if count := counts["unsettled"]:
        yield (
            f"Two readers disagree on {count} videos and no third reader settles them, so reader 1 "
            f"({first}) decided all {count}. Give an adjudicator's scores under {third}."
        )
    if count := counts["overruled"]:
        yield (
            f"The third reader ({third}) differs from two readers who agree in {count} visits or "
            "videos. The score of the two was used. With --reading adjudicator, the third decides."
        )


def _check_settled(
    ways: Mapping[str, set[Way]], has_third: bool, item: str, source: str, *, by_rows: bool
) -> None:
    def named(way: Way) -> str:
        return some_of(name for name, own in ways.items() if way in own)

    if names := named("too many"):
        raise InputError(f"{source}: {names} has more than three reads. Give --reading median.")
    if names := named("unknown third"):
        raise InputError(
            f"{source}: the three reads of {names} differ, and none is marked as the one that "
            "decides. Write `adjudicator` under `reader` in that row, or give --reading median."
        )
    if has_third and (names := named("unsettled")):
        cause = f"`{item}` and `{item}_2` differ for {names}, and `{item}_3` is empty"
        cause = f"two readers differ for {names}, and no third has read it" if by_rows else cause
        raise InputError(f"{source}: {cause}. Add the third reader's score, or NE.")


def _independent(reads: pd.DataFrame, judges: set[str], reading: Reading) -> pd.DataFrame:
    """Returns the columns of `reads` but the adjudicators', who choose between others' scores.

    A third who read every video, and at times differs from two who agree, is a reader as they are.
    """
    others = reads.drop(columns=list(judges & set(reads)))
    agreed = others.max(axis=1).where((others.nunique(axis=1) == 1) & (others.count(axis=1) > 1))
    kept = [
        judge
        for judge in judges & set(reads)
        if reading is not Reading.ADJUDICATOR
        and "3" in judge
        and reads[judge][agreed.notna()].notna().all()
        and (reads[judge] != agreed).any()
    ]
    return reads[sorted([*others, *kept], key=natsort_keygen())]


def _without_not_evaluable(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.mask(scores.isin([_NOT_EVALUABLE]))


def _settled_rows(
    reads: Mapping[str, ByReader],
    totals: Totals,
    seats: Mapping[str, list[str]],
    judges: set[str],
    reading: Reading,
) -> tuple[pd.DataFrame, dict[str, set[Way]]]:
    """Returns the table of `Reads.settled`, and the ways in which each row's items were decided."""
    table, ways = [], {}
    for name, order in seats.items():
        own = [[of_item[name].get(reader) for reader in order] for of_item in reads.values()]
        scores, how = zip(*(_decide(one, reading) for one in own), strict=True)
        ways[name] = set(how)
        # Of three reads, two that are alike decide whoever came last, unless the last always does.
        is_unclear = max(len(set(one)) for one in own) > (
            1 if reading is Reading.ADJUDICATOR else 2
        )
        if "third" in how and is_unclear and order[2] not in judges:
            ways[name].add("unknown third")
        is_disputed = any(None not in one[:2] and one[0] != one[1] for one in own)
        first_two = [totals[name].get(reader) for reader in order[:2]]
        is_adjudicated = "third" in how or (is_disputed and "median" in how)
        table.append([*scores, *first_two, len(totals[name]), is_disputed, is_adjudicated])
    kinds: dict[str, Any] = dict.fromkeys([*reads, *_FIRST_TWO], "Int64")
    kinds |= {"reads": int, "disputed": bool, "adjudicated": bool}
    return pd.DataFrame(table, list(seats), list(kinds), object).astype(kinds), ways


def settle(
    rows: pd.DataFrame,
    names: pd.Series,
    source: str,
    scale: Scale,
    reading: Reading,
    unused: Collection[str] = (),
) -> Reads:
    """Returns the reads in the `reading_columns` of `rows`, and the score that they come to.

    `names` says which video or visit each row is of. `unused` are the columns that nothing reads.
    """
    items = _items_in(list(rows), scale, source)
    item, top = next(iter(items.items()))
    if by_rows := "reader" in used_reading_columns(rows, scale):
        rows = rows.assign(reader=one_spelling(rows["reader"].replace("", "unnamed")))
    else:
        rows = rows.drop(columns="reader", errors="ignore")
    reads = {one: _reads_of(rows, names, one, items[one], source) for one in items}
    totals = {
        name: {
            reader: _total([reads[one][name].get(reader) for one in items])
            for reader in {reader for one in items for reader in reads[one][name]}
        }
        for name in dict.fromkeys(names)
    }
    judges = _adjudicators(totals) if by_rows else {"3"}
    seats = _seats(totals, judges) if by_rows else dict.fromkeys(totals, _PLACES)
    settled, ways = _settled_rows(reads, totals, seats, judges, reading)

    # Beside a `mayo_1`, the column `mayo` is no read but the score that the team settled on.
    final = [one for one in items if one in rows and f"{one}_1" in rows]
    for one in final:
        given = _reads_of(rows[[one]], names, one, items[one], source)
        settled[one] = pd.array([given[name].get("1") for name in seats], "Int64")
        settled["adjudicated"], ways = settled["disputed"], {}
    has_third = f"{item}_3" in rows or reading is not Reading.TWO_PLUS_ONE
    _check_settled(ways, has_third or settled["reads"].max() > 2, item, source, by_rows=by_rows)
    if not (final or settled["adjudicated"].any()):
        _refuse_overlooked_reader(rows[list(unused)], names, settled, item, top, source)
    settled[[*items, *_FIRST_TWO]] = _without_not_evaluable(settled[[*items, *_FIRST_TWO]])
    if len(items) > 1:
        settled[scale.total] = settled[list(items)].sum(axis=1, skipna=False)
        _check_sum(rows, names, settled, scale, source)

    by_reader = pd.DataFrame(list(totals.values()), list(totals), dtype="Int64")
    by_reader = _without_not_evaluable(_independent(by_reader, judges, reading))
    if by_rows:
        notes = _notes(ways, "the first by name", "the `reader` adjudicator")
        return Reads(settled, by_reader, reading, list(notes))
    headings = {place: _heading(f"{scale.total}_{place}") for place in _PLACES}
    headings |= {} if f"{item}_1" in rows else {"1": _heading(scale.total)}
    notes = _notes(ways, f"`{headings['1']}`", f"`{_heading(f'{item}_3')}`")
    return Reads(settled, by_reader.rename(columns=headings), reading, list(notes))


def _check_sum(
    rows: pd.DataFrame, names: pd.Series, settled: pd.DataFrame, scale: Scale, source: str
) -> None:
    """Refuses a stated sum that is neither the row's own items' nor that of the settled ones."""
    if not scale.tops.keys() <= set(rows):
        return
    stated, *items = (
        _scores(rows[name], names, name, scale.tops[name], source)
        for name in (scale.total, *scale.items)
    )
    finals = settled[scale.total].fillna(_NOT_EVALUABLE)[names]
    each = zip(names, stated, finals, zip(*items, strict=True), strict=True)
    if wrong := [name for name, one, final, own in each if one not in (None, final, _total(own))]:
        raise InputError(
            f"{source}: `{scale.total}` is not the sum of {', '.join(scale.items)} for "
            f"{some_of(wrong)}. Correct it. Each item counts from 0."
        )


def used_reading_columns(rows: pd.DataFrame, scale: Scale) -> list[str]:
    """Returns the table's `reading_columns`, but `reader` where readers have a column each."""
    columns = [name for name in reading_columns(scale) if name in rows]
    is_wide = any(f"{item}_{place}" in rows for item in scale.tops for place in (2, 3))
    return [name for name in columns if not (is_wide and name == "reader")]


def merged_rows(rows: pd.DataFrame, names: pd.Series, source: str) -> pd.DataFrame:
    """Returns one row for each name, with the values that any of its rows gives."""
    if names.is_unique:
        return rows.set_axis(list(names))
    texts = [name for name, cells in rows.items() if pd.api.types.is_string_dtype(cells)]
    groups = rows.mask(rows.isin([""])).groupby(names, sort=False)
    for column, counts in groups.nunique().items():
        if len(torn := counts.index[counts > 1]):
            raise InputError(
                f"{source}: more than one row for {some_of(torn)}, and they differ in `{column}`. "
                "Keep the row that counts."
            )
    return groups.first().fillna(dict.fromkeys(texts, "")).rename_axis(index=None)


def read_reads(
    table: TableLike,
    scale: Scale = MAYO,
    reading: Reading = Reading.TWO_PLUS_ONE,
    optional: Mapping[str, type] | None = None,
) -> tuple[pd.DataFrame, Reads]:
    """Returns a row for each video of a readers' table, and the reads, both by `video_id`.

    The rows have `video_id`, `patient_id` ("" if not given), and whichever of `synthetic` and
    `optional` the table has. No other is kept, so no name or date of birth reaches an output.
    """
    source, passed = table_name(table), {"patient_id": str, "synthetic": bool, **(optional or {})}
    rows = read_table(
        table,
        {"video_id": str},
        reading_columns(scale) | exports.EXPORT_COLUMNS | passed,
        aliases={"patient_id": ["USUBJID"], scale.total: [exports.SCORE_HEADING]},
        one_of=first_columns(scale),
    )
    if rows.empty:
        raise InputError(f"{source}: has a header and no videos. Add a row for each.")
    check_patient_column(rows, source)
    if "split" in passed:
        check_split_column(rows, source)
    rows = exports.chosen_rows(rows, {}, source)
    names, of_reads = rows["video_id"], used_reading_columns(rows, scale)
    rows = exports.emptied(rows, exports.unobserved(rows, names, source), of_reads)
    used = ["video_id", *passed, *of_reads, *exports.EXPORT_COLUMNS]
    unused = [name for name in rows if name not in [*used, "reader"]]
    reads = settle(rows, names, source, scale, reading, unused)
    rows = keep_columns(rows, used, source)
    rows["patient_id"], notes = known_patients(rows.get("patient_id", pd.Series("", rows.index)))
    reads.notes.extend(notes)
    for fault in look_alike_ids(source, rows["patient_id"]):
        raise InputError(fault)
    return merged_rows(rows.filter(["video_id", *passed]), names, source), reads


def read_readers(
    table: TableLike,
    tops: Mapping[str, int] = MAYO.items,
    optional: Mapping[str, type] | None = None,
) -> pd.DataFrame:
    """Returns the videos of `read_reads` with the settled score of each of the items `tops`."""
    videos, reads = read_reads(table, Scale.of_items(tops), optional=optional)
    for note in reads.notes:
        logger.warning("%s: %s", table_name(table), note)
    return videos.join(reads.settled[list(tops)]).reset_index(drop=True)
