"""Up to which threshold, and how soon, a protocol counts each polyp as found."""

from functools import cached_property

import numpy as np

from deep2.metrics.counting.replay import Replay
from deep2.metrics.counting.runs import Runs
from deep2.metrics.counting.timeline import seconds
from deep2.metrics.protocols import Protocol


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
