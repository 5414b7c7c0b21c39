"""Every result for one set of predictions."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from deep2.data import Dataset
from deep2.data.dataset import POLYP_KEY, SPAN
from deep2.metrics import causes
from deep2.metrics.best_point import (
    cautions_on,
    data_name,
    matched_point,
    point_from,
    was_chosen_on,
)
from deep2.metrics.counting.events import Events, describe_polyps, spans
from deep2.metrics.counting.matching import Matching
from deep2.metrics.counting.replay import Replay
from deep2.metrics.counting.timeline import Timeline
from deep2.metrics.curve import Filters, frontier, standard_filters, sweep
from deep2.metrics.intervals import Intervals
from deep2.metrics.measures import box_metrics, event_metrics, frame_metrics
from deep2.metrics.measures.event_metrics import count_false_alarms, count_found
from deep2.metrics.measures.fragments import Fragments, count_fragments, mean_fragments
from deep2.metrics.measures.masks import MaskMetrics, ScoredMask, mask_metrics, mask_table
from deep2.metrics.measures.subgroups import Subgroup, by_subgroup, groups_of, own_columns
from deep2.metrics.measures.true_colon import FRAMES_IN_WINDOW, TrueColon, true_colon
from deep2.metrics.protocols import PROTOCOLS, Protocol, find_protocol
from deep2.operating_point import Budget, OperatingPoint
from deep2.predictions import Predictions
from deep2.predictions.fingerprints import check_whole
from endocore.account import LeftOut
from endocore.errors import some_of
from endocore.stats import Resampled, flattened

BREAKDOWNS = ("time_in_view", "latency", "endoscopist", "subgroups", "protocols", "classes")
POINT_KEYS = ("threshold", "k", "n", "filter_fps", "chosen_on")
PROVENANCE = ("model", "runtime", "precision", "release")
HALF_PRECISIONS = ("bf16", "fp16")
# Breakdowns take these as results, even where there is no operating point to fill them.
OUTCOME_COLUMNS = ["detected", "localised", "false_alarms", "false_frames"]
OUTCOME_COLUMNS += ["latency_s", "localised_latency_s"]
OUTCOME_COLUMNS += ["cause", "best_score", "best_frame", "hitting_findings", "hitting_alerts"]


@dataclass(frozen=True)
class Scored:
    """What was scored. `data` is its name, and `fps` the videos' median frame rate."""

    data: str
    videos: int
    stills: int
    patients: int
    minutes: float
    fps: float | None
    in_view_frames: int
    polyp_free_frames: int
    videos_without_predictions: list[str]
    videos_without_patient: int
    withheld_columns: list[str]


@dataclass(frozen=True)
class UnderProtocol:
    """The operating point's alerts, counted by one protocol's rules."""

    protocol: Protocol
    found: event_metrics.PolypsFound
    alarms: event_metrics.FalseAlarms


@dataclass(frozen=True)
class Metrics:
    """Every figure of an evaluation. The page "Polyp metrics" defines each."""

    found: event_metrics.PolypsFound
    alarms: event_metrics.FalseAlarms
    procedures: event_metrics.Procedures
    fragments: Fragments
    frames: frame_metrics.FrameMetrics
    average_precisions: box_metrics.AveragePrecisions
    boxes: box_metrics.BoxShares
    classes: list[box_metrics.ClassPrecision]
    causes: causes.Causes
    time_in_view: list[event_metrics.DurationGroup]
    latency: list[event_metrics.Latency]
    endoscopist: list[event_metrics.AgainstEndoscopist]
    clinically_significant: event_metrics.SignificantShare | None
    subgroups: list[Subgroup]
    protocols: list[UnderProtocol]
    true_colon: TrueColon | None
    masks: MaskMetrics | None

    def as_json(self) -> dict[str, Any]:
        row = flattened(
            replace(self, clinically_significant=None, protocols=[], true_colon=None, masks=None)
        )
        for key in ("true_colon", "masks"):
            del row[key]
            if study := getattr(self, key):
                row[key] = study.as_json()
        groups = zip(event_metrics.FLEETING_S, self.time_in_view, strict=False)
        share = self.clinically_significant
        return row | {
            "classes": [{"class": one.pop("label"), **one} for one in row["classes"]],
            "fleeting": [
                {"under_s": limit, "polyps": one.found.polyps, "detected": one.found.detected}
                for limit, one in groups
            ],
            "clinically_significant": flattened(share) if share else None,
            "protocols": [
                one.protocol.model_dump() | flattened(one.found, one.alarms)
                for one in self.protocols
            ],
        }


@dataclass(frozen=True, repr=False)
class Results:
    """One detector's figures, and the tables that they are counted from.

    `spans` holds the runs of frames that a report draws. `resampled` and `resampled_precisions`
    let a comparison pair the figures, and `replay` and `events` trace a failure to its boxes.
    """

    detector: str
    metrics: Metrics
    scored: Scored
    point: OperatingPoint | None
    chosen_on_scored_data: bool
    protocol: Protocol
    budget: Budget
    intervals: str
    synthetic: bool
    provenance: dict[str, str]
    notes: list[str]
    curve: pd.DataFrame
    polyps: pd.DataFrame
    alarms: pd.DataFrame
    videos: pd.DataFrame
    missed_boxes: pd.DataFrame
    false_boxes: pd.DataFrame
    masks: pd.DataFrame
    precision_recall: pd.DataFrame
    spans: pd.DataFrame
    resampled: dict[str, Resampled]
    resampled_precisions: list[Resampled]
    replay: Replay
    events: Events | None
    scored_masks: Mapping[tuple[str, int], ScoredMask]
    trained_on_scored_data: bool = False
    left_out: Sequence[LeftOut] = ()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of the {self.scored.data} at {self.point or 'no point'}>"

    @property
    def provisional(self) -> bool | None:
        """Whether the point rests on too little footage, or on another frame rate."""
        return bool(cautions_on(self.point, self.replay.timeline)) if self.point else None

    @property
    def within_budget(self) -> bool | None:
        """Whether the point meets both budgets on these videos; `None` if that is unknown."""
        alarms, budget = self.metrics.alarms, self.budget
        per_video, frames = alarms.false_alarms_per_video.value, alarms.false_frame_rate.value
        if per_video is None or frames is None:
            return None
        return per_video <= budget.alarms_per_video and frames <= budget.false_frame_rate

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `metrics.json` holds."""
        return {
            **{name: getattr(self.point, name, None) for name in POINT_KEYS},
            **self.metrics.as_json(),
            **flattened(self.scored),
            "provisional": self.provisional,
            "within_budget": self.within_budget,
            "chosen_on_scored_data": self.chosen_on_scored_data,
            "trained_on_scored_data": self.trained_on_scored_data,
            "budget": self.budget.model_dump(),
            "protocol": self.protocol.model_dump(),
            "intervals": self.intervals,
            "synthetic": self.synthetic,
            "provenance": self.provenance,
            "notes": self.notes,
            "left_out": left_out_json(self.left_out),
        }

    @property
    def frontier(self) -> pd.DataFrame:
        """The rows of `curve` with the fewest false alarms for their sensitivity."""
        return frontier(self.curve, self.budget)

    @property
    def froc(self) -> pd.DataFrame:
        """Under the protocol `true-colon`, the points of the FROC and AFROC curves."""
        return pd.DataFrame(self.summary.get("true_colon", {}).get("froc", []))

    @property
    def mask_groups(self) -> pd.DataFrame:
        """A segmenter's figures for each set, or for each group that `by` asked for."""
        return pd.DataFrame(self.summary.get("masks", {}).get("groups", []))

    def table(self, name: str) -> pd.DataFrame:
        """One of `time_in_view`, `latency`, `endoscopist`, `subgroups`, `protocols`, `classes`."""
        return pd.DataFrame(self.summary[name])


def left_out_json(entries: Sequence[LeftOut]) -> list[dict[str, Any]]:
    return [asdict(entry) | {"names": list(entry.names)} for entry in entries]


def ap50(dataset: Dataset, predictions: Predictions) -> float | None:
    """COCO's AP at IoU 0.5, or `None` if the dataset has no box."""
    matching = Matching.of(dataset, predictions.of_polyps(dataset.labels).boxes)
    return box_metrics.average_precision(matching.outcome(box_metrics.AT_50))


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
    detector: str | None = None,
    masks: Mapping[tuple[str, int], ScoredMask] | None = None,
) -> Results:
    """Score every video of `dataset`; predictions for other videos are left aside.

    Without `point`, the best is chosen on this data, and the result says so. `choose_among` limits
    its (k, n). `by` names subgroup columns, `significant` the `histology` values that are
    clinically significant, `notes` further lines for the report, and `detector` its name there.
    `masks` holds a segmenter's scores, by video and frame.
    """
    protocol, method = find_protocol(protocol), Intervals(intervals)
    budget = protocol.with_its_limits(budget)
    check_whole("The predictions", predictions.provenance, dataset)
    predictions = predictions.of_polyps(dataset.labels)
    timeline, origin, given = Timeline(dataset), predictions.provenance, point
    replay = Replay(timeline, predictions.boxes)
    with ThreadPoolExecutor(1) as pool:
        of_frames = pool.submit(frame_metrics.threshold_free, replay, budget, method)
        of_boxes = pool.submit(box_metrics.over_thresholds, replay, predictions.boxes)
        if protocol.is_true_colon and not point and choose_among != ():
            point, choose_among = matched_point(replay, budget), ()
        curve, point = _curve_and_point(replay, point, choose_among, protocol, budget)
    boxes, threshold = of_boxes.result(), point.threshold if point else None
    shares, resampled = box_metrics.at_threshold(replay, boxes.at_50, threshold, method)
    resampled = boxes.resampled | resampled

    events = Events(replay, point) if point else None
    polyps, alarms, videos = _outcomes(timeline, events, protocol)
    lesion_study = true_colon(replay, threshold, method) if protocol.is_true_colon else None
    if lesion_study and point:
        polyps = polyps.merge(lesion_study.lesions.drop(columns="patient_id"), "left", POLYP_KEY)
        videos, resampled = videos.join(lesion_study.videos), lesion_study.resampled | resampled
    of_polyps, of_videos, withheld = own_columns(timeline, {*polyps, *videos, *OUTCOME_COLUMNS}, by)
    polyps, videos = polyps.join(of_polyps), videos.join(of_videos).reset_index(drop=True)
    scored, later_notes = _scored(replay, withheld), [*boxes.notes, *origin.get("notes", [])]

    pictures, of_masks = pd.DataFrame(), None
    if masks:
        pictures = mask_table(timeline, masks)
        of_masks, draws = mask_metrics(
            pictures, _groups_of(pictures, timeline, of_videos, by), method
        )
        resampled = draws | resampled

    listed, missed_boxes, false_boxes = events, pd.DataFrame(), pd.DataFrame()
    if not events and scored.stills and not scored.videos:
        # No alarm budget can choose a point on stills, but their failures still need a threshold.
        best = causes.best_f1_threshold(boxes.matching)
        listed = Events(replay, OperatingPoint(threshold=best))
        later_notes += [
            f"Missed and false boxes are listed at the threshold {best}, which gives the best F1 "
            "on these stills."
        ]
    if listed and scored.stills:
        missed_boxes, false_boxes = causes.still_failures(boxes.matching, listed.level)

    metrics = Metrics(
        found=count_found(polyps, method),
        alarms=count_false_alarms(videos, method),
        procedures=event_metrics.count_procedures(polyps, videos, method),
        fragments=mean_fragments(polyps, method),
        frames=frame_metrics.with_point(of_frames.result(), replay, point, method),
        average_precisions=boxes.averages,
        boxes=shares,
        classes=boxes.classes,
        causes=causes.Causes(
            causes.count_causes(polyps, causes.MISS_CAUSES) if len(polyps) else {},
            causes.count_causes(alarms, causes.ALARM_CAUSES) if timeline.free_frames else {},
            causes.count_causes(missed_boxes, causes.MISSED_BOX_CAUSES),
            causes.count_causes(false_boxes, causes.FALSE_BOX_CAUSES),
        ),
        time_in_view=event_metrics.by_time_in_view(polyps, method),
        latency=event_metrics.latencies(polyps, method),
        endoscopist=event_metrics.against_endoscopist(polyps, videos, method),
        clinically_significant=event_metrics.significant_share(polyps, significant, method),
        subgroups=by_subgroup(polyps, videos, list(of_polyps), by, method),
        protocols=_under_each_protocol(events, polyps, protocol, method) if events else [],
        true_colon=lesion_study.figures if lesion_study else None,
        masks=of_masks,
    )
    results = Results(
        detector=detector or origin.get("model") or "the predictions",
        metrics=metrics,
        scored=scored,
        point=point,
        chosen_on_scored_data=was_chosen_on(given, timeline) if given else point is not None,
        protocol=protocol,
        budget=budget,
        intervals=intervals,
        synthetic=bool(dataset.synthetic or origin.get("synthetic")),
        provenance={name: origin[name] for name in PROVENANCE if name in origin},
        notes=[],
        curve=curve,
        polyps=polyps,
        alarms=alarms,
        videos=videos,
        missed_boxes=missed_boxes,
        false_boxes=false_boxes,
        masks=pictures,
        precision_recall=boxes.curve,
        spans=spans(timeline, events),
        resampled=resampled,
        resampled_precisions=boxes.precisions,
        replay=replay,
        events=listed,
        scored_masks=masks or {},
    )
    return replace(results, notes=[*notes, *dataset.notes, *_notes_on(results), *later_notes])


def _curve_and_point(
    replay: Replay, point: OperatingPoint | None, among: Filters, protocol: Protocol, budget: Budget
) -> tuple[pd.DataFrame, OperatingPoint | None]:
    """The curve, and `point` or else the best on it. Both count in frames, or both in time."""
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
    """The tables of polyps, false alarms and videos, with the cause of each failure."""
    polyps = describe_polyps(timeline)
    if events is None:
        return polyps, pd.DataFrame(columns=["video_id", "patient_id", *SPAN]), timeline.counted
    fates = [events.polyps(protocol), causes.explain_polyps(events, protocol)]
    polyps = polyps.join([*fates, count_fragments(events)])
    alarms = events.alarms(protocol)
    return polyps, alarms.join(causes.explain_alarms(timeline, alarms)), events.videos(alarms)


def _scored(replay: Replay, withheld_columns: list[str]) -> Scored:
    timeline = replay.timeline
    ids = timeline.videos["video_id"]
    return Scored(
        data=data_name(timeline.dataset),
        videos=len(timeline.counted),
        stills=int(timeline.still.sum()),
        patients=timeline.patient_count,
        minutes=float(timeline.counted["minutes"].sum()),
        fps=timeline.fps,
        in_view_frames=int(timeline.footage["in_view_frames"].sum()),
        polyp_free_frames=timeline.free_frames,
        videos_without_predictions=ids[~ids.index.isin(pd.unique(replay.video))].tolist(),
        videos_without_patient=len(timeline.dataset.without_patient.intersection(ids)),
        withheld_columns=withheld_columns,
    )


def _groups_of(
    pictures: pd.DataFrame, timeline: Timeline, of_videos: pd.DataFrame, by: Sequence[str]
) -> pd.DataFrame:
    """Each picture's group in the videos' columns that `by` names, or else in the column `set`."""
    columns = [column for column in by or ["set"] if column in of_videos]
    rows = of_videos.iloc[timeline.numbers.get_indexer(pictures["video_id"])].set_axis(
        pictures.index
    )
    return pd.DataFrame({column: groups_of(rows[column]) for column in columns}, pictures.index)


def _under_each_protocol(
    events: Events, polyps: pd.DataFrame, own: Protocol, intervals: Intervals
) -> list[UnderProtocol]:
    protocols = [
        named.changed(merge_gap_s=own.merge_gap_s)
        for named in PROTOCOLS.values()
        if not named.is_true_colon
    ]
    return [
        UnderProtocol(
            protocol,
            count_found(polyps[["patient_id"]].join(events.polyps(protocol)), intervals),
            count_false_alarms(events.videos(events.alarms(protocol)), intervals),
        )
        for protocol in dict.fromkeys([*protocols, own])
    ]


def _notes_on(results: Results) -> Iterator[str]:
    """What a reader must know to trust the figures."""
    timeline, scored = results.replay.timeline, results.scored
    point, budget = results.point, results.budget
    lesion_study = results.metrics.true_colon
    if not scored.videos:
        if not results.metrics.masks:
            yield "There is no annotated video, so only frame and box metrics are given."
    elif not timeline.free_frames:
        remedy = "" if point else " Add some, or give a threshold."
        yield (
            "False alarms cannot be measured without polyp-free footage, and these videos have "
            f"none, so the limits on false alarms cannot be checked.{remedy}"
        )
    elif lesion_study:
        if point is None:
            yield (
                "Every threshold gives more false frames than the protocol allows. Give a "
                "threshold yourself."
            )
    elif point is None:
        yield (
            f"No threshold and filter detect any polyp within the limits of {budget}. Raise the "
            "limits, or give a threshold."
        )
    elif not results.within_budget:
        yield (
            f"On these videos the detector exceeds at least one of the limits, which are {budget}."
        )
    if results.chosen_on_scored_data:
        yield (
            "The threshold and filter were chosen on the same videos that are scored here, so the "
            "results are optimistic. For publication, choose them on validation videos and score "
            "other videos."
        )
        if not (lesion_study or results.metrics.found.localised):
            yield (
                "Within the limits on false alarms, no threshold and filter put a box on a polyp. "
                "These were chosen only because they give few false frames. Check the boxes, or "
                "give a threshold."
            )
    yield from cautions_on(point, timeline) if point else []
    is_slow = ~timeline.still & (timeline.rates < FRAMES_IN_WINDOW)
    if lesion_study and len(slow := timeline.videos["video_id"][is_slow]):
        yield (
            f"To count as detected within 1 s, a lesion needs a box in {FRAMES_IN_WINDOW} frames "
            f"of that second. The frame rate of {some_of(slow)} is too low for that."
        )
    if lesion_study and (excluded := lesion_study.excluded_lesion_ids):
        yield f"As in the protocol, the mean latency leaves out {some_of(excluded)}."
    if (precision := results.provenance.get("precision")) in HALF_PRECISIONS:
        yield (
            f"These boxes were predicted at half precision ({precision}), so another processor "
            "gives slightly different figures. For publication, predict with --precision fp32."
        )
    if (silent := scored.videos_without_predictions) and not results.scored_masks:
        yield (
            f"{len(silent)} of {len(timeline.videos)} videos and stills have no prediction, and "
            f"count as showing no box: {some_of(silent)}."
        )
    if scored.videos_without_patient:
        yield (
            f"{scored.videos_without_patient} videos and stills have no `patient_id`, so each "
            "counts as a patient. If some are from the same patient, the intervals are too narrow."
        )
    boxed = timeline.dataset.boxes[POLYP_KEY].drop_duplicates()
    if unboxed := len(timeline.polyps) - len(timeline.polyps.merge(boxed, on=POLYP_KEY)):
        yield f"Polyps that have no box, and so can never count as localised: {unboxed}."
