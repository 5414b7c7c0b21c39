"""When two ids are one patient."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from shlex import quote

import pandas as pd

from endocore.errors import InputError, some_of
from endocore.io.tables import is_no_value
from endocore.io.tables.header import name_key

logger = logging.getLogger(__name__)

# A spreadsheet drops the zeros before a number, and pandas adds one after it.
_WHOLE_NUMBER = re.compile(r"0*([0-9]+)(?:[.,]0+)?")
# Word processors curl apostrophes and lengthen hyphens.
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u02bc\u2010\u2013\u2014\u2212", "'''----")
_PATIENT_COLUMN = r"(?i)(patient|subject|participant)[ _-]?(id|no\.?|nr|number|code)?|p(at)?_?id"
# These may as well number the videos, so they matter only where a value repeats.
_RECORD_COLUMN = (
    r"mrn|u?subjid|(patient(en)?|pat|pa[cz]iente|subj|subject|record|medicalrecord|hospital|nhs)"
    r"(no|nr|num|number|nummer|name)|(patienten|pat|subj|record)id|pa[cz]iente"
)


def _unspaced(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def folded(text: str) -> str:
    """The text without the differences that typing makes: case, width, spacing, dashes and a final
    stop.
    """
    return _unspaced(text).translate(_PLAIN_MARKS)


def patient_key(patient_id: str) -> str:
    """An id's key: equal for `P1`, `p1` and `P1 `, and for `0042`, `42` and `42.0`.

    Cards store its hash.
    """
    text = _unspaced(patient_id)
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(text)) else text


def is_placeholder(patient_id: str) -> bool:
    """Whether it is what people and programs write for no id, such as `NA`, `-` or `unknown`."""
    return is_no_value(patient_id) or not any(map(str.isalnum, patient_id))


def known_patients(patient_ids: pd.Series) -> tuple[pd.Series, list[str]]:
    """The ids with "" for each placeholder, and a note that counts those, if there are any."""
    words = [one for one in patient_ids.dropna().unique() if one != "" and is_placeholder(one)]
    counts = patient_ids[patient_ids.isin(words)].value_counts()
    written = some_of(f"`{word}` in {count:,}" for word, count in counts.items())
    note = (
        f"`patient_id` is {written} of {len(patient_ids):,} rows, and those rows count as having "
        "no id."
    )
    return patient_ids.mask(patient_ids.isin(words), "").fillna(""), [note] if words else []


def look_alike_ids(source: str | Path, patient_ids: Iterable[str]) -> Iterator[str]:
    """A message if one patient seems to be written in two ways, and so would count as two."""
    spellings = defaultdict(list)
    for patient_id in dict.fromkeys(patient_ids):
        spellings[folded(patient_key(patient_id))].append(f"`{patient_id}`")
    if alike := [" and ".join(ids) for key, ids in spellings.items() if key and len(ids) > 1]:
        yield (
            f"{source}: {some_of(alike, 3)} are probably one patient: the ids differ only in case, "
            "spacing or zeros. Write each `patient_id` one way, or rename one if they are two."
        )


def check_patient_column(table: pd.DataFrame, source: str | Path) -> None:
    """Refuse patient ids under another heading, which would let one patient sit in two splits."""
    for name in table if "patient_id" not in table else ():
        message = (
            f"{source}: has `{name}` but no `patient_id`, so one patient's videos would count as "
            f"different patients. Rename `{name}` to `patient_id`, or add --column "
            f"patient_id={quote(name)}."
        )
        if re.fullmatch(_PATIENT_COLUMN, name):
            raise InputError(message)
        if re.fullmatch(_RECORD_COLUMN, name_key(name)):
            given = table[~is_no_value(table[name])]
            if "split" in given and given.groupby(name)["split"].nunique().gt(1).any():
                raise InputError(message)
            if given[name].duplicated().any():
                logger.warning("%s", message)
