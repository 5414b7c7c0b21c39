"""Hard-negative mining: the polyp-free training frames that a model scores highest."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data import Dataset, load_dataset
from deep2.detectors.network import Detector, load_detector
from endocore.errors import InputError
from endocore.image.view import view_of
from endocore.io.files import key_of
from endocore.io.tables import write_table
from endocore.parallel.jobs import Cluster, open_cluster, run_jobs
from endocore.report import picture_uri, write_report
from endocore.video import Video

VIDEOS_AT_ONCE = 256  # enough to fill a cluster, without listing the whole pool
SHEET_PICTURES = 96
SHEET_SIDE = 256
COLUMNS = ["frame", "time_s", "score", "x1", "y1", "x2", "y2"]


def _score_pool(detector: Detector, video: Video, pool: np.ndarray) -> pd.DataFrame:
    """Each frame's best box. A frame without a box scores 0."""
    rows = np.zeros((len(pool), len(COLUMNS)))
    for row, (frame, found) in zip(rows, detector.stream(video, pool.tolist()), strict=True):
        row[:2] = frame.index, frame.time_s
        if len(found):
            row[2:] = found.scores[0], *found.boxes[0]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"frame": int})


def spaced(scores: pd.DataFrame, spacing_s: float) -> pd.DataFrame:
    """Take one video's frames hardest first, passing over any within `spacing_s` of one taken."""
    times = scores["time_s"].to_numpy()
    starts = np.searchsorted(times, times - spacing_s + 1e-9)
    stops = np.searchsorted(times, times + spacing_s - 1e-9)
    free, taken = np.ones(len(scores), bool), np.zeros(len(scores), bool)
    for row in np.argsort(-scores["score"].to_numpy(), kind="stable"):
        if free[row]:
            taken[row] = True
            free[starts[row] : stops[row]] = False
    return scores[taken]


def _write_sheet(path: Path, dataset: Dataset, picks: pd.DataFrame, synthetic: bool) -> None:
    from endocore.image.drawing import with_boxes

    pictures = {}
    for video_id, rows in picks.head(SHEET_PICTURES).sort_values("frame").groupby("video_id"):
        video = dataset.open(video_id)
        letterbox = view_of(video, SHEET_SIDE)
        for frame, row in zip(video.frames_at(rows["frame"]), rows.itertuples(), strict=True):
            boxes = letterbox.from_source([row.x1, row.y1, row.x2, row.y2])
            picture = with_boxes(letterbox.apply(frame), boxes if row.score else boxes[:0])
            pictures[row.Index] = (
                picture_uri(picture),
                f"{video_id}, frame {row.frame}: {row.score:.2f}",
            )
    write_report(
        path,
        "deep2",
        "mined.html",
        title="Mined negatives",
        subtitle=f"The hardest {len(pictures)} of {len(picks):,} frames",
        synthetic=synthetic,
        pictures=[pictures[rank] for rank in sorted(pictures)],
    )


def mine_negatives(
    detector: Detector,
    dataset: Dataset,
    out: Path,
    *,
    count: int,
    spacing_s: float = 0.0,
    used: Mapping[str, np.ndarray] | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """The `count` hardest polyp-free frames that are not `used` yet, hardest first.

    Only one video's scores and the picks so far are ever in memory.
    """

    def pool(video_id: str) -> np.ndarray:
        return np.setdiff1d(dataset.negative_frames(video_id), (used or {}).get(video_id, []))

    def scored() -> Iterator[tuple[str, pd.DataFrame]]:
        video_ids = [video_id for video_id in dataset.videos["video_id"] if len(pool(video_id))]
        for start in range(0, len(video_ids), VIDEOS_AT_ONCE):
            some_ids, jobs = video_ids[start : start + VIDEOS_AT_ONCE], {}
            for video_id in some_ids:
                video, frames = dataset.open(video_id), pool(video_id)
                key = detector.result_key(video, video_id, key_of(frames.tobytes().hex()))
                jobs[key] = partial(_score_pool, detector, video, frames)
            yield from zip(some_ids, run_jobs(jobs, out / "scores", "Mining", cluster), strict=True)

    picks = pd.DataFrame(columns=["video_id", *COLUMNS])
    for video_id, scores in scored():
        if spacing_s and len(scores) > 1:
            times = dataset.frame_edges(video_id)[scores["frame"]]
            scores = spaced(scores.assign(time_s=times), spacing_s)
        scores.insert(0, "video_id", video_id)
        merged = pd.concat([picks, scores]) if len(picks) else scores
        ranked = merged.sort_values("score", ascending=False, kind="stable", ignore_index=True)
        picks = ranked.head(count)
    write_table(out / "mined.csv", picks.round(5))
    _write_sheet(out / "mined.html", dataset, picks, detector.card.synthetic or dataset.synthetic)
    return picks


def mine(
    dataset: str | Path,
    out: str | Path,
    *,
    model: str | Path | None = None,
    count: int = 1000,
    spacing_s: float = 0.0,
    format: str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
) -> pd.DataFrame:
    """Mine the `train` split, or all of a dataset without splits, into a table and a sheet."""
    if count < 1 or not spacing_s >= 0:
        raise InputError("Mine at least 1 frame, at a spacing of 0 seconds or more.")
    loaded = load_dataset(dataset, format, fps, labels)
    if (loaded.videos["split"] != "").any():
        loaded = loaded.split("train")
    detector = load_detector(model, runtime=runtime, precision=precision)
    with open_cluster(ray, detector.runner.runtime) as cluster:
        return mine_negatives(
            detector, loaded, Path(out), count=count, spacing_s=spacing_s, cluster=cluster
        )
