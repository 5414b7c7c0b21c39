"""Each failure's cause and each polyp's findings, by a plain walk over the frames."""

from fractions import Fraction
from itertools import groupby

from support.plain_count import RULES, PlainCount

from deep2.temporal import alerting_boxes
from deep2.tracks import link_boxes


def _miss(video, polyp, threshold, protocol, outcome, unfiltered):
    detected, localised = outcome
    if detected and localised:
        return ""
    shown, rule = video.polyps[polyp][1], protocol.hit if localised else "iou"
    if not any(video.truth[polyp][frame] for frame in shown):
        if detected or protocol.hit != "any":
            return "no true box"
        rule = "any"
    if unfiltered[rule != protocol.hit]:
        return "removed by the filter"
    if scores := [score for frame in shown.values() for score in frame[rule]]:
        return "too brief or too late" if max(scores) >= threshold else "score too low"
    for frame in shown:
        in_view = [truth[frame] for truth in video.truth.values() if frame in truth]
        for score, box in video.found[frame] if all(in_view) else ():
            on_one = any(RULES["iou"](box, true) for boxes in in_view for true in boxes)
            if score >= threshold and not on_one:
                return "box in the wrong place"
    return "no box"


def _alarm(video, first, last):
    gaps = [(first - frame - 1, "just after a polyp") for frame in video.in_view if frame < first]
    gaps += [(frame - last - 1, "just before a polyp") for frame in video.in_view if frame > last]
    return min(gaps)[1] if gaps and min(gaps)[0] / video.fps <= 2 else "elsewhere"


def _fragments(video, polyp, linked):
    hits = [
        box
        for box in linked
        if box.frame in video.polyps[polyp][1]
        and any(
            RULES["iou"]([Fraction(v) for v in (box.x1, box.y1, box.x2, box.y2)], true)
            for true in video.truth[polyp][box.frame]
        )
    ]
    alerts, hit_frames = {box.frame for box in linked}, {box.frame for box in hits}
    runs = groupby(range(video.frames), alerts.__contains__)
    return len({box.finding for box in hits}), sum(bool(hit_frames & set(run)) for _, run in runs)


def plain_causes(dataset, predictions, threshold, k, n, protocol):
    """(cause, findings, alerts) for each polyp, and each alarm's cause."""
    plain = PlainCount(dataset, predictions)
    _, found, alarms = plain.at(threshold, k, n, protocol)
    unfiltered = plain.at(threshold, 1, 1, protocol)[1]
    videos, polyps = {video.id: video for video in plain.videos}, {}
    linked = link_boxes(alerting_boxes(predictions.boxes, threshold, k, n), dataset.frame_edges)
    for video in plain.videos:
        own = list(linked[linked["video_id"] == video.id].itertuples())
        for polyp in video.polyps:
            outcomes = (
                [(video.id, polyp) in some for some in by.values()] for by in (found, unfiltered)
            )
            cause = _miss(video, polyp, threshold, protocol, *outcomes)
            polyps[video.id, polyp] = (cause, *_fragments(video, polyp, own))
    return polyps, [_alarm(videos[video_id], *span) for video_id, *span in alarms]
