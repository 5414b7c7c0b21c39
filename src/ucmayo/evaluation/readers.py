"""Readers' video scores, and their pairing with automatic ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from endocore.errors import InputError, some_of
from endocore.io.tables import read_table
from endocore.patients import check_patient_column, look_alike_ids
from ucmayo.models.scorer import Scorer
from ucmayo.rule import check_grades


def read_video_scores(path: str | Path, optional: dict[str, type]) -> pd.DataFrame:
    """A table with a row for each video, whose `mayo` is empty if it was ungradable."""
    table = read_table(path, {"video_id": str}, {"mayo": int} | optional)
    if "mayo" not in table:
        raise InputError(
            f"{path}: no column `mayo` among {some_of(table.columns, 12)}. Rename the score's."
        )
    if table.empty:
        raise InputError(f"{path}: has a header and no videos. Add a row for each.")
    if len(twice := table["video_id"][table["video_id"].duplicated()]):
        raise InputError(
            f"{path}: more than one row for {some_of(twice.unique())}. Keep a row for each video; "
            "a second reader goes in the column `mayo_2`."
        )
    for column in table.columns.intersection(["mayo", "mayo_2"]):
        check_grades(table[column], table["video_id"], path)
    return table


@dataclass(frozen=True)
class Paired:
    """Videos with both scores: the automatic columns, `reader`, `second_reader`, `patient_id`."""

    videos: pd.DataFrame
    left_out: dict[str, list[str]]  # video ids by reason
    without_patient: int
    patients: list[str]  # the ids that the readers' table gives for `videos`

    @property
    def notes(self) -> list[str]:
        notes = [
            f"Left out, {reason}: {len(names)} ({some_of(names)})."
            for reason, names in self.left_out.items()
        ]
        if self.without_patient:
            notes.append(
                f"The readers' table gives no `patient_id` for {self.without_patient} of the "
                "videos, so each counts as a patient. If some share one, intervals are too narrow."
            )
        return notes

    def unfair_notes(self, uses: Sequence[str] = ("training", "calibration")) -> list[str]:
        return [
            f"{count} of these videos were used in {use}, or are of patients who were: the "
            "agreement is optimistic."
            for use in uses
            if (count := (self.videos["seen_in"] == use).sum())
        ]


def pair_with_readers(scores: pd.DataFrame, path: str | Path, scorer: Scorer | None) -> Paired:
    """Only these few columns are taken, so no name or date of birth reaches an output."""
    readers = read_video_scores(path, {"mayo_2": int, "patient_id": str, "synthetic": bool})
    if "synthetic" in readers and readers["synthetic"].any():
        scores = scores.assign(synthetic=True)
    check_patient_column(readers, path)
    # A video without a patient must not fall in with a patient who happens to have its name.
    given = readers.get("patient_id", pd.Series("", readers.index))
    for fault in look_alike_ids(path, given):
        raise InputError(fault)
    patient_of = dict(zip(readers["video_id"], given, strict=True))
    if scorer:
        met = scores["video_id"].map(lambda name: scorer.seen_in(name, patient_of.get(name, "")))
        # "training" is the worse use, and sorts last.
        scores = scores.assign(seen_in=list(map(max, scores["seen_in"], met)))
    unassigned = readers["video_id"][given == ""]
    readers = pd.DataFrame(
        {
            "video_id": readers["video_id"],
            "reader": readers["mayo"],
            "second_reader": readers.get("mayo_2", pd.Series(index=readers.index, dtype="Int64")),
            "patient_id": given.mask(given == "", "video " + readers["video_id"]),
        }
    )
    both = scores.merge(readers, on="video_id", how="outer", indicator="side")
    read = both["reader"].notna()
    reasons = {
        "with no automatic result": both["side"] == "right_only",
        "with no reader's score": (both["side"] != "right_only") & ~read,
        "as ungradable": (both["side"] == "both") & read & both["mayo"].isna(),
    }
    usable = both[read & both["mayo"].notna()].drop(columns="side")
    if not (both["side"] == "both").any():
        raise InputError(
            f"{path}: none of its videos ({some_of(readers['video_id'], 3)}) is among those scored "
            f"({some_of(scores['video_id'], 3)}). Write each `video_id` the same way in both."
        )
    if usable.empty:
        raise InputError(
            f"{path}: none of its scored videos is gradable. Check the informative share with "
            "`ucmayo score`, or lower --min-informative."
        )
    return Paired(
        usable.astype({"mayo": int, "reader": int}).reset_index(drop=True),
        {reason: list(both["video_id"][rows]) for reason, rows in reasons.items() if rows.any()},
        int(usable["video_id"].isin(unassigned).sum()),
        sorted({patient_of[name] for name in usable["video_id"]} - {""}),
    )
