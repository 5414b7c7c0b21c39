"""Every failure as a row of text, worst first, with a picture of as many as the limit allows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.data.mask_pixels import TrueMask
from deep2.data.scattered_frames import Place, affordable_frames, look_at
from deep2.geometry import CORNERS, area, iou
from deep2.metrics.causes import ELSEWHERE
from deep2.metrics.comparison import OUTCOME_RANKS, Compared
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.matching import LEAST_IOU
from deep2.metrics.counting.placed_boxes import localises
from deep2.metrics.counting.timeline import Timeline
from deep2.metrics.measures.masks import PackedMask
from deep2.metrics.summary import Results
from endocore.errors import InputError
from endocore.image.drawing import with_boxes
from endocore.image.view import Tally, View, view_of
from endocore.report import picture_uri
from endocore.video import Frame, Video
from endocore.video.clock import mm_ss

SIDE = 512
BLUE, GREEN = (0, 170, 255), (0, 216, 50)
MOST_MASKS = 24
MOST_BOXES = 10
UNREADABLE = "This frame could not be read."
OUTSIDE = "A box lies outside the endoscope's picture."

Cells = Mapping[str, Sequence[Any] | pd.Series]


class Subject(NamedTuple):
    """A frame to show, and the polyp in it that is meant, if any."""

    video_id: str
    frame: int
    polyp_id: str | None = None


class Picture(NamedTuple):
    """A drawn frame as an image's `uri`, or else a `remark` on why there is none."""

    uri: str = ""
    remark: str = ""


@dataclass
class FailureList:
    """One section of a report. Failures with a picture become `cards`, and the others `rows`.

    cells: columns by their heading. The first `named` of them stand above a picture.
    detectors: each gets a picture of its own: of its `Events`' boxes, or its `Results`' masks.
    """

    key: str
    title: str
    order: str
    cells: Cells
    named: int
    subjects: list[Subject]
    detectors: Sequence[Events | Results]
    cards: list[tuple[int, tuple[Any, ...], list[Picture]]] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    is_limited: bool = False


class Failures(NamedTuple):
    """A report's lists, and how much of their pictures was covered."""

    lists: list[FailureList]
    tally: Tally


def _subjects(table: pd.DataFrame, frame: str | None = None) -> list[Subject]:
    frames = table[frame].tolist() if frame else [0] * len(table)
    polyps = table["polyp_id"].tolist() if "polyp_id" in table else [None] * len(table)
    return list(map(Subject, table["video_id"].tolist(), frames, polyps))


def _when(timeline: Timeline, table: pd.DataFrame, frame: str) -> dict[str, list[Any]]:
    positions, frames = timeline.positions(table, frame), table[frame].to_numpy(np.int64)
    times = timeline.clock(positions) - timeline.clock(positions - frames)
    return {"Time": list(map(mm_ss, times.tolist())), "Frame": frames.tolist()}


def _span(table: pd.DataFrame, length: str) -> list[str]:
    spans = zip(table[length].tolist(), table["start_s"].tolist(), strict=True)
    return [f"{round(seconds, 2):g} s from {mm_ss(start)}" for seconds, start in spans]


def _scores(scores: pd.Series) -> list[str]:
    return ["none" if np.isnan(score) else f"{score:.3g}" for score in scores.tolist()]


def _sides(table: pd.DataFrame) -> list[str]:
    boxes = table[CORNERS].to_numpy(float).tolist()
    return [f"{x2 - x1:.0f} × {y2 - y1:.0f} px at {x1:.0f}, {y1:.0f}" for x1, y1, x2, y2 in boxes]


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.argsort(-area(table[CORNERS].to_numpy(float)), kind="stable")]


def _of_polyps(timeline: Timeline, polyps: pd.DataFrame) -> Cells:
    where = {"Video": polyps["video_id"], "Polyp": polyps["polyp_id"]}
    return (
        where | _when(timeline, polyps, "best_frame") | {"In view": _span(polyps, "time_in_view_s")}
    )


def _misses(events: Events, polyps: pd.DataFrame) -> FailureList:
    polyps = polyps[polyps["cause"] != ""]
    polyps = polyps.sort_values(["detected", "time_in_view_s"], ascending=[True, False])
    cells = {
        **_of_polyps(events.timeline, polyps),
        "Outcome": polyps["detected"].map({False: "not detected", True: "detected, not localised"}),
        "Cause": polyps["cause"],
        "Best score on it": _scores(polyps["best_score"]),
    }
    order = (
        "Polyps without any alert come first. Then come those with an alert, but no box on the "
        "polyp. In each group, the longest in view is first."
    )
    subjects = _subjects(polyps, "best_frame")
    return FailureList("misses", "Missed polyps", order, cells, 4, subjects, [events])


def _alarms(events: Events, alarms: pd.DataFrame) -> FailureList:
    alarms = alarms.sort_values(["duration_s", "peak_score"], ascending=False)
    gaps = zip(alarms["cause"].tolist(), alarms["polyp_gap_s"].tolist(), strict=True)
    cells: Cells = {
        "Video": alarms["video_id"],
        **_when(events.timeline, alarms, "peak_frame"),
        "Lasts": _span(alarms, "duration_s"),
        "Cause": [c if c == ELSEWHERE else f"{c} (gap {round(gap, 2):g} s)" for c, gap in gaps],
        "Best score": _scores(alarms["peak_score"]),
    }
    order = (
        "No polyp is annotated in these frames. The longest false alarm is first, and each is "
        "shown at its highest-scoring frame."
    )
    subjects = _subjects(alarms, "peak_frame")
    return FailureList("alarms", "False alarms", order, cells, 3, subjects, [events])


def _where(pictures: pd.DataFrame) -> Cells:
    frames = {"Frame": pictures["frame"]} if pictures["frame"].any() else {}
    return {"Picture": pictures["video_id"], **frames}


def _worst_masks(results: Results) -> Iterator[FailureList]:
    if not results.metrics.masks:
        return
    table = results.masks
    worst = table.query("true_area > 0 and dice < 1").nsmallest(MOST_MASKS, "dice")
    marked = table.query("true_area == 0 and found_area > 0").nlargest(MOST_MASKS, "found_area")
    for key, title, order, rows in (
        ("masks", "Worst masks", "The lowest Dice first.", worst),
        ("false-masks", "Worst masks on polyp-free pictures", "The largest first.", marked),
    ):
        if len(rows):
            cells = {
                **_where(rows),
                "Dice": rows["dice"].map("{:.3f}".format),
                "True area": rows["true_area"].map("{:.1%}".format),
                "Marked area": rows["found_area"].map("{:.1%}".format),
            }
            order += " per_mask.csv has every picture."
            subjects = _subjects(rows, "frame")
            yield FailureList(key, title, order, cells, len(cells) - 3, subjects, [results])


def _disputed_masks(comparison: Compared[Results]) -> Iterator[FailureList]:
    each = {name: one for name, one in comparison.evaluations.items() if one.metrics.masks}
    if len(each) < 2:
        return
    dice = pd.DataFrame(
        {name: one.masks.set_index(["video_id", "frame"])["dice"] for name, one in each.items()}
    )
    gaps = dice.max(axis=1) - dice.min(axis=1)
    dice = dice.loc[gaps[gaps > 0].nlargest(MOST_MASKS).index]
    rows = dice.index.to_frame(index=False)
    cells = {**_where(rows), **{f"by {n}": dice[n].map("Dice {:.3f}".format) for n in each}}
    title, order = "Masks that differ most", "The largest difference in Dice first."
    subjects = _subjects(rows, "frame")
    yield FailureList(
        "masks", title, order, cells, len(cells) - len(each), subjects, [*each.values()]
    )


def _own_lists(results: Results) -> Iterator[FailureList]:
    if not (events := results.events):
        return
    if results.metrics.causes.miss_causes:
        yield _misses(events, results.polyps)
    if results.metrics.causes.alarm_causes:
        yield _alarms(events, results.alarms)
    if results.scored.stills:
        missed = _largest_first(results.missed_boxes)
        cells = {"Still": missed["video_id"], "True box": _sides(missed), "Cause": missed["cause"]}
        cells["Best score on it"] = _scores(missed["best_score"])
        order = (
            "Annotated boxes that no box of the detector overlaps enough (IoU 0.5). The largest is "
            "first."
        )
        yield FailureList(
            "missed-boxes", "Missed boxes in stills", order, cells, 1, _subjects(missed), [events]
        )
        false = results.false_boxes.sort_values("score", ascending=False, kind="stable")
        cells = {"Still": false["video_id"], "Box": _sides(false), "Cause": false["cause"]}
        cells["Score"] = _scores(false["score"])
        order = (
            "The detector's boxes that match no annotated box (IoU 0.5). The highest score is "
            "first."
        )
        yield FailureList(
            "false-boxes", "False boxes in stills", order, cells, 1, _subjects(false), [events]
        )


def _verdicts(table: pd.DataFrame, names: Sequence[str]) -> Cells:
    """Each detector's outcome, headed `by NAME` so that it clashes with no other column."""
    words = {"detected": "detected, not localised"}
    return {
        f"by {name}": [
            words.get(outcome, outcome) + (cause and f": {cause}")
            for outcome, cause in zip(table[f"by {name}"], table[f"cause for {name}"], strict=True)
        ]
        for name in names
    }


def _by_winners(table: pd.DataFrame, names: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows in groups, by which detectors did best on them."""
    ranks = table[[f"by {name}" for name in names]].map(lambda outcome: OUTCOME_RANKS[outcome])
    best = ranks.eq(ranks.max(axis=1), axis=0)
    for won, rows in reversed(list(table.groupby([best[column] for column in best]))):
        sides = (
            ", ".join(name for name, wins in zip(names, won, strict=True) if wins == side)
            for side in (True, False)
        )
        yield "found by {} and missed by {}".format(*sides), rows


def _disputed_lists(comparison: Compared[Results]) -> Iterator[FailureList]:
    judged = {name: one.events for name, one in comparison.evaluations.items() if one.events}
    names, detectors, timeline = (
        list(judged),
        list(judged.values()),
        comparison.first.replay.timeline,
    )
    polyps = comparison.polyps.sort_values("time_in_view_s", ascending=False, kind="stable")
    for number, (who, rows) in enumerate(_by_winners(polyps, names) if len(polyps) else (), 1):
        cells = {**_of_polyps(timeline, rows), **_verdicts(rows, names)}
        order = "The longest in view is first. Each is shown in a frame in which it was detected."
        subjects = _subjects(rows, "best_frame")
        yield FailureList(f"polyps-{number}", f"Polyps {who}", order, cells, 4, subjects, detectors)
    boxes = comparison.boxes
    for number, (who, rows) in enumerate(_by_winners(boxes, names) if len(boxes) else (), 1):
        rows = _largest_first(rows)
        cells = {"Still": rows["video_id"], "True box": _sides(rows), **_verdicts(rows, names)}
        order = "A match needs an overlap of IoU 0.5. The largest box is first."
        yield FailureList(
            f"boxes-{number}", f"Boxes in stills {who}", order, cells, 1, _subjects(rows), detectors
        )


class FrameBoxes(NamedTuple):
    """The boxes to draw on one frame.

    `found` holds the best raised boxes, and the best box on each true one at any score.
    """

    polyp_ids: np.ndarray
    true: np.ndarray
    found: np.ndarray
    scores: np.ndarray
    raised: np.ndarray


def scene_at(events: Events, video_id: str, frame: int) -> FrameBoxes:
    timeline, boxes, truth = events.timeline, events.replay.boxes, events.replay.truth
    video = timeline.numbers.get_loc(video_id)
    position = timeline.offsets[video] + frame
    if timeline.still[video]:
        drawn = timeline.dataset.boxes[timeline.dataset.boxes["video_id"] == video_id]
        ids, true = drawn["polyp_id"], drawn[CORNERS].to_numpy(float)
    else:
        shown = np.flatnonzero((truth.spans[0] <= position) & (position < truth.spans[1]))
        owner, true = truth.at(shown, np.full(len(shown), position))
        ids = timeline.appearances["polyp_id"].iloc[shown[owner]]
    box = boxes.at(np.array([position]))[1]
    box = box[np.argsort(-boxes.levels[box], kind="stable")]
    found, raised = boxes.corners(box), boxes.levels[box] >= events.level
    pairs = found[:, None], true
    on_polyp = iou(*pairs) >= LEAST_IOU if timeline.still[video] else localises(*pairs)
    best_on_one = (on_polyp & (on_polyp.cumsum(axis=0) == 1)).any(axis=1)
    kept = best_on_one | (raised & (np.arange(len(box)) < MOST_BOXES))
    scores = boxes.thresholds_of(boxes.levels[box[kept]])
    return FrameBoxes(ids.to_numpy(), true, found[kept], scores, raised[kept])


def check_limit(pictures: int | None) -> None:
    if pictures is not None and pictures < 0:
        raise InputError(f"A report cannot show {pictures} pictures. Give --pictures 0 or more.")


def _drawn(view: View, pixels: np.ndarray, scene: FrameBoxes, polyp_id: str | None) -> Picture:
    true, found = view.on_picture(scene.true), view.on_picture(scene.found)
    pixels = pixels.copy()
    for owner, (x1, y1, x2, y2) in zip(
        scene.polyp_ids, true.round().astype(int).tolist(), strict=True
    ):
        cv2.rectangle(pixels, (x1, y1), (x2, y2), BLUE, 3 if polyp_id in (None, owner) else 1)
    labels = [
        f"{score:.3g}" + ("" if raised else " too low")
        for score, raised in zip(scene.scores, scene.raised, strict=True)
    ]
    uri = picture_uri(with_boxes(pixels, found, labels), SIDE)
    return Picture(uri, "" if area(np.vstack([true, found])).all() else OUTSIDE)


def _outlined(
    view: View, frame: Frame, pixels: np.ndarray, true: TrueMask | None, found: PackedMask
) -> Picture:
    pixels = pixels.copy()
    masks = {BLUE: true.pixels().view(np.uint8)} if true else {}
    for colour, mask in (masks | {GREEN: found.unpacked()}).items():
        scale = np.divide(frame.size, mask.shape[::-1])
        for outline in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            points = view.on_picture(np.tile((outline[:, 0] + 0.5) * scale, 2))[:, :2]
            cv2.polylines(pixels, [points.astype(np.int32)], True, colour, 2, cv2.LINE_AA)
    return Picture(picture_uri(pixels, SIDE))


def _pictured(
    dataset: Dataset, lists: Sequence[FailureList], limit: int
) -> set[tuple[int, Subject]]:
    """The (list, subject) pairs that get pictures. Lists take turns, so each shows its worst."""
    videos = {subject.video_id for one in lists for subject in one.subjects}
    filmed = set(filter(dataset.has_pictures, videos))
    queues = [
        [(number, subject) for subject in one.subjects if subject.video_id in filmed]
        for number, one in enumerate(lists)
    ]
    chosen = set()
    for number, subject in filter(None, chain.from_iterable(zip_longest(*queues))):
        limit -= len(lists[number].detectors)
        if limit < 0:
            break
        chosen.add((number, subject))
    return chosen


def _illustrated(
    results: Results, lists: list[FailureList], limit: int | None, uncovered: bool
) -> Failures:
    """Fills the lists' cards and rows, reading each frame once."""
    dataset = results.replay.timeline.dataset
    wanted: dict[Place, dict[tuple[int, Subject], list[FrameBoxes | PackedMask]]] = {}
    limit = affordable_frames(dataset) if limit is None else limit
    for number, subject in _pictured(dataset, lists, limit):
        scenes = [
            scene_at(one, *subject[:2])
            if isinstance(one, Events)
            else one.scored_masks[subject[:2]].found
            for one in lists[number].detectors
        ]
        wanted.setdefault(subject[:2], {})[number, subject] = scenes
    views: list[View] = []

    def painter(video_id: str, video: Video) -> Callable[[Frame], dict[Any, list[Picture]]]:
        view = view_of(video, SIDE, uncovered=uncovered)
        views.append(view)

        def paint(frame: Frame) -> dict[Any, list[Picture]]:
            pixels, reason = view.picture(frame), view.hidden(frame)

            def draw(scene: FrameBoxes | PackedMask, subject: Subject) -> Picture:
                if reason:
                    return Picture(remark=f"This frame is hidden: {reason}.")
                if isinstance(scene, FrameBoxes):
                    return _drawn(view, pixels, scene, subject.polyp_id)
                return _outlined(view, frame, pixels, dataset.masks.get(subject[:2]), scene)

            return {
                key: [draw(scene, key[1]) for scene in scenes]
                for key, scenes in wanted[video_id, frame.index].items()
            }

        return paint

    pictures = {
        key: [Picture(remark=UNREADABLE)] * len(scenes)
        for of_place in wanted.values()
        for key, scenes in of_place.items()
    }
    for painted in look_at(dataset, wanted, painter, "Drawing failures").values():
        pictures |= painted
    for number, one in enumerate(lists):
        rows = zip(*(np.asarray(column, object) for column in one.cells.values()), strict=True)
        for rank, (subject, row) in enumerate(zip(one.subjects, rows, strict=True), 1):
            if (number, subject) in pictures:
                one.cards.append((rank, row, pictures[number, subject]))
            else:
                one.rows.append((rank, *row))
        bare = {subject.video_id for subject in one.subjects if (number, subject) not in pictures}
        one.is_limited = any(map(dataset.has_pictures, bare))
    return Failures(lists, sum((view.tally for view in views), Tally()))


def failures_of(results: Results, limit: int | None, uncovered: bool = False) -> Failures:
    """All of one detector's failures, with at most `limit` pictures."""
    return _illustrated(results, [*_worst_masks(results), *_own_lists(results)], limit, uncovered)


def disputes_of(
    comparison: Compared[Results], limit: int | None, uncovered: bool = False
) -> Failures:
    """What one detector found and another missed, and then each one's false alarms and boxes."""
    lists = [*_disputed_masks(comparison), *_disputed_lists(comparison)]
    for number, (name, results) in enumerate(comparison.evaluations.items(), 1):
        lists += [
            replace(one, key=f"{one.key}-of-{number}", title=f"{one.title} of {name}")
            for one in _own_lists(results)
            if one.key in ("alarms", "false-boxes")
        ]
    return _illustrated(comparison.first, lists, limit, uncovered)
