"""How a model does on the validation videos: during training, at its end, and at its worst."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from deep2.data import Dataset
from deep2.detections import Detections
from deep2.detectors.network import NetworkDetector
from deep2.detectors.predicting import boxes_table, predict_dataset
from deep2.metrics.best_point import annotation_keys, choose_point
from deep2.metrics.causes import best_f1_threshold
from deep2.metrics.counting.matching import Matching
from deep2.metrics.summary import ap50, summarise
from deep2.operating_point import Budget, OperatingPoint
from deep2.predictions import Predictions
from deep2.training.config import TrainConfig
from deep2.training.data.batches import Pictures
from deep2.training.recipe import SquareScorer
from endocore.models.folder import write_card
from endocore.preprocess import Letterbox, pad_square

STRETCH_FRAMES = 25


FRAME = ["video_id", "frame"]
# Neighbouring frames are much alike.
MOST_FROM_A_VIDEO = 2


logger = logging.getLogger(__name__)

SCORE_STEP = 1e-5
VALIDATION_KEYS = (
    "ap50",
    "polyps",
    "detected",
    "localised_sensitivity",
    "false_alarms_per_video",
    "false_frame_rate",
)


def _stretches(dataset: Dataset, most_frames: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cut the videos into short stretches, and return those kept and those left out.

    Stretches, unlike lone frames, let a model use its memory. Half of the allowance goes to
    stretches with boxes, which are rare in whole procedures.
    """
    boxed = set(
        zip(dataset.boxes["video_id"], dataset.boxes["frame"] // STRETCH_FRAMES, strict=True)
    )
    stretches = pd.DataFrame(
        [
            (video_id, first, min(first + STRETCH_FRAMES, frames) - 1, (video_id, number) in boxed)
            for video_id, frames in dataset.videos[["video_id", "frames"]].to_numpy()
            for number, first in enumerate(range(0, frames, STRETCH_FRAMES))
        ],
        columns=["video_id", "first_frame", "last_frame", "boxed"],
    )
    shuffled = stretches.sample(frac=1, random_state=0)
    lengths = shuffled["last_frame"] - shuffled["first_frame"] + 1
    before = lengths.groupby(shuffled["boxed"]).cumsum() - lengths
    kept = ((before < most_frames / 2) | (lengths.sum() <= most_frames)).sort_index()
    return stretches[kept], stretches[~kept].drop(columns="boxed")


class Validator:
    """Measures AP50 on cached validation frames.

    `frames` are those that it scores of each video.
    """

    def __init__(
        self,
        dataset: Dataset,
        config: TrainConfig,
        scorer: Callable[[nn.Module, Letterbox], SquareScorer],
    ) -> None:
        self.spec, self.scorer = config.model, scorer
        kept, left_out = _stretches(dataset, config.data.val_frames)
        self.dataset = replace(dataset, ignore=pd.concat([dataset.ignore, left_out]))
        self.frames = {
            video_id: np.concatenate(list(map(np.arange, s["first_frame"], s["last_frame"] + 1)))
            for video_id, s in kept.groupby("video_id")
        }

    def __call__(self, pictures: Mapping[str, Pictures], network: nn.Module) -> dict[str, float]:
        found: list[Detections] = []
        for video_id, frames in self.frames.items():
            cached = pictures[video_id]
            squares = (pad_square(cached.picture(frame), self.spec.size) for frame in frames)
            found += map(self.scorer(network, cached.letterbox), squares)
        # One table for all, since building one for each still takes as long as scoring it.
        boxes = boxes_table(enumerate(found), self.spec.classes)
        places = [(i, frame) for i, frames in self.frames.items() for frame in frames]
        boxes = boxes.rename(columns={"frame": "place"})
        boxes = boxes.join(pd.DataFrame(places, columns=["video_id", "frame"]), on="place")
        predictions = Predictions(boxes, {"foreign": False})
        score = ap50(self.dataset, predictions.of_polyps(self.dataset.labels))
        return {"ap50": np.nan if score is None else score}


def worst_frames(val: Dataset, boxes: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """The true boxes whose match has the lowest `score`, and the false boxes with the highest."""
    matching = Matching.of(val, boxes)
    true, matches, false = matching.verdicts()
    placed = boxes.iloc[matching.boxes.rows]
    scores = np.append(placed["score"], 0)[matches]  # no match is -1
    missed = val.boxes.iloc[true].assign(score=scores).sort_values("score", kind="stable")
    surest = placed.iloc[np.sort(false)].sort_values("score", ascending=False, kind="stable")
    return [
        rows.drop_duplicates(FRAME).groupby("video_id").head(MOST_FROM_A_VIDEO).head(count)
        for rows in (missed, surest)
    ]


def threshold_within_budget(val: Dataset, boxes: pd.DataFrame, budget: Budget) -> float | None:
    """The lowest threshold that keeps the false frames within the budget, if there are any."""
    frames = [(i, frame) for i in val.videos["video_id"] for frame in val.negative_frames(i)]
    free = pd.MultiIndex.from_tuples(frames, names=FRAME)
    if free.empty:
        return None
    best = np.sort(boxes.groupby(FRAME)["score"].max().reindex(free, fill_value=0))[::-1]
    allowed = int(budget.false_frame_rate * len(free) + 1e-9)
    return min(1.0, round(float(best[allowed]) + SCORE_STEP, 5)) if allowed < len(free) else 0.0


def _can_count_alarms(val: Dataset) -> bool:
    """Whether there is video with polyps, and video without."""
    videos = val.videos["video_id"][~val.videos["still"]]
    has_polyps = videos.isin(val.boxes["video_id"]).any()
    return has_polyps and any(len(val.negative_frames(video_id)) for video_id in videos)


def point_on_stills(val: Dataset, boxes: pd.DataFrame, budget: Budget) -> OperatingPoint:
    """The boxes' best F1, raised until the polyp-free pictures meet the budget. No filter."""
    on_still = boxes["video_id"].isin(val.videos["video_id"][val.videos["still"]])
    boxed = pd.MultiIndex.from_frame(boxes[FRAME]).isin(pd.MultiIndex.from_frame(val.boxes[FRAME]))
    matching = Matching.of(val, boxes[on_still | boxed])
    floor = threshold_within_budget(val, boxes, budget)
    rule = "" if floor is None else " within the budget of false frames"
    return OperatingPoint(
        threshold=max(best_f1_threshold(matching), floor or 0),
        chosen_on=f"val pictures of {val.source.resolve().name}, by the best F1{rule}",
        polyp_free_minutes=0,
        annotation_keys=annotation_keys(matching.timeline),
    )


def store_operating_point(
    model: Path,
    val: Dataset,
    budget: Budget,
    load: Callable[[Path], NetworkDetector],
    keep_in: Path | None,
) -> Predictions:
    """Choose a stored model's operating point, write it into its card, and return its boxes.

    The model runs on whole validation videos, exactly as `deep2 eval` will run it.
    """
    detector = load(model)
    predictions = predict_dataset(detector, val, keep_in).of_polyps(val.labels)
    if _can_count_alarms(val):
        point = choose_point(val, predictions, budget)
    else:
        point = point_on_stills(val, predictions.boxes, budget)
    if point is None:
        logger.warning(
            "No threshold and filter detect a validation polyp within the limits of %s.", budget
        )
    summary = summarise(val, predictions, point, choose_among=()).summary
    figures = {key: summary[key] for key in VALIDATION_KEYS}
    card = detector.card.model_copy(update={"operating_point": point, "validation": figures})
    write_card(model, card)
    return predictions
