"""Why each polyp was missed, and where each false alarm lies among the annotated polyps."""

import numpy as np
import pandas as pd

from deep2.geometry import area
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.hits import Hits
from deep2.metrics.counting.timeline import IN_VIEW, Timeline, seconds
from deep2.metrics.protocols import Protocol

NO_BOX, TOO_LOW, WRONG_PLACE = "no box", "score too low", "box in the wrong place"
FILTERED, UNTIMELY, UNBOXED = "removed by the filter", "too brief or too late", "no true box"
MISS_CAUSES = (NO_BOX, TOO_LOW, WRONG_PLACE, FILTERED, UNTIMELY, UNBOXED)
BEFORE, AFTER, ELSEWHERE = "just before a polyp", "just after a polyp", "elsewhere"
ALARM_CAUSES = (BEFORE, AFTER, ELSEWHERE)
NEAR_POLYP_S = 2


def _best(
    polyp: np.ndarray, values: np.ndarray, positions: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each polyp's greatest value, or 0, and the first position that has it."""
    best, place = np.zeros(count, values.dtype), np.full(count, np.iinfo(np.int64).max)
    np.maximum.at(best, polyp, values)
    tied = values == best[polyp]
    np.minimum.at(place, polyp[tied], positions[tied])
    return best, place


def _stray_levels(events: Events, frames: np.ndarray) -> np.ndarray:
    """The best raised box of each frame that is known to lie on no polyp, or 0."""
    replay, sightings = events.replay, events.replay.sightings
    frames, back = np.unique(frames, return_inverse=True)
    rows = np.flatnonzero(np.isin(sightings["frame"].to_numpy(), frames, kind="table"))
    frame, box = replay.boxes.at(replay.positions[frames])
    levels = replay.boxes.levels[box]
    stray = (levels >= events.level) & ~np.isin(box, replay.boxes_on_polyps(rows)[1])
    best = np.zeros(len(frames), levels.dtype)
    np.maximum.at(best, frame[stray], levels[stray])
    unboxed = rows[~replay.truth.is_boxed[sightings["appearance"].to_numpy()[rows]]]
    best[np.isin(frames, sightings["frame"].to_numpy()[unboxed])] = 0
    return best[back]


def _plainest(events: Events) -> np.ndarray:
    """The position at which each polyp's drawn box is largest, or else its first."""
    timeline, truth = events.timeline, events.replay.truth
    polyp, positions = np.divmod(truth.knots, len(timeline.state))
    sizes = area(truth.outlines) * (timeline.state[positions] == IN_VIEW)
    size, place = _best(polyp, sizes, positions, len(timeline.polyps))
    return np.where(size > 0, place, timeline.polyps["start"])


def explain_polyps(events: Events, protocol: Protocol) -> pd.DataFrame:
    """For each polyp: `cause` ("" if found), its best box's score, and the most telling frame."""
    replay, timeline, level = events.replay, events.timeline, events.level
    detected, localised = events.polyps(protocol)[["detected", "localised"]].to_numpy(bool).T
    count, missed = len(detected), ~(detected & localised)
    boxed = np.isin(np.arange(count), timeline.appearances["polyp"][replay.truth.is_boxed])
    rules = np.select([~boxed, localised & missed], ["any", protocol.hit], "iou")

    polyp, frame = (replay.sightings[name].to_numpy(np.int64) for name in ("polyp", "frame"))
    positions, hits = replay.positions[frame], Hits(replay, protocol)
    on_polyp, found_unfiltered = np.zeros(len(polyp), np.int64), np.zeros(count, bool)
    for rule in set(rules):
        own = rules == rule
        np.copyto(on_polyp, replay.sightings[rule].to_numpy(), where=own[polyp])
        found_unfiltered[own] = ~np.isnan(hits.latencies(replay.levels, rule, level))[own]
    best = _best(polyp, on_polyp, positions, count)[0]
    alerted = (on_polyp >= level) & events.is_alert[frame]
    at_best = _best(polyp, on_polyp + alerted * len(replay.thresholds), positions, count)[1]
    rows = np.flatnonzero((best == 0)[polyp] & (replay.levels[frame] >= level))
    strays = _stray_levels(events, frame[rows])
    stray, at_stray = _best(polyp[rows], strays, positions[rows], count)

    tests = {
        "": ~missed,
        UNBOXED: ~boxed & (detected | (protocol.hit != "any")),
        FILTERED: found_unfiltered,
        UNTIMELY: best >= level,
        TOO_LOW: best > 0,
        WRONG_PLACE: stray > 0,
    }
    shown = np.select([best > 0, stray > 0], [at_best, at_stray], _plainest(events))
    scores = np.full(count, np.nan)
    scores[best > 0] = replay.boxes.thresholds_of(best[best > 0])
    return pd.DataFrame(
        {
            "cause": np.select(list(tests.values()), list(tests), NO_BOX),
            "best_score": scores,
            "best_frame": shown - timeline.offsets[timeline.video_at(shown)],
        }
    )


def explain_alarms(timeline: Timeline, alarms: pd.DataFrame) -> pd.DataFrame:
    """For each alarm: `cause`, and the seconds between it and its video's nearest polyp."""
    first, last = (timeline.positions(alarms, edge) for edge in ("first_frame", "last_frame"))
    shown = timeline.stretches[timeline.stretches["state"] == IN_VIEW]
    videos, starts, stops = (np.append(shown[name], -1) for name in ("video", "start", "stop"))
    following, own = np.searchsorted(starts[:-1], first), timeline.video_at(first)

    def gap(stretch: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        between = seconds(timeline.clock(stop) - timeline.clock(start))
        return np.where(videos[stretch] == own, between, np.nan)

    since = gap(following - 1, stops[following - 1], first)
    nearest = np.fmin(since, gap(following, last + 1, starts[following]))
    causes = np.where(nearest <= NEAR_POLYP_S, np.where(nearest == since, AFTER, BEFORE), ELSEWHERE)
    return pd.DataFrame({"cause": causes, "polyp_gap_s": nearest})
