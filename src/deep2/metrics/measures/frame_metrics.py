"""Per-frame metrics on raw boxes, before the k-of-n filter. Stills count here."""

from typing import Any

import numpy as np

from deep2.metrics.counting.replay import Replay
from deep2.metrics.counting.timeline import FREE, IN_VIEW
from deep2.metrics.intervals import Intervals, quantile_edges
from deep2.operating_point import Budget, OperatingPoint
from endocore.stats import Estimate, auc_of_counts, flat, resample_sums


def _raised(replay: Replay, state: int, level: int) -> np.ndarray:
    """Per video, the frames in `state` that are raised."""
    chosen = (replay.state == state) & (replay.levels >= level)
    return np.bincount(replay.video[chosen], minlength=len(replay.timeline.videos))


class FrameScores:
    """Each annotated frame's best level; frames without a box are at level 0."""

    def __init__(self, replay: Replay) -> None:
        self.replay, footage = replay, replay.timeline.footage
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
        replay, timeline = self.replay, self.replay.timeline
        if not all(totals.sum() for totals in self.totals.values()):
            return Estimate()
        edges = [quantile_edges(np.flatnonzero(counts)) for counts in self.counts.values()]
        floors = np.unique(np.concatenate([[0, 1], *edges]))
        bin_of = np.repeat(
            np.arange(len(floors), dtype=np.int16),
            np.diff(floors, append=len(replay.thresholds) + 1),
        )
        histograms = []
        for state, totals in self.totals.items():
            chosen = replay.state == state
            cells = (timeline.patient_of * len(floors))[replay.video[chosen]]
            cells += bin_of[replay.levels[chosen]]
            histogram = np.bincount(cells, minlength=timeline.patient_count * len(floors))
            histogram = histogram.reshape(-1, len(floors))
            histogram[:, 0] = np.bincount(timeline.patient_of, totals) - histogram.sum(axis=1)
            histograms.append(histogram)
        exact = float(auc_of_counts(self.counts[IN_VIEW], self.counts[FREE]))
        (binned,) = resample_sums(
            lambda sums: auc_of_counts(*np.hsplit(sums, 2)), np.hstack(histograms).astype(float)
        )
        return binned.moved_to(exact).estimate


def threshold_free(replay: Replay, budget: Budget, intervals: Intervals) -> dict[str, Any]:
    scores, at_budget = FrameScores(replay), Estimate()
    if scores.totals[FREE].sum():
        raised = _raised(replay, IN_VIEW, scores.level_within(budget.false_frame_rate))
        at_budget = intervals.share(raised, replay.timeline.patients, scores.totals[IN_VIEW])
    return flat(frame_auc=scores.auc(), frame_sensitivity_at_budget=at_budget)


def at_point(replay: Replay, point: OperatingPoint | None, intervals: Intervals) -> dict[str, Any]:
    sensitivity = specificity = Estimate()
    if point:
        level, timeline = replay.boxes.level_of(point.threshold), replay.timeline
        in_view, free = timeline.footage["in_view_frames"], timeline.footage["polyp_free_frames"]
        sensitivity = intervals.share(_raised(replay, IN_VIEW, level), timeline.patients, in_view)
        specificity = intervals.share(free - _raised(replay, FREE, level), timeline.patients, free)
    return flat(frame_sensitivity=sensitivity, frame_specificity=specificity)
