"""Every result for one set of predictions."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pandas as pd

from deep2.data import Dataset
from deep2.data.dataset import POLYP_KEY, SPAN
from deep2.metrics import breakdowns, frames
from deep2.metrics.best_point import data_name, point_from, was_chosen_on
from deep2.metrics.boxes import PlacedBoxes, rank_boxes
from deep2.metrics.curve import FILTERS, Filters, frontier, sweep
from deep2.metrics.events import Events, describe_polyps, own_columns, spans
from deep2.metrics.intervals import Intervals
from deep2.metrics.protocols import PROTOCOLS, Protocol, find_protocol
from deep2.metrics.replay import Replay
from deep2.metrics.timeline import Timeline
from deep2.operating_point import Budget, OperatingPoint
from deep2.predictions import Predictions
from endocore.errors import some_of

BREAKDOWNS = ("time_in_view", "latency", "endoscopist", "subgroups", "protocols")
POINT_KEYS = ("threshold", "k", "n", "chosen_on")
PROVENANCE = ("model", "runtime", "precision", "release")
# Breakdowns take these as results, even where there is no operating point to fill them.
OUTCOME_COLUMNS = ["detected", "localised", "false_alarms", "false_frames"]
OUTCOME_COLUMNS += ["latency_s", "localised_latency_s"]


@dataclass(frozen=True)
class Results:
    """`summary` is what `metrics.json` holds; the tables have a row per item that they name.

    `point` is `None` if none fits the budgets. `spans` holds the runs that timelines draw.
    """

    summary: dict[str, Any]
    point: OperatingPoint | None
    protocol: Protocol
    budget: Budget
    curve: pd.DataFrame
    polyps: pd.DataFrame
    alarms: pd.DataFrame
    videos: pd.DataFrame
    spans: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} of the {self.summary['data']} at {self.point or 'no point'}>"
        )

    @property
    def frontier(self) -> pd.DataFrame:
        """The rows of `curve` with the fewest false alarms for their sensitivity."""
        return frontier(self.curve, self.budget)

    def table(self, name: str) -> pd.DataFrame:
        """One of `time_in_view`, `latency`, `endoscopist`, `subgroups` and `protocols`."""
        return pd.DataFrame(self.summary[name])


def ap50(dataset: Dataset, predictions: Predictions) -> float | None:
    """COCO's AP at IoU 0.5, or `None` if the dataset has no box."""
    timeline = Timeline(dataset)
    return rank_boxes(timeline, PlacedBoxes.on(timeline, predictions.boxes)).ap50


def _protocol_rows(
    events: Events, polyps: pd.DataFrame, own: Protocol, intervals: Intervals
) -> list[dict[str, Any]]:
    protocols = [named.changed(merge_gap_s=own.merge_gap_s) for named in PROTOCOLS.values()]
    return [
        protocol.model_dump()
        | breakdowns.found(polyps[["patient_id"]].join(events.polyps(protocol)), intervals)
        | breakdowns.false_alarms(events.videos(events.alarms(protocol)), intervals)
        for protocol in dict.fromkeys([*protocols, own])
    ]


def _notes(
    timeline: Timeline, point: OperatingPoint | None, summary: dict[str, Any], budget: Budget
) -> list[str]:
    notes = list(timeline.dataset.notes)
    if not summary["videos"]:
        notes.append("There is no annotated video, so only frame metrics are given.")
    elif point is None:
        notes.append(
            f"No operating point finds polyps within the budgets of {budget}. "
            "Widen them, or give `deep2 eval` a threshold."
        )
    elif not summary["within_budget"]:
        notes.append(f"On these videos the operating point exceeds the budgets of {budget}.")
    if summary["chosen_on_scored_data"]:
        notes.append(
            "The operating point was chosen on the data that it scores, so the results at it are "
            "optimistic. For publication, choose it on validation videos and score others."
        )
        if not summary["localised"]:
            notes.append(
                "No setting within the budgets localises a polyp, so this point was chosen only "
                "for its few false frames. Check the boxes, or give `deep2 eval` a threshold."
            )
    notes += point.cautions(timeline.fps) if point else []
    if silent := summary["videos_without_predictions"]:
        notes.append(
            f"{len(silent)} of {len(timeline.videos)} videos and stills have no prediction, and "
            f"count as showing no box: {some_of(silent)}."
        )
    if unnamed := timeline.dataset.without_patient.intersection(timeline.videos["video_id"]):
        notes.append(
            f"{len(unnamed)} videos and stills have no `patient_id`, so each counts as a patient. "
            "If some share one, the intervals are too narrow."
        )
    boxed = timeline.dataset.boxes[POLYP_KEY].drop_duplicates()
    if unboxed := len(timeline.polyps) - len(timeline.polyps.merge(boxed, on=POLYP_KEY)):
        notes.append(f"Polyps that have no box, and so can never count as localised: {unboxed}.")
    return notes


def _amounts(replay: Replay) -> dict[str, Any]:
    timeline = replay.timeline
    footage, videos = timeline.footage, timeline.counted
    silent = ~timeline.videos.index.isin(pd.unique(replay.video))
    return {
        "data": data_name(timeline.dataset),
        "videos": len(videos),
        "stills": int(timeline.still.sum()),
        "patients": timeline.videos["patient_id"].nunique(),
        "minutes": float(videos["minutes"].sum()),
        "fps": timeline.fps,
        "in_view_frames": int(footage["in_view_frames"].sum()),
        "polyp_free_frames": int(videos["polyp_free_frames"].sum()),
        "videos_without_predictions": timeline.videos["video_id"][silent].tolist(),
    }


def _verdict(
    point: OperatingPoint | None, summary: dict[str, Any], budget: Budget
) -> dict[str, bool | None]:
    if point is None:
        return dict.fromkeys(["provisional", "within_budget"])
    return {
        "provisional": bool(point.cautions(summary["fps"])),
        "within_budget": (summary["false_alarms_per_video"] or 0) <= budget.alarms_per_video
        and (summary["false_frame_rate"] or 0) <= budget.false_frame_rate,
    }


def _outcomes(
    timeline: Timeline, events: Events | None, protocol: Protocol
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The polyps, false alarms and videos."""
    polyps = describe_polyps(timeline)
    if events is None:
        return polyps, pd.DataFrame(columns=["video_id", "patient_id", *SPAN]), timeline.counted
    alarms = events.alarms(protocol)
    return polyps.join(events.polyps(protocol)), alarms, events.videos(alarms)


def summarise(
    dataset: Dataset,
    predictions: Predictions,
    point: OperatingPoint | None = None,
    protocol: str | Protocol = "deep2",
    budget: Budget | None = None,
    *,
    choose_among: Filters = FILTERS,
    intervals: str = "patient",
    by: Sequence[str] = (),
    significant: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Results:
    """Score every video of `dataset`; predictions for other videos are left aside.

    Without `point`, the best with a (k, n) of `choose_among` is chosen on this data, and the result
    says so. `by` names subgroup columns, `significant` the `histology` values that are clinically
    significant, and `notes` further lines for the report.
    """
    protocol, budget, method = find_protocol(protocol), budget or Budget(), Intervals(intervals)
    timeline, origin = Timeline(dataset), predictions.provenance
    replay = Replay(timeline, predictions.boxes)
    filters = [(point.k, point.n)] if point else choose_among
    with ThreadPoolExecutor(1) as pool:
        over_thresholds = pool.submit(frames.threshold_free, replay, budget, method)
        curve = sweep(replay, protocol, budget, [*FILTERS, *filters])
    if point:
        self_chosen = was_chosen_on(point, timeline)
    else:
        point = point_from(curve[curve.set_index(["k", "n"]).index.isin(filters)], timeline)
        self_chosen = point is not None
    events = Events(replay, point) if point else None
    polyps, alarms, videos = _outcomes(timeline, events, protocol)
    of_polyps, of_videos = own_columns(timeline, {*polyps, *videos, *OUTCOME_COLUMNS})
    polyps, videos = polyps.join(of_polyps), videos.join(of_videos).reset_index(drop=True)

    time_in_view = breakdowns.by_time_in_view(polyps, method)
    summary: dict[str, Any] = {name: getattr(point, name, None) for name in POINT_KEYS}
    summary |= breakdowns.found(polyps, method) | breakdowns.false_alarms(videos, method)
    summary |= frames.at_point(replay, point, method) | over_thresholds.result() | _amounts(replay)
    summary |= _verdict(point, summary, budget) | {
        "chosen_on_scored_data": self_chosen,
        "budget": budget.model_dump(),
        "protocol": protocol.model_dump(),
        "intervals": intervals,
        "synthetic": bool(dataset.synthetic or origin.get("synthetic")),
        "provenance": {name: origin[name] for name in PROVENANCE if name in origin},
        "fleeting": [
            {"under_s": limit, "polyps": row["polyps"], "detected": row["detected"]}
            for limit, row in zip(breakdowns.FLEETING_S, time_in_view, strict=False)
        ],
        "time_in_view": time_in_view,
        "latency": breakdowns.latency(polyps, method),
        "endoscopist": breakdowns.against_endoscopist(polyps, videos, method),
        "clinically_significant": breakdowns.clinical_significance(polyps, significant, method),
        "subgroups": breakdowns.by_subgroup(polyps, videos, list(of_polyps), by, method),
        "protocols": _protocol_rows(events, polyps, protocol, method) if events else [],
    }
    summary["notes"] = [*notes, *_notes(timeline, point, summary, budget), *origin.get("notes", [])]
    return Results(
        summary, point, protocol, budget, curve, polyps, alarms, videos, spans(timeline, events)
    )
