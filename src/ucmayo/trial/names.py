"""The names of arms, visits and sites, which people type in more than one way."""

import math
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import combinations
from pathlib import Path

import pandas as pd
from natsort import natsorted

from endocore.errors import InputError, did_you_mean, some_of
from endocore.patients import folded

_LIKE_A_TYPO = 0.8
_SHORTEST_TYPO = 4
_DAYS = {"d|days?": 1, "w|wk|weeks?": 7, "m|mo|months?": 30.4, "y|yr|years?": 365.25}


def _key(name: str) -> str:
    """Equal for `Week 8`, `week_08` and `WEEK8`, but not for `Week -8` or `Week 0.8`."""
    spaced = re.sub(r"_|(?<=\S)-(?=\w)|\.(?!\d)", " ", folded(name).replace("−", "-"))
    parts = re.findall(r"-?\d+(?:[.,]\d+)?|[^\W\d]+|\S", spaced)
    return " ".join(re.sub(r"^0+(?=\d)|\.0$", "", part.replace(",", ".")) for part in parts)


def one_spelling(names: pd.Series) -> pd.Series:
    """Each name as it is most often written."""
    counts = names.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    usual = {_key(name): name for name in reversed(counts.index)}
    return names.map({name: usual[_key(name)] for name in counts.index})


def in_time_order(visits: Iterable[str]) -> list[str]:
    """`Week 8` before `Month 6`. Names without a time follow in their natural order."""

    def days(name: str) -> float:
        words, number = _words(name), re.search(r"-?\d+(\.\d+)?", _key(name))
        units = [days for unit, days in _DAYS.items() for w in words if re.fullmatch(unit, w)]
        return float(number[0]) * units[0] if number and units else math.inf

    return sorted(natsorted(visits), key=days)


def find_name(given: str, names: pd.Series, option: str, path: str | Path) -> str:
    known = list(names.unique())
    for name in known:
        if _key(name) == _key(given):
            return name
    raise InputError(
        f"{path}: {option} is `{given}`, but no {names.name} has that name"
        f"{did_you_mean(given, known) or '.'} Give one of: {some_of(sorted(known), 12)}."
    )


def _with_the_same_numbers(names: pd.Series) -> Iterator[tuple[str, str]]:
    distinct = pd.Series(sorted(names.unique()))
    numbers = distinct.map(lambda name: " ".join(re.findall(r"-?\d[\d.]*", _key(name))))
    for _, alike in distinct.groupby(numbers):
        yield from combinations(alike, 2)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d]+", _key(name))


def _is_typo(one: str, other: str) -> bool:
    """`Drug A` and `Drug B` differ in a word that is too short to be one."""
    if (letters := "".join(_words(one))) and letters == "".join(_words(other)):
        return True
    own, others = (
        "".join(word for word in _words(a) if word not in _words(b))
        for a, b in ((one, other), (other, one))
    )
    is_long = max(len(own), len(others)) >= _SHORTEST_TYPO
    return is_long and SequenceMatcher(None, own, others).ratio() >= _LIKE_A_TYPO


def _is_abbreviation(one: str, other: str) -> bool:
    """As `W8`, `Wk 8` and `8` are of `Week 8`."""
    short, long = sorted(("".join(_words(name)) for name in (one, other)), key=len)
    if not short:
        return bool(re.search(r"\d", one))
    return bool(re.match(".*".join(short), long))


def refuse_split_names(visits: pd.DataFrame, path: str | Path) -> None:
    """One visit under two names would leave each patient missing at one of them."""
    patients_at = visits.groupby("visit")["patient_id"].agg(set)
    sizes = visits.groupby("arm")["patient_id"].nunique()
    doubts = [
        ("visit", one, other)
        for one, other in _with_the_same_numbers(visits["visit"])
        if not patients_at[one] & patients_at[other]
        and (_is_typo(one, other) or _is_abbreviation(one, other))
    ]
    doubts += [
        ("arm", one, other)
        for one, other in _with_the_same_numbers(visits["arm"])
        if _is_typo(one, other) and 2 * sizes[[one, other]].min() < sizes[[one, other]].max()
    ]
    for column, one, other in doubts:
        raise InputError(
            f"{path}: `{one}` and `{other}` are probably one {column}. Write it one way, or give "
            "them names that differ more if they are two."
        )
