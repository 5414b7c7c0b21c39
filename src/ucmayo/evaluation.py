"""`evaluate`: automatic video scores against one reader or two."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from endocore.errors import InputError
from endocore.io.files import write_json
from endocore.io.tables import write_table
from endocore.stats import Estimate, auc, clustered_wilson, patient_bootstrap
from ucmayo.agreement import Agreement, flatten, measure_agreement, without_empty_interval
from ucmayo.output import claim_folder
from ucmayo.readers import pair_with_readers, read_video_scores
from ucmayo.replay import Thresholds, score_frames
from ucmayo.rule import GRADES, ScoreRule
from ucmayo.scoring import SHARE_COLUMNS


@dataclass(frozen=True)
class Evaluation:
    agreement: Agreement  # with the first reader
    grades: list[dict[str, Estimate]]  # for Mayo 0 to 3
    between_readers: Agreement | None
    match_either: Estimate | None
    videos: pd.DataFrame
    left_out: dict[str, list[str]]
    rule: ScoreRule | None  # unknown where the scores came ready-made
    notes: list[str]
    synthetic: bool

    @property
    def agreements(self) -> dict[str, Agreement]:
        second = {"Between the readers": self.between_readers} if self.between_readers else {}
        return {"Automatic against reader": self.agreement} | second

    @property
    def summary(self) -> dict[str, Any]:
        return (
            self.agreement.summary
            | flatten({"match_either": self.match_either or Estimate()})
            | {
                "grades": [
                    {"mayo": grade} | flatten(rates) for grade, rates in enumerate(self.grades)
                ],
                "between_readers": self.between_readers and self.between_readers.summary,
                "left_out": self.left_out,
                "rule": self.rule and self.rule.model_dump(mode="json"),
                "notes": self.notes,
                "synthetic": self.synthetic,
            }
        )


def evidence(videos: pd.DataFrame, grade: int) -> np.ndarray:
    """What ranks videos for "`grade` or worse": the share of such frames, else the score itself."""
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


def unfair_notes(videos: pd.DataFrame) -> list[str]:
    seen = videos["seen_in"].value_counts().drop("", errors="ignore")
    return [
        f"By their names, {count} of these videos were used in {use}: the agreement is optimistic."
        for use, count in seen.items()
    ]


def _read_scores(path: str | Path) -> pd.DataFrame:
    optional = dict.fromkeys(SHARE_COLUMNS, float) | {"synthetic": bool, "seen_in": str}
    table = read_video_scores(path, optional).reindex(columns=["video_id", "mayo", *optional])
    return table.astype({"seen_in": object, "synthetic": object}).fillna(
        {"seen_in": "", "synthetic": False}
    )


def evaluate(
    readers: str | Path,
    *,
    frames: str | Path | None = None,
    scores: str | Path | None = None,
    model: str | Path | None = None,
    thresholds: Thresholds = None,
    share: str | None = None,
    min_informative_s: float | None = None,
    out: str | Path | None = None,
) -> Evaluation:
    """Compare readers with a frame table's scores, or with a table of ready-made video scores."""
    options: dict[str, Any] = {"model": model, "thresholds": thresholds, "share": share}
    options["min_informative_s"] = min_informative_s
    if frames is not None and scores is None:
        scored = score_frames(frames, **options)
        table, rule = scored.table, scored.rule
    elif frames is not None or scores is None:
        raise InputError("Give the automatic results with either --frames or --scores.")
    elif any(value is not None for value in options.values()):
        raise InputError(
            f"{scores}: ready-made scores take no model or rule. Use --frames for that."
        )
    else:
        table, rule = _read_scores(scores), None
    paired = pair_with_readers(table, readers)
    videos = paired.videos
    dual = videos.dropna(subset="second_reader").astype({"second_reader": int})
    first, second, patients = dual["reader"], dual["second_reader"], dual["patient_id"]
    either = (dual["mayo"] == first) | (dual["mayo"] == second)
    evaluation = Evaluation(
        agreement=measure_agreement(videos["reader"], videos["mayo"], videos["patient_id"]),
        grades=[_grade_rates(videos, grade) for grade in GRADES],
        between_readers=measure_agreement(first, second, patients) if len(dual) else None,
        match_either=clustered_wilson(either, patients) if len(dual) else None,
        videos=videos,
        left_out=paired.left_out,
        rule=rule,
        notes=unfair_notes(videos) + paired.notes,
        synthetic=bool(videos["synthetic"].any()),
    )
    if out is not None:
        from ucmayo.reports.evaluation import write_evaluation_report

        out = claim_folder(out, "eval", ["metrics.json", "paired_scores.csv", "roc.pdf", "roc.svg"])
        write_json(out / "metrics.json", evaluation.summary)
        write_table(out / "paired_scores.csv", videos)
        write_evaluation_report(out, evaluation)
    return evaluation
