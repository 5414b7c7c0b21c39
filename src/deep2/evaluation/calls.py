"""Reads polyps with their histology, and readers' or models' calls on them, into one table."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.data.dataset import POLYP_KEY
from deep2.data.labels import names_another_thing
from deep2.metrics.measures.box_metrics import names_clash
from deep2.metrics.measures.subgroups import usual_names
from deep2.metrics.optical_diagnosis import DIMINUTIVE_MM, NO_PATIENT, pooled_calls
from deep2.predictions import Predictions
from deep2.predictions.stored import probability_columns
from endocore.account import leave_out
from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.tables import TableLike, is_no_value, read_table, table_name
from endocore.patients import folded, known_patients, look_alike_ids
from endocore.spelling import one_spelling

_DESCRIBED = ("video_id", "patient_id", "size_mm", "location")
_ABSTENTIONS = ("abstain", "abstained", "no call")
_NOT_NEOPLASTIC = ("hyperplastic", "non-neoplastic", "non-adenoma")
_CONFIDENT = dict.fromkeys(["high", "hc", "yes", "true"], True)
_CONFIDENT |= dict.fromkeys(["low", "lc", "no", "false"], False)
_RECTOSIGMOID = {"rectum", "rectal", "sigmoid", "sigma", "rectosigmoid", "recto sigmoid"}
_HIGHER_UP = {"caecum", "cecum", "ascending", "hepatic flexure", "transverse", "splenic flexure"}
_HIGHER_UP |= {"descending", "right", "proximal"}


def _given(cells: pd.Series) -> pd.Series:
    """The cells as text, with "" for each that has no value."""
    return cells.astype(str).mask(is_no_value(cells), "")


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells.str.replace(",", "."), errors="coerce")


def _named(polyps: pd.DataFrame) -> pd.Series:
    return (polyps["video_id"] + " " + polyps["polyp_id"]).str.strip()


def polyps_of_table(table: TableLike) -> tuple[pd.DataFrame, list[str]]:
    """A row per polyp, in which all that is not given is "", and notes on the patients."""
    name, required = table_name(table), {"polyp_id": str, "histology": str}
    polyps = read_table(table, required, dict.fromkeys(_DESCRIBED, str), False, ["histology"])
    polyps = polyps.reindex(columns=[*required, *_DESCRIBED], fill_value="")
    if (repeated := polyps.duplicated(POLYP_KEY)).any():
        raise InputError(
            f"{name}: lists {some_of(_named(polyps[repeated]))} more than once. Give each polyp "
            "one row, and add `video_id` if ids repeat between procedures."
        )
    patients, notes = known_patients(polyps["patient_id"])
    if doubt := next(look_alike_ids(name, patients), None):
        raise InputError(doubt)
    return polyps.assign(patient_id=patients), notes


def polyps_of_dataset(dataset: Dataset) -> pd.DataFrame:
    """The same of a dataset. Without a `histology` column, a polyp's type is its boxes' label."""
    polyps = dataset.polyps.drop_duplicates(POLYP_KEY).set_index(POLYP_KEY)
    polyps = polyps.rename(columns=usual_names(polyps))
    if "histology" not in polyps:
        typed = dataset.boxes[dataset.boxes["label"].map(folded) != "polyp"]
        labels = one_spelling(typed["label"]).groupby([typed[key] for key in POLYP_KEY])
        if (mixed := labels.nunique() > 1).any():
            raise InputError(
                f"{dataset.source}: the boxes of {some_of(_named(mixed[mixed].reset_index()))} "
                "have several labels. Give each polyp's type in a `histology` column of polyps.csv."
            )
        polyps["histology"] = labels.first()
    polyps = polyps.reset_index()
    patients = dataset.given_patients.set_axis(dataset.videos["video_id"])
    polyps["patient_id"] = polyps["video_id"].map(patients)
    return polyps.reindex(columns=["polyp_id", "histology", *_DESCRIBED]).astype(object).fillna("")


def _is_diminutive(polyps: pd.DataFrame, source: str) -> pd.Series:
    cells = _given(polyps["size_mm"])
    sizes = _numbers(cells.str.lower().str.removesuffix("mm").str.strip())
    if (unread := (cells != "") & ~(sizes > 0)).any():
        raise InputError(
            f"{source}: `size_mm` holds {some_of(cells[unread].unique())}. Give a number of "
            "millimetres above 0, or leave the cell empty."
        )
    return (sizes <= DIMINUTIVE_MM).astype("boolean").mask(sizes.isna())


def _segment(location: str) -> str:
    return " ".join(
        folded(location).replace("-", " ").replace("_", " ").replace("colon", "").split()
    )


def _is_rectosigmoid(polyps: pd.DataFrame, named: Sequence[str], notes: list[str]) -> pd.Series:
    """Whether each polyp lies in the rectosigmoid.

    Unknown for all if some site is in doubt, as "left colon" is, and the user named none.
    """
    sites = _given(polyps["location"])
    segments, values = sites.map(_segment), sorted(set(sites) - {""})
    if absent := [name for name in named if _segment(name) not in set(segments)]:
        raise InputError(
            f"No polyp has the location {some_of(absent)}. The `location` column holds: "
            f"{some_of(values, 20) or 'nothing'}."
        )
    is_unknown = sites == ""
    doubtful = [value for value in values if _segment(value) not in _RECTOSIGMOID | _HIGHER_UP]
    if doubtful and not named:
        notes.append(
            f"The standards for rectosigmoid polyps are not checked, as {some_of(doubtful)} may or "
            "may not lie there. Name each location that does with --rectosigmoid."
        )
        is_unknown |= True
    return segments.isin({*map(_segment, named), *_RECTOSIGMOID}).astype("boolean").mask(is_unknown)


def described(
    polyps: pd.DataFrame, source: str, rectosigmoid: Sequence[str], notes: list[str]
) -> pd.DataFrame:
    """The polyps with a `polyp` number, a patient for each, and the flags of size and site."""
    polyps = polyps.astype(dict.fromkeys([*POLYP_KEY, "patient_id"], str)).reset_index(drop=True)
    has_video, unnamed = polyps["video_id"] != "", polyps["patient_id"] == ""
    if unnamed.any():
        unit = "each video or still" if has_video[unnamed].all() else "each"
        notes.append(
            f"{unnamed.sum():,} polyps have no `patient_id`, so {unit} counts as a patient. If "
            "some are from the same patient, the intervals are too narrow."
        )
    stand_ins = polyps["video_id"].where(has_video, polyps["polyp_id"])
    polyps = polyps[POLYP_KEY].assign(
        polyp=polyps.index,
        patient_id=polyps["patient_id"].mask(unnamed, NO_PATIENT + stand_ins),
        histology=_given(polyps["histology"]),
        is_diminutive=_is_diminutive(polyps, source),
        is_rectosigmoid=_is_rectosigmoid(polyps, rectosigmoid, notes),
    )
    for flag, column in (("is_diminutive", "size_mm"), ("is_rectosigmoid", "location")):
        if 0 < (lacking := polyps[flag].isna().sum()) < len(polyps):
            notes.append(
                f"Polyps without a `{column}` are left out of the standards that need it: "
                f"{lacking:,}."
            )
    return polyps


def _check_scale(source: str, least: float, highest: float) -> None:
    """Refuses a limit on another scale, by which every call or none would be confident."""
    if least < 1 < highest or highest <= 1 < least:
        raise InputError(
            f"{source}: its confidence runs up to {highest:g}, which does not fit "
            f"--high-confidence {least:g}. Use one scale, or write high or low in tables of calls."
        )


def _is_confident(
    cells: pd.Series, source: str, least: float | None, notes: list[str]
) -> pd.Series:
    words, numbers = cells.map(folded).str.removesuffix(" confidence"), _numbers(cells)
    flags = words.map(_CONFIDENT).astype("boolean")
    if (unread := (cells != "") & flags.isna() & numbers.isna()).any():
        raise InputError(
            f"{source}: `confidence` holds {some_of(cells[unread].unique())}. Write high or low, "
            "or a number."
        )
    if least is None and not numbers.dropna().isin([0, 1]).all():
        notes.append(
            f"{source} gives confidence as a number. Say from which value it is high with "
            "--high-confidence."
        )
        return flags
    if least is not None:
        _check_scale(source, least, numbers.max())
    return flags.mask(numbers.notna(), numbers >= (1 if least is None else least))


def calls_of_table(
    table: TableLike,
    title: str,
    polyps: pd.DataFrame,
    high_confidence: float | None,
    notes: list[str],
) -> pd.DataFrame:
    """`reader`, `polyp`, `call` and `is_confident` of each row. Without readers, it is `title`."""
    name, optional = table_name(table), dict.fromkeys(["video_id", "reader", "confidence"], str)
    rows = read_table(table, {"polyp_id": str, "call": str}, optional, False, ["call"])
    key = POLYP_KEY if "video_id" in rows and (polyps["video_id"] != "").any() else ["polyp_id"]
    if polyps.duplicated(key).any():
        raise InputError(f"{name}: polyp ids repeat between videos, so add a `video_id` column.")
    polyp = rows[key].merge(polyps[[*key, "polyp"]], "left")["polyp"].set_axis(rows.index)
    if polyp.isna().any():
        unknown = rows[key][polyp.isna()].agg(" ".join, axis=1).unique()
        raise InputError(
            f"{name}: has calls on polyps that are not listed: {some_of(unknown)}. Spell the ids "
            "alike in both, or list those polyps with an empty histology."
        )
    readers = rows.get("reader", pd.Series(title, rows.index))
    if (readers == "").any():
        raise InputError(f"{name}: some calls have no `reader`. Name one in every row.")
    said, confidence = _given(rows["call"]), _given(rows.get("confidence", readers.str[:0]))
    return pd.DataFrame(
        {
            "reader": readers,
            "polyp": polyp.astype(int),
            "call": said.mask(said.map(folded).isin(_ABSTENTIONS), ""),
            "is_confident": _is_confident(confidence, name, high_confidence, notes),
        }
    )


def calls_of_boxes(
    predictions: Predictions,
    title: str,
    dataset: Dataset,
    polyps: pd.DataFrame,
    threshold: float,
    high_confidence: float | None,
    abstain_below: float,
) -> pd.DataFrame:
    """The same for a model, on every polyp of `dataset`. It abstains where no box lies on one."""
    boxes, labels = predictions.boxes, predictions.labels
    if labels is None or (labels == "").any():
        raise InputError(
            f"{title}: its boxes have no class. Give each a `label`, or give a table of calls "
            "with the columns `polyp_id` and `call`."
        )
    if high_confidence is not None:
        _check_scale(title, high_confidence, 1)
    classes = predictions.provenance.get("classes", [])
    if classes and (columns := probability_columns(classes))[0] in boxes:
        probabilities = boxes[columns].set_axis(classes, axis=1)
    else:
        probabilities = pd.get_dummies(one_spelling(labels), dtype=float)
    types = set(polyps["histology"].map(folded))
    others = [n for n in probabilities if names_another_thing(n) and folded(n) not in types]
    kept = (boxes["score"] >= threshold) & ~labels.isin(others)
    pooled = pooled_calls(dataset, boxes[kept], probabilities[kept].drop(columns=others))
    rows = polyps[polyps["video_id"].isin(dataset.videos["video_id"])].merge(
        pooled, "left", POLYP_KEY
    )
    sure = rows["probability"].astype(float).round(9)
    return pd.DataFrame(
        {
            "reader": title,
            "polyp": rows["polyp"],
            "call": rows["call"].where(sure >= abstain_below, ""),
            "is_confident": (sure >= (high_confidence or 0))
            .astype("boolean")
            .mask(np.full(len(rows), high_confidence is None)),
            "probability": sure,
        }
    )


def _check_names(
    histologies: Iterable[str],
    said: Iterable[str],
    neoplastic: Sequence[str],
    others: Sequence[str],
) -> None:
    """Refuses a name that may be mistyped, as it would count as not neoplastic."""
    known, said = sorted(set(histologies)), sorted(set(said) - {""})
    benign = {*map(folded, others), *_NOT_NEOPLASTIC}
    if absent := [n for n in neoplastic if folded(n) not in set(map(folded, [*known, *said]))]:
        raise InputError(
            f"--neoplastic {absent[0]}: no histology or call has that name"
            f"{did_you_mean(absent[0], known) or '.'} The histologies are: {some_of(known, 20)}."
        )
    types = set(map(folded, known))
    if types.isdisjoint(map(folded, neoplastic)) and not types <= benign:
        raise InputError(
            f"--neoplastic names none of the histologies: {some_of(known, 20)}. Add those that "
            "are, or name them all with --non-neoplastic."
        )
    if both := [name for name in others if folded(name) in map(folded, neoplastic)]:
        raise InputError(f"{some_of(both)} is named as neoplastic and as not. Choose one.")
    if strange := [n for n in said if folded(n) not in {*types, *benign, *map(folded, neoplastic)}]:
        raise InputError(
            f"Calls say {some_of(strange, 20)}, but the histologies are {some_of(known, 20)}. "
            "Correct the spelling, or name each with --neoplastic or --non-neoplastic. An "
            "abstention is an empty cell."
        )


def judged(
    calls: pd.DataFrame, polyps: pd.DataFrame, neoplastic: Sequence[str], others: Sequence[str]
) -> pd.DataFrame:
    """The calls on polyps that have a histology, as `metrics.optical_diagnosis` takes them."""
    untyped = polyps[polyps["histology"] == ""]
    leave_out("row", _named(untyped), "polyps without a histology, and any calls on them")
    polyps = polyps.drop(untyped.index)
    if polyps.empty:
        raise InputError("No polyp has a `histology`. Give it in a column of that name.")
    uncalled = polyps[~polyps["polyp"].isin(calls["polyp"])]
    leave_out("row", _named(uncalled), "polyps that no reader was asked about")
    rows = calls.assign(reader=one_spelling(calls["reader"])).merge(polyps, on="polyp")
    if rows.empty:
        raise InputError(
            "No call is on a scored polyp with a histology. Check the ids and --split."
        )
    spelt = one_spelling(pd.concat([rows["histology"], rows["call"]], keys=["histology", "call"]))
    rows = rows.assign(histology=spelt["histology"], call=spelt["call"])
    repeats = rows.duplicated(["reader", "polyp", "call", "is_confident"])
    leave_out("row", _named(rows[repeats]), "calls that repeat another")
    rows = rows[~repeats]
    if (twice := rows.duplicated(["reader", "polyp"])).any():
        raise InputError(
            f"{rows['reader'][twice].iloc[0]} has differing calls on "
            f"{some_of(_named(rows[twice]))}. Keep one, or give each reading its own `reader`."
        )
    _check_names(polyps["histology"], rows["call"], neoplastic, others)
    wanted = set(map(folded, neoplastic))
    # Against all histologies, as a reader of a few polyps may name a type that none of them has.
    types = set(polyps["histology"].map(folded))
    other_names = [
        reader
        for reader, said in rows.groupby("reader")["call"]
        if names_clash(set(said.map(folded)) - {""}, types)
    ]
    return rows.assign(
        is_neoplastic=rows["histology"].map(folded).isin(wanted),
        called_neoplastic=rows["call"].map(folded).isin(wanted),
        is_comparable=~rows["reader"].isin(other_names),
    ).reset_index(drop=True)
