"""What `deep2 detect` shows: the overlay and its report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deep2.detections import Detections
from deep2.operating_point import OperatingPoint
from endocore.image.drawing import with_boxes
from endocore.image.view import View, view_of
from endocore.report import COLOURS, GREY, drawing, figure_uri, picture_uri, write_report
from endocore.video import Frame, Video, write_video

OVERLAY_SIDES = (480, 960)
REPORT_PICTURES = 48
TIMELINE_POINTS = 2000


def overlay_view(video: Video) -> View:
    view = view_of(video)
    return replace(view, side=int(np.clip(view.side, *OVERLAY_SIDES)))


@contextmanager
def writing_overlay(
    path: Path, view: View, fps: float | None, *, synthetic: bool
) -> Iterator[Callable[[Frame, Detections], None]]:
    """Yield a function that adds a frame with its boxes."""

    def add(frame: Frame, found: Detections) -> None:
        boxes = view.from_source(found.boxes) - np.tile(view.offset, 2)
        banner = "synthetic model" if synthetic else ""
        writer.write(with_boxes(view.picture(frame), boxes, found.captions, banner), frame.time_s)

    with write_video(path, fps or 1, view.size) as writer:
        yield add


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


def _pictures(video: Video, view: View, alerts: pd.DataFrame) -> list[tuple[str, str]]:
    strongest = alerts.nlargest(REPORT_PICTURES, "score").sort_index()
    pictures = []
    for frame, alert in zip(
        video.frames_at(strongest["best_frame"]), strongest.itertuples(), strict=True
    ):
        boxes = view.from_source([alert.x1, alert.y1, alert.x2, alert.y2])
        caption = f"{alert.start_s:.1f}–{alert.end_s:.1f} s, score {alert.score:.2f}"
        pictures.append((picture_uri(with_boxes(view.apply(frame), boxes)), caption))
    return pictures


def write_detection_report(
    path: Path,
    video: Video,
    view: View,
    boxes: pd.DataFrame,
    alerts: pd.DataFrame,
    point: OperatingPoint,
    **page: Any,
) -> None:
    edges = video.frame_edges()
    write_report(
        path,
        "deep2",
        "detection.html",
        alerts=alerts,
        seconds=edges[-1],
        timeline=_timeline(boxes, alerts, point, edges),
        pictures=_pictures(video, view, alerts),
        **page,
    )
