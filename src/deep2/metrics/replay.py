"""Predictions reduced to what any threshold, filter and protocol can be replayed from."""

from functools import cached_property

import numpy as np
import pandas as pd

from deep2.data.dataset import CORNERS, POLYP_KEY
from deep2.metrics.boxes import PlacedBoxes, centred_in, iou
from deep2.metrics.protocols import LOCALISED_IOU, Protocol
from deep2.metrics.runs import Runs
from deep2.metrics.timeline import (
    FREE,
    IN_VIEW,
    Timeline,
    expand,
    seconds,
)

IOU_SLACK = 1e-9
# Few enough frames for their boxes to stay in the processor's cache.
MATCHED_AT_ONCE = 20_000


class Replay:
    """Only frames that have a box are kept.

    positions, video, state, levels: per such frame; its level is that of its best box.
    sightings: a row per polyp and such frame with it in view, by polyp and time: `polyp`, `frame`
        (an index into `positions`), and the best level of a box by each hit rule, or 0.
    """

    def __init__(self, timeline: Timeline, predicted: pd.DataFrame) -> None:
        self.timeline = timeline
        self.boxes = PlacedBoxes.on(timeline, predicted)
        self.thresholds = self.boxes.thresholds
        first = np.flatnonzero(np.diff(self.boxes.positions, prepend=-1))
        self.positions = self.boxes.positions[first]
        self.levels = np.maximum.reduceat(self.boxes.levels, first)
        self.video = self.boxes.video[first]
        self.state = timeline.state[self.positions]
        self.video_levels = self.levels * ~timeline.still[self.video]
        self.free = np.flatnonzero((self.state == FREE) & (self.video_levels > 0))

    def level_of(self, threshold: float) -> int:
        """The lowest level that reaches `threshold`, compared at the scores' own precision."""
        with np.errstate(over="ignore"):
            return int(np.searchsorted(self.thresholds, self.thresholds.dtype.type(threshold))) + 1

    def thresholds_of(self, levels: np.ndarray) -> np.ndarray:
        """As the shortest decimals that name the scores, so a float32 0.7 reads 0.7."""
        return self.thresholds[levels - 1].astype(str).astype(float)

    @cached_property
    def sightings(self) -> pd.DataFrame:
        spans, truth = self.timeline.appearances, _TrueBoxes(self.timeline)
        bounds = (np.searchsorted(self.positions, spans[edge]) for edge in ("start", "stop"))
        appearance, frame = expand(*bounds)
        annotated = self.state[frame] == IN_VIEW
        appearance, frame = appearance[annotated], frame[annotated]
        best = {rule: np.zeros(len(frame), np.int32) for rule in ("iou", "centre")}
        for start in range(0, len(frame), MATCHED_AT_ONCE):
            part = slice(start, start + MATCHED_AT_ONCE)
            positions = self.positions[frame[part]]
            sighting, true = truth.at(appearance[part], positions)
            pair, box = self.boxes.at(positions[sighting])
            found, true = self.boxes.corners(box), true[pair]
            for rule, hit in (
                ("iou", iou(found, true) >= LOCALISED_IOU - IOU_SLACK),
                ("centre", centred_in(found, true)),
            ):
                np.maximum.at(best[rule][part], sighting[pair], self.boxes.levels[box] * hit)
        polyp = spans["polyp"].to_numpy()[appearance]
        return pd.DataFrame({"polyp": polyp, "frame": frame, "any": self.levels[frame], **best})


class _TrueBoxes:
    """Where each polyp is in any frame of an appearance that has a box somewhere.

    A boxed frame has its own boxes. Between two such frames the outline of their boxes moves
    linearly, and beyond the first and last it stays where it was.
    """

    def __init__(self, timeline: Timeline) -> None:
        spans, stride, drawn = timeline.appearances, len(timeline.state), timeline.dataset.boxes
        drawn = drawn[[*POLYP_KEY, *CORNERS]].assign(position=timeline.positions(drawn))
        drawn = drawn.merge(spans[[*POLYP_KEY, "polyp"]].drop_duplicates())
        # One sortable number per polyp and position keeps the polyps of a video apart.
        keys = (drawn["polyp"] * stride + drawn["position"]).to_numpy(np.int64)
        self.keys, self.corners = np.sort(keys), drawn[CORNERS].to_numpy(float)[np.argsort(keys)]
        self.base = spans["polyp"].to_numpy(np.int64) * stride
        self.knots, first = np.unique(self.keys, return_index=True)
        top_left = np.minimum.reduceat(self.corners[:, :2], first)
        self.outlines = np.hstack([top_left, np.maximum.reduceat(self.corners[:, 2:], first)])
        self.low = np.searchsorted(self.knots, self.base + spans["start"])
        self.high = np.searchsorted(self.knots, self.base + spans["stop"])

    def at(self, appearance: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The boxes as (index into the arguments, corners)."""
        wanted, knots = self.base[appearance] + positions, self.knots
        own, own_box = expand(
            np.searchsorted(self.keys, wanted), np.searchsorted(self.keys, wanted, "right")
        )
        between = self.low[appearance] < self.high[appearance]
        between[own] = False
        wanted, appearance = wanted[between], appearance[between]
        after = np.searchsorted(knots, wanted)
        before = np.maximum(after - 1, self.low[appearance])
        after = np.minimum(after, self.high[appearance] - 1)
        share = (wanted - knots[before]) / np.maximum(knots[after] - knots[before], 1)
        start, end = self.outlines[before], self.outlines[after]
        moved = start + share[:, None] * (end - start)
        return np.append(own, np.flatnonzero(between)), np.vstack([self.corners[own_box], moved])


class Hits:
    """A protocol's deadline and minimum hit length, applied to a replay's sightings."""

    def __init__(self, replay: Replay, protocol: Protocol) -> None:
        timeline, sightings = replay.timeline, replay.sightings
        self.count = len(timeline.polyps)
        self.sightings = {name: column.to_numpy() for name, column in sightings.items()}
        self._appeared = timeline.clock(timeline.polyps["start"].to_numpy())
        self._clock, self._positions = timeline.clock, replay.positions
        if protocol.deadline_s:
            in_time = self._delays(slice(None)) < protocol.deadline_s
            self.sightings = {name: column[in_time] for name, column in self.sightings.items()}
        self.polyp = self.sightings["polyp"]
        self._runs = None
        if protocol.min_hit_s:
            positions = replay.positions[self.sightings["frame"]]
            broken = (np.diff(positions, prepend=0) != 1) | (np.diff(self.polyp, prepend=-1) != 0)
            durations = timeline.clock(positions + 1) - timeline.clock(positions)
            ends = np.cumsum(durations)
            self._runs = Runs(ends - durations, ends, np.cumsum(broken), 0, protocol.min_hit_s)

    def _delays(self, rows: np.ndarray | slice) -> np.ndarray:
        times = self._clock(self._positions[self.sightings["frame"][rows]])
        return seconds(times - self._appeared[self.sightings["polyp"][rows]])

    def _levels(self, alert_levels: np.ndarray, rule: str) -> np.ndarray:
        levels = np.minimum(alert_levels[self.sightings["frame"]], self.sightings[rule])
        return self._runs.lasting(levels) if self._runs else levels

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.polyp, prepend=-1))

    def polyp_levels(self, alert_levels: np.ndarray, rule: str) -> np.ndarray:
        """For each polyp that has sightings, the level up to which it is found."""
        return np.maximum.reduceat(self._levels(alert_levels, rule), self._firsts)

    def latencies(self, alert_levels: np.ndarray, rule: str, level: int) -> np.ndarray:
        """Seconds from each polyp's first frame to the one that completes its hit; NaN if none."""
        hits = np.flatnonzero(self._levels(alert_levels, rule) >= level)
        hits = hits[np.diff(self.polyp[hits], prepend=-1) != 0]
        latencies = np.full(self.count, np.nan)
        latencies[self.polyp[hits]] = self._delays(self._runs.long_at[hits] if self._runs else hits)
        return latencies
