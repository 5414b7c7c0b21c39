"""A trial's table of visits: who was in which arm, and which video is of which visit."""

from pathlib import Path

import pandas as pd

from endocore.errors import InputError, some_of
from endocore.io.tables import read_table
from endocore.patients import is_placeholder, look_alike_ids
from ucmayo.data.readers import reading_columns, says_not_evaluable, settle
from ucmayo.trial.names import one_spelling, refuse_split_names

NO_SITE = "not given"
_COLUMNS = dict.fromkeys(["video_id", "patient_id", "arm", "visit"], str)
_NO_VALUE = r"(?i)|[-–—?]|#?n/?a|nan|null|missing|not done|no video"


def _given(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.str.fullmatch(_NO_VALUE))


def _arms(visits: pd.DataFrame, path: str | Path) -> pd.Series:
    """An arm that any of a patient's rows gives holds for them all."""
    arms = _given(visits["arm"]).groupby(visits["patient_id"])
    counts = arms.nunique()
    if len(torn := counts.index[counts > 1]):
        named = (f"{one} ({' and '.join(arms.get_group(one).dropna().unique())})" for one in torn)
        raise InputError(
            f"{path}: a patient is in two arms: {some_of(named)}. Give each patient the one arm "
            "that they were randomised to."
        )
    if len(without := counts.index[counts == 0]):
        raise InputError(
            f"{path}: no `arm` for the patient {some_of(without)}. Add it, or remove the rows of "
            "patients who were never randomised."
        )
    return arms.transform("first")


def _refuse_repeats(visits: pd.DataFrame, path: str | Path) -> None:
    place = ["patient_id", "visit"]
    if len(twice := visits[visits.duplicated(place, keep=False)]):
        named = (
            f"{patient} at {visit} ({' and '.join(rows['video_id'].replace('', 'an empty row'))})"
            for (patient, visit), rows in twice.groupby(place)
        )
        raise InputError(
            f"{path}: two videos for one visit: {some_of(named, 3)}. Keep one row for each visit. "
            "Files of one procedure are scored as one with `ucmayo score --join NAME`."
        )
    videos = visits["video_id"][visits["video_id"] != ""]
    if len(shared := videos[videos.duplicated()]):
        raise InputError(
            f"{path}: the video {some_of(shared.unique())} is listed for more than one visit or "
            "patient. Give each visit its own `video_id`, or leave it empty where there is none."
        )


def read_visits(path: str | Path, with_scores: bool) -> pd.DataFrame:
    """The rows as listed. Only known columns are kept, so no name reaches an output."""
    optional: dict[str, type] = {"site": str, "synthetic": bool}
    required = dict(_COLUMNS)
    if with_scores:  # readers' scores need no videos
        optional |= reading_columns() | {"severity": float, "video_id": required.pop("video_id")}
    visits = read_table(path, required, optional, may_be_empty=["video_id", "arm"])
    visits["video_id"] = visits.get("video_id", "")
    if visits.empty:
        raise InputError(f"{path}: has a header and no visits. Add a row for each.")
    if with_scores and "mayo" not in visits:
        raise InputError(f"{path}: no column `mayo`. Add the readers' scores, or give --scores.")
    for column in ("patient_id", "visit"):
        is_blank = _given(visits[column]).isna()
        if column == "patient_id":
            is_blank |= visits[column].map(is_placeholder)
        if len(blank := visits[column][is_blank]):
            raise InputError(f"{path}: `{blank.iloc[0]}` is no `{column}`. Fill it in.")
    for fault in look_alike_ids(path, visits["patient_id"]):
        raise InputError(fault)
    visits["site"] = visits.get("site", "")
    for column in ("arm", "visit", "site"):
        visits[column] = one_spelling(visits[column])
    visits["video_id"] = _given(visits["video_id"]).fillna("")
    visits["arm"] = _arms(visits, path)
    refuse_split_names(visits, path)
    _refuse_repeats(visits, path)
    if with_scores:
        was_read = visits.filter(reading_columns()).map(says_not_evaluable).any(axis=1)
        visits["has_video"] = was_read | (visits["video_id"] != "")
        visits = settle(visits, visits["patient_id"] + " at " + visits["visit"], path)
    sites = visits["site"].mask(visits["site"] == "")
    visits["site"] = sites.fillna(sites.groupby(visits["patient_id"]).transform("first"))
    kept = [
        *_COLUMNS,
        "site",
        "synthetic",
        *(["mayo", "severity", "has_video"] if with_scores else []),
    ]
    return visits.filter(kept).fillna({"site": NO_SITE})
