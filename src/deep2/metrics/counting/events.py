"""What happens at one operating point: each polyp's fate and each false alarm."""

import numpy as np
import pandas as pd

from deep2.metrics.counting.hits import Hits
from deep2.metrics.counting.replay import Replay
from deep2.metrics.counting.timeline import FREE, Timeline, seconds
from deep2.metrics.protocols import Protocol
from deep2.operating_point import OperatingPoint
from deep2.ranges import expand, run_bounds


def _whereabouts(timeline: Timeline, first: np.ndarray, last: np.ndarray) -> pd.DataFrame:
    video = timeline.video_at(first)
    origin = timeline.offsets[video]
    table = timeline.videos[["video_id", "patient_id"]].iloc[video].reset_index(drop=True)
    return table.assign(
        first_frame=first - origin,
        last_frame=last - origin,
        start_s=seconds(timeline.clock(first) - timeline.clock(origin)),
    )


def describe_polyps(timeline: Timeline) -> pd.DataFrame:
    """A row per polyp: where it is and how long it shows."""
    polyps = timeline.polyps
    table = _whereabouts(timeline, polyps["start"].to_numpy(), polyps["stop"].to_numpy() - 1)
    table.insert(1, "polyp_id", polyps["polyp_id"])
    time_in_view = seconds(polyps["seconds"].to_numpy(float))
    return table.assign(appearances=polyps["appearances"], time_in_view_s=time_in_view)


class Events:
    """The frames that alert at one point, to be counted under any protocol."""

    def __init__(self, replay: Replay, point: OperatingPoint) -> None:
        self.replay, self.timeline = replay, replay.timeline
        self.level = replay.boxes.level_of(point.threshold)
        self.alerts = replay.alerts_at(point)
        self.false = self.alerts[replay.state[self.alerts] == FREE]
        self._found: dict[object, pd.DataFrame] = {}
        self.is_alert = np.zeros(len(replay.levels), bool)
        self.is_alert[self.alerts] = True
        self._levels = replay.levels * self.is_alert

    def polyps(self, protocol: Protocol) -> pd.DataFrame:
        """For each polyp of the timeline, whether and how soon it is found."""
        rules = protocol.hit, protocol.min_hit_s, protocol.deadline_s
        if rules not in self._found:  # most protocols differ only in their alarms
            self._found[rules] = self._find(protocol)
        return self._found[rules]

    def _find(self, protocol: Protocol) -> pd.DataFrame:
        hits = Hits(self.replay, protocol)
        latency = hits.latencies(self._levels, protocol.hit, self.level)
        localised = hits.latencies(self._levels, "iou", self.level)
        return pd.DataFrame(
            {
                "detected": ~np.isnan(latency),
                "localised": ~np.isnan(localised),
                "latency_s": latency,
                "localised_latency_s": localised,
            }
        )

    def alarms(self, protocol: Protocol) -> pd.DataFrame:
        """A row per false alarm, with its best frame and that frame's score."""
        positions, levels = self.replay.positions[self.false], self.replay.levels[self.false]
        clock = self.timeline.clock
        near = seconds(clock(positions[1:]) - clock(positions[:-1] + 1)) <= protocol.merge_gap_s
        joined = near & (np.diff(self.timeline.stretch_at(positions)) == 0)
        first, last = run_bounds(joined, len(positions))
        durations = seconds(clock(positions[last] + 1) - clock(positions[first]))
        counted = durations >= protocol.min_alarm_s
        first, last = first[counted], last[counted]
        alarm, frame = expand(first, last + 1)
        peak = frame[pd.Series(levels[frame]).groupby(alarm).idxmax().to_numpy(int)]
        table = _whereabouts(self.timeline, positions[first], positions[last])
        return table.assign(
            duration_s=durations[counted],
            false_frames=last - first + 1,
            peak_frame=table["first_frame"] + positions[peak] - positions[first],
            peak_score=self.replay.thresholds[levels[peak] - 1],
        )

    def videos(self, alarms: pd.DataFrame) -> pd.DataFrame:
        """The counted videos with their false alarms and false frames, where those can be had."""
        videos = self.timeline.counted
        if not self.timeline.free_frames:
            return videos.assign(false_alarms=np.nan, false_frames=np.nan)
        false_frames = np.bincount(
            self.replay.video[self.false], minlength=len(self.timeline.videos)
        )
        per_video = alarms["video_id"].value_counts().reindex(videos["video_id"], fill_value=0)
        return videos.assign(
            false_alarms=per_video.to_numpy(), false_frames=false_frames[videos.index]
        )


def spans(timeline: Timeline, events: Events | None) -> pd.DataFrame:
    """Runs of frames for drawing, by `kind`: in view, ignored, true alert or false alert."""
    stretches = timeline.stretches[timeline.stretches["state"] != FREE]
    first, last = stretches["start"].to_numpy(), stretches["stop"].to_numpy() - 1
    kinds = np.where(stretches["state"], "in view", "ignored")
    if events:
        alerts = events.alerts[events.replay.state[events.alerts] > 0]
        positions, state = events.replay.positions[alerts], events.replay.state[alerts]
        starts, stops = run_bounds((np.diff(positions) == 1) & (np.diff(state) == 0), len(alerts))
        first, last = np.append(first, positions[starts]), np.append(last, positions[stops])
        kinds = np.append(kinds, np.where(state[starts] == FREE, "false alert", "true alert"))
    table = _whereabouts(timeline, first, last).drop(columns="patient_id")
    table = table.assign(duration_s=timeline.clock(last + 1) - timeline.clock(first), kind=kinds)
    return table[~timeline.still[timeline.video_at(first)]]
