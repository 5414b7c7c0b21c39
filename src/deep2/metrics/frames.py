"""Per-frame metrics on raw boxes, before the k-of-n filter. Stills count here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deep2.metrics.boxes import average_precision, rank_boxes
from deep2.metrics.intervals import Intervals
from deep2.metrics.replay import Replay
from deep2.metrics.timeline import FREE, IN_VIEW
from deep2.operating_point import Budget, OperatingPoint
from endocore.stats import Estimate, auc_of_counts, bootstrap_sums, flat

# Resampling millions of scores is too slow, so intervals pool them into this many bins a class.
BINS = 128


def _quantile_edges(ascending: np.ndarray) -> np.ndarray:
    return ascending[np.linspace(0, len(ascending) - 1, min(BINS, len(ascending))).astype(int)]


def _histograms(patient: np.ndarray, bins: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.bincount(patient * shape[1] + bins, minlength=shape[0] * shape[1]).reshape(shape)


def _around(
    exact: float, statistic: Callable[[np.ndarray], np.ndarray], counts: np.ndarray
) -> Estimate:
    """The bootstrap of binned counts, a row per patient, moved onto the exact value."""
    binned = bootstrap_sums(statistic, counts, np.arange(len(counts)))
    if binned.value is None or binned.interval is None:
        return Estimate(exact)
    low, high = np.clip(np.add(binned.interval, exact - binned.value), 0, 1).tolist()
    return Estimate(exact, low, high)


def _raised(replay: Replay, state: int, level: int) -> np.ndarray:
    """Per video, the frames in `state` that are raised."""
    chosen = (replay.state == state) & (replay.levels >= level)
    return np.bincount(replay.video[chosen], minlength=len(replay.timeline.videos))


class FrameScores:
    """Each annotated frame's best level; frames without a box are at level 0."""

    def __init__(self, replay: Replay) -> None:
        self.replay, footage = replay, replay.timeline.footage
        names, self.patient = np.unique(replay.timeline.patients, return_inverse=True)
        self.patients = len(names)
        self.totals = {
            IN_VIEW: footage["in_view_frames"].to_numpy(),
            FREE: footage["polyp_free_frames"].to_numpy(),
        }
        self.counts = {}
        for state, totals in self.totals.items():
            counts = np.bincount(
                replay.levels[replay.state == state], minlength=len(replay.thresholds) + 1
            )
            counts[0] = totals.sum() - counts.sum()
            self.counts[state] = counts

    def level_within(self, false_frame_rate: float) -> int:
        """The lowest level that raises no more than this share of the polyp-free frames."""
        total = self.counts[FREE].sum()
        above = total - np.cumsum(self.counts[FREE])
        return int(np.argmax(above / total <= false_frame_rate)) + 1

    def auc(self) -> Estimate:
        replay = self.replay
        if not all(totals.sum() for totals in self.totals.values()):
            return Estimate()
        edges = [_quantile_edges(np.flatnonzero(counts)) for counts in self.counts.values()]
        floors = np.unique(np.concatenate([[0, 1], *edges]))
        bin_of = np.repeat(
            np.arange(len(floors)), np.diff(floors, append=len(replay.thresholds) + 1)
        )
        histograms = []
        for state, totals in self.totals.items():
            chosen = replay.state == state
            patient, bins = self.patient[replay.video[chosen]], bin_of[replay.levels[chosen]]
            histogram = _histograms(patient, bins, (self.patients, len(floors)))
            histogram[:, 0] = np.bincount(self.patient, totals) - histogram.sum(axis=1)
            histograms.append(histogram)
        exact = float(auc_of_counts(self.counts[IN_VIEW], self.counts[FREE]))
        return _around(
            exact, lambda sums: auc_of_counts(*np.hsplit(sums, 2)), np.hstack(histograms)
        )

    def ap50(self) -> Estimate:
        timeline = self.replay.timeline
        ranking = rank_boxes(timeline, self.replay.boxes)
        exact = ranking.ap50
        if not exact:
            return Estimate(exact)
        ends = _quantile_edges(np.flatnonzero(ranking.matched)) + 1
        bins = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        patient = self.patient[ranking.video[: len(bins)]]
        matched, shape = ranking.matched[: len(bins)], (self.patients, len(ends))
        wanted = self.patient[ranking.truth_video]
        counts = np.column_stack(
            [
                _histograms(patient[matched], bins[matched], shape).cumsum(axis=1),
                _histograms(patient, bins, shape).cumsum(axis=1),
                np.bincount(wanted, minlength=self.patients),
            ]
        )

        def statistic(sums: np.ndarray) -> np.ndarray:
            rows = zip(*np.hsplit(sums[:, :-1], 2), sums[:, -1], strict=True)
            return np.array([average_precision(*row) if row[2] else np.nan for row in rows])

        return _around(exact, statistic, counts)


def threshold_free(replay: Replay, budget: Budget, intervals: Intervals) -> dict[str, Any]:
    scores, at_budget = FrameScores(replay), Estimate()
    if scores.totals[FREE].sum():
        raised = _raised(replay, IN_VIEW, scores.level_within(budget.false_frame_rate))
        at_budget = intervals.share(raised, replay.timeline.patients, scores.totals[IN_VIEW])
    return flat(ap50=scores.ap50(), frame_auc=scores.auc(), frame_sensitivity_at_budget=at_budget)


def at_point(replay: Replay, point: OperatingPoint | None, intervals: Intervals) -> dict[str, Any]:
    sensitivity = specificity = Estimate()
    if point:
        level, timeline = replay.level_of(point.threshold), replay.timeline
        in_view, free = timeline.footage["in_view_frames"], timeline.footage["polyp_free_frames"]
        sensitivity = intervals.share(_raised(replay, IN_VIEW, level), timeline.patients, in_view)
        specificity = intervals.share(free - _raised(replay, FREE, level), timeline.patients, free)
    return flat(frame_sensitivity=sensitivity, frame_specificity=specificity)
