"""`calibrate`: thresholds fitted to readers' scores, and what to expect of them on new videos."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from endocore.errors import InputError, some_of
from endocore.io.files import write_json
from endocore.io.tables import write_table
from endocore.models.folder import write_card
from ucmayo.agreement import Agreement, measure_agreement
from ucmayo.folds import patient_folds
from ucmayo.grid_search import Search, search_thresholds
from ucmayo.model import hashed
from ucmayo.output import claim_folder
from ucmayo.readers import pair_with_readers
from ucmayo.replay import choose_rule, open_frames, score_all
from ucmayo.rule import GRADES, PAPER_THRESHOLDS, ScoreRule, Share
from ucmayo.scoring import score_table

METHODS = {
    "own": "Own share, cross-validated",
    "cumulative": "Cumulative share, cross-validated",
    "paper": "The paper's thresholds",
    "worst_frame": "Worst frame",
}


@dataclass(frozen=True)
class Calibration:
    rule: ScoreRule  # fitted on all the videos
    agreement: dict[str, Agreement]  # by key of METHODS, never on videos that were fitted
    searches: dict[Share, Search]
    folds: pd.DataFrame  # the thresholds that each fold chose
    videos: pd.DataFrame  # each video's fold and its score by each method
    notes: list[str]
    synthetic: bool
    stored_in: Path | None

    @property
    def summary(self) -> dict[str, Any]:
        return self.rule.model_dump(mode="json") | {
            "videos": len(self.videos),
            "thresholds_by_share": {share: one.thresholds for share, one in self.searches.items()},
            "equally_good": self.searches[self.rule.share].ties,
            "agreement": {name: one.summary for name, one in self.agreement.items()},
            "folds": self.folds.to_dict("records"),
            "notes": self.notes,
            "synthetic": self.synthetic,
            "stored_in": self.stored_in,
        }


def _check_enough(videos: pd.DataFrame, folds: int, source: str | Path) -> None:
    patients = videos["patient_id"].nunique()
    if not 2 <= folds <= patients:
        raise InputError(
            f"{source}: {patients} patients with a gradable video cannot make {folds} folds. Give "
            "--folds a number from 2 to the number of patients, or add videos."
        )
    if videos["reader"].nunique() < 2:
        raise InputError(f"{source}: every video has the same score. Add videos of other grades.")


def _cross_validate(
    counts: np.ndarray, truth: np.ndarray, fold_of: np.ndarray
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Each video's score by thresholds from the other folds, and those thresholds."""
    scores, rows = {share.value: np.zeros_like(truth) for share in Share}, []
    for share in Share:
        for fold in np.unique(fold_of):
            held = fold_of == fold
            thresholds = search_thresholds(counts[~held], truth[~held], share).thresholds
            scores[share][held] = ScoreRule(thresholds=thresholds, share=share).score(counts[held])
            rows.append([share.value, fold, *thresholds])
    return scores, pd.DataFrame(rows, columns=["share", "fold", "mayo_1", "mayo_2", "mayo_3"])


def _cautions(videos: pd.DataFrame) -> list[str]:
    notes = []
    if rare := [grade for grade in GRADES if (videos["reader"] == grade).sum() < 3]:
        notes.append(
            f"Under 3 videos are Mayo {some_of(rare)}, so thresholds near there are loose."
        )
    if trained := (videos["seen_in"] == "training").sum():
        notes.append(f"The classifiers were trained on {trained} of these videos: an unfair test.")
    return notes


def calibrate(
    frames: str | Path,
    readers: str | Path,
    *,
    model: str | Path | None = None,
    share: str = "own",
    min_informative_s: float | None = None,
    folds: int = 5,
    seed: int = 0,
    store: bool = True,
    out: str | Path | None = None,
) -> Calibration:
    """Fit thresholds on a 1% grid, and store them in the model that wrote the frame table.

    Both shares are cross-validated by patient; `share` says which one the rule uses.
    """
    table, scorer = open_frames(frames, model)
    if len(writers := sorted(set(table["model_id"]) - {""})) > 1:
        raise InputError(f"{frames}: mixes models {some_of(writers)}. Score the videos with one.")
    rule = choose_rule(scorer, PAPER_THRESHOLDS, share, min_informative_s)
    scores = score_all(table, rule, scorer)
    paired = pair_with_readers(score_table(scores), readers)
    videos = paired.videos
    _check_enough(videos, folds, readers)
    counts_of = {score.video_id: score.counts for score in scores}
    counts = np.array([counts_of[name] for name in videos["video_id"]])
    truth, patients = videos["reader"].to_numpy(), videos["patient_id"].to_numpy()

    fold_of = patient_folds(truth, patients, folds, seed) + 1
    held_out, by_fold = _cross_validate(counts, truth, fold_of)
    held_out["paper"] = ScoreRule().score(counts)
    held_out["worst_frame"] = ((counts > 0) * GRADES).max(axis=1)
    searches = {one: search_thresholds(counts, truth, one) for one in Share}
    fitted = {"thresholds": searches[rule.share].thresholds, "origin": "calibration"}
    calibration = Calibration(
        rule=rule.model_copy(update=fitted),
        agreement={name: measure_agreement(truth, one, patients) for name, one in held_out.items()},
        searches=searches,
        folds=by_fold,
        videos=videos[["video_id", "patient_id", "reader"]].assign(fold=fold_of, **held_out),
        notes=paired.notes + _cautions(videos),
        synthetic=bool(videos["synthetic"].any()),
        stored_in=scorer.folder if scorer and store else None,
    )
    if out is not None:
        from ucmayo.reports.calibration import write_calibration_report

        out = claim_folder(out, "calibrate", ["calibration.json", "cross_validation.csv"])
        write_json(out / "calibration.json", calibration.summary)
        write_table(out / "cross_validation.csv", calibration.videos)
        write_calibration_report(out, calibration)
    if scorer and store:
        # A minimum lowered for this study must not make later videos gradable.
        kept = scorer.card.rule.model_copy(update=fitted | {"share": rule.share})
        update = {"rule": kept, "calibrated_on": hashed(videos["video_id"])}
        write_card(scorer.folder, scorer.card.model_copy(update=update))
    return calibration
