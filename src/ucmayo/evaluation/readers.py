"""Readers' video scores paired with automatic ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from endocore.errors import InputError, some_of
from endocore.patients import check_patient_column, look_alike_ids
from ucmayo.data.readers import read_readers
from ucmayo.data.video_ids import unknown_ids
from ucmayo.models.scorer import Scorer
from ucmayo.scoring.replay import Replay, open_frames


def open_graded(frames: str | Path, model: str | Path | None) -> Replay:
    """A frame table whose videos can be held against readers' Mayo scores."""
    replay = open_frames(frames, model)
    if replay.frames["ungraded"].any():
        raise InputError(
            f"{frames}: holds no Mayo grades, as its model gives none. Score the videos with a "
            "model that does. The agreement on another scale is in the training's report."
        )
    return replay


@dataclass(frozen=True)
class Paired:
    """Videos with both scores: the automatic columns, `patient_id`, and the settled `reader`."""

    videos: pd.DataFrame
    left_out: dict[str, list[str]]  # video ids by reason
    without_patient: int
    patients: list[str]  # the ids that either table gives for `videos`

    @property
    def notes(self) -> list[str]:
        notes = [
            f"Left out, {reason}: {len(names)} ({some_of(names)})."
            for reason, names in self.left_out.items()
        ]
        if self.without_patient:
            notes.append(
                f"The tables give no `patient_id` for {self.without_patient} of the "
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


def _patients(readers: pd.DataFrame, automatic: pd.DataFrame, path: str | Path) -> pd.Series:
    """Each of the readers' videos' patient, from whichever table gives one."""
    source, columns = f"{path} and the automatic results", ["video_id", "patient_id"]
    if (readers["patient_id"] == "").any():
        check_patient_column(automatic, "The table of automatic results")
    stated = pd.concat([readers[columns], automatic.reindex(columns=columns).dropna()])
    stated = stated[stated["video_id"].isin(readers["video_id"]) & (stated["patient_id"] != "")]
    stated = stated.drop_duplicates()
    if len(torn := stated["video_id"][stated["video_id"].duplicated()].unique()):
        raise InputError(
            f"{source}: more than one `patient_id` for {some_of(torn)}. Give each video the same "
            "one throughout, or keep the column in one table only."
        )
    for fault in look_alike_ids(source, stated["patient_id"]):
        raise InputError(fault)
    patient_of = dict(stated.to_numpy().tolist())
    return readers["video_id"].map(lambda name: patient_of.get(name, ""))


def pair_with_readers(
    scores: pd.DataFrame, path: str | Path, scorer: Scorer | None, automatic: pd.DataFrame
) -> Paired:
    """`automatic` is the user's table that `scores` came from, which may name patients too."""
    readers, scores = read_readers(path), scores.drop(columns="patient_id", errors="ignore")
    if "synthetic" in readers and readers["synthetic"].any():
        scores = scores.assign(synthetic=True)
    # A video without a patient must not fall in with a patient who happens to have its name.
    given = _patients(readers, automatic, path)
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
            "second_reader": readers["mayo_2"],
            "patient_id": given.mask(given == "", "video " + readers["video_id"]),
            "first_reader": readers["mayo_1"],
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
    unknown_ids(path, readers["video_id"], scores["video_id"])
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
