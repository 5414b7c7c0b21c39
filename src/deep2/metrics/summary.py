"""Every result for one set of predictions."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from deep2.data import Dataset
from deep2.data.dataset import POLYP_KEY, SPAN
from deep2.metrics.best_point import cautions_on, data_name, point_from, was_chosen_on
from deep2.metrics.counting.events import Events, describe_polyps, spans
from deep2.metrics.counting.matching import Matching
from deep2.metrics.counting.replay import Replay
from deep2.metrics.counting.timeline import Timeline
from deep2.metrics.curve import Filters, frontier, standard_filters, sweep
from deep2.metrics.intervals import Intervals
from deep2.metrics.measures import box_metrics, event_metrics, frame_metrics
from deep2.metrics.measures.subgroups import by_subgroup, own_columns
from deep2.metrics.protocols import PROTOCOLS, Protocol, find_protocol
from deep2.operating_point import Budget, OperatingPoint
from deep2.predictions import Predictions
from deep2.predictions.fingerprints import check_whole
from endocore.errors import some_of
from endocore.stats import Resampled

BREAKDOWNS = ("time_in_view", "latency", "endoscopist", "subgroups", "protocols", "classes")
POINT_KEYS = ("threshold", "k", "n", "filter_fps", "chosen_on")
PROVENANCE = ("model", "runtime", "precision", "release")
# Breakdowns take these as results, even where there is no operating point to fill them.
OUTCOME_COLUMNS = ["detected", "localised", "false_alarms", "false_frames"]
OUTCOME_COLUMNS += ["latency_s", "localised_latency_s"]
OUTCOME_COLUMNS += ["cause", "best_score", "best_frame", "hitting_findings", "hitting_alerts"]


@dataclass(frozen=True)
class Results:
    """`summary` is what `metrics.json` holds; the tables have a row per item that they name.

    `point` is `None` if none fits the budgets. `spans` holds the runs that timelines draw.
    `resampled` and `resampled_precisions` let a comparison pair the box metrics, and `replay`,
    `events` and `matching` let a report trace each failure to its boxes.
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
    precision_recall: pd.DataFrame
    resampled: dict[str, Resampled]
    resampled_precisions: list[Resampled]
    replay: Replay
    events: Events | None
    matching: Matching

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} of the {self.summary['data']} at {self.point or 'no point'}>"
        )

    @property
    def frontier(self) -> pd.DataFrame:
        """The rows of `curve` with the fewest false alarms for their sensitivity."""
        return frontier(self.curve, self.budget)

    def table(self, name: str) -> pd.DataFrame:
        """One of `time_in_view`, `latency`, `endoscopist`, `subgroups`, `protocols`, `classes`."""
        return pd.DataFrame(self.summary[name])


def ap50(dataset: Dataset, predictions: Predictions) -> float | None:
    """COCO's AP at IoU 0.5, or `None` if the dataset has no box."""
    matching = Matching.of(dataset, predictions.of_polyps(dataset.labels).boxes)
    return box_metrics.average_precision(matching.outcome(box_metrics.AT_50))


def _protocol_rows(
    events: Events, polyps: pd.DataFrame, own: Protocol, intervals: Intervals
) -> list[dict[str, Any]]:
    protocols = [named.changed(merge_gap_s=own.merge_gap_s) for named in PROTOCOLS.values()]
    return [
        protocol.model_dump()
        | event_metrics.found(polyps[["patient_id"]].join(events.polyps(protocol)), intervals)
        | event_metrics.false_alarms(events.videos(events.alarms(protocol)), intervals)
        for protocol in dict.fromkeys([*protocols, own])
    ]


def _notes(
    timeline: Timeline, point: OperatingPoint | None, summary: dict[str, Any], budget: Budget
) -> list[str]:
    notes = list(timeline.dataset.notes)
    if not summary["videos"]:
        notes.append("There is no annotated video, so only frame and box metrics are given.")
    elif not timeline.free_frames:
        remedy = "" if point else " Add some, or give `deep2 eval` a threshold."
        notes.append(
            "False alarms cannot be measured without polyp-free footage, and these videos have "
            f"none, so no budget can be checked.{remedy}"
        )
    elif point is None:
        notes.append(
            f"No operating point finds polyps within the budgets of {budget}. "
            "Widen them, or give `deep2 eval` a threshold."
        )
    elif not summary["within_budget"]:
        notes.append(f"On these videos the operating point exceeds a budget (of {budget}).")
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
    notes += cautions_on(point, timeline) if point else []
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
    if withheld := summary["withheld_columns"]:
        notes.append(
            f"Columns that may identify a person are left out: {some_of(withheld, 20)}. "
            "If one does not, ask for it with --by."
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
        "polyp_free_frames": timeline.free_frames,
        "videos_without_predictions": timeline.videos["video_id"][silent].tolist(),
    }


def _within(budget: Budget, summary: dict[str, Any]) -> bool | None:
    if summary["false_alarms"] is None:
        return None
    return bool(
        summary["false_alarms_per_video"] <= budget.alarms_per_video
        and summary["false_frame_rate"] <= budget.false_frame_rate
    )


def _curve_and_point(
    replay: Replay, point: OperatingPoint | None, among: Filters, protocol: Protocol, budget: Budget
) -> tuple[pd.DataFrame, OperatingPoint | None]:
    """The curve's filters mean what the point's does: frames, or durations."""
    fps = point.filter_fps if point else None if among else replay.timeline.fps
    standard = standard_filters(fps)
    own = [(point.k, point.n)] if point else standard if among is None else among
    curve = sweep(replay, protocol, budget, [*standard, *own], filter_fps=fps)
    if point is None:
        point = point_from(curve[curve.set_index(["k", "n"]).index.isin(own)], replay.timeline, fps)
    return curve, point


def _outcomes(
    timeline: Timeline, events: Events | None, protocol: Protocol
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The polyps, false alarms and videos."""
    polyps = describe_polyps(timeline)
    if events is None:
        return polyps, pd.DataFrame(columns=["video_id", "patient_id", *SPAN]), timeline.counted
    alarms = events.alarms(protocol)
    return polyps.join(events.polyps(protocol)), alarms, events.videos(alarms)


# BLAS threads spin between the bootstraps' products, and would take a core from the sweep.
@threadpool_limits.wrap(limits=1, user_api="blas")
def summarise(
    dataset: Dataset,
    predictions: Predictions,
    point: OperatingPoint | None = None,
    protocol: str | Protocol = "deep2",
    budget: Budget | None = None,
    *,
    choose_among: Filters = None,
    intervals: str = "patient",
    by: Sequence[str] = (),
    significant: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Results:
    """Score every video of `dataset`; predictions for other videos are left aside.

    Without `point`, the best is chosen on this data, and the result says so. `choose_among` limits
    its (k, n). `by` names subgroup columns, `significant` the `histology` values that are
    clinically significant, and `notes` further lines for the report.
    """
    protocol, budget, method = find_protocol(protocol), budget or Budget(), Intervals(intervals)
    check_whole("The predictions", predictions.provenance, dataset)
    predictions = predictions.of_polyps(dataset.labels)
    timeline, origin = Timeline(dataset), predictions.provenance
    replay = Replay(timeline, predictions.boxes)
    given = point
    with ThreadPoolExecutor(1) as pool:
        of_frames = pool.submit(frame_metrics.threshold_free, replay, budget, method)
        of_boxes = pool.submit(box_metrics.over_thresholds, replay, predictions.boxes)
        curve, point = _curve_and_point(replay, given, choose_among, protocol, budget)
    boxes, threshold = of_boxes.result(), point.threshold if point else None
    shares, resampled = box_metrics.at_threshold(replay, boxes.at_50, threshold, method)
    events = Events(replay, point) if point else None
    polyps, alarms, videos = _outcomes(timeline, events, protocol)
    of_polyps, of_videos, withheld = own_columns(timeline, {*polyps, *videos, *OUTCOME_COLUMNS}, by)
    polyps, videos = polyps.join(of_polyps), videos.join(of_videos).reset_index(drop=True)

    time_in_view = event_metrics.by_time_in_view(polyps, method)
    summary: dict[str, Any] = {name: getattr(point, name, None) for name in POINT_KEYS}
    summary |= event_metrics.found(polyps, method) | event_metrics.false_alarms(videos, method)
    summary |= frame_metrics.at_point(replay, point, method) | of_frames.result()
    summary |= boxes.figures | shares | _amounts(replay)
    summary |= {
        "provisional": bool(cautions_on(point, timeline)) if point else None,
        "within_budget": _within(budget, summary),
        "chosen_on_scored_data": was_chosen_on(given, timeline) if given else point is not None,
        "withheld_columns": withheld,
        "budget": budget.model_dump(),
        "protocol": protocol.model_dump(),
        "intervals": intervals,
        "synthetic": bool(dataset.synthetic or origin.get("synthetic")),
        "provenance": {name: origin[name] for name in PROVENANCE if name in origin},
        "fleeting": [
            {"under_s": limit, "polyps": row["polyps"], "detected": row["detected"]}
            for limit, row in zip(event_metrics.FLEETING_S, time_in_view, strict=False)
        ],
        "time_in_view": time_in_view,
        "latency": event_metrics.latency(polyps, method),
        "endoscopist": event_metrics.against_endoscopist(polyps, videos, method),
        "clinically_significant": event_metrics.clinical_significance(polyps, significant, method),
        "subgroups": by_subgroup(polyps, videos, list(of_polyps), by, method),
        "protocols": _protocol_rows(events, polyps, protocol, method) if events else [],
    }
    summary["notes"] = [*notes, *_notes(timeline, point, summary, budget), *origin.get("notes", [])]
    tables = curve, polyps, alarms, videos, spans(timeline, events), boxes.curve
    resampled = boxes.resampled | resampled
    traces = resampled, boxes.precisions, replay, events, boxes.matching
    return Results(summary, point, protocol, budget, *tables, *traces)
