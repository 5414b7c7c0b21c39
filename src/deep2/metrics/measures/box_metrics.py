"""AP, precision and recall of raw boxes, as COCO defines them. Stills count here."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from deep2.metrics.counting.matching import SIZES, Matching, Outcome
from deep2.metrics.counting.placed_boxes import PlacedBoxes
from deep2.metrics.counting.replay import Replay
from deep2.metrics.intervals import BINS, Intervals, quantile_edges
from endocore.patients import folded
from endocore.stats import Estimate, Resampled, flat, resample_sums

RECALLS = np.linspace(0, 1, 101)
IOUS = np.linspace(0.5, 0.95, 10)
AT_50, AT_75 = IOUS[:1], IOUS[5:6]
# A mean over ten IoUs resamples ten curves, and needs each less finely.
BINS_FOR_MEANS = 24
AP_KEYS = ("ap50", "ap75", "ap50_95", *(f"ap_{size}" for size in SIZES))
THRESHOLD_KEYS = ("precision", "recall", "f1", "f2")


def _envelope(found: np.ndarray, tried: np.ndarray) -> np.ndarray:
    """The best precision from each place on, along the last axis."""
    return np.maximum.accumulate((found / np.maximum(tried, 1))[..., ::-1], axis=-1)[..., ::-1]


def _curves(outcome: Outcome) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each IoU: the precision at `RECALLS`, and the rank that reaches each, or -1."""
    ahead = np.searchsorted(outcome.rest.ranks, outcome.near.ranks)
    for matched, counted in zip(outcome.matched, outcome.counted, strict=True):
        found = np.arange(1, matched.sum() + 1)
        precision = _envelope(found, (ahead + np.cumsum(counted))[matched])
        reaching = np.searchsorted(found / outcome.wanted.sum(), RECALLS)
        yield (
            np.append(precision, 0)[reaching],
            np.append(outcome.near.ranks[matched], -1)[reaching],
        )


def average_precision(outcome: Outcome) -> float | None:
    if not outcome.wanted.any():
        return None
    return float(np.mean([precision for precision, _ in _curves(outcome)]))


def _counts_before(outcome: Outcome, stops: np.ndarray) -> np.ndarray:
    """Matched and counted boxes from one rank in `stops` to the next: patient, 2, IoU, stop."""
    near, rest, patients = outcome.near, outcome.rest, len(outcome.wanted)
    counts = np.zeros((patients, 2, len(outcome.matched), len(stops)), np.float32)
    cells = near.patients * (len(stops) + 1) + np.searchsorted(stops, near.ranks, "right")
    for kind, rows in enumerate((outcome.matched, outcome.counted)):
        for row, chosen in enumerate(rows):
            tally = np.bincount(cells[chosen], minlength=patients * (len(stops) + 1))
            counts[:, kind, row] = tally.reshape(patients, -1)[:, :-1]
    for place, (start, stop) in enumerate(pairwise([0, *np.searchsorted(rest.ranks, stops)])):
        counts[:, 1, :, place] += np.bincount(rest.patients[start:stop], minlength=patients)[
            :, None
        ]
    return counts


def _resampled(outcome: Outcome, with_curve: bool = False) -> list[Resampled]:
    """AP, and then if asked the precision at each of `RECALLS`, which needs a single IoU."""
    if not outcome.wanted.any():
        return [Resampled(np.nan, np.zeros(0), 0)]
    ious = len(outcome.matched)
    hits = outcome.near.ranks[outcome.matched.any(axis=0)]
    stops = np.append(0, quantile_edges(hits, BINS if ious == 1 else BINS_FOR_MEANS) + 1)
    counts = _counts_before(outcome, stops).cumsum(axis=-1).reshape(len(outcome.wanted), -1)

    def statistic(sums: np.ndarray) -> np.ndarray:
        found, tried = sums[:, :-1].reshape(len(sums), 2, ious, -1).swapaxes(0, 1)
        wanted, precision = sums[:, -1], _envelope(found, tried)
        reached = np.floor(found * 100 / np.maximum(wanted, 1)[:, None, None]) + 1
        steps = np.diff(reached, prepend=np.float32(0))
        values = (precision * steps).sum(axis=(1, 2), dtype=float)[:, None] / (ious * len(RECALLS))
        if with_curve:
            curves = np.zeros((len(sums), len(RECALLS)))
            filled = np.arange(len(RECALLS)) < reached[:, 0, -1:]
            curves[filled] = precision.ravel().repeat(steps.ravel().astype(int))
            values = np.hstack([values, curves])
        return np.where(wanted[:, None] > 0, values, np.nan)

    curves = np.array([precision for precision, _ in _curves(outcome)])
    binned = resample_sums(statistic, np.column_stack([counts, outcome.wanted.astype(np.float32)]))
    exact = [curves.mean(), *curves[0]]
    return [one.moved_to(float(value)) for one, value in zip(binned, exact, strict=False)]


def _ap_estimate(resampled: Resampled) -> Estimate:
    """With no match there is nothing to resample."""
    return resampled.estimate if resampled.value else Estimate(0.0)


@dataclass(frozen=True)
class BoxScores:
    """figures: by their keys in the summary. resampled: the same, kept for paired differences.

    precisions: at each of `RECALLS`. curve: those as a table, with intervals and thresholds.
    """

    figures: dict[str, Any]
    resampled: dict[str, Resampled] = field(repr=False)
    precisions: list[Resampled] = field(repr=False)
    curve: pd.DataFrame
    at_50: Outcome = field(repr=False)
    matching: Matching = field(repr=False)


def _by_class(
    replay: Replay, matching: Matching, predicted: pd.DataFrame
) -> Iterator[tuple[dict[str, Any], dict[str, Resampled]]]:
    """A detector that does not name the classes has all its boxes scored against each."""
    timeline, drawn = replay.timeline, replay.timeline.dataset.boxes["label"]
    names = {folded(name): name for name in sorted(drawn.unique())}
    if len(names) < 2:
        return

    def of_class(labels: pd.Series, key: str) -> np.ndarray:
        return labels.isin([one for one in labels.unique() if folded(str(one)) == key]).to_numpy()

    said = predicted.get("polyp_class", pd.Series())
    labelled = any(of_class(said, key).any() for key in names)
    for key, name in names.items():
        among = of_class(drawn, key)
        if labelled:
            own = PlacedBoxes.on(timeline, predicted[of_class(said, key)])
            matching = Matching(timeline, own, replay.truth, among)
        at_50, at_all = (matching.outcome(ious, among=among) for ious in (AT_50, IOUS))
        row = {"class": name, "boxes": int(at_50.wanted.sum()), "named_by_detector": labelled}
        yield row, {"ap50": _resampled(at_50)[0], "ap50_95": _resampled(at_all)[0]}


def over_thresholds(replay: Replay, predicted: pd.DataFrame) -> BoxScores:
    boxes = replay.boxes
    matching = Matching(replay.timeline, boxes, replay.truth)
    at_50 = matching.outcome(AT_50)
    ap50, *precisions = _resampled(at_50, with_curve=True)
    resampled = {"ap50": ap50, "ap75": _resampled(matching.outcome(AT_75))[0]}
    for key, size in zip(AP_KEYS[2:], [None, *SIZES], strict=True):
        resampled[key] = _resampled(matching.outcome(IOUS, size))[0]
    figures = flat(**{key: _ap_estimate(one) for key, one in resampled.items()})
    figures["classes"] = []
    for row, own in _by_class(replay, matching, predicted):
        figures["classes"].append(row | flat(**{k: _ap_estimate(one) for k, one in own.items()}))
        resampled |= {f"{key} of {row['class']}": one for key, one in own.items()}
    curve = pd.DataFrame([flat(precision=one.estimate) for one in precisions], dtype=float)
    if precisions:
        ranks, thresholds = next(_curves(at_50))[1], np.full(len(RECALLS), np.nan)
        thresholds[ranks >= 0] = boxes.thresholds_of(
            boxes.levels[boxes.best_first[ranks[ranks >= 0]]]
        )
        curve.insert(0, "recall", RECALLS.round(2))
        curve["threshold"] = thresholds
    return BoxScores(figures, resampled, precisions, curve, at_50, matching)


def _shares(sums: np.ndarray) -> np.ndarray:
    found, tried, wanted = sums.T
    f_scores = [(1 + weight) * found / (weight * wanted + tried) for weight in (1, 4)]
    return np.column_stack([found / tried, *np.where(wanted, [found / wanted, *f_scores], np.nan)])


def at_threshold(
    replay: Replay, at_50: Outcome, threshold: float | None, intervals: Intervals
) -> tuple[dict[str, Any], dict[str, Resampled]]:
    """Precision, recall, F1 and F2: their figures, and their resamples."""
    if threshold is None:
        return flat(**dict.fromkeys(THRESHOLD_KEYS, Estimate())), {}
    raised = np.count_nonzero(replay.boxes.levels >= replay.boxes.level_of(threshold))
    found, tried = _counts_before(at_50, np.array([raised]))[:, :, 0, 0].T.astype(float)
    shares = resample_sums(_shares, np.column_stack([found, tried, at_50.wanted]))
    resampled, patients = dict(zip(THRESHOLD_KEYS, shares, strict=True)), np.arange(len(found))
    return flat(
        precision=intervals.share(found, patients, tried),
        recall=intervals.share(found, patients, at_50.wanted),
        f1=resampled["f1"].estimate,
        f2=resampled["f2"].estimate,
    ), resampled
