"""Each visit's score, and whether its video is missing or ungradable."""

from pathlib import Path

import numpy as np
import pandas as pd

from endocore.errors import InputError, some_of
from ucmayo.data.origins import read_origins
from ucmayo.data.video_ids import unknown_ids
from ucmayo.evaluation.validation import read_scores
from ucmayo.rule import GRADES
from ucmayo.scoring.replay import model_behind
from ucmayo.trial.visits import read_visits

SCORED, UNGRADABLE, MISSING = "scored", "ungradable", "missing"


def _refuse_copies(path: str | Path, video_ids: pd.Series) -> None:
    """One file under two names would give a patient another visit's score."""
    origins = read_origins(Path(path).parent / "frames.csv")
    first_with: dict[str, str] = {}
    for name in video_ids:
        for origin in origins.get(name, ()):
            if (other := first_with.setdefault(origin.fingerprint, name)) != name:
                raise InputError(
                    f"{path}: {other} and {name} are copies of one file, and are listed for two "
                    "visits. Find the right video, or empty that visit's `video_id`."
                )


def _with_automatic_scores(
    visits: pd.DataFrame, source: str | Path, path: str | Path, model: str | Path | None
) -> pd.DataFrame:
    scores, listed = read_scores(path), visits["video_id"][visits["video_id"] != ""]
    if len(unknown_ids(source, listed, scores["video_id"])) == len(listed):
        raise InputError(
            f"{source}: none of its videos ({some_of(listed, 3)}) is in {path} "
            f"({some_of(scores['video_id'], 3)}). Write each `video_id` the same way in both."
        )
    scores = scores[scores["video_id"].isin(listed)]
    if len(models := sorted(set(scores["model_id"]) - {""})) > 1:
        raise InputError(
            f"{path}: mixes models {some_of(models)}, which could pass for a difference between "
            "arms or visits. Score all the videos with one."
        )
    _refuse_copies(path, scores["video_id"])
    is_synthetic = scores["synthetic"].any() or visits.get("synthetic", pd.Series()).any()
    taken = scores[["video_id", "mayo", "severity", "seen_in"]].assign(has_video=True)
    visits = visits.merge(taken, how="left", on="video_id").fillna({"seen_in": ""})
    if scorer := model_behind(scores, path, model):
        met = map(scorer.seen_in, visits["video_id"], visits["patient_id"])
        # "training" is the worse use, and sorts last.
        visits["seen_in"] = list(map(max, visits["seen_in"], met))
    return visits.assign(has_video=visits["has_video"].notna(), synthetic=is_synthetic)


def scored_visits(
    path: str | Path, scores: str | Path | None, model: str | Path | None
) -> pd.DataFrame:
    """The listed visits with `mayo`, `severity`, `status`, `seen_in` and `synthetic`."""
    if model and not scores:
        raise InputError("--model names the model that wrote --scores. Give both, or neither.")
    visits = read_visits(path, with_scores=scores is None)
    if scores is None:
        visits = visits.assign(seen_in="")
    else:
        visits = _with_automatic_scores(visits, path, scores, model)
    is_scored, source = visits["mayo"].notna(), scores or path
    if not is_scored.any():
        raise InputError(
            f"{source}: no visit has a `mayo` score. Score the videos with a model that gives one, "
            "and name its scores.csv with --scores."
        )
    severity = visits.get("severity", pd.Series(np.nan, visits.index)).astype(float)
    severity = severity.where(is_scored)
    if len(wrong := visits["video_id"][(severity < GRADES[0]) | (severity > GRADES[-1])]):
        raise InputError(f"{source}: `severity` of {some_of(wrong)} is not 0 to 3. Correct it.")
    return visits.assign(
        severity=severity,
        status=np.select([is_scored, visits["has_video"]], [SCORED, UNGRADABLE], MISSING),
        synthetic=bool(visits.get("synthetic", pd.Series()).any()),
    ).drop(columns="has_video")
