"""The metrics counted frame by frame in exact fractions: the oracle for the fast code."""

from collections import defaultdict
from fractions import Fraction


def _iou(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


RULES = {
    "iou": lambda box, true: _iou(box, true) >= Fraction(1, 5),
    "centre": lambda box, true: all(
        true[i] <= (box[i] + box[i + 2]) / 2 <= true[i + 2] for i in (0, 1)
    ),
}


def _corners(row):
    return [Fraction(value) for value in (row.x1, row.y1, row.x2, row.y2)]


def _outline(boxes):
    return [extreme(box[i] for box in boxes) for i, extreme in enumerate((min, min, max, max))]


def _truth(spans, drawn):
    """Each in-view frame's true boxes."""
    merged = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], last)
        else:
            merged.append([first, last])
    truth = {}
    for first, last in merged:
        keys = sorted(frame for frame in drawn if first <= frame <= last)
        for frame in range(first, last + 1):
            if frame in keys or not keys:
                truth[frame] = drawn.get(frame, [])
                continue
            before = max((key for key in keys if key < frame), default=keys[0])
            after = min((key for key in keys if key > frame), default=keys[-1])
            share = Fraction(frame - before, (after - before) or 1)
            ends = zip(_outline(drawn[before]), _outline(drawn[after]), strict=True)
            truth[frame] = [[start + share * (end - start) for start, end in ends]]
    return truth


class _Video:
    def __init__(self, row, dataset, predictions):
        def own(table):
            return table[table["video_id"] == row.video_id].itertuples()

        self.id, self.frames, self.fps = row.video_id, row.frames, Fraction(str(row.fps))
        self.ignored = {
            f for s in own(dataset.ignore) for f in range(s.first_frame, s.last_frame + 1)
        }
        self.found = defaultdict(list)
        for box in own(predictions.boxes):
            self.found[box.frame].append((box.score, _corners(box)))
        spans, drawn = defaultdict(list), defaultdict(dict)
        for span in own(dataset.polyps):
            spans[span.polyp_id].append((span.first_frame, span.last_frame))
        for box in own(dataset.boxes):
            drawn[box.polyp_id].setdefault(box.frame, []).append(_corners(box))
        self.polyps, self.truth = {}, {}
        for polyp in spans:
            truth = self.truth[polyp] = _truth(spans[polyp], drawn[polyp])
            shown = {
                frame: {
                    rule: [s for s, box in self.found[frame] if any(hit(box, t) for t in boxes)]
                    for rule, hit in RULES.items()
                }
                | {"any": [score for score, _ in self.found[frame]]}
                for frame, boxes in truth.items()
                if frame not in self.ignored
            }
            if shown:
                self.polyps[polyp] = min(shown), shown
        self.in_view = {frame for _, shown in self.polyps.values() for frame in shown}
        self.free = set(range(self.frames)) - self.in_view - self.ignored


class PlainCount:
    def __init__(self, dataset, predictions):
        everything = [_Video(row, dataset, predictions) for row in dataset.videos.itertuples()]
        self.videos = [v for v in everything if v.frames > 1 and len(v.ignored) < v.frames]
        self.free_frames = sum(len(video.free) for video in self.videos)
        self.minutes = float(sum((v.frames - len(v.ignored)) / v.fps / 60 for v in self.videos))
        self.time_in_view = {
            (video.id, polyp): len(shown) / video.fps
            for video in self.videos
            for polyp, (_, shown) in video.polyps.items()
        }
        self.frame_scores = [
            (frame in video.in_view, max((score for score, _ in video.found[frame]), default=-1))
            for video in everything
            for frame in video.in_view | video.free
        ]

    def at(self, threshold, k, n, protocol):
        gap, min_alarm, min_hit = (
            Fraction(str(s))
            for s in (protocol.merge_gap_s, protocol.min_alarm_s, protocol.min_hit_s)
        )
        deadline = Fraction(str(protocol.deadline_s or 10**6))
        latencies, alarms = {"detected": {}, "localised": {}}, []
        false_frames = localised_frames = 0
        for video in self.videos:
            raised = [any(s >= threshold for s, _ in video.found[f]) for f in range(video.frames)]
            alerts = [
                f
                for f in range(video.frames)
                if raised[f] and sum(raised[max(0, f - n + 1) : f + 1]) >= k
            ]
            on_polyp = set()
            for polyp, (first, shown) in video.polyps.items():
                hits = {
                    rule: [
                        f
                        for f in alerts
                        if f in shown and max(shown[f][rule], default=-1) >= threshold
                    ]
                    for rule in (protocol.hit, "iou")
                }
                on_polyp.update(hits["iou"])
                for name, rule in (("detected", protocol.hit), ("localised", "iou")):
                    length = 0
                    for frame in hits[rule]:
                        length = length + 1 if frame - 1 in hits[rule] else 1
                        delay = (frame - first) / video.fps
                        if length / video.fps >= min_hit and delay < deadline:
                            latencies[name].setdefault((video.id, polyp), float(delay))
            localised_frames += len(on_polyp)
            runs = []
            for frame in (f for f in alerts if f in video.free):
                false_frames += 1
                between = range(runs[-1][1] + 1, frame) if runs else None
                if runs and len(between) / video.fps <= gap and video.free.issuperset(between):
                    runs[-1][1] = frame
                else:
                    runs.append([frame, frame])
            alarms += [(video.id, a, b) for a, b in runs if (b - a + 1) / video.fps >= min_alarm]
        counts = {name: len(found) for name, found in latencies.items()} | {
            "localised_frames": localised_frames,
            "false_alarms": len(alarms) if self.free_frames else None,
            "false_frames": false_frames if self.free_frames else None,
        }
        return counts, latencies, alarms
