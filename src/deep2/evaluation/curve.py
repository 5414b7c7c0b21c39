"""Counts at every threshold, k and n, and the choice of an operating point among them."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, repeat

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deep2.evaluation.protocols import Protocol
from deep2.evaluation.replay import Hits, Replay
from deep2.evaluation.runs import Runs
from deep2.operating_point import Budget
from deep2.temporal import alert_levels

Filters = Sequence[tuple[int, int]]
FILTERS = tuple((k, n) for n in (1, 3, 5, 7, 9) for k in range(1, n + 1))
ROWS_PER_FILTER = 1000
THREADS = 2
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


def _distinct(parts: Iterable[ArrayLike]) -> np.ndarray:
    """Several times quicker than `np.unique`, which hashes before it sorts."""
    levels = np.sort(np.concatenate([np.asarray(part, np.int32) for part in parts]))
    return levels[np.diff(levels, prepend=0) != 0]


class _Tally:
    """How many of some levels reach any given one."""

    def __init__(self, levels: np.ndarray) -> None:
        levels = np.sort(levels)
        self.levels = levels[np.searchsorted(levels, np.int32(1)) :]

    def more_changes_than(self, count: int) -> bool:
        return np.count_nonzero(self.levels[1:] != self.levels[:-1]) >= count

    def at(self, levels: np.ndarray) -> np.ndarray:
        return len(self.levels) - np.searchsorted(self.levels, levels)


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
        on_polyp = np.zeros_like(replay.levels)
        np.maximum.at(on_polyp, *(replay.sightings[name].to_numpy() for name in ("frame", "iou")))
        self.on_polyp = np.flatnonzero(on_polyp)
        self.on_polyp_levels = on_polyp[self.on_polyp]

    def rows(self, alerts: np.ndarray, most_rows: int) -> pd.DataFrame:
        """Counts for one filter's alert levels, highest threshold first."""
        false = alerts[self.replay.free]
        lasting, inside = self.alarms.lasting_and_inside(false)
        tallies = {
            "detected": _Tally(self.hits.polyp_levels(alerts, self.protocol.hit)),
            "localised": _Tally(self.hits.polyp_levels(alerts, "iou")),
            "localised_frames": _Tally(np.minimum(alerts[self.on_polyp], self.on_polyp_levels)),
            "false_frames": _Tally(false),
            "inside": _Tally(inside),
        }
        tallies["lasting"] = tallies["false_frames"] if lasting is false else _Tally(lasting)
        # Counts change only at the tallies' levels, which stand for all thresholds between them.
        parts: list[ArrayLike] = [tally.levels for tally in tallies.values()]
        if any(tally.more_changes_than(most_rows) for tally in tallies.values()):
            spread = self.top + 1 - np.geomspace(1, self.top, most_rows // 5).round()
            parts = [*parts[:2], spread, *self._notable_levels(tallies)]
        levels = _distinct([[self.top], *parts])[::-1]
        table = {name: tally.at(levels) for name, tally in tallies.items()}
        table["false_alarms"] = table.pop("lasting") - table.pop("inside")
        fits = self._alarms_fit(table["false_alarms"]) & self._frames_fit(table["false_frames"])
        return pd.DataFrame({"level": levels, **table, "within_budget": fits})

    def _alarms_fit(self, alarms: np.ndarray) -> np.ndarray:
        return alarms / self.videos <= self.budget.alarms_per_video

    def _frames_fit(self, false_frames: np.ndarray) -> np.ndarray:
        return false_frames / self.free_frames <= self.budget.false_frame_rate

    def _notable_levels(self, tallies: dict[str, _Tally]) -> list[ArrayLike]:
        """The level with fewest alarms at each sensitivity, and all that may be the best point."""
        false = tallies["false_frames"]
        steps = _distinct([tallies["detected"].levels, tallies["localised"].levels, [self.top]])
        most_false = int(self.budget.false_frame_rate * self.free_frames) + 2
        levels = _distinct([false.levels[-most_false:], steps])
        levels = levels[self._frames_fit(false.at(levels))]
        alarms = tallies["lasting"].at(levels) - tallies["inside"].at(levels)
        groups = np.split(np.arange(len(levels)), np.searchsorted(levels, steps, "right"))
        cheapest = [group[-1] - alarms[group[::-1]].argmin() for group in groups if len(group)]
        fitting = levels[self._alarms_fit(alarms)]
        if not len(fitting):
            return [levels[cheapest]]
        # Nothing localises more than the lowest level that fits. Raising it until a localised
        # frame would be lost costs nothing, and may shed false frames.
        lowest = false.levels[: np.searchsorted(false.levels, fitting[0])].max(
            initial=0
        ) + np.int32(1)
        localised = tallies["localised_frames"].levels
        highest = localised[np.searchsorted(localised, lowest) :].min(initial=self.top)
        return [levels[cheapest], fitting[fitting <= highest][-1:], [highest]]


def sweep(
    replay: Replay,
    protocol: Protocol,
    budget: Budget,
    filters: Filters = FILTERS,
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
        with ThreadPoolExecutor(THREADS) as pool:
            for n, pairs in groupby(sorted((n, k) for k, n in set(filters)), lambda pair: pair[0]):
                ks = [k for _, k in pairs]
                alerts = alert_levels(replay.positions, replay.video_levels, n, max(ks))
                tables = pool.map(counter.rows, [alerts[k - 1] for k in ks], repeat(most_rows))
                parts += [table.assign(k=k, n=n) for k, table in zip(ks, tables, strict=True)]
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
