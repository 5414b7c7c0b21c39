"""`deep2 detect`: one video with its alerts drawn in, listed and reported."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import pandas as pd

from deep2.data import load_video
from deep2.detectors import Detections, Model, load_detector
from deep2.detectors.alerts import alerting_classes, alerting_point, alerts_table
from deep2.detectors.predicting import boxes_table, provenance_of
from deep2.operating_point import OperatingPoint
from deep2.predictions import Predictions, write_predictions
from deep2.predictions.stored import provenance_path
from deep2.reports.detection import overlay_view, write_detection_report, writing_overlay
from deep2.temporal import KofN
from endocore.errors import InputError
from endocore.io.outputs import writing_result
from endocore.io.tables import write_table
from endocore.progress import progress
from endocore.report import notebook_table
from endocore.video import CropLike

OVERLAY, ALERTS, BOXES, REPORT = "overlay.mp4", "alerts.csv", "predictions.csv", "report.html"


@dataclass(frozen=True)
class DetectResult:
    alerts: pd.DataFrame
    predictions: Predictions
    point: OperatingPoint
    notes: list[str]
    overlay: Path
    report: Path

    def _repr_html_(self) -> str:
        return notebook_table(
            f"Alerts: {len(self.alerts)}, at {self.point}",
            ["From (s)", "To (s)", "Best frame", "Score"],
            self.alerts[["start_s", "end_s", "best_frame", "score"]].round(2).to_numpy(object),
            [*self.notes, f"Report: {self.report}"],
        )


def detect(
    video: str | Path,
    out: str | Path,
    *,
    model: Model | None = None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    crop: CropLike | None = None,
    runtime: str = "auto",
    precision: str = "fp32",
) -> DetectResult:
    """Write `overlay.mp4`, `alerts.csv`, `predictions.csv` and `report.html` into `out`.

    labels: the model's classes that are polyps, where their names do not say.
    """
    out, dataset = Path(out), load_video(video, fps).with_crop(crop)
    (video_id,) = dataset.videos["video_id"]
    source = dataset.open(video_id)
    if source.still:
        raise InputError(f"{video}: a still has no alerts. Use `deep2 predict` for its boxes.")
    dataset.frame_edges(video_id)  # refuses a video without a frame rate
    detector = load_detector(model, runtime=runtime, precision=precision)
    point, is_polyp = alerting_point(detector, threshold, k, n), alerting_classes(detector, labels)
    synthetic, notes = detector.synthetic, point.cautions(source.fps)
    if synthetic:
        notes.append("The model was trained on synthetic video, so these alerts are synthetic too.")

    def drawn_frames(path: Path) -> Iterator[tuple[int, Detections]]:
        """Draws the alerts as they would have come live."""
        filter_ = KofN(*point.filter_at(source.fps))
        with writing_overlay(path, view, source.fps, synthetic=synthetic) as add:
            for frame, found in progress(
                detector.stream(source), "Detecting", source.frame_count()
            ):
                raised = found[is_polyp[found.labels] & (found.scores >= point.threshold)]
                add(frame, raised if filter_.push(len(raised) > 0) else raised[:0])
                yield frame.index, found

    names = [OVERLAY, ALERTS, BOXES, provenance_path(Path(BOXES)).name, REPORT]
    with writing_result(out, names, dataset.files()) as staging:
        provenance, view = provenance_of(detector, dataset), overlay_view(source)
        boxes = boxes_table(drawn_frames(staging / OVERLAY), detector.classes)
        boxes.insert(0, "video_id", video_id)
        predictions = Predictions(boxes, provenance)
        if "label" in boxes:
            boxes = boxes[boxes["label"].isin(list(compress(detector.classes, is_polyp)))]
        alerts = alerts_table(boxes, point, source)
        write_predictions(staging / BOXES, predictions)
        write_table(staging / ALERTS, alerts.assign(synthetic=1) if synthetic else alerts)
        write_detection_report(
            staging / REPORT,
            source,
            view,
            boxes,
            alerts,
            point,
            title=f"Alerts in {video_id}",
            subtitle=f"At {point}; {detector.runner.runtime}, {detector.runner.precision}",
            synthetic=synthetic,
            notes=notes,
        )
    return DetectResult(alerts, predictions, point, notes, out / OVERLAY, out / REPORT)
