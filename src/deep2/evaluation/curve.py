"""Counts at every threshold, k and n, and the choice of an operating point among them."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import pandas as pd

from deep2.evaluation.protocols import Protocol
from deep2.evaluation.replay import Hits, Replay
from deep2.evaluation.runs import Runs
from deep2.operating_point import Budget
from deep2.temporal import alert_levels

FILTERS = tuple((k, n) for n in (1, 3, 5, 7, 9) for k in range(1, n + 1))
ROWS_PER_FILTER = 1000
COUNTS = ["detected", "localised", "localised_frames", "false_alarms", "false_frames"]
# What makes one point within the budgets better than another, in order; True means less is better.
PREFERENCE = {
    "localised": False,
    "localised_frames": False,
    "false_frames": True,
    "n": True,
    "detected": False,
    "k": True,
    "threshold": False,
}


class _Counter:
    """Counts for one replay and protocol, as functions of the level."""

    def __init__(self, replay: Replay, protocol: Protocol, budget: Budget) -> None:
        timeline, free = replay.timeline, replay.positions[replay.free]
        self.replay, self.protocol, self.budget = replay, protocol, budget
        self.top = len(replay.thresholds)
        self.videos = len(timeline.counted)
        self.free_frames = max(1, timeline.counted["polyp_free_frames"].sum())
        self.hits = Hits(replay, protocol)
        self.alarms = Runs(
            timeline.clock[free],
            timeline.clock[free + 1],
            timeline.stretch_at(free),
            protocol.merge_gap_s,
            protocol.min_alarm_s,
        )
        on_polyp = replay.sightings[replay.sightings["iou"] > 0].groupby("frame")["iou"].max()
        self.on_polyp, self.on_polyp_levels = on_polyp.index.to_numpy(), on_polyp.to_numpy()

    def rows(self, alerts: np.ndarray, most_rows: int) -> pd.DataFrame:
        false = alerts[self.replay.free]
        lasting, inside = self.alarms.lasting_and_inside(false)
        tallies = {
            "detected": self.hits.polyp_levels(alerts, self.protocol.hit),
            "localised": self.hits.polyp_levels(alerts, "iou"),
            "localised_frames": np.minimum(alerts[self.on_polyp], self.on_polyp_levels),
            "false_frames": false,
            "lasting": lasting,
            "inside": inside,
        }
        tallies = {name: np.sort(levels) for name, levels in tallies.items()}

        def counts(levels: np.ndarray) -> pd.DataFrame:
            table = {
                name: len(tally) - np.searchsorted(tally, levels) for name, tally in tallies.items()
            }
            table["false_alarms"] = table.pop("lasting") - table.pop("inside")
            table["within_frame_budget"] = (
                table["false_frames"] / self.free_frames <= self.budget.false_frame_rate
            )
            table["within_budget"] = table["within_frame_budget"] & (
                table["false_alarms"] / self.videos <= self.budget.alarms_per_video
            )
            return pd.DataFrame({"level": levels, **table}, copy=False)

        # Counts change only at these levels, so they stand for all the thresholds between them.
        changes = np.zeros(self.top + 1, bool)
        changes[self.top] = True
        for tally in tallies.values():
            changes[tally] = True
        levels = np.flatnonzero(changes[1:]).astype(np.int32) + 1
        if len(levels) <= most_rows:
            return counts(levels)
        allowed = int(self.budget.false_frame_rate * self.free_frames) + 1
        lowest = tallies["false_frames"][-allowed - 1] if len(false) > allowed else 0
        notable = _notable_levels(counts(levels[np.searchsorted(levels, lowest) :]))
        steps = np.append(tallies["detected"], tallies["localised"])
        spread = levels[-np.geomspace(1, len(levels), most_rows // 5).round().astype(int)]
        return counts(np.unique(np.concatenate([notable, steps[steps > 0], spread])))


def _notable_levels(rows: pd.DataFrame) -> np.ndarray:
    """The best level within both budgets, and the one with fewest alarms at each sensitivity."""
    best = rows[rows["within_budget"]]
    for name in [*(name for name in PREFERENCE if name in rows), "level"]:
        best = best[best[name] == (best[name].min() if PREFERENCE.get(name) else best[name].max())]
    fair = rows.loc[rows["within_frame_budget"], ["level", "detected", "localised", "false_alarms"]]
    # Both counts only fall as the level rises, so their sum names each pair of them.
    cheapest = fair["false_alarms"][::-1].groupby(fair["detected"] + fair["localised"]).idxmin()
    return np.append(best["level"], fair["level"][cheapest]).astype(np.int32)


def sweep(
    replay: Replay,
    protocol: Protocol,
    budget: Budget,
    filters: Iterable[tuple[int, int]] = FILTERS,
    most_rows: int = ROWS_PER_FILTER,
) -> pd.DataFrame:
    """The curve: for each (k, n), a row of exact counts at each threshold where one changes.

    A filter with over `most_rows` such thresholds keeps those where a polyp is gained, the one with
    the fewest alarms at each sensitivity, its best point and a spread of others.
    """
    videos, polyps = replay.timeline.counted, len(replay.timeline.polyps)
    parts = []
    if len(videos) and len(replay.thresholds):
        counter = _Counter(replay, protocol, budget)
        for n, pairs in groupby(sorted((n, k) for k, n in set(filters)), lambda pair: pair[0]):
            ks = [k for _, k in pairs]
            alerts = alert_levels(replay.positions, replay.video_levels, n, max(ks))
            parts += [counter.rows(alerts[k - 1], most_rows)[::-1].assign(k=k, n=n) for k in ks]
    empty = pd.DataFrame(columns=["level", "k", "n", *COUNTS, "within_budget"], dtype=int)
    rows = pd.concat(parts, ignore_index=True) if parts else empty
    return rows[["k", "n"]].assign(
        threshold=replay.thresholds_of(rows["level"].to_numpy()),
        sensitivity=rows["detected"] / (polyps or np.nan),
        localised_sensitivity=rows["localised"] / (polyps or np.nan),
        false_alarms_per_video=rows["false_alarms"] / len(videos),
        false_alarms_per_minute=rows["false_alarms"] / videos["minutes"].sum(),
        false_frame_rate=rows["false_frames"] / (videos["polyp_free_frames"].sum() or np.nan),
        **rows[COUNTS],
        within_budget=rows["within_budget"].astype(bool),
    )


def best_row(curve: pd.DataFrame) -> pd.Series | None:
    fitting = curve[curve["within_budget"]]
    ranked = fitting.sort_values(list(PREFERENCE), ascending=list(PREFERENCE.values()))
    return ranked.iloc[0] if len(ranked) else None


def frontier(curve: pd.DataFrame, budget: Budget, measure: str = "detected") -> pd.DataFrame:
    """The rows that no other beats in both `measure` and false alarms, within the frame budget.

    Without that budget, a detector that is always on would top the curve with a few long alarms.
    """
    fair = curve[~(curve["false_frame_rate"] > budget.false_frame_rate) & (curve[measure] > 0)]
    order = {"false_alarms": True, measure: False, **PREFERENCE}
    ranked = fair.sort_values(list(order), ascending=list(order.values()))
    return ranked[ranked[measure] > ranked[measure].cummax().shift(fill_value=0)]
