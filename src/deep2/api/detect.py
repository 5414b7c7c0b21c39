"""`deep2 detect`: one video with its alerts drawn in, listed and reported."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data import load_video
from deep2.detectors.network import Detector, boxes_table, load_detector
from deep2.models.boxes import Detections
from deep2.models.card import DetectorCard
from deep2.operating_point import OperatingPoint
from deep2.predictions import Predictions, write_predictions
from deep2.predictions.stored import is_foreign_table
from deep2.temporal import KofN, alerting_boxes, check_filter
from endocore.errors import InputError
from endocore.image.drawing import with_boxes
from endocore.image.view import view_of
from endocore.io.tables import write_table
from endocore.preprocess import Letterbox
from endocore.progress import progress
from endocore.report import COLOURS, GREY, drawing, figure_uri, picture_uri, write_report
from endocore.video import Video, VideoWriter, write_video

OVERLAY_SIDES = (480, 960)
REPORT_PICTURES = 48
TIMELINE_POINTS = 2000


@dataclass(frozen=True)
class DetectResult:
    alerts: pd.DataFrame
    predictions: Predictions
    point: OperatingPoint
    notes: list[str]
    overlay: Path
    report: Path


def point_to_apply(
    card: DetectorCard, threshold: float | None, k: int | None, n: int | None
) -> OperatingPoint:
    """The model's own point, with whatever the user gave in place of its values."""
    stored = card.operating_point
    if stored and threshold is None:
        return stored.with_filter(k, n)
    if stored:
        k, n = stored.k if k is None else k, stored.n if n is None else n
    if threshold is None or not 0 < threshold <= 1:
        cause = "The model has no operating point" if threshold is None else "Scores lie in 0 to 1"
        raise InputError(f"{cause}. Give a --threshold above 0 and at most 1.")
    k = 1 if k is None else k
    n = k if n is None else n
    check_filter(k, n)
    return OperatingPoint(threshold=threshold, k=k, n=n)


def _alerts(boxes: pd.DataFrame, point: OperatingPoint, edges: np.ndarray) -> pd.DataFrame:
    """A row per run of alerting frames, with its best box."""
    alerting = alerting_boxes(boxes, point.threshold, point.k, point.n)
    runs = alerting.groupby((alerting["frame"].diff() > 1).cumsum())
    first, last = runs["frame"].min().to_numpy(), runs["frame"].max().to_numpy()
    best = alerting.loc[runs["score"].idxmax()].rename(columns={"frame": "best_frame"})
    spans = {
        "first_frame": first,
        "last_frame": last,
        "start_s": edges[first],
        "end_s": edges[last + 1],
    }
    table = best.assign(**spans).round({"start_s": 3, "end_s": 3})
    return table[["video_id", *spans, *best.columns.drop("video_id")]].reset_index(drop=True)


def _overlay_view(video: Video) -> Letterbox:
    view = view_of(video)
    return replace(view, side=int(np.clip(view.side, *OVERLAY_SIDES)))


def _write_overlay(
    path: Path, video: Video, view: Letterbox, detector: Detector, point: OperatingPoint
) -> pd.DataFrame:
    """Draw the alerts as they would have come live, and return all the boxes."""
    classes, filter_ = detector.card.model.classes, KofN(point.k, point.n)
    banner = "synthetic model" if detector.card.synthetic else ""

    def drawn_frames(writer: VideoWriter) -> Iterator[tuple[int, Detections]]:
        for frame, found in progress(detector.stream(video), "Detecting", video.frame_count()):
            shown = found[found.scores >= point.threshold]
            if not filter_.push(len(shown) > 0):
                shown = shown[np.zeros(0, int)]
            boxes = view.from_source(shown.boxes) - np.tile(view.offset, 2)
            labels = [
                f"{classes[i]} {s:.2f}" for i, s in zip(shown.labels, shown.scores, strict=True)
            ]
            writer.write(with_boxes(view.picture(frame), boxes, labels, banner), frame.time_s)
            yield frame.index, found

    with write_video(path, video.fps or 1, view.size) as writer:
        return boxes_table(drawn_frames(writer), classes)


def _timeline(
    boxes: pd.DataFrame, alerts: pd.DataFrame, point: OperatingPoint, edges: np.ndarray
) -> str:
    best = np.zeros(len(edges) - 1)
    np.maximum.at(best, boxes["frame"], boxes["score"])
    starts = np.arange(0, len(best), -(-len(best) // TIMELINE_POINTS))
    with drawing(9, 2.6) as (figure, axes):
        spans = list(zip(alerts["start_s"], alerts["end_s"] - alerts["start_s"], strict=True))
        axes.broken_barh(spans, (0, 1), color=COLOURS[2], alpha=0.25, label="Alert")
        axes.stairs(
            np.maximum.reduceat(best, starts), [*edges[starts], edges[-1]], label="Best score"
        )
        axes.axhline(point.threshold, color=GREY, linestyle="--", label="Threshold")
        axes.set(xlabel="Seconds", ylabel="Score", xlim=(0, edges[-1]), ylim=(0, 1))
        figure.legend(loc="outside upper right", ncols=3)
    return figure_uri(figure)


def _pictures(video: Video, view: Letterbox, alerts: pd.DataFrame) -> list[tuple[str, str]]:
    strongest = alerts.nlargest(REPORT_PICTURES, "score").sort_index()
    pictures = []
    for frame, alert in zip(
        video.frames_at(strongest["best_frame"]), strongest.itertuples(), strict=True
    ):
        boxes = view.from_source([alert.x1, alert.y1, alert.x2, alert.y2])
        caption = f"{alert.start_s:.1f}–{alert.end_s:.1f} s, score {alert.score:.2f}"
        pictures.append((picture_uri(with_boxes(view.apply(frame), boxes)), caption))
    return pictures


def detect(
    video: str | Path,
    out: str | Path,
    *,
    model: str | Path | None = None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
    fps: float | None = None,
    runtime: str = "auto",
    precision: str = "auto",
) -> DetectResult:
    """Write `overlay.mp4`, `alerts.csv`, `predictions.csv` and `report.html` into `out`."""
    out, dataset = Path(out), load_video(video, fps)
    (video_id,) = dataset.videos["video_id"]
    source = dataset.open(video_id)
    if source.still:
        raise InputError(f"{video}: a still has no alerts. Use `deep2 predict` for its boxes.")
    if source.path.resolve() == (out / "overlay.mp4").resolve():
        raise InputError(f"{video}: the overlay would replace this video. Choose another --out.")
    if is_foreign_table(out / "predictions.csv"):
        raise InputError(
            f"{out / 'predictions.csv'}: was not written by deep2, and would be lost. "
            "Choose another --out."
        )
    edges, view = dataset.frame_edges(video_id), _overlay_view(source)
    detector = load_detector(model, runtime=runtime, precision=precision)
    point = point_to_apply(detector.card, threshold, k, n)
    boxes = _write_overlay(out / "overlay.mp4", source, view, detector, point)
    boxes.insert(0, "video_id", video_id)
    predictions = Predictions(boxes, detector.provenance | {"videos": [video_id]})
    alerts = _alerts(boxes, point, edges)
    notes = point.cautions(source.fps)
    if detector.card.synthetic:
        notes.append("The model was trained on synthetic video, so these alerts are synthetic too.")
    write_predictions(out / "predictions.csv", predictions)
    write_table(
        out / "alerts.csv", alerts.assign(synthetic=1) if detector.card.synthetic else alerts
    )
    report = write_report(
        out / "report.html",
        "deep2",
        "detection.html",
        title=f"Alerts in {video_id}",
        subtitle=f"At {point}; {detector.runner.runtime}, {detector.runner.precision}",
        synthetic=detector.card.synthetic,
        notes=notes,
        alerts=alerts,
        seconds=edges[-1],
        timeline=_timeline(boxes, alerts, point, edges),
        pictures=_pictures(source, view, alerts),
    )
    return DetectResult(alerts, predictions, point, notes, out / "overlay.mp4", report)
