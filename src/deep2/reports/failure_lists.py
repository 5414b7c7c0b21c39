"""Every failure as a row of text, worst first, and a picture for as many as the limit allows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from deep2.geometry import CORNERS, area
from deep2.metrics.comparison import OUTCOME_RANKS, Compared
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.timeline import Timeline
from deep2.metrics.diagnosis import Diagnosis
from deep2.metrics.failures.causes import ELSEWHERE
from deep2.reports.failure_pictures import Picture, Subject, draw_failures
from endocore.video.clock import mm_ss

Cells = Mapping[str, Sequence[Any] | pd.Series]


@dataclass
class FailureList:
    """`cells` are columns by their heading. The first `named` head a picture.

    Where detectors are compared, each one's own column goes under its picture.
    """

    key: str
    title: str
    order: str
    cells: Cells
    named: int
    subjects: list[Subject]
    cards: list[tuple[int, tuple[Any, ...], list[Picture]]] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    is_limited: bool = False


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


def _misses(timeline: Timeline, polyps: pd.DataFrame) -> FailureList:
    polyps = polyps[polyps["cause"] != ""]
    polyps = polyps.sort_values(["detected", "time_in_view_s"], ascending=[True, False])
    cells = {
        **_of_polyps(timeline, polyps),
        "Outcome": polyps["detected"].map({False: "not detected", True: "detected, not localised"}),
        "Cause": polyps["cause"],
        "Best score on it": _scores(polyps["best_score"]),
    }
    order = "Those not detected come first, then those not localised; the longest in view first."
    return FailureList("misses", "Missed polyps", order, cells, 4, _subjects(polyps, "best_frame"))


def _alarms(timeline: Timeline, alarms: pd.DataFrame) -> FailureList:
    alarms = alarms.sort_values(["duration_s", "peak_score"], ascending=False)
    gaps = zip(alarms["cause"].tolist(), alarms["polyp_gap_s"].tolist(), strict=True)
    cells: Cells = {
        "Video": alarms["video_id"],
        **_when(timeline, alarms, "peak_frame"),
        "Lasts": _span(alarms, "duration_s"),
        "Cause": [c if c == ELSEWHERE else f"{c} (gap {round(gap, 2):g} s)" for c, gap in gaps],
        "Best score": _scores(alarms["peak_score"]),
    }
    order = "The longest first, each at its best-scoring frame. No polyp is annotated in them."
    return FailureList("alarms", "False alarms", order, cells, 3, _subjects(alarms, "peak_frame"))


def _own_lists(results: Diagnosis, timeline: Timeline) -> Iterator[FailureList]:
    if results.summary["miss_causes"]:
        yield _misses(timeline, results.polyps)
    if results.summary["alarm_causes"]:
        yield _alarms(timeline, results.alarms)
    if results.summary["stills"]:
        missed = _largest_first(results.missed_boxes)
        cells = {"Still": missed["video_id"], "True box": _sides(missed), "Cause": missed["cause"]}
        cells["Best score on it"] = _scores(missed["best_score"])
        order = "True boxes without a match at IoU 0.5, the largest first."
        yield FailureList(
            "missed-boxes", "Missed boxes in stills", order, cells, 1, _subjects(missed)
        )
        false = results.false_boxes.sort_values("score", ascending=False, kind="stable")
        cells = {"Still": false["video_id"], "Box": _sides(false), "Cause": false["cause"]}
        cells["Score"] = _scores(false["score"])
        order = "Boxes without a match at IoU 0.5, the highest score first."
        yield FailureList("false-boxes", "False boxes in stills", order, cells, 1, _subjects(false))


def _verdicts(table: pd.DataFrame, names: Sequence[str]) -> Cells:
    """Headed `by NAME`, so that no detector's name can be another column's."""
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


def _disputed_lists(
    comparison: Compared[Diagnosis], timeline: Timeline, names: Sequence[str]
) -> Iterator[FailureList]:
    polyps = comparison.polyps.sort_values("time_in_view_s", ascending=False, kind="stable")
    for number, (who, rows) in enumerate(_by_winners(polyps, names) if len(polyps) else (), 1):
        cells = {**_of_polyps(timeline, rows), **_verdicts(rows, names)}
        order = "The longest in view first, each in a frame in which it was found."
        subjects = _subjects(rows, "best_frame")
        yield FailureList(f"polyps-{number}", f"Polyps {who}", order, cells, 4, subjects)
    boxes = comparison.boxes
    for number, (who, rows) in enumerate(_by_winners(boxes, names) if len(boxes) else (), 1):
        rows = _largest_first(rows)
        cells = {"Still": rows["video_id"], "True box": _sides(rows), **_verdicts(rows, names)}
        order = "Matched at IoU 0.5, the largest first."
        yield FailureList(
            f"boxes-{number}", f"Boxes in stills {who}", order, cells, 1, _subjects(rows)
        )


def _filled(
    lists: list[FailureList], detectors: Sequence[Events], limit: int | None
) -> list[FailureList]:
    pictures = draw_failures(detectors, [one.subjects for one in lists], limit)
    for one in lists:
        rows = zip(*(np.asarray(column, object) for column in one.cells.values()), strict=True)
        for number, (subject, row) in enumerate(zip(one.subjects, rows, strict=True), 1):
            if subject in pictures:
                one.cards.append((number, row, pictures[subject]))
            else:
                one.rows.append((number, *row))
        left_out = {subject.video_id for subject in one.subjects if subject not in pictures}
        one.is_limited = any(map(detectors[0].timeline.dataset.has_pictures, left_out))
    return lists


def failures_of(results: Diagnosis, limit: int | None) -> list[FailureList]:
    if not (events := results.events):
        return []
    return _filled(list(_own_lists(results, events.timeline)), [events], limit)


def disputes_of(comparison: Compared[Diagnosis], limit: int | None) -> list[FailureList]:
    judged = {name: one.events for name, one in comparison.evaluations.items() if one.events}
    if len(detectors := list(judged.values())) < 2:
        return []
    return _filled(
        list(_disputed_lists(comparison, detectors[0].timeline, list(judged))), detectors, limit
    )
