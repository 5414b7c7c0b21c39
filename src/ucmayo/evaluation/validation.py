"""Automatic video scores against one reader or two."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from endocore.stats import Estimate, auc, clustered_wilson, flat_with_pairs, patient_bootstrap
from ucmayo.data.readers import read_readers
from ucmayo.evaluation.agreement import Agreement, measure_agreement, without_empty_interval
from ucmayo.evaluation.readers import Paired
from ucmayo.rule import GRADES, ScoreRule
from ucmayo.scoring.video_score import SHARE_COLUMNS

_EVIDENCE = (*SHARE_COLUMNS, "severity", "level", "worst_minute_start_s", "worst_minute_severity")


@dataclass(frozen=True)
class Validation:
    agreement: Agreement
    """With the readers' settled score."""
    grades: list[dict[str, Estimate]]
    """For Mayo 0 to 3: `sensitivity`, `specificity` and `accuracy` against the other grades, and
    `auc_at_or_above` for that grade or worse. The AUC ranks videos by `level`, else by their share
    of such frames, else by their score."""
    between_readers: Agreement | None
    """Of the first two readers, on the videos that both scored."""
    match_either: Estimate | None
    """The share of those videos whose automatic score is one of the two readers'."""
    videos: pd.DataFrame
    """A row for each video with both scores, as in `paired_scores.csv`."""
    left_out: dict[str, list[str]]
    """The ids of the other videos, by reason."""
    rule: ScoreRule | None
    """`None` where the scores came ready-made, or from attention."""
    notes: list[str]
    """What was left out, and whatever else qualifies the figures."""
    synthetic: bool
    """Whether any of it rests on generated pictures."""

    @property
    def agreements(self) -> dict[str, Agreement]:
        second = {"Between the readers": self.between_readers} if self.between_readers else {}
        return {"Automatic against reader": self.agreement} | second

    @property
    def disagreements(self) -> pd.DataFrame:
        """The videos whose score is not the reader's, the furthest from it first."""
        gaps = (self.videos["mayo"] - self.videos["reader"]).abs()
        return self.videos.loc[gaps[gaps > 0].sort_values(ascending=False, kind="stable").index]

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints and `metrics.json` holds: the keys of `agreement`, the other fields
        but `videos`, and `disagreements` as a list of `video_id`, `reader` and `mayo`."""
        return (
            self.agreement.summary
            | flat_with_pairs(match_either=self.match_either or Estimate())
            | {
                "grades": [
                    {"mayo": grade} | flat_with_pairs(**rates)
                    for grade, rates in enumerate(self.grades)
                ],
                "between_readers": self.between_readers and self.between_readers.summary,
                "disagreements": self.disagreements[["video_id", "reader", "mayo"]].to_dict(
                    "records"
                ),
                "left_out": self.left_out,
                "rule": self.rule and self.rule.model_dump(mode="json"),
                "notes": self.notes,
                "synthetic": self.synthetic,
            }
        )


def evidence(videos: pd.DataFrame, grade: int) -> np.ndarray:
    """What ranks videos for "`grade` or worse": a level, the share of such frames, or the score."""
    if "level" in videos and videos["level"].notna().all():
        return videos["level"].to_numpy(float)
    shares = videos.reindex(columns=SHARE_COLUMNS[grade:]).to_numpy(float)
    # Rounded, so that sums of equal shares tie.
    return videos["mayo"].to_numpy() if np.isnan(shares).any() else shares.sum(axis=1).round(9)


def _auc_of_rows(positive: np.ndarray, ranks: np.ndarray, rows: np.ndarray) -> float | None:
    return auc(positive[rows], ranks[rows])


def _grade_rates(videos: pd.DataFrame, grade: int) -> dict[str, Estimate]:
    reader, patients = videos["reader"].to_numpy(), videos["patient_id"].to_numpy()
    truth, called = reader == grade, videos["mayo"].to_numpy() == grade
    area = partial(_auc_of_rows, reader >= grade, evidence(videos, grade))
    return {
        "sensitivity": clustered_wilson(called[truth], patients[truth]),
        "specificity": clustered_wilson(~called[~truth], patients[~truth]),
        "accuracy": clustered_wilson(called == truth, patients),
        "auc_at_or_above": without_empty_interval(patient_bootstrap(area, patients)),
    }


def read_scores(path: str | Path) -> pd.DataFrame:
    """Ready-made video scores."""
    defaults = {"synthetic": False, "seen_in": "", "model_id": "", "patient_id": ""}
    optional = dict.fromkeys(_EVIDENCE, float) | {n: type(v) for n, v in defaults.items()}
    table = read_readers(path, optional=optional).reindex(columns=["video_id", "mayo", *optional])
    return table.astype(dict.fromkeys(defaults, object)).fillna(defaults)


def validate(paired: Paired, rule: ScoreRule | None) -> Validation:
    videos = paired.videos
    dual = videos.dropna(subset=["first_reader", "second_reader"])
    first, second = (dual[name].astype(int) for name in ("first_reader", "second_reader"))
    patients = dual["patient_id"]
    either = (dual["mayo"] == first) | (dual["mayo"] == second)
    return Validation(
        agreement=measure_agreement(videos["reader"], videos["mayo"], videos["patient_id"]),
        grades=[_grade_rates(videos, grade) for grade in GRADES],
        between_readers=measure_agreement(first, second, patients) if len(dual) else None,
        match_either=clustered_wilson(either, patients) if len(dual) else None,
        videos=videos,
        left_out=paired.left_out,
        rule=rule,
        notes=paired.unfair_notes() + paired.notes,
        synthetic=bool(videos["synthetic"].any()),
    )
